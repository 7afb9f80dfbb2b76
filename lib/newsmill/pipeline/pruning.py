"""Chooses the files of a table that hold certain times or articles, so the rest stay unopened."""

import pyarrow as pa
import pyarrow.parquet as pq

from newsmill.pipeline.periods import Periods
from newsmill.warehouse.among import Among
from newsmill.warehouse.file_times import file_times, footer
from newsmill.warehouse.records import Version
from newsmill.warehouse.store import Warehouse


def files_during(warehouse: Warehouse, version: Version, periods: Periods) -> Version:
    """Give the files that may have a row in these periods. Each footer is read only once ever."""
    times = file_times(warehouse, version).items()
    return version.only([path for path, own in times if Periods(**dict(own)).overlaps(periods)])


def files_with(warehouse: Warehouse, version: Version, articles: pa.Array) -> Version:
    """Give the files that have a row of any of these articles."""
    among = Among("article_id", articles)

    def has_any(path: str) -> bool:
        with warehouse.open(version, path) as file:
            return bool(among.row_groups(pq.ParquetFile(file)))

    return version.only(list(filter(has_any, version.paths)))


def count_rows(warehouse: Warehouse, version: Version) -> int:
    return sum(footer(warehouse, version, path).num_rows for path in version.paths)
