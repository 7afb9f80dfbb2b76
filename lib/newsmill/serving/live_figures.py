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


class LiveFigures:
    """It serves one thread at a time."""

    def __init__(self, spool: Folder | None) -> None:
        self._spool = spool
        self._kept: tuple[Published, LogReader, Figures] | None = None

    def of(self, published: Published) -> Figures:
        # If counting fails, the next call starts afresh, since the log gives each line only once.
        kept, self._kept = self._kept, None
        if kept is None or kept[0] is not published:
            log = LogReader(published.warehouse, published.release, self._spool)
            kept = published, log, Figures(published)
        _, log, figures = kept
        figures.add(_unread(log))
        self._kept = kept
        return figures


def _unread(log: LogReader) -> Iterator[tuple[Table, pa.Table]]:
    for chunk in log.unread(("clicks", "impressions")):
        for part in chunk.split(STEP_BYTES):
            yield from log_tables.tables(part.kind, log.take(part))
