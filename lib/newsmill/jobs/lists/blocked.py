"""The articles that the editors' rules keep out of the lists."""

from datetime import timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from newsmill.pipeline.frames import map_batches, or_empty, with_missing
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.ranking.rules import RuleSettings
from newsmill.ranking.steering import blocking
from newsmill.settings import Settings
from newsmill.warehouse.schemas import ARTICLE_COUNTS, ARTICLES, BLOCKED, LABEL_FIELDS

RULES = ("blocked_ids", "blocked_labels", "languages", "regions", "max_age_hours")


def _in_force(rules: RuleSettings) -> list[str]:
    return [name for name in RULES if getattr(rules, name)]


def _blocks_any(settings: Settings) -> bool:
    return bool(_in_force(settings[RuleSettings]))


@job(BLOCKED, clock="until", when=_blocks_any)
def blocked(
    articles: DataFrame | None,
    article_counts: DataFrame | None,
    duplicates: DataFrame | None,
    rules: RuleSettings,
    context: Context,
) -> DataFrame:
    """Find the articles that the editors' rules bar."""
    if articles is None and article_counts is None:
        raise NothingToDo("no articles and no dated clicks")
    seen = or_empty(context.spark, article_counts, ARTICLE_COUNTS)
    seen = seen.select("article_id", "first_seen_at")
    known = with_missing(seen, ARTICLES.schema) if articles is None else articles
    oldest = context.cutoff - timedelta(hours=rules.max_age_hours)
    is_old = F.lit(rules.max_age_hours > 0) & (available_at() < F.lit(oldest))
    judged = known.join(seen, "article_id", "left").select(
        *blocking.COLUMNS.names, F.when(is_old, "max_age_hours").alias("age_rule")
    )
    ids = rules.blocked_ids + _near_duplicates(duplicates, rules.blocked_ids)
    judge = partial(_judge, rules.model_copy(update={"blocked_ids": ids}))
    rows = map_batches(judged, judge, BLOCKED.schema)
    rows = context.cache(rows.where(F.col("rule").isNotNull()))
    counts: dict[str, int] = dict(rows.groupBy("rule").count().collect())
    context.counters |= dict.fromkeys(_in_force(rules), 0) | counts
    matched = known.join(rows, "article_id", "semi")
    label = F.explode(F.flatten(F.array_compact(F.array(*LABEL_FIELDS))))
    ids_found = matched.select(F.col("article_id").alias("name"))
    labels_found = matched.select(label.alias("label")).select(F.lower("label").alias("name"))
    _note_unused("blocked_ids", rules.blocked_ids, ids_found, context)
    _note_unused("blocked_labels", [n.lower() for n in rules.blocked_labels], labels_found, context)
    return rows


def available_at() -> Column:
    """Give when an article came out. One without a date counts from its first event in the logs."""
    return F.greatest(F.coalesce("published_at", "first_seen_at"), "embargoed_until")


def _judge(rules: RuleSettings, articles: pa.RecordBatch) -> dict[str, pa.Array]:
    rule = pc.coalesce(blocking.broken_rules(articles, rules), articles["age_rule"])
    return {"article_id": articles["article_id"], "rule": rule}


def _near_duplicates(duplicates: DataFrame | None, ids: list[str]) -> list[str]:
    if duplicates is None or not ids:
        return []
    groups = duplicates.where(F.col("article_id").isin(ids)).select("canonical_id")
    return [row.article_id for row in duplicates.join(groups, "canonical_id", "semi").collect()]


def _note_unused(rule: str, names: list[str], found: DataFrame, context: Context) -> None:
    used = found.where(F.col("name").isin(names)).distinct().collect() if names else []
    if unused := sorted(set(names) - {row.name for row in used}):
        more = f" and {len(unused) - 3:,} more" if unused[3:] else ""
        listed = ", ".join(unused[:3])
        context.notes.append(f"In rules.{rule}, no article has {listed}{more}. Check the spelling.")
