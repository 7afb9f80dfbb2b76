"""What ingest needs from a frame or a table."""

from collections.abc import Callable, Collection
from typing import Protocol

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DayTimeIntervalType, NullType

from newsmill.inputs.settings import InputSettings
from newsmill.inputs.tables.known_columns import worth_reading
from newsmill.warehouse.folder import Folder

StartSpark = Callable[[], SparkSession]


class Dataset(Protocol):
    """Rows divided into parts, so that a later run can read only the parts that changed."""

    name: str

    def parts(self, known: Collection[str]) -> list[str]:
        """Return the ids of the parts that hold all rows now. An id changes when its rows do.

        `known` are the parts that were read before.
        """

    def stage(self, parts: list[str], folder: Folder, settings: InputSettings | None) -> list[str]:
        """Write these parts as Parquet, and return for each the subfolder that has its files.

        With `settings`, only the columns that are worth reading are needed.
        """

    def label(self, part: str) -> str:
        """Name a part in rejects and messages."""
        return self.name


def row_hash(frame: DataFrame) -> Column:
    """Hash each column first, since Spark's hash of several skips nulls. It can't hash a map."""
    columns = (
        F.to_json(column(name)) if "map<" in kind else column(name) for name, kind in frame.dtypes
    )
    return F.xxhash64(*map(F.xxhash64, columns))


def checksum(frame: DataFrame) -> Column:
    """Return an aggregate that depends on all the rows, but not on their order."""
    return F.sum(row_hash(frame).cast("decimal(38,0)"))


def needed(frame: DataFrame, settings: InputSettings | None) -> list[Column]:
    """Return the columns that the Parquet reader would take. If there are none, it must say so."""
    nested = pa.struct([])
    schema = pa.schema((name, nested if "<" in kind else pa.null()) for name, kind in frame.dtypes)
    return list(map(column, (settings and worth_reading(schema, settings)) or frame.columns))


def storable(frame: DataFrame) -> DataFrame:
    """Convert the columns whose type Parquet doesn't have."""
    converted = {}
    for field in frame.schema:
        if isinstance(field.dataType, NullType):
            converted[field.name] = F.lit(None).cast("string")
        elif isinstance(field.dataType, DayTimeIntervalType):
            # Spark would write bare microseconds, which a dwell time takes for seconds.
            seconds = column(field.name).cast("interval second").cast("decimal(19,6)")
            converted[field.name] = seconds.cast("double")
    return frame.withColumns(converted)


def column(name: str) -> Column:
    return F.col("`" + name.replace("`", "``") + "`")
