"""A pandas, Arrow or Spark frame. It has one part, whose id is a checksum of its rows."""

import hashlib
import json
from collections.abc import Collection
from datetime import timedelta
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.errors import InputError
from newsmill.inputs.datasets.dataset import Dataset, checksum, needed, storable
from newsmill.inputs.settings import InputSettings
from newsmill.pipeline.spark.session import REQUIRED
from newsmill.warehouse.folder import Folder

NAME = "DataFrame"
GROUP_ROWS = 1 << 17


def of(frame: Any) -> Dataset:
    is_sparks = type(frame).__module__.startswith("pyspark.")
    # A frame of Spark Connect has no `_jdf`.
    if isinstance(frame, DataFrame) and hasattr(frame, "_jdf"):
        return _SparkFrame(frame)
    if isinstance(frame, pd.DataFrame) or (not is_sparks and hasattr(frame, "__arrow_c_stream__")):
        return _LocalFrame(frame)
    raise InputError(
        f"{type(frame).__module__}.{type(frame).__name__} is not an input. Give a path, a pandas "
        "DataFrame, an Arrow table, or a Spark DataFrame from a session other than Spark Connect."
    )


class _SparkFrame(Dataset):
    """Its rows go from the executors to the warehouse, and never to the driver."""

    name = NAME

    def __init__(self, frame: DataFrame) -> None:
        if frame.isStreaming:
            raise InputError("A streaming DataFrame is not an input. Use foreachBatch.")
        if len({name.lower() for name in frame.columns}) < len(frame.columns):
            raise InputError("Two columns of the DataFrame have the same name. Rename or drop one.")
        self._frame = storable(frame)

    def parts(self, known: Collection[str]) -> list[str]:
        [(rows, total)] = self._frame.agg(F.count("*"), checksum(self._frame)).collect()
        return [hashlib.sha256(f"{self._frame.dtypes} {rows} {total}".encode()).hexdigest()]

    def stage(self, parts: list[str], folder: Folder, settings: InputSettings | None) -> list[str]:
        # The user's session computes the rows, and a copy with our settings writes them. Spark's
        # defaults would drop the zone of nested times, and fail on a date such as 0001-01-01.
        rows = self._frame.select(needed(self._frame, settings))._jdf
        writer = self._frame.sparkSession._jsparkSession.cloneSession()
        for key, value in REQUIRED.items():
            if key.startswith("spark.sql.parquet."):
                writer.conf().set(key, value)
        writer.createDataFrame(rows.javaRDD(), rows.schema()).write().parquet(folder.url("rows"))
        return ["rows"]


class _LocalFrame(Dataset):
    name = NAME

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    @cached_property
    def _parquet(self) -> bytes:
        frame, sink = self._frame, pa.BufferOutputStream()
        table = _from_pandas(frame) if isinstance(frame, pd.DataFrame) else pa.table(frame)
        try:
            pq.write_table(table, sink, GROUP_ROWS)
        except pa.ArrowNotImplementedError as error:
            raise InputError(f"{NAME}: {error}. Drop that column, or make it text.") from None
        return sink.getvalue().to_pybytes()

    def parts(self, known: Collection[str]) -> list[str]:
        return [hashlib.sha256(self._parquet).hexdigest()]

    def stage(self, parts: list[str], folder: Folder, settings: InputSettings | None) -> list[str]:
        folder.write("rows/rows.parquet", self._parquet)
        return ["rows"]


def _from_pandas(frame: pd.DataFrame) -> pa.Table:
    """Convert the columns, and the levels of the index that have a name of their own."""
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    columns = [*((name, frame.index.get_level_values(name)) for name in levels), *frame.items()]
    return pa.table([_array(values) for _, values in columns], [str(name) for name, _ in columns])


def _array(values: pd.Series) -> pa.Array:
    # Arrow would take datetimes without a zone for UTC, where others in the column have one.
    is_mixed = values.dtype == object and pd.api.types.infer_dtype(values) == "datetime"
    try:
        if not is_mixed:
            return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        pass  # A column of several types is read as its text, as from a CSV file.
    return pa.array(values.map(_text, na_action="ignore"), pa.string(), from_pandas=True)


def _text(value: object) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    # pandas turns integers into floats where one is missing, and `concat` may then add texts.
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
