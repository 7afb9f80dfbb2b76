"""The rows of delimited text whose layout is known.

Arrow parses a block in which each line is one whole row, as in a log. Python's csv module parses
any other, since it tells where a faulty row is.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from newsmill.inputs.files import input_file, limits
from newsmill.inputs.records import Rows, Unreadable
from newsmill.plurals import counted
from newsmill.warehouse.schemas import TEXT

CUT = "the file ends within this row: give it again once it is complete"
_QUOTE = 'a quote in this row is stray or not closed: within a quoted cell, write a quote as ""'
_TOO_WIDE = f"the row is over the limit of {limits.MAX_COLUMNS:,} cells"
_MAX_QUOTED_BYTES = 16 << 20
_MAX_BLOCK_CELLS = 1 << 23
# Limits the empty cells that pad a block's short rows: a fixed budget, plus some for each byte.
_FREE_CELLS, _CELLS_PER_BYTE = 1 << 22, 4

csv.field_size_limit(max(csv.field_size_limit(), input_file.MAX_RECORD_BYTES))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    skipped_lines: int = 0
    header: str | None = None
    is_quoted: bool = True
    headline: int | None = None

    def reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)

    def cells(self, line: str) -> list[str]:
        """Split one line. Quotes that don't enclose a whole cell are part of its text."""
        if not self.is_quoted or '"' not in line:
            return line.split(self.delimiter)
        try:
            # The csv module allows spaces before a quoted cell, but not after it.
            return next(self.reader([re.sub(rf'" +(?=[{self.delimiter}]|$)', '"', line)]))
        except csv.Error:
            parts = line.split(self.delimiter)
            return [self.cells(part.strip())[0] for part in parts] if parts[1:] else parts

    def is_whole(self, line: str) -> bool:
        """Tell whether a line looks like a row. In prose, a space follows a comma."""
        spaced = f"{self.delimiter} "
        is_prose = spaced in line and spaced not in (self.header or "") and self.delimiter != "\t"
        return line.count(self.delimiter) == len(self.names) - 1 and not is_prose


def parse(blocks: Iterable[bytes], layout: Layout, number: int) -> Iterator[Rows]:
    """Yield the rows of text that starts at line `number`."""
    rest = b""
    for block in blocks:
        rest += block
        if rest.endswith(b"\n") and _is_regular(rest, layout):
            table = _by_arrow(rest, layout)
            yield _rows(table, number + np.arange(table.num_rows), layout, {})
            number, rest = number + table.num_rows, b""
        elif rest.endswith(b"\n"):
            rows, used, rest = _by_python(rest, layout, number, may_continue=True)
            number += used
            yield rows
    if rest:
        yield _by_python(rest, layout, number, may_continue=False)[0]


def _is_regular(block: bytes, layout: Layout) -> bool:
    """Tell whether each line is a row of the right length, with no stray quotes."""
    count = len(layout.names) - 1
    if not (layout.is_quoted and b'"' in block):
        line = layout.delimiter.encode() * count + b"\n"
        marks = block.translate(None, bytes(set(range(256)) - {*line, ord(layout.delimiter)}))
        return marks.count(line) * len(line) == len(marks)
    mark = f"\\x{ord(layout.delimiter):02x}"
    cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)'
    lines = rf"^(?:{cell}(?:{mark}{cell}){{{count}}}\n)*$"
    # RE2 allows at most 1000 repeats.
    return count <= 1000 and pc.match_substring_regex(pa.scalar(block), lines).as_py()


def _by_arrow(block: bytes, layout: Layout) -> pa.Table:
    schema = _schema(layout)
    return pyarrow.csv.read_csv(
        pa.BufferReader(block),
        pyarrow.csv.ReadOptions(
            column_names=schema.names, use_threads=False, block_size=len(block) + 1
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            quote_char=layout.is_quoted and '"',
            ignore_empty_lines=False,
        ),
        pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
    )


def _by_python(
    block: bytes, layout: Layout, number: int, may_continue: bool
) -> tuple[Rows, int, bytes]:
    """Return the rows, the number of lines used, and the start of a row that is still open."""
    if block.count(layout.delimiter.encode()) > _MAX_BLOCK_CELLS:
        raise Unreadable(f"at or after line {number}, {_TOO_WIDE}")
    lines, width = io.StringIO(block.decode(), "\n").readlines(), len(layout.names)
    flat: list[str] = []
    numbers, faults, used = [], {}, len(lines)
    padding = _FREE_CELLS + _CELLS_PER_BYTE * len(block)
    for index, row in _records(lines, layout, may_continue):
        if row is None:
            used = index
        elif isinstance(row, str):
            faults[number + index] = row
        elif len(row) > limits.MAX_COLUMNS:
            faults[number + index] = _TOO_WIDE
        elif len(row) > width and "".join(row[width:]).strip():
            faults[number + index] = (
                f"the row has {counted(len(row), 'cell')}, not {width}: "
                "quote those that hold the delimiter"
            )
        elif len(row) == width or "".join(row).strip():
            if (padding := padding - (width - len(row))) < 0:
                raise Unreadable(
                    f"up to line {number + index}, the rows have far fewer cells than the header's"
                    f" {width:,}: export only the columns that are needed"
                )
            flat += row if len(row) == width else (row + [""] * width)[:width]
            numbers.append(number + index)
    table = pa.table([flat[n::width] for n in range(width)], schema=_schema(layout))
    rows = _rows(table, np.array(numbers, int), layout, faults)
    return rows, used, "".join(lines[used:]).encode()


def _records(
    lines: list[str], layout: Layout, may_continue: bool
) -> Iterator[tuple[int, list[str] | str | None]]:
    """Yield each row's first line with its cells, its fault, or None if more text must come."""
    index = doubted = 0
    while index < len(lines):
        start = index
        # Lines that a stray quote ran over are read singly, or the work would be quadratic.
        row, index = _row_at(lines, start, start + 1 if start < doubted else len(lines), layout)
        if index > len(lines) and start >= doubted:
            if may_continue and sum(map(len, lines[start:])) < _MAX_QUOTED_BYTES:
                yield start, None
                return
            if not may_continue and _is_cut(lines[start:], layout):
                yield start, CUT
                return
        if row is None or (index > start + 1 and _joins_rows(lines[start:index], row, layout)):
            doubted, index = doubted if start < doubted else index - 1, start + 1
            row = layout.cells(lines[start])
            # Padding a row that lost its end could drop its status.
            fits = len(row) >= (width := len(layout.names)) and not "".join(row[width:]).strip()
            yield start, row if fits else _QUOTE
        elif lines[index - 1][-1] != "\n" and layout.header and any(layout.names[len(row) :]):
            yield start, CUT if "".join(row).strip() else row
        else:
            yield start, row


def _row_at(
    lines: list[str], start: int, stop: int, layout: Layout
) -> tuple[list[str] | None, int]:
    """Return a row's cells, or None if it is malformed, and the line after it.

    That line is past `stop` if a quote is still open there.
    """
    if not layout.is_quoted or '"' not in lines[start]:
        return lines[start].split(layout.delimiter), start + 1
    reader = layout.reader(map(lines.__getitem__, range(start, stop)))
    try:
        return next(reader), start + reader.line_num
    except csv.Error as error:
        return None, start + reader.line_num + ("end of data" in str(error))


def _is_cut(lines: list[str], layout: Layout) -> bool:
    """Tell an open cell at the file's end from a stray quote, after which whole rows follow."""
    filled = list(filter(str.strip, lines))
    return 2 * sum(map(layout.is_whole, filled)) < len(filled) + 2 * (lines[-1][-1] != "\n")


def _joins_rows(lines: list[str], row: list[str], layout: Layout) -> bool:
    """Tell whether two stray quotes, as in `"We will` and `27"`, have made one row of several."""
    first, *others = filter(str.strip, lines)
    if layout.headline is not None and "\n" in "".join(row[layout.headline :][:1]):
        return any(map(layout.is_whole, others))
    is_full = first.count(layout.delimiter) == len(layout.names) - 1
    has_commas = layout.delimiter != "\t" and len(layout.names) < 3
    return is_full and not has_commas and all(map(layout.is_whole, others))


def _schema(layout: Layout) -> pa.Schema:
    return pa.schema([(str(index), TEXT) for index in range(len(layout.names))])


def _rows(table: pa.Table, numbers: np.ndarray, layout: Layout, faults: dict[int, str]) -> Rows:
    """Trim the cells, and leave out rows that hold nothing."""
    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    table = pa.table(columns, layout.names)
    filled = np.asarray(reduce(pc.or_, (pc.not_equal(column, "") for column in columns)), bool)
    if not filled.all():
        table, numbers = table.filter(filled), numbers[filled]
    return Rows(table, numbers, "line", faults)
