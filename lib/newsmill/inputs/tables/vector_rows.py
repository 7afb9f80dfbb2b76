"""The rows of `--article-vectors`: an article's id, and its numbers in one cell or in many."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa

from newsmill.inputs.fields import cells
from newsmill.inputs.fields.names import ARTICLE_NAMES, match, plain
from newsmill.inputs.files import limits, sources
from newsmill.inputs.files.input_file import File
from newsmill.inputs.records import Batches, Output, RowFilter, Rows, Unreadable
from newsmill.plurals import counted
from newsmill.warehouse.schemas import SUPPLIED_VECTORS, TEXT, VECTOR

MAX_LENGTH = 8192
_IDS = [name + plural for name in ARTICLE_NAMES["article_id"] for plural in ("", "s")]
_VECTORS = ["vector", "vectors", "embedding", "embeddings", "emb", "features"]
_NUMBERED = re.compile(r"(\D*)(\d+)")
_EMPTY = {"", *cells.NULLS, "None", "NA", "N/A", "#N/A"}
_BATCH = 4096
_NO_COLUMNS = (
    "not a table with article_id and a vector: add a header, and put the numbers in one column "
    "called vector, or in columns such as v0, v1, v2"
)


def read(file: File, batches: Batches) -> Iterator[Output]:
    length = 0
    for rows in map(_as_records, file.reading.limited(batches(None), lambda r: len(r.numbers))):
        row_filter = RowFilter(rows)
        if len(rows.numbers):
            ids, given = _columns(file, rows)
            ids = cells.ids(ids, "article_id", row_filter)
            row_filter.drop(ids.is_null(), "article_id is empty")
            vectors = [_vector(value, place, row_filter) for place, value in enumerate(given)]
            # Anywhere else, "total" may well be an article's id.
            if rows.objects is None and cells.TOTAL.fullmatch(ids[-1].as_py() or ""):
                row_filter.drop_row(len(ids) - 1, cells.TOTALS_LEFT_OUT)
            lengths = np.array([len(vector) for vector in vectors])
            length = length or mode(lengths[lengths > 0].tolist() or [0])
            for other in set(lengths.tolist()) - {0, length}:
                numbers = counted(other, "number")
                reason = f"the vector has {numbers}, and the file's others have {length}"
                row_filter.drop(lengths == other, f"{reason}: make all with one model")
            table = pa.table([ids, pa.array(vectors, VECTOR)], schema=SUPPLIED_VECTORS.schema)
            if row_filter.good.any():
                yield SUPPLIED_VECTORS, table.filter(row_filter.good)
        yield from row_filter.rejects(file.source)


def header(file: File, rows: list[list[str]]) -> int:
    """Return the index of the first row that has the id's name beside another."""
    for index, names in enumerate(rows):
        if _id_column(file, names) and sum(map(bool, names)) > 1:
            return index
    raise Unreadable(_NO_COLUMNS)


def _id_column(file: File, names: Sequence[str]) -> str | None:
    """Find the id under one of its usual names, or else under the one that articles' files use."""
    own = {"article_id": file.settings.article_columns.get("article_id", "")}
    usual = match(names, {"article_id": _IDS}, {})
    return (usual | match(names, {}, own)).get("article_id")


def is_numpy(file: File) -> bool:
    is_npz = sources.is_zip(file.head) and re.match(rb"(?s).{30}[^\0]{1,200}?\.npy", file.head)
    return bool(is_npz) or file.head.startswith(np.lib.format.MAGIC_PREFIX)


def read_numpy(file: File) -> Iterator[Output]:
    """Read an npz file that has an array of ids and a matrix, under any names."""
    if file.piece.index:
        return  # A large one is split like any zip, and its first piece reads it all.
    cure = "save both with numpy.savez(file, article_id=numpy.array(ids, str), vector=matrix)"
    if not sources.is_zip(file.head):
        raise Unreadable(f"an npy file has no ids beside its vectors: {cure}")
    with file.seekable() as stream:
        try:
            with np.load(stream, allow_pickle=False) as saved:
                limits.check_expansion(
                    file.piece.size, sum(entry.file_size for entry in saved.zip.infolist())
                )
                arrays = dict(saved)
        except (zipfile.BadZipFile, EOFError):
            raise Unreadable("the npz file is cut short or damaged: copy it again") from None
        except ValueError:
            raise Unreadable(f"it holds Python objects, which are unsafe to load: {cure}") from None
    lists, matrices = ([n for n, array in arrays.items() if array.ndim == d] for d in (1, 2))
    ids = _id_column(file, lists) or _only(lists)
    matrix = _named_vector(matrices) or _only(matrices)
    if not (ids and matrix):
        raise Unreadable(f"it needs one array of ids and one matrix: {cure}")
    if len(arrays[ids]) != len(arrays[matrix]):
        raise Unreadable(
            f"it has {counted(len(arrays[ids]), 'id')} for "
            f"{counted(len(arrays[matrix]), 'row')}: {cure}"
        )

    def batches(_: object) -> Iterator[Rows]:
        for start in range(0, len(arrays[ids]), _BATCH):
            pairs = zip(*(arrays[n][start : start + _BATCH] for n in (ids, matrix)), strict=True)
            records = [{"article_id": name.item(), "vector": vector} for name, vector in pairs]
            yield Rows(pa.table({}), start + 1 + np.arange(len(records)), "row", objects=records)

    yield from read(file, batches)


def _as_records(rows: Rows) -> Rows:
    """Turn a JSON object that maps ids to vectors into a record for each."""
    [only] = rows.objects if rows.objects and len(rows.objects) == 1 else [{}]
    is_map = all(isinstance(value, list | None) for value in only.values())
    if only and is_map and not _named_vector(list(only)):
        records = [{"article_id": name, "vector": vector} for name, vector in only.items()]
        rows = Rows(rows.table, 1 + np.arange(len(records)), "entry", rows.faults, records)
    return rows


def _columns(file: File, rows: Rows) -> tuple[pa.Array, Sequence[Any]]:
    """Return the ids, and what each row gives as its vector."""
    records, table = rows.objects, rows.table
    names = list(dict.fromkeys(n for r in records for n in r)) if records else table.column_names

    def values(name: str) -> Any:
        if records:
            return [record.get(name) for record in records]
        return cells.column(table, name).to_numpy(zero_copy_only=False)

    if len(set(filter(None, names))) < len(list(filter(None, names))):
        raise Unreadable("two columns have the same name: rename or drop one")
    if (id_name := _id_column(file, names)) is None:
        raise Unreadable(_NO_COLUMNS)
    ids = pa.array(map(_id, values(id_name)), TEXT) if records else cells.column(table, id_name)
    others = [name for name in names if name and name != id_name]
    if name := _named_vector(others):
        return ids, values(name)
    lists = [name for name in others if any(map(_is_list, values(name)[:100]))]
    if len(lists) > 1:
        raise Unreadable("several columns hold lists of numbers: call the one to use vector")
    if lists:
        return ids, values(lists[0])
    if len(numbered := _numbered(others)) < 2:
        raise Unreadable(_NO_COLUMNS)
    return ids, list(zip(*map(values, numbered), strict=True))


def _id(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) <= 2**53 else None
    return str(value) if isinstance(value, str | int) else None


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def _named_vector(names: list[str]) -> str | None:
    return match(names, {"vector": _VECTORS}, {}).get("vector")


def _numbered(names: list[str]) -> list[str]:
    """Return the largest family of columns such as `dim_0` and `dim_1`, in order."""
    families = defaultdict(list)
    for name in names:
        if parts := _NUMBERED.fullmatch(plain(name)):
            families[parts[1]].append((int(parts[2]), name))
    largest: list[tuple[int, str]] = max(families.values(), key=len, default=[])
    return [name for _, name in sorted(largest)]


def _is_list(value: Any) -> bool:
    if isinstance(value, str) and not re.search(r"[\[{ ]", value.strip()):
        return False  # It may be one number with a decimal comma.
    try:
        return len(_numbers(value)) > 1
    except (ValueError, TypeError, KeyError):
        return False


def _vector(value: Any, place: int, row_filter: RowFilter) -> np.ndarray:
    """Return a row's numbers. There are none if it has no vector, or is rejected."""
    try:
        vector = _numbers(value)
    except (ValueError, TypeError, KeyError, IndexError, OverflowError):
        reason = "the vector is not a list of numbers: export it as one"
        if isinstance(value, str) and "..." in value:
            reason = "the vector was shortened with ... as it was printed: export it as a list"
    else:
        if not np.isfinite(vector).all():
            reason = "the vector has NaN, an infinite or a missing value: compute it again"
        elif len(vector) > MAX_LENGTH:
            reason = f"the vector is over the limit of {MAX_LENGTH:,} numbers: reduce it, as by PCA"
        else:
            return vector
    row_filter.drop_row(place, reason)
    return np.zeros(0, np.float32)


def _numbers(value: Any) -> np.ndarray:
    if isinstance(value, dict):
        value = _of_spark(value)
    elif isinstance(value, str):
        text = value.strip("[]{}() \t\n")
        # Where spaces or semicolons part the numbers, a comma between digits is a decimal one.
        if re.search(r"\d,\d", text) and re.search(r";|\d\s+-?\d", text):
            text = text.replace(",", ".")
        value = [] if text in _EMPTY else re.split(r"\s*[,;|]\s*|\s+", text)
    elif isinstance(value, tuple) and any(isinstance(cell, str) for cell in value):
        texts = [(cell or "").strip().replace(",", ".") for cell in value]
        value = ["nan" if text in _EMPTY else text for text in texts] if any(texts) else []
    with np.errstate(over="ignore"):
        vector = np.asarray([] if value is None else value, np.float32)
    # A model that is given one picture returns a matrix of one row.
    vector = vector[0] if vector.ndim == 2 and len(vector) == 1 else vector
    if vector.ndim != 1:
        raise ValueError
    return vector


def _of_spark(stored: dict[str, Any]) -> Any:
    """Return the numbers of one of Spark ML's vectors, dense or sparse."""
    if stored.get("indices") is None:
        return stored["values"]
    vector = np.zeros(min(int(stored["size"]), MAX_LENGTH + 1))
    vector[np.asarray(stored["indices"], int)] = stored["values"]
    return vector
