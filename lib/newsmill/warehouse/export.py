"""A table as one Parquet, CSV or JSON Lines file, written in batches."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from newsmill.errors import InputError
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.view import View

FORMULA = r"^[=+\-@\t\r]"
# An id such as -Nq3xT must still join. Without brackets or a link, it can't call anything.
PLAIN_ID = r"^[+\-@][\w.:/+=@-]*$"


def export(view: View, name: str, path: str | Path) -> int:
    """Give the number of rows."""
    sizes = []

    def counted() -> Iterator[pa.Table]:
        for batch in view.batches(name):
            sizes.append(len(batch))
            yield batch

    write(path, view.schema(name), counted())
    return sum(sizes)


def writer(path: str | Path) -> Callable[[BinaryIO, pa.Table, Iterable[pa.Table]], None]:
    """Choose the format that the path's suffix names."""
    writers = {".parquet": _parquet, ".csv": _csv, ".jsonl": _json_lines, ".ndjson": _json_lines}
    suffix = Path(path).suffix.lower()
    if suffix not in writers:
        raise InputError(f"{path}: end the name in .parquet, .csv or .jsonl to choose a format.")
    return writers[suffix]


def write(path: str | Path, schema: pa.Schema, batches: Iterable[pa.Table]) -> None:
    chosen = writer(path)
    with writing(path) as file:
        chosen(file, schema.empty_table(), batches)


@contextmanager
def writing(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file that the user has named. A failure leaves an earlier one as it was."""
    folder, name = os.path.split(path)
    try:
        with Folder.at(folder).writing(name) as file:
            yield file
    except (PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"{path}: {error.strerror}. Give a path that can be written.") from None


def _parquet(file: BinaryIO, empty: pa.Table, batches: Iterable[pa.Table]) -> None:
    with pq.ParquetWriter(file, empty.schema) as writer:
        for batch in batches:
            writer.write_table(batch)


def _json_lines(file: BinaryIO, empty: pa.Table, batches: Iterable[pa.Table]) -> None:
    for batch in batches:
        file.writelines(f"{_json(row)}\n".encode() for row in batch.to_pylist())


def _csv(file: BinaryIO, empty: pa.Table, batches: Iterable[pa.Table]) -> None:
    with pa.csv.CSVWriter(file, _cells(empty).schema) as writer:
        for batch in batches:
            writer.write_table(_cells(batch))


def _cells(rows: pa.Table) -> pa.Table:
    return pa.table([_cell(name, rows[name]) for name in rows.column_names], rows.column_names)


def _cell(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(column.type):
        return pa.array([None if v is None else _json(v) for v in column.to_pylist()], pa.string())
    if not pa.types.is_string(column.type):
        return column
    # A spreadsheet would run such text as a formula. A leading apostrophe keeps it text.
    risky = pc.match_substring_regex(column, FORMULA)
    if name.endswith("_id"):
        risky = pc.and_not(risky, pc.match_substring_regex(column, PLAIN_ID))
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=datetime.isoformat)
