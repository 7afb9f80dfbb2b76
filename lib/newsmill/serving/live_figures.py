"""The release's figures by placement, with what every server has logged since.

They are brought up to date only when someone asks, so events and lists pay nothing for them.
"""

from collections.abc import Iterator

import pyarrow as pa

from newsmill.ranking.performance.figures import Figures
from newsmill.serving.published import Published
from newsmill.warehouse.event_log import log_tables
from newsmill.warehouse.event_log.log_reader import LogReader
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.schemas import Table

# So much of the log is parsed at a time. It is small, since lists wait for Python meanwhile.
STEP_BYTES = 2**19
# Showings and clicks since the release, which stay in memory at 36 bytes each.
MOST_EVENTS = 2_000_000


class _TooMany(Exception):
    pass


class LiveFigures:
    """It serves one thread at a time."""

    def __init__(self, spool: Folder | None) -> None:
        self._spool = spool
        self._kept: tuple[Published, LogReader, Figures] | None = None
        self._events = 0

    @property
    def is_behind(self) -> bool:
        """Whether too much was logged since the release, so that the last figures lack it."""
        return self._events > MOST_EVENTS

    def of(self, published: Published) -> Figures:
        # If counting fails, the next call starts afresh, since the log gives each line only once.
        kept, self._kept = self._kept, None
        if kept is None or kept[0] is not published:
            log = LogReader(published.warehouse, published.release, self._spool)
            kept, self._events = (published, log, Figures(published)), 0
        _, log, figures = kept
        try:
            if not self.is_behind:
                figures.add(self._unread(log))
        except _TooMany:
            # A part of the log would give wrong rates, since its clicks come first.
            figures = Figures(published)
        self._kept = published, log, figures
        return figures

    def _unread(self, log: LogReader) -> Iterator[tuple[Table, pa.Table]]:
        for chunk in log.unread(("clicks", "impressions")):
            for part in chunk.split(STEP_BYTES):
                for table, rows in log_tables.tables(part.kind, log.take(part)):
                    self._events += len(rows)
                    if self.is_behind:
                        raise _TooMany
                    yield table, rows
