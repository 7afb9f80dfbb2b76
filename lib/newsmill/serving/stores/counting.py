"""From events to a change of the tables. An event that they have counted changes nothing."""

from typing import NamedTuple

import numpy as np

from newsmill.models.inference.decay import HORIZON
from newsmill.serving.stores import counts
from newsmill.serving.stores.counts import (
    CLASSES,
    FIRST_SEEN,
    LAST_READ,
    SITE,
    SPANS,
    STARTS,
    VALUES,
)
from newsmill.serving.stores.reader import SHOWN, Reader
from newsmill.serving.stores.store import Change
from newsmill.serving.stores.story_table import AFTER, CLUSTER
from newsmill.serving.stores.user_table import UserTable
from newsmill.settings import Values
from newsmill.warehouse.schemas import CLICK_MINUTES

# The entries of a reader's latest lists that wait for a click.
MAX_SHOWN = 1000


class Click(NamedTuple):
    at: float
    article: int


class Impression(NamedTuple):
    at: float
    articles: list[int]
    clicked: list[int] | None
    key: int


class Counter:
    """Gathers one change. `now` is no earlier than any event or read, or weights overflow."""

    def __init__(self, users: UserTable, half_life: float, settings: Values, now: float) -> None:
        self._users, self._half_life, self._now = users, half_life, now
        self._covisits = settings["covisits"]
        self._change = Change()
        self._amounts: list[tuple[int, int, float, float]] = []
        self._arrivals: list[tuple[int, float]] = []
        self._classes: list[tuple[np.ndarray, np.ndarray]] = []

    def count(self, key: str, row: bytes | None, reader: Reader, events: list) -> None:
        """Take one reader's clicks and impressions, in the order of their times."""
        clicks = []
        for event in events:
            if isinstance(event, Click):
                self._credit(reader, event)
                clicks.append((event.article, event.at))
                continue
            if event.key not in reader.lists:
                self._show(reader, event)
            # A list that is sent again may have been clicked since.
            for article in event.clicked or ():
                self._credit(reader, Click(event.at, article), event.key)
                clicks.append((article, event.at))
        before = reader.articles, reader.read_at, -reader.classes
        is_new = self._users.read(reader, clicks)
        if is_new.any():
            self._read(reader, np.flatnonzero(is_new).tolist())
            # As in the batch job, all of a reader's reads count for the classes that they have now.
            self._share(*before)
            self._share(reader.articles, reader.read_at, reader.classes)
        self._change.readers[key] = row, reader.packed()

    def change(self) -> Change:
        if not self._amounts:
            return self._change
        article, start, at, amount = map(np.array, zip(*self._amounts, strict=True))
        target, level = np.array(self._arrivals).reshape(-1, 2).T
        named = [article, target.astype(np.int64), *(articles for articles, _ in self._classes)]
        numbers = np.unique(np.concatenate([[SITE], *named]))
        records = counts.blank(numbers, self._now, CLASSES + self._users.classes)

        row, is_read = numbers.searchsorted(article), start == STARTS["clicks"]
        weights = amount[:, None] * np.exp2((at - self._now)[:, None] / SPANS)
        np.add.at(records, (row[:, None], start[:, None] + np.arange(len(SPANS))), weights)
        np.minimum.at(records[:, FIRST_SEEN], row, at)
        np.maximum.at(records[:, LAST_READ], row[is_read], at[is_read])
        arriving = np.exp2(level - self._now / self._half_life)
        np.add.at(records[:, counts.ARRIVALS], numbers.searchsorted(target), arriving)
        for articles, shares in self._classes:
            records[numbers.searchsorted(articles), CLASSES:] += shares
        records[0, VALUES:] = records[:, VALUES:].sum(0)
        records[0, LAST_READ] = records[:, LAST_READ].max()
        self._change.records = records
        return self._change

    def _add(self, count: str, articles: list[int], at: float, amount: float = 1) -> None:
        self._amounts += [(article, STARTS[count], at, amount) for article in articles]

    def _show(self, reader: Reader, shown: Impression) -> None:
        reader.lists = np.append(reader.lists, shown.key)
        self._add("views", shown.articles, shown.at)
        # What a list says was clicked is kept too, so that its click goes to no earlier list.
        is_told = shown.clicked is not None
        kept = shown.articles if shown.clicked is None else shown.clicked
        entries = np.array([(shown.key, a, shown.at, is_told) for a in kept], SHOWN)
        waiting = reader.shown[reader.shown["at"] >= shown.at - CLICK_MINUTES / 60]
        reader.shown = np.concatenate([waiting, entries])[-MAX_SHOWN:]
        if shown.clicked:
            self._take(shown.clicked, shown.articles, shown.at)

    def _credit(self, reader: Reader, click: Click, key: int | None = None) -> None:
        """Credit a click to the latest list that showed the article, if the site left that open."""
        shown = reader.shown
        if not len(shown):
            return
        waited = click.at - shown["at"]
        fits = (shown["article"] == click.article) & (waited >= 0) & (waited <= CLICK_MINUTES / 60)
        if key is not None:
            fits &= shown["list"] == key
        latest = np.where(fits, waited, np.inf).argmin()
        if fits[latest] and not shown["taken"][latest]:
            reader.shown = shown = shown.copy()
            shown["taken"][latest] = True
            together = shown["article"][shown["list"] == shown["list"][latest]]
            self._take([click.article], together.tolist(), shown["at"][latest])

    def _take(self, clicked: list[int], shown: list[int], at: float) -> None:
        self._add("taken", clicked, at)
        self._add("expected", shown, at, len(clicked) / len(shown))

    def _read(self, reader: Reader, new: list[int]) -> None:
        articles, times, edges = (
            reader.articles.tolist(),
            reader.read_at.tolist(),
            self._change.edges,
        )
        reach = min(self._covisits["max_lookback"], self._users.length - 1)
        clusters = [edges[f"{CLUSTER}:{cluster}"] for cluster in reader.clusters.tolist()]
        pairs: set[tuple[int, int]] = set()
        for place in new:
            self._add("clicks", [articles[place]], times[place])
            for row in clusters:
                row.append((articles[place], times[place] / self._half_life))
            pairs.update((before, place) for before in range(max(place - reach, 0), place))
            # A click may arrive after later ones.
            pairs.update((place, p) for p in range(place + 1, min(place + reach + 1, len(times))))
        for before, after in pairs:
            if times[after] - times[before] <= self._covisits["window_hours"]:
                edge = articles[after], times[after] / self._half_life
                edges[f"{AFTER}:{articles[before]}"].append(edge)
                self._arrivals.append(edge)

    def _share(self, articles: np.ndarray, read_at: np.ndarray, classes: np.ndarray) -> None:
        start = read_at.searchsorted(self._now - HORIZON * self._half_life)
        start = max(start, len(articles) - self._users.length)
        if len(classes) and start < len(articles):
            weights = np.exp2((read_at[start:] - self._now) / self._half_life)
            self._classes.append((articles[start:], weights[:, None] * classes))
