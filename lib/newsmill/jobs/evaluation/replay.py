"""What a replay of the holdout starts from: the state at its beginning, and its events."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import reduce
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill import memory
from newsmill.jobs.collaborative import counts
from newsmill.jobs.collaborative.map_reduce import count_events
from newsmill.jobs.reader_logs import by_reader
from newsmill.jobs.synthetic.desks import DeskSettings
from newsmill.pipeline.frames import or_empty
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.ranking.articles import DESCRIBING_READS, Articles
from newsmill.ranking.candidates import CandidateSettings
from newsmill.ranking.replay.replay import Replay
from newsmill.ranking.state import state
from newsmill.ranking.state.histories import micros
from newsmill.ranking.state.state import COUNTERS, State
from newsmill.settings import Section, Settings
from newsmill.warehouse.forgotten import microseconds
from newsmill.warehouse.records import Files
from newsmill.warehouse.schemas import (
    CLICKS,
    HISTORIES,
    IMPRESSIONS,
    QUOTED,
    TEXT,
    Table,
    columns,
)
from newsmill.warehouse.view import View

# The state's tables as of `fit_until`, by their usual names.
AT_START = {HISTORIES.name: replace(HISTORIES, name="replay_histories")} | {
    counter.table.name: replace(counter.table, name=f"replay_{counter.name}")
    for counter in COUNTERS
}
REPLAY_READS, REPLAY_IMPRESSIONS = (
    Table(name, pa.schema(field for field in log.schema if field.name not in QUOTED.names))
    for name, log in [("replay_reads", CLICKS), ("replay_impressions", IMPRESSIONS)]
)
# The articles whose vectors the replay holds.
REPLAY_STORIES = Table("replay_stories", columns(article_id=TEXT))
TABLES = (REPLAY_READS, REPLAY_IMPRESSIONS, REPLAY_STORIES, *AT_START.values())

# What a job declares to call `load_replay`.
READS = (*(table.name for table in TABLES), *state.COUNTING_READS, *state.MODELS, *DESCRIBING_READS)
SECTIONS: tuple[type[Section], ...] = (*state.SECTIONS, CandidateSettings)


class ReplaySettings(Section):
    """The replay of the holdout, from which the blend learns, and on which it is judged."""

    section: ClassVar[str] = "replay"

    max_vectors: int = Field(100_000, ge=0)
    """The articles that keep their vectors: those that were last named or published."""


@job(
    *TABLES,
    clock="until",
    reads=state.COUNTING_READS,
    sections=state.SECTIONS,
    ignores=counts.IGNORED,
)
def replay(
    holdout: pa.Table,
    clicks: DataFrame,
    impressions: DataFrame | None,
    aliases: DataFrame | None,
    articles: DataFrame | None,
    own: ReplaySettings,
    desks: DeskSettings,
    view: View,
    settings: Settings,
    context: Context,
) -> tuple[DataFrame | pa.Table | Files, ...]:
    """Count all events before the holdout, and set those within it aside."""
    if desks.count and not desks.delay_hours:
        raise NothingToDo("desks.delay_hours is 0, so no list comes before a desk's read")
    start: datetime = holdout["fit_until"][0].as_py()
    logs = {"clicked_at": clicks, "shown_at": or_empty(context.spark, impressions, IMPRESSIONS)}
    logs = {time: by_reader(log, aliases) for time, log in logs.items()}
    is_held = {time: (F.col(time) >= F.lit(start)).eqNullSafe(True) for time in logs}
    before = [log.where(~is_held[time]) for time, log in logs.items()][: 2 if impressions else 1]
    blank = State(view, settings, microseconds(start))
    at_start = count_events(blank, before, start, AT_START, view.warehouse, context)
    latest = REPLAY_STORIES.schema.empty_table()
    if articles is not None:
        dated = logs | {"published_at": articles}
        named = (log.select("article_id", F.col(time).alias("at")) for time, log in dated.items())
        last = reduce(DataFrame.union, named).groupBy("article_id").agg(F.max("at").alias("at"))
        last = last.join(articles, "article_id", "left_semi")
        latest = last.orderBy(F.desc_nulls_last("at"), "article_id").limit(own.max_vectors)
    return *(log.where(is_held[time]) for time, log in logs.items()), latest, *at_start


def load_replay(view: View, settings: Settings, max_age_hours: float = 0) -> Replay:
    """The view must have `holdout` too."""
    start: datetime = view.read("holdout")["fit_until"][0].as_py()
    at_start = view.renamed({name: table.name for name, table in AT_START.items()})
    begun = State.load(at_start, settings, microseconds(start))

    def read(table: Table) -> pa.Table:
        return view.read(table.name) if table.name in view else table.schema.empty_table()

    events = begun.events(read(REPLAY_READS), read(REPLAY_IMPRESSIONS))
    # Those who read just before the holdout vote in the baseline "reader to reader".
    rows = _histories(at_start, events.users, start - timedelta(hours=begun.half_life))
    articles = Articles(begun.ids, view).describe(
        view, None, read(REPLAY_STORIES)[0].combine_chunks()
    )
    memory.release_unused()
    return Replay.of(begun, articles, rows, events, settings[CandidateSettings], max_age_hours)


def _histories(view: View, users: list[str], seen_since: datetime) -> pa.Table:
    """Give the rows of these readers, and of those who were seen since a time."""
    parts, start = [HISTORIES.schema.empty_table()], 0
    if HISTORIES.name in view:
        # A filter on each batch would hash all these readers again.
        keys = view.read(HISTORIES.name, ["user_id", "seen_at"])
        is_named = pc.is_in(keys["user_id"], pa.array(users, TEXT)).to_numpy()
        is_wanted = is_named | (micros(keys["seen_at"]) >= microseconds(seen_since))
        for rows in view.batches(HISTORIES.name):
            parts.append(rows.filter(is_wanted[start : (start := start + len(rows))]))
    return pa.concat_tables(parts)
