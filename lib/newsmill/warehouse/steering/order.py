"""Pins and boosts, and what they do to the order of a list.

Both act on ranks, after the models, so they mean the same under every ranker, live or stored.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

import numpy as np

from newsmill.warehouse.steering.labels import Label

T = TypeVar("T")
# A boost's factor lies between this and its inverse.
MOST_FACTOR = 100
PIN_REASON = "Chosen by the editors"


@dataclass(frozen=True)
class Pin:
    article_id: str
    position: int
    """From 1."""
    until: datetime | None = None
    placement: str | None = None
    """None is every list."""


@dataclass(frozen=True)
class Boost:
    label: Label
    factor: float
    """It divides the rank: 3 takes the 9th article to 3rd, and 0.5 takes the 2nd to 4th."""
    until: datetime | None = None
    placement: str | None = None


@dataclass(frozen=True)
class Steering:
    """The pins and boosts that have not been removed, oldest first. Some may have ended."""

    pins: tuple[Pin, ...] = ()
    boosts: tuple[Boost, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.pins or self.boosts)

    def for_list(self, placement: str | None, now: datetime | None = None) -> "Steering":
        """Give those that hold for a list, with the pins by position.

        One for this placement replaces one for every list on the same article or label, and comes
        first where both want a position.
        """

        def holding(decisions: Iterable[Pin | Boost]) -> list:
            own = (d for d in decisions if d.placement in (None, placement))
            lasting = (d for d in own if not (now and d.until) or d.until > now)
            return sorted(lasting, key=lambda d: d.placement is not None)

        pins = {pin.article_id: pin for pin in holding(self.pins)}.values()
        boosts = {boost.label: boost for boost in holding(self.boosts)}.values()
        ordered = sorted(pins, key=lambda pin: (pin.position, pin.placement is None))
        return Steering(tuple(ordered), tuple(boosts))


def factors(boosts: Iterable[Boost], have: Callable[[Label], np.ndarray], count: int) -> np.ndarray:
    """Give so many articles' factors, which multiply. `have` tells which have a label."""
    product = np.ones(count)
    for boost in boosts:
        product[have(boost.label)] *= boost.factor
    return product


def boosted_order(ranks: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Give the places of entries in their new order, along the last axis. Ranks start at 1."""
    return np.lexsort((-factors, ranks / factors))


def with_placed(entries: Sequence[T], placed: Iterable[tuple[int, T]]) -> list[T]:
    """Insert entries at their positions, from 1. If one is taken, the next free one is used."""
    merged, last = list(entries), 0
    for position, entry in sorted(placed, key=lambda pair: pair[0]):
        last = max(position, last + 1)
        merged.insert(last - 1, entry)
    return merged
