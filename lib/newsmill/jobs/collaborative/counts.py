"""The state as of a run's `until`: every reader's row, and all counts."""

from datetime import timedelta

import pyarrow as pa

from newsmill.jobs.collaborative.map_reduce import count_events
from newsmill.jobs.reader_logs import by_reader, identities
from newsmill.jobs.sorted_tables import MOST_PATCH_FILES, write_by_reader
from newsmill.pipeline.frames import read_version
from newsmill.pipeline.job import Context, Continuation, NothingToDo, job
from newsmill.plurals import counted
from newsmill.ranking.readers import HistorySettings
from newsmill.ranking.state.histories import CLICK_WINDOW, DATED, KEPT_SPAN, micros
from newsmill.ranking.state.reader_table import ReaderTable
from newsmill.ranking.state.state import COUNTERS, COUNTING_READS, SECTIONS, State
from newsmill.settings import Settings
from newsmill.warehouse.forgotten import microseconds
from newsmill.warehouse.parts import PartWriter
from newsmill.warehouse.readers.histories import stored_histories
from newsmill.warehouse.readers.identities import Identities, links
from newsmill.warehouse.readers.sorted_rows import patched
from newsmill.warehouse.records import Files, Version
from newsmill.warehouse.schemas import ALIASES, CLICKS, HISTORIES, IDENTITIES, IMPRESSIONS
from newsmill.warehouse.view import View

COUNTED = (HISTORIES, *(counter.table for counter in COUNTERS))
TABLES = (*COUNTED, IDENTITIES)
# The state credits clicks to shown lists itself, as the server must.
IGNORED = ("impression_clicks",)


@job(*TABLES, clock="until", reads=COUNTING_READS, sections=SECTIONS, ignores=IGNORED)
def counts(
    clicks: Version | None,
    impressions: Version | None,
    aliases: Version | None,
    view: View,
    settings: Settings,
    context: Context,
) -> tuple[Files | pa.Table, ...]:
    """Gather each reader's history, and count clicks, views, covisits, clusters and classes."""
    if clicks is None and impressions is None:
        raise NothingToDo("no clicks")
    now, earlier = microseconds(context.cutoff), context.continuation()
    if earlier and _can_add_to(earlier) and (added := _added_to(earlier, settings, context)):
        return added
    pairs = read_version(context.spark, view.warehouse, aliases) if aliases else None
    logs = (
        by_reader(read_version(context.spark, view.warehouse, log, context.cutoff), pairs)
        for log in filter(None, (clicks, impressions))
    )
    since = context.cutoff - timedelta(days=settings[HistorySettings].active_days)
    tables = {table.name: table for table in COUNTED}
    built = count_events(State(view, settings, now), logs, since, tables, view.warehouse, context)
    writer = PartWriter(view.warehouse, IDENTITIES)
    parts = [] if pairs is None else write_by_reader(identities(pairs), pairs.count(), writer)
    return *built, writer.files(parts)


def _added_to(
    earlier: Continuation, settings: Settings, context: Context
) -> tuple[Files | pa.Table, ...] | None:
    """Give None if an alias came too late for the rows to follow it."""
    view = earlier.view
    state = State.load(view, settings, microseconds(context.cutoff))
    state.readers = ReaderTable(state.ids, stored_histories(view))
    state.identities = Identities(view)
    if not state.join(links(earlier.added.get(ALIASES.name))):
        return None
    events = state.events(*map(earlier.added.get, (CLICKS.name, IMPRESSIONS.name)))
    state.apply(events)
    added = counted(len(events.by_reader.events), "new event")
    context.counters["summary"] = f"{added} of {counted(len(events.users), 'reader')}"
    joined = Files.model_validate(dict(view.version(IDENTITIES.name)))
    if state.identities.changed:
        joined = patched(view, IDENTITIES, state.identities.save())
    return patched(view, HISTORIES, state.readers.save()), *state.save().values(), joined


def _can_add_to(earlier: Continuation) -> bool:
    """Rows forget old shown lists, so an event that is later than that needs a full build."""
    patches = (earlier.view.version(table.name).patch_files for table in (HISTORIES, IDENTITIES))
    if max(patches) >= MOST_PATCH_FILES:
        return False
    if IMPRESSIONS.name not in earlier.added:
        return True
    oldest = microseconds(earlier.cutoff) - KEPT_SPAN + 2 * CLICK_WINDOW
    for log in (CLICKS, IMPRESSIONS):
        if rows := earlier.added.get(log.name):
            times = micros(rows[str(log.time_column)])
            if ((times >= DATED) & (times < oldest)).any():
                return False
    return True
