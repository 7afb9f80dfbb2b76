"""An article's clicks by the hour, over the last two weeks."""

import threading
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.ranking.state.event_kinds import OPEN
from newsmill.ranking.state.histories import EVENT, HOUR
from newsmill.serving.published import Published
from newsmill.warehouse.file_times import file_times, row_groups_during
from newsmill.warehouse.markers import microseconds
from newsmill.warehouse.records import Version
from newsmill.warehouse.schemas import CLICKS, LONG, TEXT, columns

DAYS = 14
# Readers whose events are searched together.
BATCH = 2000
HOURLY = columns(article_id=TEXT, hour=LONG, clicks=LONG)


class RecentClicks:
    """A stored file is summed up once, for all articles, and only if it has clicks in that time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files: dict[tuple[str, int], pa.Table] = {}
        """By a file's path, and the time up to which it was counted."""
        self._start = 0
        self._summed: tuple[str, int] | None = None

    def stored(self, published: Published, article_id: str) -> Counter[int]:
        """Give the release's clicks, by hours since 1970. Call it in a thread."""
        with self._lock:
            self._follow(published)
            rows = pa.concat_tables([HOURLY.empty_table(), *self._files.values()])
        own = _summed(rows.filter(pc.field("article_id") == article_id))
        return Counter(dict(zip(own["hour"].to_pylist(), own["clicks"].to_pylist(), strict=True)))

    def _follow(self, published: Published) -> None:
        version, until = published.version(CLICKS.name), microseconds(published.release.until)
        if self._summed == (version.id, until):
            return
        start = (until // HOUR - DAYS * 24) * HOUR
        # After a rollback, the sums don't reach back far enough.
        known = self._files if start >= self._start else {}
        files = {}
        for path, times in file_times(published.warehouse, version, saves=False).items():
            if ends := [last for first, last in times.spans if first < until and last >= start]:
                key = path, min(max(ends), until - 1)
                if key not in known:
                    parts = _hourly(published, version.only([path]), start, key[1])
                    known[key] = _summed(pa.concat_tables([HOURLY.empty_table(), *parts]))
                files[key] = known[key]
        self._files, self._start, self._summed = files, start, (version.id, until)


def live(histories: list[bytes], article: int, since: int) -> Counter[int]:
    """Count the clicks from a microsecond on, in the rows of the readers who have come since."""
    counts: Counter[int] = Counter()
    for start in range(0, len(histories), BATCH):
        events = np.frombuffer(b"".join(histories[start : start + BATCH]), EVENT)
        own = events[events["article"] == article]
        counts.update((own["at"][(own["kind"] < OPEN) & (own["at"] >= since)] // HOUR).tolist())
    return counts


def _hourly(published: Published, file: Version, first: int, last: int) -> Iterator[pa.Table]:
    names = ["article_id", "clicked_at"]
    for rows in row_groups_during(published.warehouse, file, [(first, last)], names):
        at = rows["clicked_at"].cast(LONG)
        each = [rows["article_id"], pc.divide(at, HOUR), np.ones(len(rows), np.int64)]
        is_within = pc.and_(pc.greater_equal(at, first), pc.less_equal(at, last))
        yield _summed(pa.table(each, schema=HOURLY).filter(is_within))


def _summed(rows: pa.Table) -> pa.Table:
    sums = rows.group_by(["article_id", "hour"], use_threads=False).aggregate([("clicks", "sum")])
    return sums.select(["article_id", "hour", "clicks_sum"]).rename_columns(HOURLY.names)
