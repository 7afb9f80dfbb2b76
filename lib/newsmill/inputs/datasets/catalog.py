"""`table:db.events`: a table or view of Spark's catalog, such as Hive's, Glue's or Iceberg's."""

from collections.abc import Collection

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from newsmill.errors import InputError
from newsmill.inputs.datasets.dataset import Dataset, checksum, column, needed, storable
from newsmill.inputs.settings import InputSettings
from newsmill.warehouse.folder import Folder

PREFIX = "table:"
_TIME_TYPES = ("timestamp", "timestamp_ntz", "date")
_DAY = "newsmill_day"
# Iceberg's operations that remove no row. `replace` is compaction.
_ONLY_ADDING = ("append", "replace")


def of(text: str, spark: SparkSession, time_column: str) -> Dataset:
    name = text.removeprefix(PREFIX)
    try:
        frame = spark.table(name)
    except AnalysisException as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(
            f"{text}: {cause}. Check the name, and the catalog's properties in spark.conf."
        ) from None
    if time_column.lower() in map(str.lower, frame.columns):
        return _TableByDay(text, frame, time_column)
    try:
        return _IcebergTable(text, spark)
    except AnalysisException:
        return _TableByDay(text, frame, None)


class _IcebergTable(Dataset):
    """A part `a..b` has the rows added after snapshot `a` up to `b`. `..b` is the table at `b`."""

    def __init__(self, text: str, spark: SparkSession) -> None:
        self.name, self._spark, self._table = text, spark, text.removeprefix(PREFIX)
        main = spark.table(f"{self._table}.refs").where(F.col("name") == "main").first()
        self._current = str(main["snapshot_id"]) if main else None
        snapshots = spark.table(f"{self._table}.snapshots")
        rows = snapshots.select("snapshot_id", "parent_id", "operation").collect()
        self._snapshots = {str(id): (str(parent), operation) for id, parent, operation in rows}

    def parts(self, known: Collection[str]) -> list[str]:
        if self._current is None:
            return []
        ends = dict(part.split("..") for part in known if ".." in part)
        chain, last = [], ""
        while last in ends:
            chain.append(f"{last}..{ends[last]}")
            last = ends.pop(last)
        if last == self._current:
            return chain
        if self._only_grew_since(last):
            return [*chain, f"{last}..{self._current}"]
        return [f"..{self._current}"]

    def _only_grew_since(self, earlier: str) -> bool:
        """This is False too if that snapshot has expired, or was rolled back."""
        snapshot = self._current
        while snapshot in self._snapshots and snapshot != earlier:
            snapshot, operation = self._snapshots[snapshot]
            if operation not in _ONLY_ADDING:
                return False
        return snapshot in self._snapshots

    def stage(self, parts: list[str], folder: Folder, settings: InputSettings | None) -> list[str]:
        for number, part in enumerate(parts):
            start, end = part.split("..")
            # Time travel to `end` would give the columns the names that they had then. If the
            # table has moved on meanwhile, the next command reads those rows again.
            since = {"start-snapshot-id": start, "end-snapshot-id": end} if start else {}
            rows = self._spark.read.options(**since).table(self._table)
            rows.select(needed(rows, settings)).write.parquet(folder.url(str(number)))
        return list(map(str, range(len(parts))))


class _TableByDay(Dataset):
    """A part is one day of a time column. Its id has the day, and a summary of the day's rows.

    With a chosen column, the summary needs no other. Otherwise it is a checksum of all columns, and
    the days are those of the table's first time column, if it has one.
    """

    def __init__(self, text: str, frame: DataFrame, chosen: str | None) -> None:
        self.name, self._frame = text, storable(frame)
        name = chosen or next((name for name, kind in frame.dtypes if kind in _TIME_TYPES), None)
        self._time = column(name) if name else F.lit(None).cast("string")
        [(_, self._type)] = frame.select(self._time).dtypes
        if self._type not in (*_TIME_TYPES, "string"):
            raise InputError(
                f"{text}: {name} is of type {self._type}. "
                "Name a timestamp, or a date such as 2025-03-01, in inputs.table_time_column."
            )
        self._day = F.coalesce(F.substring(self._time.cast("string"), 1, 10), F.lit(""))
        self._summary = F.max(self._time).cast("string") if chosen else checksum(self._frame)
        self._parts: list[str] | None = None

    def parts(self, known: Collection[str]) -> list[str]:
        if self._parts is None:
            days = self._frame.groupBy(self._day).agg(F.count("*"), self._summary).collect()
            self._parts = sorted(f"{day}|{rows}|{summary}" for day, rows, summary in days)
        return self._parts

    def stage(self, parts: list[str], folder: Folder, settings: InputSettings | None) -> list[str]:
        days = [part.partition("|")[0] for part in parts]
        rows = self._frame.where(self._day.isin(days))
        if all(days):
            # Spark can pass this condition on to the source, which then skips older files.
            rows = rows.where(self._time >= F.lit(min(days)).cast(self._type))
        named = rows.select(
            *needed(rows, settings), F.concat(F.lit("x"), F.hex(self._day)).alias(_DAY)
        )
        named.write.partitionBy(_DAY).parquet(folder.url("days"))
        return [f"days/{_DAY}=x{day.encode().hex().upper()}" for day in days]
