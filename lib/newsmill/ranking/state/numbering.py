"""Numbers for ids, and arrays that grow as more ids get one."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike
from xxhash import xxh64_intdigest

from newsmill.warehouse.columns import Column
from newsmill.warehouse.schemas import TEXT

# A thread that only reads an array may be the one that grows it, and must lose no other's change.
_GROWING = threading.Lock()
FEW_VALUES = 100


class Numbering:
    """Numbers ids from 0 as they are first seen. No result may depend on that order."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.numbers: dict[str, int] = {}
        self._hashes = Growing(self, np.int64)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def hashes(self) -> np.ndarray:
        """A hash of each id, by which ties break the same way in every process."""
        return self._hashes.array

    def add(self, ids: Iterable[str]) -> np.ndarray:
        """Give the ids' numbers, and number those that are new."""
        ids, numbers, start = list(ids), self.numbers, len(self)
        with suppress(KeyError):
            return np.fromiter(map(numbers.__getitem__, ids), np.int32, len(ids))
        new = [name for name in dict.fromkeys(ids) if name not in numbers]
        self.ids += new
        numbers.update(zip(new, range(start, len(self)), strict=True))
        self.hashes[start:] = hashed(new)
        return np.fromiter(map(numbers.__getitem__, ids), np.int32, len(ids))

    def of(self, ids: Column) -> np.ndarray:
        """Like `add`, for a column in which ids repeat."""
        distinct, places = encoded(ids)
        return self.add(distinct.to_pylist())[places]

    def named(self, numbers: np.ndarray) -> pa.Array:
        if len(numbers) > len(self):
            return pa.array(self.ids, TEXT).take(numbers)
        return pa.array([self.ids[number] for number in numbers.tolist()], TEXT)


class Growing:
    """An array with a row for each id of a numbering, however many that has by now."""

    def __init__(
        self, numbering: Numbering, dtype: DTypeLike, fill: object = 0, width: int | None = None
    ) -> None:
        self._ids, self._fill = numbering.ids, fill
        self._room = np.zeros((0,) if width is None else (0, width), dtype)
        self._used = self._room

    def __getstate__(self) -> dict[str, Any]:
        """The copy of a view would no longer be one."""
        return vars(self) | {"_used": self._room[:0]}

    @property
    def array(self) -> np.ndarray:
        """It may be changed in place. Ask again after numbering more ids."""
        if len(used := self._used) != (size := len(self._ids)):
            with _GROWING:
                self._room = with_room(self._room, size, self._fill)
                self._used = used = self._room[:size]
        return used


def as_numbers(numbers: np.ndarray | int) -> np.ndarray:
    """Give numbers one type, so that a loop over them is compiled only once."""
    return np.ascontiguousarray(numbers, np.int64)


def distinct(values: np.ndarray) -> np.ndarray:
    """Give `np.unique` of integers, several times sooner where they are few."""
    if len(values) > FEW_VALUES:
        return np.unique(values)
    return np.array(sorted(set(values.tolist())), values.dtype)


def with_room(array: np.ndarray, rows: int, fill: object = 0) -> np.ndarray:
    """Give an array of at least so many rows. A new one has some to spare, so copies are rare."""
    if rows <= len(array):
        return array
    larger = np.zeros((rows + rows // 8 + 64, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill:
        larger[len(array) :] = fill
    return larger


def encoded(texts: Column) -> tuple[pa.Array, np.ndarray]:
    """Give a column's distinct values, and each entry's place among them."""
    coded = texts.dictionary_encode()
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.chunk(0) if coded.num_chunks == 1 else coded.combine_chunks()
    return coded.dictionary, coded.indices.to_numpy()


def hashed(texts: list[str]) -> np.ndarray:
    return np.array([xxh64_intdigest(text.encode()) for text in texts], np.uint64).view(np.int64)
