"""The rules of `order`, for the entries of many lists at once.

`lists` numbers each entry's list, in ascending order.
"""

import numpy as np

from newsmill.warehouse.steering.order import boosted_order


def count_above(lists: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Count, for each entry, the marked ones before it in its list."""
    before: np.ndarray = np.cumsum(marked) - marked
    return before - before[lists.searchsorted(lists)]


def places(lists: np.ndarray) -> np.ndarray:
    """Give each entry's place in its list, from 0."""
    return np.arange(len(lists)) - lists.searchsorted(lists)


def in_boosted_order(lists: np.ndarray, ranks: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Give the indices of the entries in their new order."""
    order = boosted_order(ranks, factors)
    return order[lists[order].argsort(kind="stable")]


def in_pinned_order(lists: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Do what `with_placed` does. Each list's pins come first, by position. The others have 0."""
    is_pin = positions > 0
    # A pin follows so many other entries, and never fewer than the pin before it.
    offsets = lists * (
        2 * int(positions.max(initial=0)) + 2 * int(places(lists).max(initial=0)) + 2
    )
    wanted = np.where(is_pin, positions - 1 - places(lists), 0)
    after = np.maximum.accumulate(wanted + offsets) - offsets
    return np.lexsort((np.where(is_pin, after - 0.5, count_above(lists, ~is_pin)), lists))
