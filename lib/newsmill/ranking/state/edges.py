"""Decaying weights on edges that lead from owners, such as articles or clusters, to articles.

A hash table finds an owner's segment of one long array, and each segment is a hash table of its
articles. So adding to an edge takes constant time, and an owner's edges lie together.
"""

from typing import Any

import numpy as np

from newsmill.models.compiled import compiled, inlined
from newsmill.ranking.state.counter import FAINTEST
from newsmill.ranking.state.decayed import latest_of

OWNER = np.dtype([("key", "<i8"), ("start", "<i8"), ("slots", "<i4"), ("size", "<i4")])
# As in `DecayedCounts`, later events weigh more. After so many half-lives the weights are scaled
# back, and faint edges are dropped.
MOST_HALF_LIVES = 5
# Weights grow no further for a moment that is more half-lives before the base. If the growth
# overflowed, the loops would take empty slots for edges, and index out of bounds.
MOST_HALF_LIVES_BACK = 100
BLOCK_SLOTS = 512
# They take what a sum leaves out, in turn, so that one addition need not wait for the one before.
SPARE_COLUMNS = 8


class Edges:
    """Times are in hours."""

    _arrays: tuple[np.ndarray, np.ndarray, np.ndarray]

    def __init__(self, half_life: float, now: float) -> None:
        self.half_life, self._base = half_life, now
        self._clear()

    def add(
        self,
        owners: np.ndarray,
        articles: np.ndarray,
        hours: np.ndarray | float,
        amounts: np.ndarray | int,
    ) -> None:
        if not len(owners):
            return
        hours = np.ascontiguousarray(hours, np.float64)
        if (latest := latest_of(hours)) - self._base > MOST_HALF_LIVES * self.half_life:
            self._rebuild(latest)
        added = owners.astype(np.int64), articles.astype(np.int32)
        amounts = np.ascontiguousarray(amounts, np.float64)
        weights = _grown(amounts, hours, float(self._base), float(self.half_life), len(owners))
        done = 0
        while (done := _add(*self._arrays, self._used, *added, weights, done)) < len(owners):
            self._grow(len(owners) - done)

    def load(
        self, owners: np.ndarray, articles: np.ndarray, at: float, weights: np.ndarray
    ) -> None:
        """Add edges that `all` gave. They come in the order of their hashes, so a table that grew
        as they came would be filled unevenly, which makes it very slow."""
        table, wanted = self._arrays[0], self._used[0] + np.count_nonzero(np.diff(owners)) + 1
        if (slots := 1 << int(wanted * 3 // 2).bit_length()) > len(table):
            self._arrays = _rehashed(table, np.zeros(slots, OWNER)), *self._arrays[1:]
        self.add(owners, articles, at, weights)

    def all(self, now: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each edge's owner, article and weight. An owner's edges come together."""
        return _items(*self._arrays, self._decay(now), FAINTEST)

    def shares(
        self, owners: np.ndarray, columns: np.ndarray, width: int, prior: float, now: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Divide each edge by its owner's total plus `prior`, and sum over each row of `owners`.

        `columns` gives each article's column of the sums, or `width` to leave it out. The owners'
        totals are given too.
        """
        owners = owners.astype(np.int64, copy=False)
        return _shares(*self._arrays, self._decay(now), FAINTEST, owners, columns, width, prior)

    def strongest(
        self, owners: np.ndarray, is_barred: np.ndarray, least: float, most: int, now: float
    ) -> np.ndarray:
        """Give a row for each owner with at most `most` of its heaviest articles, among -1s."""
        decay = self._decay(now)
        least = least / decay if decay else np.inf
        return _strongest(*self._arrays, owners.astype(np.int64), is_barred, least, most)

    def _decay(self, now: float) -> float:
        return float(np.exp2(min((self._base - now) / self.half_life, MOST_HALF_LIVES_BACK)))

    def _clear(self) -> None:
        # An article is stored as its number plus one, so that zeros are empty slots.
        self._arrays = np.zeros(32, OWNER), np.zeros(64, np.int32), np.zeros(64)
        self._used: np.ndarray = np.zeros(2, np.int64)
        """The owners, and the slots that segments have taken."""

    def _grow(self, coming: int) -> None:
        table, articles, weights = self._arrays
        if _is_crowded(self._used[0] + 1, len(table)):
            self._arrays = _rehashed(table, np.zeros(2 * len(table), OWNER)), articles, weights
            return
        larger = [np.zeros(len(a) * 3 // 2 + 2 * coming, a.dtype) for a in (articles, weights)]
        larger[0][: len(articles)], larger[1][: len(weights)] = articles, weights
        self._arrays = table, larger[0], larger[1]

    def _rebuild(self, now: float) -> None:
        owners, articles, weights = self.all(now)
        self._base = now
        self._clear()
        self.load(owners, articles, now, weights)


@compiled
def _is_crowded(size: int, slots: int) -> bool:
    """Tiny tables may fill up, since probing them is quick anyway."""
    return size > slots or (slots > 4 and 4 * size > 3 * slots)


@compiled
def _first_slot(key: int, slots: int) -> Any:
    return np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(33)) & (slots - 1)


@compiled
def _find(table: np.ndarray, key: int) -> int:
    """Give an owner's place, or the empty one that it would take."""
    place = _first_slot(key, len(table))
    while table[place]["slots"] and table[place]["key"] != key:
        place = (place + 1) & (len(table) - 1)
    return place


@compiled
def _probe(articles: np.ndarray, start: int, slots: int, stored: int) -> int:
    """Give an article's slot in a segment, or an empty one, or -1 if the segment is full."""
    slot = _first_slot(stored, slots)
    for _ in range(slots):
        if articles[start + slot] == stored or articles[start + slot] == 0:
            return start + slot
        slot = (slot + 1) & (slots - 1)
    return -1


@compiled
def _rehashed(old: np.ndarray, table: np.ndarray) -> np.ndarray:
    for owner in old:
        if owner["slots"]:
            table[_find(table, owner["key"])] = owner
    return table


@compiled
def _grown(
    amounts: np.ndarray, hours: np.ndarray, base: float, half_life: float, count: int
) -> np.ndarray:
    """Weigh so many amounts by their times. A single amount or time stands for all."""
    weights, growth, last = np.empty(count), 1.0, base
    for n in range(count):
        at = hours[min(n, len(hours) - 1)]
        if at != last:
            growth, last = np.exp2((at - base) / half_life), at
        weights[n] = amounts[min(n, len(amounts) - 1)] * growth
    return weights


@compiled
def _add(
    table: np.ndarray,
    articles: np.ndarray,
    weights: np.ndarray,
    used: np.ndarray,
    keys: np.ndarray,
    targets: np.ndarray,
    amounts: np.ndarray,
    done: int,
) -> int:
    """Add the edges from `done` on. Give how far it got before it ran out of room."""
    for n in range(done, len(keys)):
        owner, stored = table[_find(table, keys[n])], targets[n] + 1
        slot = _probe(articles, owner["start"], owner["slots"], stored)
        if slot < 0 or articles[slot] == 0:
            if _is_crowded(owner["size"] + 1, owner["slots"]):
                # A new owner gets room for all its edges that follow, as they do when loading.
                coming, slots = 1, max(2 * owner["slots"], 1)
                while not owner["slots"] and n + coming < len(keys) and keys[n + coming] == keys[n]:
                    coming += 1
                while _is_crowded(coming, slots):
                    slots *= 2
                if _is_crowded(used[0] + 1, len(table)) or used[1] + slots > len(articles):
                    return n
                for old in range(owner["start"], owner["start"] + owner["slots"]):
                    if articles[old]:
                        slot = _probe(articles, used[1], slots, articles[old])
                        articles[slot], weights[slot] = articles[old], weights[old]
                used[0] += owner["slots"] == 0
                owner["key"], owner["start"], owner["slots"] = keys[n], used[1], slots
                used[1] += slots
                slot = _probe(articles, owner["start"], slots, stored)
            articles[slot] = stored
            owner["size"] += 1
        weights[slot] += amounts[n]
    return len(keys)


@compiled
def _items(
    table: np.ndarray, articles: np.ndarray, weights: np.ndarray, decay: float, faintest: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most, size = 0, 0
    for owner in table:
        most += owner["size"]
    keys, targets, amounts = np.empty(most, np.int64), np.empty(most, np.int32), np.empty(most)
    for owner in table:
        for slot in range(owner["start"], owner["start"] + owner["slots"]):
            if weights[slot] * decay >= faintest:
                keys[size], targets[size] = owner["key"], articles[slot] - 1
                amounts[size] = weights[slot] * decay
                size += 1
    return keys[:size], targets[:size], amounts[:size]


@compiled
def _shares(
    table: np.ndarray,
    articles: np.ndarray,
    weights: np.ndarray,
    decay: float,
    faintest: float,
    keys: np.ndarray,
    columns: np.ndarray,
    width: int,
    prior: float,
) -> tuple[np.ndarray, np.ndarray]:
    sums, totals = np.zeros((len(keys), width), np.float32), np.zeros(keys.shape, np.float32)
    least, kept = faintest / decay, np.empty(BLOCK_SLOTS, np.uint32)
    summed = np.zeros(width + SPARE_COLUMNS, np.float32)
    for row in range(len(keys)):
        for n in range(keys.shape[1]):
            owner, total = table[_find(table, keys[row, n])], 0.0
            start, end = owner["start"], owner["start"] + owner["slots"]
            own = weights[start:end]
            for slot in range(len(own)):
                total += own[slot] if own[slot] >= least else 0.0
            totals[row, n], scale = total * decay, decay / (total * decay + prior)
            for first in range(start, end, BLOCK_SLOTS):
                for k in range(_at_least(weights, first, end, least, kept)):
                    place = np.uint64(first + kept[k])
                    column = columns[np.uint32(articles[place] - 1)]
                    column = column if column < width else width + k % SPARE_COLUMNS
                    summed[np.uint32(column)] += weights[place] * scale
        for column in range(width):
            sums[row, column], summed[column] = summed[column], 0
    return sums, totals


@inlined
def _at_least(weights: np.ndarray, first: int, end: int, least: float, kept: np.ndarray) -> int:
    """Note which slots of a block weigh so much, and count them. It can't be predicted which do,
    so this has no branch."""
    size = 0
    for k in range(min(end - first, len(kept))):
        kept[np.uint64(size)] = k
        size += weights[np.uint64(first + k)] >= least
    return size


@compiled
def _strongest(
    table: np.ndarray,
    articles: np.ndarray,
    weights: np.ndarray,
    keys: np.ndarray,
    is_barred: np.ndarray,
    least: float,
    most: int,
) -> np.ndarray:
    found, heaviest = np.full((len(keys), most + 1), -1, np.int32), np.empty(most + 1, np.float32)
    kept = np.empty(BLOCK_SLOTS, np.uint32)
    for row in range(len(keys)):
        owner, heaviest[:], lightest = table[_find(table, keys[row])], 0, 0
        start, end = owner["start"], owner["start"] + owner["slots"]
        for first in range(start, end, BLOCK_SLOTS):
            for k in range(_at_least(weights, first, end, least, kept)):
                article, weight = articles[first + kept[k]] - 1, weights[first + kept[k]]
                if not is_barred[article] and weight > heaviest[lightest]:
                    found[row, lightest], heaviest[lightest] = article, weight
                    lightest = int(heaviest.argmin())
        # One more than is wanted was kept. Those that tie with it go too, so no order matters.
        for place in range(most + 1):
            if heaviest[place] == heaviest[lightest]:
                found[row, place] = -1
    return found
