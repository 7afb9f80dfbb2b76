"""The times that each file of a dated table holds, so that the other files can stay unopened."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from newsmill.warehouse.among import column_ranges
from newsmill.warehouse.columns import with_nulls
from newsmill.warehouse.integrity import damage, sealed
from newsmill.warehouse.integrity.damage import DamagedFile
from newsmill.warehouse.records import Version
from newsmill.warehouse.store import Warehouse

Span = tuple[int, int]
"""A first and a last moment, in microseconds since 1970."""


class FileTimes(BaseModel):
    spans: tuple[Span, ...] = ()
    has_undated: bool = False


class _Times(BaseModel):
    """What the footers of a table's files say of their times. A path's content never changes."""

    by_path: dict[str, FileTimes] = {}


def file_times(warehouse: Warehouse, version: Version, saves: bool = True) -> dict[str, FileTimes]:
    """Give the times by path. Once they are saved, no footer is read again."""
    name, known = f"times/{version.id.partition('/')[0]}-{version.table}.json", _Times()
    with suppress(FileNotFoundError, DamagedFile):
        known = sealed.read(warehouse.root, name, _Times, damage.REMOVE)
    times = {
        path: known.by_path[path] if path in known.by_path else _times_in(warehouse, version, path)
        for path in version.paths
    }
    if saves and times.keys() - known.by_path.keys():
        warehouse.root.write(name, sealed.encode(_Times(by_path=times)))
    return times


def row_groups_during(
    warehouse: Warehouse, version: Version, spans: Sequence[Span], columns: list[str] | None = None
) -> Iterator[pa.Table]:
    """Read the row groups that may have a row in these spans. Nothing is written."""

    def overlaps(first: int, last: int) -> bool:
        return any(first <= end and start <= last for start, end in spans)

    for path, own in file_times(warehouse, version, saves=False).items():
        if not any(overlaps(*span) for span in own.spans):
            continue
        schema = warehouse.selected(version, columns)
        with warehouse.open(version, path) as stream:
            parquet = pq.ParquetFile(stream)
            for group, bounds in enumerate(column_ranges(parquet, str(version.time_column))):
                if bounds is None or overlaps(*bounds):
                    # An older file may lack some of the columns.
                    rows = parquet.read_row_group(group, schema.names)
                    found = dict(zip(rows.column_names, rows.columns, strict=True))
                    yield with_nulls(found, schema)


def footer(warehouse: Warehouse, version: Version, path: str) -> pq.FileMetaData:
    with warehouse.open(version, path) as file:
        return pq.read_metadata(file)


def _times_in(warehouse: Warehouse, version: Version, path: str) -> FileTimes:
    metadata = footer(warehouse, version, path)
    place = [column.path for column in metadata.schema].index(version.time_column)
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    stated = [group.column(place).statistics for group in groups if group.num_rows]
    if not all(s and s.has_null_count and (s.has_min_max or not s.num_values) for s in stated):
        return FileTimes(spans=((-(2**63), 2**63 - 1),), has_undated=True)
    bounds = [bound for s in stated if s.has_min_max for bound in (s.min_raw, s.max_raw)]
    spans = ((min(bounds), max(bounds)),) if bounds else ()
    return FileTimes(spans=spans, has_undated=any(s.null_count for s in stated))
