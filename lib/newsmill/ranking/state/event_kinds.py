"""The kinds of event, and the compiled loops that settle what each of a reader's events is."""

from typing import Any

import numpy as np

from newsmill.models.compiled import compiled

# The kinds of event, which are stored. A READ is a reader's first click on an article. The last
# three are entries of a shown list, whose `list_key` they share. OPEN leaves its click unsaid.
READ, REREAD, OPEN, SKIPPED, CLICKED = range(5)


@compiled
def _sort_key(event: Any, hashes: np.ndarray) -> tuple[int, bool, int, int]:
    """At one time, lists come before clicks. `Histories.of_unsorted` sorts the same way."""
    return event["at"], event["kind"] < OPEN, event["list_key"], hashes[event["article"]]


@compiled
def merge(
    old: np.ndarray,
    olds: np.ndarray,
    new: np.ndarray,
    news: np.ndarray,
    hashes: np.ndarray,
    dated: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Merge each reader's two runs of events. `olds` and `news` are their offsets.

    A time before `dated` stands for a place in an undated history.
    """
    merged, offsets = np.empty(len(old) + len(new), old.dtype), np.zeros(len(olds), np.int64)
    # For each article, a mark of the last reader who read it. An undated read has another mark,
    # so that a dated click on the same article is a read of its own.
    marks, size = np.empty(len(hashes), np.int64), 0
    for run in (old, new):
        for event in run:
            marks[event["article"]] = 0
    for reader in range(len(olds) - 1):
        i, j = olds[reader], news[reader]
        while i < olds[reader + 1] or j < news[reader + 1]:
            if j == news[reader + 1] or (
                i < olds[reader + 1] and _sort_key(old[i], hashes) <= _sort_key(new[j], hashes)
            ):
                merged[size], i = old[i], i + 1
            else:
                merged[size], j = new[j], j + 1
            event, last = merged[size], merged[max(size - 1, 0)]
            if size > offsets[reader] and _sort_key(last, hashes) == _sort_key(event, hashes):
                if event["kind"] >= OPEN:
                    last["kind"] = max(last["kind"], event["kind"])
                continue
            if event["kind"] < OPEN:
                mark = 2 * reader + (1 if event["at"] < dated else 2)
                is_first, marks[event["article"]] = marks[event["article"]] != mark, mark
                if not is_first and event["at"] < dated:
                    continue
                event["kind"] = READ if is_first else REREAD
            size += 1
        offsets[reader + 1] = size
    return merged[:size], offsets


@compiled
def is_overtaken(events: np.ndarray, offsets: np.ndarray, since: np.ndarray, window: int) -> bool:
    """Tell whether new events, from a time for each reader on, can change what these counted."""
    for reader in range(len(since)):
        for event in events[offsets[reader] : offsets[reader + 1]]:
            # A click can change what was chosen from the lists just before it.
            if event["at"] + window * (event["kind"] >= OPEN) >= since[reader]:
                return True
    return False


@compiled
def raise_interest(
    old: np.ndarray, olds: np.ndarray, new: np.ndarray, news: np.ndarray, articles: int, lowest: int
) -> None:
    """Give each click the highest interest that its reader has shown in its article."""
    highest = np.empty(articles, np.int16)
    for reader in range(len(olds) - 1):
        runs = old[olds[reader] : olds[reader + 1]], new[news[reader] : news[reader + 1]]
        for run in runs:
            for event in run:
                highest[event["article"]] = lowest
        for run in runs:
            for event in run:
                if event["kind"] < OPEN:
                    highest[event["article"]] = max(highest[event["article"]], event["interest"])
        for run in runs:
            for event in run:
                if event["kind"] < OPEN:
                    event["interest"] = highest[event["article"]]


@compiled
def clicked(
    events: np.ndarray, offsets: np.ndarray, weights: np.ndarray, articles: int, window: int
) -> np.ndarray:
    is_clicked = np.zeros(len(events), np.bool_)
    # For each article, one more than the place of the last entry that may take a click.
    waiting = np.zeros(articles, np.int64)
    for reader in range(len(offsets) - 1):
        for place in range(offsets[reader], offsets[reader + 1]):
            article, kind = events[place]["article"], events[place]["kind"]
            if kind < OPEN:
                shown = waiting[article] - 1
                if shown >= offsets[reader] and events[place]["at"] - events[shown]["at"] <= window:
                    is_clicked[shown] = weights[place] > 0
            elif kind != SKIPPED:
                is_clicked[place], waiting[article] = kind == CLICKED, place + 1
    return is_clicked
