"""The figures of a release, and newer events added to them."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.ranking.performance.tally import COLUMNS, DAY, EVENT, REACH, Tally, hashes, summed
from newsmill.ranking.state.histories import HOUR
from newsmill.warehouse.file_times import Span, row_groups_during
from newsmill.warehouse.schemas import IMPRESSIONS, LAST_SHOWINGS, PLACEMENT_COUNTS, Table
from newsmill.warehouse.view import View

KEPT_DAYS = 90
# The readers whose stored events are in memory at once.
STEP_READERS = 20_000


def first_hour(until: datetime) -> datetime:
    """Give the start of the figures that are kept."""
    return until.replace(minute=0, second=0, microsecond=0) - timedelta(days=KEPT_DAYS)


class Figures:
    """The tables `placement_counts` and `last_showings`. They are replaced, never changed."""

    def __init__(self, view: View) -> None:
        """Begin with those of the view, or with none."""
        self.counts, self.last_showings = (
            view.read(table.name) if table.name in view else table.schema.empty_table()
            for table in (PLACEMENT_COUNTS, LAST_SHOWINGS)
        )
        self._warehouse, self._made = view.warehouse, None
        if PLACEMENT_COUNTS.name in view:
            self._made = view.warehouse.maker(view.version(PLACEMENT_COUNTS.name).id)
        self._tally, self._added = Tally.new(), np.zeros(0, EVENT)

    def add(self, parts: Iterable[tuple[Table, pa.Table]]) -> None:
        """Count rows of `clicks` and `impressions`, in any order and however often.

        The readers' events around the new ones are counted with and without them, and the
        difference is added. So the cost doesn't grow with the stored history.
        """
        events, last_showings = [np.zeros(0, EVENT)], self.last_showings
        for log, rows in parts:
            events.append(self._tally.events(log, rows))
            if log == IMPRESSIONS:
                last_showings = _latest(last_showings, rows.select(LAST_SHOWINGS.schema.names))
        new = np.concatenate(events)
        if len(new) and (self.counts or new["placement"].any()):
            readers = np.unique(new["reader"])
            for some in np.array_split(readers, len(readers) // STEP_READERS + 1):
                self._count(new[np.isin(new["reader"], some)], some)
        self._added, self.last_showings = np.concatenate([self._added, new]), last_showings

    def _count(self, new: np.ndarray, readers: np.ndarray) -> None:
        earlier = self._added[np.isin(self._added["reader"], readers)]
        known = np.concatenate([earlier, *self._stored(readers, _around(new["at"]))])
        before, after = map(self._tally.counts, (known, np.concatenate([known, new])))
        self.counts = summed(self.counts, after, _negated(before))

    def as_of(self, until: datetime) -> tuple[pa.Table, pa.Table]:
        """Give both tables, in order and without what has become too old."""
        start = first_hour(until)
        counts = self.counts.filter(pc.field("hour") >= start)
        last = self.last_showings.filter(pc.field("shown_at") >= start)
        return _sorted(counts), _sorted(last)

    def _stored(self, readers: np.ndarray, spans: list[Span]) -> Iterator[np.ndarray]:
        """Read some readers' events from the logs, as the job that made the figures saw them."""
        if self._made is None:
            return
        for log, columns in COLUMNS.items():
            if log.name not in self._made.inputs:
                continue
            version = self._warehouse.version(log.name, self._made.inputs[log.name])
            for rows in row_groups_during(self._warehouse, version, spans, columns):
                if rows := rows.filter(pc.field(str(log.time_column)) < self._made.cutoff):
                    theirs = rows.filter(np.isin(hashes(rows["user_id"]), readers))
                    yield self._tally.events(log, theirs)


def _around(times: np.ndarray) -> list[Span]:
    """Give the stretches of time on which events at these times can bear."""
    hours = np.unique(times // HOUR) * HOUR
    runs = np.split(hours, np.flatnonzero(np.diff(hours) > DAY) + 1)
    return [(int(run[0]) - REACH, int(run[-1]) + HOUR + REACH) for run in runs]


def _latest(*parts: pa.Table) -> pa.Table:
    rows = pa.concat_tables(part.cast(LAST_SHOWINGS.schema) for part in parts)
    latest = rows.group_by(["placement", "article_id"]).aggregate([("shown_at", "max")])
    return latest.rename_columns(LAST_SHOWINGS.schema.names)


def _negated(counts: pa.Table) -> pa.Table:
    figures = map(pc.negate, counts.columns[-2:])
    return pa.table([*counts.columns[:-2], *figures], schema=counts.schema)


def _sorted(rows: pa.Table) -> pa.Table:
    return rows.sort_by([(name, "ascending") for name in rows.column_names])
