"""A registry of quick jobs, for tests of how releases follow one another.

One model and the lists are stubs that need no Spark. Ingest and the jobs in `REAL` are the
product's own, and so is all that runs, judges, publishes and delivers them.
"""

import pyarrow as pa

# The settings keep the sections of the real jobs.
import newsmill.sections  # noqa: F401
from newsmill.jobs import registry
from newsmill.jobs.collaborative.plsi import STORY_CLASSES, PlsiSettings
from newsmill.pipeline.job import Context, job
from newsmill.ranking.rules import ListSettings, RuleSettings
from newsmill.warehouse.schemas import RECOMMENDATIONS, TRENDING

REAL = ("articles", "desks", "blocked")


@job(STORY_CLASSES, clock="until", trains=True)
def plsi(clicks: pa.Table, settings: PlsiSettings) -> pa.Table:
    ids = clicks["article_id"].unique()
    return pa.table({"article_id": ids, "classes": [[1.0] * settings.classes] * len(ids)})


@job(TRENDING, clock="until")
def trending(
    articles: pa.Table,
    blocked: pa.Table | None,
    story_classes: pa.Table,
    rules: RuleSettings,
    context: Context,
) -> pa.Table:
    """List what may be shown, by id. Each score is the model's number of classes."""
    barred = set(blocked["article_id"].to_pylist() if blocked else [])
    ids = sorted(
        row["article_id"]
        for row in articles.to_pylist()
        if row["status"] == "usable"
        and (row["embargoed_until"] or context.cutoff) <= context.cutoff
        and row["article_id"] not in barred
    )
    score = len(story_classes["classes"][0])
    rows = [{"rank": rank, "article_id": id, "score": score} for rank, id in enumerate(ids, 1)]
    return pa.Table.from_pylist(rows, TRENDING.schema)


@job(RECOMMENDATIONS, clock="until")
def recommendations(
    clicks: pa.Table, trending: pa.Table, lists: ListSettings, context: Context
) -> pa.Table:
    """Give the top of `trending` to every reader."""
    users = {row["user_id"] for row in clicks.to_pylist() if row["clicked_at"] < context.cutoff}
    top = trending.to_pylist()[: lists.length]
    rows = [row | {"user_id": user, "reason": "A stub"} for user in sorted(users) for row in top]
    return pa.Table.from_pylist(rows, RECOMMENDATIONS.schema)


JOBS = (*(real for real in registry.JOBS if real.name in REAL), plsi, trending, recommendations)


def install(monkeypatch):
    for name in ("JOBS", "RELEASED"):
        monkeypatch.setattr(registry, name, JOBS)
