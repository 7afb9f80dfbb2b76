"""The compiled loops that date, filter and choose candidates.

Their constants are here too, since numba's cache would not notice a change in another file.
"""

import numpy as np

from newsmill.models.compiled import compiled

# Freshness halves in this time or, on a slower site, in the time that so many articles take.
FRESH_HOURS, FRESH_ARTICLES = 12, 50

Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""A pool's numbers and dates, when each was first seen, and whether it stays listable."""


@compiled
def dates_of(
    numbers: np.ndarray,
    published: np.ndarray,
    embargoed_until: np.ndarray,
    first_seen: np.ndarray,
    never: int,
    hour: int,
) -> np.ndarray:
    dates = np.empty(len(numbers))
    for n, number in enumerate(numbers):
        date = published[number]
        if np.isnan(date) and first_seen[number] < never:
            date = first_seen[number] / hour
        dates[n] = np.fmax(date, embargoed_until[number])
    return dates


@compiled
def are_allowed(
    numbers: np.ndarray, dates: np.ndarray, is_allowed: np.ndarray, oldest: float, needs_date: bool
) -> np.ndarray:
    allowed = np.empty(len(numbers), np.bool_)
    for n, date in enumerate(dates):
        allowed[n] = is_allowed[numbers[n]] and (
            not needs_date if np.isnan(date) else date >= oldest
        )
    return allowed


@compiled
def seen_earlier(
    numbers: np.ndarray, known: np.ndarray, first_seen: np.ndarray, before: int
) -> np.ndarray:
    """Give those whose `known` time was before some limit, and is now earlier still."""
    found, size = np.empty_like(numbers), 0
    for n, number in enumerate(numbers):
        if first_seen[number] < known[n] < before:
            found[size], size = number, size + 1
    return found[:size]


@compiled
def changed_outside(pool: np.ndarray, changed_in: np.ndarray, since: int) -> np.ndarray:
    is_changed = np.empty(len(changed_in), np.bool_)
    for number in range(len(changed_in)):
        is_changed[number] = changed_in[number] > since
    for number in pool:
        is_changed[number] = False
    return is_changed


@compiled
def merged(old: Columns, new: Columns, hashes: np.ndarray) -> Columns:
    """Merge two pools that have the newest first, the undated last, and ties by hash."""
    size, i, j = len(old[0]) + len(new[0]), 0, 0
    numbers, dates = np.empty(size, np.int64), np.empty(size)
    first_seen, lasts = np.empty(size, np.int64), np.empty(size, np.bool_)
    for place in range(size):
        is_old = j == len(new[0])
        if not is_old and i < len(old[0]):
            ours, theirs = np.fmax(old[1][i], -np.inf), np.fmax(new[1][j], -np.inf)
            is_old = ours > theirs or (ours == theirs and hashes[old[0][i]] <= hashes[new[0][j]])
        if is_old:
            numbers[place], dates[place] = old[0][i], old[1][i]
            first_seen[place], lasts[place], i = old[2][i], old[3][i], i + 1
        else:
            numbers[place], dates[place] = new[0][j], new[1][j]
            first_seen[place], lasts[place], j = new[2][j], new[3][j], j + 1
    return numbers, dates, first_seen, lasts


@compiled
def rate_keys(rate_bits: np.ndarray) -> np.ndarray:
    """Positive floats sort as their bits do. With its place in it, a key breaks ties too."""
    keys = np.empty(len(rate_bits), np.int64)
    for place in range(len(keys)):
        keys[place] = place - (np.int64(rate_bits[place]) << 32)
    return keys


@compiled
def chosen(
    keys: np.ndarray, pool: np.ndarray, dates: np.ndarray, most_read: int, newest: int, now: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Give the candidates and their dates in the order of the keys, and the freshness's half-life.

    The pool has the newest first, and the undated last. A key is negative if there are clicks.
    """
    numbers, own_dates, size = np.empty_like(pool), np.empty_like(dates), 0
    for rank, key in enumerate(keys):
        place = key & 0xFFFFFFFF
        is_wanted = place < newest or (rank < most_read and key < 0)
        if is_wanted and (np.isnan(dates[0]) or not np.isnan(dates[place])):
            numbers[size], own_dates[size], size = pool[place], dates[place], size + 1
    fresh_hours, counted = float(FRESH_HOURS), 0
    for date in dates:
        if counted < FRESH_ARTICLES and date <= now:
            fresh_hours, counted = max(fresh_hours, now - date), counted + 1
    return numbers[:size], own_dates[:size], fresh_hours
