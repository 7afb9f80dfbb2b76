"""What the chooser of candidates keeps, so that a request need not look at every article."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from newsmill.ranking.state.article_counts import HALF_LIVES

# No rate of clicks falls by more than half within this time.
POOL_HOURS = HALF_LIVES.min()


class Limits(NamedTuple):
    """The rate of the last of the most read articles, and the date of the last of the newest."""

    rate: float
    date: float


class Eligible(NamedTuple):
    """Articles that may be listable at some time within `POOL_HOURS`."""

    numbers: np.ndarray
    dates: np.ndarray
    """Minus infinity for the undated."""
    rates: np.ndarray
    lasts: np.ndarray
    """Whether each is listable throughout."""

    def where(self, kept: np.ndarray) -> "Eligible":
        places = np.flatnonzero(kept)
        return Eligible(*(column[places] for column in self))

    def limits(self, most_read: int, newest: int) -> Limits:
        rate = max(_least(self.rates[self.lasts], most_read), 0)
        return Limits(rate, _least(self.dates[self.lasts], newest))

    def are_read(self, limits: Limits) -> np.ndarray:
        """Tell which may be among the most read, at some time, without a further click."""
        return (self.rates > 0) & (self.rates >= limits.rate / 2)

    def are_new(self, limits: Limits) -> np.ndarray:
        return self.dates >= limits.date


@dataclass(frozen=True)
class Survey:
    """One look at every article, from which the pools of all filters are taken."""

    first_seen: np.ndarray
    """That of `everything`."""
    everything: Eligible
    head: Eligible
    """Those within `limits`. They are enough for a filter that admits a fair share."""
    limits: Limits


def _least(values: np.ndarray, best: int) -> float:
    """Give the least of the `best` greatest values."""
    if not 0 < best <= len(values):
        return -np.inf if best else np.inf
    return float(np.partition(values, -best)[-best])
