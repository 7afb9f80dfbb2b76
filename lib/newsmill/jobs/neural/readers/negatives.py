"""Draws the articles that a click is compared with."""

import numpy as np

from newsmill.jobs.neural.readers.windows import NO_SLOT, UNDATED
from newsmill.warehouse.schemas import Arrays

# Where fewer articles are live, the latest this many stand in.
MIN_LIVE = 50


class Negatives:
    def __init__(self, minutes: np.ndarray, clicks: np.ndarray, live_hours: float) -> None:
        """Take each article's date, in ascending order, and its clicks."""
        self._minutes = minutes.astype(np.int64)
        self._live_minutes = round(60 * live_hours)
        # Much-read articles are drawn more often, so that the model learns taste and not fame.
        self._edges = np.concatenate([[0], np.cumsum(clicks + 1, dtype=np.int64)])

    def draw(
        self, clicks: Arrays, count: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give `count` articles for each of a window's clicks, and the slots that showed them.

        They are among those that the click skipped, else among those then live.
        """
        drawn = self.live(clicks["minute"], count, random)
        slots, counts = np.full_like(drawn, NO_SLOT), clicks["skipped_count"]
        shown = counts > 0
        ends = np.cumsum(counts)[shown, None]
        lots = random.integers(ends - counts[shown, None], ends, (len(ends), count))
        drawn[shown], slots[shown] = clicks["skipped"][lots], clicks["skipped_slot"][lots]
        return drawn, slots

    def live(self, minutes: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """Give `count` articles that were live at each minute."""
        minutes, total = minutes.astype(np.int64), len(self._minutes)
        end = np.searchsorted(self._minutes, minutes, "right").clip(min(2, total))
        start = np.searchsorted(self._minutes, minutes - self._live_minutes)
        start = np.minimum(start, end - MIN_LIVE).clip(0)
        # An undated click could have been on anything.
        end[minutes == UNDATED] = total
        lots = random.integers(self._edges[start, None], self._edges[end, None], (len(end), count))
        return np.searchsorted(self._edges, lots, "right") - 1
