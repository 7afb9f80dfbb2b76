"""Puts a replay's requests to users' own functions, which see nothing later than each request."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from newsmill.errors import InputError
from newsmill.plurals import counted
from newsmill.ranking.own_scores import checked
from newsmill.ranking.replay.baselines import Models, is_built_in
from newsmill.ranking.replay.moments import Requests
from newsmill.ranking.replay.replay import Replay, Step
from newsmill.ranking.scorer import Scorer, Scoring
from newsmill.ranking.state.histories import NEVER, to_times


@dataclass(frozen=True, eq=False)
class Request:
    """What a function sees. It is public, and `newsmill.evaluate` describes it."""

    user_id: str
    time: pd.Timestamp
    article_ids: list[str] = field(repr=False)
    history: list[str] = field(repr=False)
    history_times: pd.DatetimeIndex = field(repr=False)
    signals: dict[str, np.ndarray] = field(repr=False)

    def _copy(self) -> "Request":
        signals = {name: scores.copy() for name, scores in self.signals.items()}
        articles, history = list(self.article_ids), list(self.history)
        return Request(self.user_id, self.time, articles, history, self.history_times, signals)


Function = Callable[[Request], ArrayLike]


class _Waiting(NamedTuple):
    """A request whose turn has not come, and the place for its scores. They sort by their turn."""

    at: int
    is_shown: bool
    """A shown list goes after the clicks of its time, since it names their articles."""
    number: int
    request: Request
    models: Models
    cells: tuple[int, np.ndarray]


def check(scorers: Mapping[str, Function]) -> None:
    if not isinstance(scorers, Mapping):
        raise InputError('scorers must be a dict of functions, such as {"mine": function}.')
    for name, function in scorers.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f'scorers has the key {name!r}. Give a name, such as "mine".')
        if is_built_in(name):
            raise InputError(f"scorers[{name!r}]: that name is a built-in model's. Choose another.")
        if not callable(function):
            kind = type(function).__name__
            raise InputError(f"scorers[{name!r}] is of type {kind}. Give a function of a request.")


def ask(
    scorers: Mapping[str, Function], replay: Replay, scoring: Scoring, moments: Sequence[Requests]
) -> list[Models]:
    """Give the functions' scores for each step of the replay, as requests by candidates.

    Moments overlap, and a function may remember what it saw. So the calls go in order of time
    across moments, or else one request's history would give away the answer to an earlier one.
    """
    found: list[Models] = []
    waiting: list[_Waiting] = []
    numbers = count()

    def answer_before(time: int) -> None:
        while waiting and waiting[0].at < time:
            turn = heapq.heappop(waiting)
            for name, function in scorers.items():
                turn.models[name][turn.cells] = _ranks(_scores(name, function, turn.request))

    for step in replay.walk(moments):
        answer_before(step.requests.now)
        shape = len(step.readers), len(step.readers.snapshot)
        found.append({name: np.zeros(shape, np.float32) for name in scorers})
        for row, columns, request in _requests(step, replay, scoring):
            order = int(step.requests.times[row]), bool(step.shown), next(numbers)
            heapq.heappush(waiting, _Waiting(*order, request, found[-1], (row, columns)))
    answer_before(NEVER)
    return found


def _requests(
    step: Step, replay: Replay, scoring: Scoring
) -> Iterator[tuple[int, np.ndarray, Request]]:
    """Give each request that has candidates, with its row and columns in the step's scores."""
    requests, readers, snapshot = step.requests, step.readers, step.readers.snapshot
    scorer = Scorer(snapshot, scoring, scoring.purpose(requests.protocol))
    known = scorer.weigh(readers, step.shown).signals
    nothing = np.zeros(readers.allowed.shape, np.float32)
    signals = {
        name: known.get(name, nothing) for name, signal in scoring.signals.items() if signal.score
    }
    # A shown list is in the order of the ids' numbers, which tells what is clicked later on.
    ids = snapshot.state.ids
    order = np.argsort(ids.hashes[snapshot.numbers])
    candidates = ids.named(snapshot.numbers).to_numpy(zero_copy_only=False)
    # Not `reads`, which leaves out a click by a dwell time that may be logged later.
    clicks = readers.histories.opened
    clicked, clicked_at = ids.named(clicks.article).to_pylist(), _times(clicks.at)
    users, times = replay.log.users.take(requests.readers).to_pylist(), _times(requests.times)
    for row, (user, time) in enumerate(zip(users, times, strict=True)):
        if len(columns := order[readers.allowed[row, order]]):
            own = slice(*clicks.offsets[row : row + 2])
            history = clicked[own], clicked_at[own].copy(deep=True)
            scores = {name: matrix[row, columns] for name, matrix in signals.items()}
            yield row, columns, Request(user, time, candidates[columns].tolist(), *history, scores)


def _times(at: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(to_times(at).to_pandas())


def _scores(name: str, function: Function, request: Request) -> np.ndarray:
    """Call a function with a request of its own, and check what it returns."""
    scorer, ids, given = f"scorers[{name!r}]", request.article_ids, request._copy()
    place = f"for reader {request.user_id} at {request.time:%Y-%m-%d %H:%M:%S} UTC"
    try:
        returned = function(given)
        returned = list(returned) if isinstance(returned, Iterator) else returned
    except Exception as error:
        clicks = counted(len(request.history), "earlier click")
        error.add_note(f"Raised by {scorer} {place}, with {clicks}.")
        raise
    return checked(returned, ids, given.article_ids, scorer, place)


def _ranks(scores: np.ndarray) -> np.ndarray:
    """Keep only the order, from 0 to 1, since the list rules and tie-breaks assume that scale.

    Scores that are all 0 stay so, and count against the model's reach.
    """
    distinct, ranks = np.unique(scores, return_inverse=True)
    return (ranks + scores.any()) / len(distinct)
