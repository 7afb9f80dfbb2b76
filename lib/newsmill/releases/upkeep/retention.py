"""Dropping old clicks, and readers' attributes that have since been replaced."""

from datetime import UTC, datetime, timedelta
from typing import ClassVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import Field

from newsmill.inputs.ingest.until import CLICK_GAP, without_strays
from newsmill.releases.upkeep.freshness import EVENTS
from newsmill.settings import Section
from newsmill.warehouse.markers import EARLIEST, microseconds
from newsmill.warehouse.records import Files, Release
from newsmill.warehouse.schemas import INPUTS, LONG, READER_STATEMENTS
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.upkeep import Rewriter, RowRemover, without, write_file


class RetentionSettings(Section):
    """What `newsmill clean` drops of the inputs."""

    section: ClassVar[str] = "retention"

    click_days: float = Field(0, ge=0, le=36_500)
    """Clicks, impressions and clients' articles are kept for this long, and so are the former
    values of readers' attributes. 0 keeps them all."""


def drop_old(warehouse: Warehouse, current: Release, settings: RetentionSettings) -> int:
    """Remove the dated events that are too old from every input commit, and count them."""
    commits = warehouse.history(warehouse.commits.last_number())
    hours = warehouse.hours(EVENTS, warehouse.commits.last_number())
    if not settings.click_days or not hours:
        return 0
    # Count back from the earliest of these, so that neither a stalled feed, a wrong --until nor
    # misdated clicks can empty the log.
    last = min(without_strays(hours, CLICK_GAP)[-1].last, current.until, datetime.now(UTC))
    horizon = last - timedelta(days=settings.click_days)
    # One remover for each table, reused across commits, since commits may share files.
    times = {table: str(INPUTS[table].time_column) for table in EVENTS}
    removers = {
        t: RowRemover(warehouse, time, pc.field(time) < horizon) for t, time in times.items()
    }
    for commit in commits:
        tables = dict(commit.tables)
        for table in tables.keys() & EVENTS:
            added = tables[table]
            if added.earliest and added.earliest >= horizon:
                continue
            tables[table] = kept = removers[table].rewrite(table, added)
            kept.hours = [hour for hour in added.hours if hour.last >= horizon]
            if not kept.rows:
                kept.paths, kept.checksums = [], {}
        if tables != commit.tables:
            warehouse.commits.replace(commit.model_copy(update={"tables": tables}))
    return sum(remover.removed for remover in removers.values())


def drop_replaced(warehouse: Warehouse, settings: RetentionSettings) -> None:
    """Remove the old statements about readers that a later one has replaced."""
    stored = warehouse.input_version(READER_STATEMENTS.name, warehouse.commits.last_number())
    if settings.click_days and stored.rows:
        horizon = datetime.now(UTC) - timedelta(days=settings.click_days)
        times = pd.concat(map(_times_by_key, warehouse.batches(stored)))
        limits = times.groupby(level=0).max().clip(upper=microseconds(horizon))
        remover = _ReplacedRemover(warehouse, limits)
        remover.rewrite_commits(lambda table, _: table == READER_STATEMENTS.name)


def _times_by_key(statements: pa.Table) -> pd.Series:
    """A `PUT` doesn't replace what files last said, since the next file is compared with that."""
    keys = statements.select(["user_id", "field", "is_posted"]).to_pandas()
    hashes = pd.util.hash_pandas_object(keys, index=False).to_numpy()
    return pd.Series(statements["stated_at"].cast(LONG).to_numpy(), hashes)


class _ReplacedRemover(Rewriter):
    def __init__(self, warehouse: Warehouse, limits: pd.Series) -> None:
        """`limits` has for each key the time before which its statements go."""
        super().__init__(warehouse)
        self._limits = limits

    def _rewritten(self, table: str, files: Files, path: str) -> tuple[str, int]:
        with self._warehouse.open(files, path) as file:
            parquet = pq.ParquetFile(file)
            times = _times_by_key(parquet.read())
            limits = self._limits.reindex(times.index, fill_value=EARLIEST)
            if not (is_old := times.to_numpy() < limits.to_numpy()).any():
                return path, 0
            return write_file(self._warehouse, table, without(parquet, is_old)), int(is_old.sum())
