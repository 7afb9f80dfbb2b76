"""Steps the state through a log, and gives the scorer what it would have known at each moment.

Every event is counted. Only the requests are a sample.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from newsmill.ranking.articles import Articles
from newsmill.ranking.candidates import CandidateSettings, Chooser, Moment
from newsmill.ranking.readers import Pairs, Readers
from newsmill.ranking.replay.log import Log, side_by_side
from newsmill.ranking.replay.moments import Requests
from newsmill.ranking.state.article_counts import ArticleCounts
from newsmill.ranking.state.events import Events
from newsmill.ranking.state.histories import HOUR, Histories
from newsmill.ranking.state.state import State

# Requests whose readers go through the user model together. Each gets a copy of its reader's
# history, so one with more events than this counts as several.
BATCH, REQUEST_EVENTS = 4096, 250


class Step(NamedTuple):
    """It is good until the next step is asked for."""

    requests: Requests
    readers: Readers
    shown: Pairs | None
    """For impressions, what each showed."""
    chooser: Chooser


@dataclass(frozen=True)
class Replay:
    start: int
    state: State
    """As of `start`."""
    articles: Articles
    log: Log
    candidates: CandidateSettings
    max_age_hours: float = 0

    @classmethod
    def of(
        cls,
        state: State,
        articles: Articles,
        rows: pa.Table,
        events: Events,
        candidates: CandidateSettings,
        max_age_hours: float = 0,
    ) -> "Replay":
        """Take a state, its readers' rows of `histories`, and events that it has not counted."""
        start = state.now
        log = Log(*_caught_up(state, rows, events))
        return cls(start, state, articles, log, candidates, max_age_hours)

    def walk(self, moments: Sequence[Requests]) -> Iterator[Step]:
        """Give a step for each moment, which must be in the order of time."""
        state, whole = self.state.copy(), self.log.histories
        chooser = Chooser(state[ArticleCounts], self.articles, self.candidates, self.max_age_hours)
        order = np.flatnonzero(whole.at >= self.start)
        order = order[np.argsort(whole.at[order], kind="stable")]
        times, counted = whole.at[order], self.start
        for requests, histories in self._with_histories(moments):
            now = max(requests.now - requests.silence, counted)
            if len(new := np.sort(order[slice(*times.searchsorted([counted, now]))])):
                readers, starts = np.unique(whole.reader[new], return_index=True)
                events = Histories(whole.events.take(new), np.append(starts, len(new)))
                state.advance(whole.before(readers, counted), events)
            counted, shown = now, None
            if requests.impressions is None:
                candidates = chooser.choose(Moment.at(now + requests.silence))
            else:
                request, articles = requests.shown_articles(self.log)
                numbers, place = np.unique(articles, return_inverse=True)
                candidates, shown = chooser.given(Moment.at(now), numbers), (request, place)
            if len(candidates.numbers):
                snapshot = state.snapshot(self.articles, candidates, histories)
                yield Step(
                    requests, Readers(snapshot, histories, requests.times / HOUR), shown, chooser
                )

    def _with_histories(self, moments: Sequence[Requests]) -> Iterator[tuple[Requests, Histories]]:
        sizes = 1 + np.diff(self.log.histories.offsets) // REQUEST_EVENTS
        batches = np.cumsum([sizes[requests.readers].sum() for requests in moments]) // BATCH
        for number in np.unique(batches):
            batch = [moments[n] for n in np.flatnonzero(batches == number).tolist()]
            readers = np.concatenate([requests.readers for requests in batch])
            times = np.concatenate([requests.times - requests.silence for requests in batch])
            histories, start = self.log.histories.before(readers, times), 0
            for requests in batch:
                yield requests, histories.part(start, start := start + len(requests.readers))


def _caught_up(state: State, rows: pa.Table, events: Events) -> tuple[list[str], Histories]:
    """Count the events before the state's time. Give the readers, with all their events."""
    users, known, new = side_by_side(rows, events, state.ids)
    everyone = np.arange(len(users))
    known, earlier = known.before(everyone, state.now), new.before(everyone, state.now)
    # The log gives each read its last weight, also where that comes after the start.
    whole = known.combined(new, state.ids)
    if not whole.is_plain:
        revised = known.combined(earlier, state.ids).revised(new, state.ids)
        earlier = earlier.combined(revised, state.ids)
    changed = np.flatnonzero(np.diff(earlier.offsets))
    state.advance(known.take(changed), earlier.take(changed))
    return users, whole
