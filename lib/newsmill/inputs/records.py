"""The types that format parsers yield, and how they report what they can't read."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from newsmill.errors import InputError
from newsmill.warehouse.schemas import REJECTS, Table

T = TypeVar("T")
Record: TypeAlias = dict[str, Any]
Output: TypeAlias = tuple[Table, pa.Table | list[Record]]


class Unreadable(InputError):
    """A file or an item is rejected. The message is the reason, and quotes none of its content."""


def wrong_flag(what: str, flag: str) -> Unreadable:
    return Unreadable(f"this file holds {what}: give it with --{flag}")


def reject(source: str, position: str | None, reason: str) -> Output:
    return REJECTS, [{"source": source, "position": position, "reason": reason}]


@dataclass
class Rows:
    """Consecutive rows of a table, under the file's own column names."""

    table: pa.Table
    numbers: np.ndarray
    """Each row's line or row number in the file, from 1."""
    unit: str
    faults: dict[int, str] = field(default_factory=dict)
    """The reasons, by line or row number, for input that could not be made into a row."""
    objects: list[Record] | None = None
    """The rows instead of `table`, for JSON that has no single schema."""

    def only(self, kept: np.ndarray) -> "Rows":
        """Return the marked rows of the table."""
        if kept.all():
            return self
        return Rows(self.table.filter(kept), self.numbers[kept], self.unit, self.faults)


# In a mapped table, an attribute's column has this before its field.
ATTRIBUTE = "attribute named "
# It has this where a JSON record lacks the key, which unlike `null` says nothing.
UNNAMED = "\0"
# A row within a record has both places in its number, and a unit such as "line {}, entry {}".
ENTRIES = 1 << 28


@dataclass
class Reading:
    """How a file was read."""

    max_rows: int | None = None
    """Stop after the batch that reaches this number, also when looking ahead."""
    is_cut_off: bool = False
    """Whether that left rows unread."""
    format: str = ""
    encoding: str = ""
    """That of the text's start, unless it is ASCII or Unicode."""
    preset: str = ""
    rows: str = ""
    """The path to the rows, if the file's own records only hold them."""
    columns: dict[str, str] = field(default_factory=dict)
    """Each field's column or path."""
    further_columns: dict[str, list[str]] = field(default_factory=dict)
    """For a status, embargo or expiry, the other columns that count. The strictest holds."""
    attributes: dict[str, bool] = field(default_factory=dict)
    """Of a table of articles, whether it has a column for each of `inputs.article_attributes`."""
    unused: list[str] = field(default_factory=list)
    """The other columns. Of a Parquet file, only those that were read."""
    utc: list[str] = field(default_factory=list)
    """The columns whose times were taken as UTC, whatever `inputs.timezone` says."""
    event_types: set[str] = field(default_factory=set)
    """The types that counted as they were, since no setting chose among them."""

    def limited(self, batches: Iterable[T], size: Callable[[T], int]) -> Iterator[T]:
        count = 0
        for batch in batches:
            if self.max_rows and count >= self.max_rows:
                self.is_cut_off = True
                return
            count += size(batch)
            yield batch


# Called with None, it yields the piece's rows. Called with column names, it yields at least those
# columns for the whole file, so that a caller can look ahead.
Batches: TypeAlias = Callable[[list[str] | None], Iterator[Rows]]


class RowFilter:
    """Tracks which rows of a batch are still good, and why each of the others was rejected."""

    def __init__(self, rows: Rows) -> None:
        self.good = np.ones(len(rows.numbers), bool)
        self._rows = rows
        self.faults = dict(rows.faults)

    def drop(self, faulty: np.ndarray | pa.Array, reason: str) -> None:
        mask = np.asarray(faulty) & self.good
        self.faults.update(dict.fromkeys(self._rows.numbers[mask].tolist(), reason))
        self.good &= ~mask

    def drop_row(self, index: int, reason: str) -> None:
        self.report(index, reason)
        self.good[index] = False

    def report(self, index: int, reason: str) -> None:
        self.faults[int(self._rows.numbers[index])] = reason

    def _position(self, number: int) -> str:
        unit = self._rows.unit
        return unit.format(*divmod(number, ENTRIES)) if "{" in unit else f"{unit} {number}"

    def rejects(self, source: str) -> Iterator[Output]:
        if places := sorted(self.faults):
            positions = [self._position(place) for place in places]
            reasons = [self.faults[place] for place in places]
            yield (
                REJECTS,
                pa.table([[source] * len(places), positions, reasons], REJECTS.schema.names),
            )
