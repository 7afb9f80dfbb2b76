"""The story table's two kinds of count, as both stores pack them. Times are hours since 1970.

A record has an article's counts and their time. A row has the edges from a story or a cluster.
Adding to either gives the same result in any order.
"""

import math
import struct
from collections.abc import Iterable

import numpy as np

from newsmill.warehouse.schemas import COUNTS, HALF_LIFE_HOURS

SPANS = np.array(list(HALF_LIFE_HOURS.values()))

# A record is doubles: these four, each of `COUNTS` by half-life, covisits, and PLSI's classes.
NUMBER, TIME, FIRST_SEEN, LAST_READ, VALUES = range(5)
STARTS = {name: VALUES + n * len(SPANS) for n, name in enumerate(COUNTS)}
COLUMNS = {name: slice(start, start + len(SPANS)) for name, start in STARTS.items()}
ARRIVALS = VALUES + len(COUNTS) * len(SPANS)
CLASSES = ARRIVALS + 1
# The number of the record that sums all others. Its time is the server's clock.
SITE = -1

# An edge's level is the time, in half-lives, at which it weighs 1. So one number is both its value
# and its time. A row is searched for an article's bytes, which is quickest with the low byte last.
EDGE = np.dtype([("article", ">i4"), ("level", "<f8")])
_ARTICLE, _LEVEL = struct.Struct(">i"), struct.Struct("<d")


def half_lives(pace: float, classes: int) -> np.ndarray:
    """Give the half-life of each of a record's values."""
    return np.concatenate([np.tile(SPANS, len(COUNTS)), np.full(1 + classes, pace)])


def blank(numbers: np.ndarray, time: float, width: int) -> np.ndarray:
    records = np.zeros((len(numbers), width))
    records[:, NUMBER] = numbers
    records[:, TIME:VALUES] = time, np.inf, -np.inf
    return records


def merged(old: np.ndarray, new: np.ndarray, half_lives: np.ndarray) -> np.ndarray:
    """Add records to those of the same articles."""
    both = np.maximum(old, new)
    both[:, FIRST_SEEN] = np.minimum(old[:, FIRST_SEEN], new[:, FIRST_SEEN])
    both[:, VALUES:] = sum(
        part[:, VALUES:] * np.exp2((part[:, TIME] - both[:, TIME])[:, None] / half_lives)
        for part in (old, new)
    )
    return both


def add_edges(row: bytearray, edges: Iterable[tuple[int, float]]) -> None:
    for article, level in edges:
        sought = _ARTICLE.pack(article)
        place = row.find(sought)
        while place > 0 and place % EDGE.itemsize:
            place = row.find(sought, place + 1)
        if place < 0:
            row += sought + _LEVEL.pack(level)
        else:
            (old,) = _LEVEL.unpack_from(row, place + _ARTICLE.size)
            total = max(old, level) + math.log2(1 + 2 ** -abs(old - level))
            _LEVEL.pack_into(row, place + _ARTICLE.size, total)


class Rows:
    """A release's rows, by the number of their story or cluster."""

    def __init__(self, owner: np.ndarray, article: np.ndarray, level: np.ndarray) -> None:
        order = np.argsort(owner, kind="stable")
        edges = np.empty(len(order), EDGE)
        edges["article"], edges["level"] = article[order], level[order]
        self._packed = edges.tobytes()
        self._ends = [0, *(np.cumsum(np.bincount(owner)) * EDGE.itemsize).tolist()]

    def __getitem__(self, owner: int) -> bytes:
        if owner + 1 >= len(self._ends):
            return b""
        return self._packed[self._ends[owner] : self._ends[owner + 1]]
