"""A row of the user table."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

UNDATED = -np.inf
# An entry of a shown list, which a click may yet be credited to.
SHOWN = np.dtype([("list", "<i8"), ("article", "<i4"), ("at", "<f8"), ("taken", "?")])
TYPES: dict[str, np.dtype] = {
    "articles": np.dtype("<i4"),
    "read_at": np.dtype("<f8"),
    "clusters": np.dtype("<i4"),
    "classes": np.dtype("<f4"),
    "state": np.dtype("<f4"),
    "lists": np.dtype("<i8"),
    "shown": SHOWN,
}


def _empty(name: str) -> Callable[[], np.ndarray]:
    return lambda: np.zeros(0, TYPES[name])


@dataclass
class Reader:
    """The arrays are replaced, never changed."""

    articles: np.ndarray = field(default_factory=_empty("articles"))
    """All that was read, oldest first."""
    read_at: np.ndarray = field(default_factory=_empty("read_at"))
    clusters: np.ndarray = field(default_factory=_empty("clusters"))
    classes: np.ndarray = field(default_factory=_empty("classes"))
    """PLSI's p(z|u), by which the story table has counted the reads. Empty if it has not."""
    state: np.ndarray = field(default_factory=_empty("state"))
    """The user model's, after the history. Empty until a click has needed it."""
    lists: np.ndarray = field(default_factory=_empty("lists"))
    """Hashes of the impressions that are counted, so that none counts twice."""
    shown: np.ndarray = field(default_factory=_empty("shown"))

    def packed(self) -> bytes:
        arrays = [getattr(self, name).astype(kind, copy=False) for name, kind in TYPES.items()]
        return b"".join(a.tobytes() for a in (np.array([a.size for a in arrays], "<i4"), *arrays))

    @classmethod
    def unpacked(cls, row: bytes) -> "Reader":
        sizes, place, arrays = np.frombuffer(row, "<i4", len(TYPES)).tolist(), 4 * len(TYPES), []
        for size, kind in zip(sizes, TYPES.values(), strict=True):
            arrays.append(np.frombuffer(row, kind, size, place).copy())
            place += size * kind.itemsize
        return cls(*arrays)
