"""Writes a table that is looked up by reader, without bringing it to the driver."""

import pickle
from collections.abc import Callable, Iterator

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from newsmill.warehouse.parts import Part, PartWriter
from newsmill.warehouse.readers.sorted_rows import write_sorted

# The rows that one task sorts and writes.
TASK_ROWS = 500_000
# The driver writes the whole patch anew, so it must not grow to more files than this.
MOST_PATCH_FILES = 25


def write_by_reader(
    rows: DataFrame,
    count: int,
    writer: PartWriter,
    convert: Callable[[pa.Table], pa.Table] = lambda rows: rows,
) -> list[Part]:
    """Write about `count` rows. `convert` is given all the rows of a range of readers."""

    def write(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if (given := list(batches)) and (task := TaskContext.get()):
            converted = convert(pa.Table.from_batches(given))
            parts = write_sorted(writer, f"{task.partitionId():05}", converted)
            yield pa.record_batch([[pickle.dumps(parts)]], names=["parts"])

    ranges = rows.repartitionByRange(count // TASK_ROWS + 1, "user_id")
    written = ranges.mapInArrow(write, "parts binary").collect()  # type: ignore[arg-type]
    return [part for row in written for part in pickle.loads(row.parts)]
