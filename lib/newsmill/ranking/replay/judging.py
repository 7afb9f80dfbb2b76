"""How well every model did at each moment of a replay."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from newsmill.ranking.replay import metrics
from newsmill.ranking.replay.baselines import Models, Neighbours, score_all
from newsmill.ranking.replay.metrics import K, Scores
from newsmill.ranking.replay.moments import Requests
from newsmill.ranking.replay.replay import Replay, Step
from newsmill.ranking.scorer import FIXED, LEARNED, SILENCE, FirstPass, Scorer, Scoring
from newsmill.ranking.snapshot import Snapshot
from newsmill.ranking.state.histories import HOUR
from newsmill.warehouse.columns import owners
from newsmill.warehouse.schemas import HALF_LIFE_HOURS, LONG, REAL, TEXT, TIME, Table, columns

EVERYONE = "all"
# The share of requests for which a model scored any candidate.
REACH = "reach"
OF_ALL_LISTS = ("coverage", "personalisation")
# The sum of a metric over one moment's requests.
MOMENT_METRICS = Table(
    "moment_metrics",
    columns(
        protocol=TEXT, segment=TEXT, model=TEXT, metric=TEXT, at=TIME, total=REAL, requests=LONG
    ),
)
# Is given each model's scores for each moment's requests, before they are added up.
Observer = Callable[[Requests, str, Scores], None]


@dataclass(frozen=True)
class Judge:
    replay: Replay
    scoring: Scoring
    new_hours: float
    seed: int

    def __call__(
        self,
        moments: Sequence[Requests],
        observe: Observer | None = None,
        further: Sequence[Models] = (),
    ) -> pa.Table:
        """`further` has the scores of more models for each step, as requests by candidates."""
        rows = self._rows(moments, observe, further)
        return pa.Table.from_pylist(list(rows), MOMENT_METRICS.schema)

    def _rows(
        self, moments: Sequence[Requests], observe: Observer | None, further: Sequence[Models]
    ) -> Iterator[dict]:
        neighbours = Neighbours(self.replay.log, self.replay.state.half_life)
        # A logged click follows the list that showed its article, which fatigue would count.
        scoring = replace(self.scoring, fatigue=None)
        for number, step in enumerate(self.replay.walk(moments)):
            requests = step.requests
            scorer = Scorer(step.readers.snapshot, scoring, scoring.purpose(requests.protocol))
            first = scorer.weigh(step.readers, step.shown)
            models = score_all(
                first, neighbours.score(step.readers, requests.now - requests.silence)
            )
            models |= further[number] if further else {}
            judge, segments = self._impressions if step.shown else self._lists, self._segments(step)
            place = {
                "protocol": SILENCE if requests.silence else requests.protocol,
                "at": requests.now,
            }
            for model, scores in judge(step, scorer, first, models):
                if observe:
                    observe(requests, model, scores)
                for sums in _sums(scores, segments):
                    yield {**place, "model": model, **sums}

    def _lists(
        self, step: Step, scorer: Scorer, first: FirstPass, models: Models
    ) -> Iterator[tuple[str, Scores]]:
        requests, log = step.requests, self.replay.log
        wanted = np.bincount(requests.wanted(log)[0], minlength=len(requests.readers))
        # The extra column is what a pick of -1 finds.
        is_wanted = np.pad(requests.labels(log, scorer.snapshot), [(0, 0), (0, 1)])
        # Candidates come most read first, and a signal that knows nothing must not gain by that.
        jitter = np.random.default_rng(self.seed).random(first.scores.shape) * 1e-12
        barred = np.where(np.isfinite(first.scores), jitter, -np.inf)
        ours = {LEARNED: scorer.blended(first), FIXED: first.scores}
        ours = {name: scorer.with_reserved(first, scores) for name, scores in ours.items()}
        for model, scores in (ours | models | ours).items():
            picks = scorer.picker.pick(scores + barred, K)
            found = metrics.of_lists(np.take_along_axis(is_wanted, picks, 1), wanted)
            reach = np.any((scores > 0) & np.isfinite(barred), axis=1) * 1.0
            yield model, found | _beyond_accuracy(scorer.snapshot, picks) | {REACH: reach}

    def _impressions(
        self, step: Step, scorer: Scorer, first: FirstPass, models: Models
    ) -> Iterator[tuple[str, Scores]]:
        assert step.shown
        shown, offsets = step.requests.shown(self.replay.log)
        # The log sorts a list by article, which must not settle ties.
        shuffled = np.lexsort(
            (np.random.default_rng(self.seed).random(len(shown)), owners(offsets))
        )
        clicked = self.replay.log.clicked[shown[shuffled]]
        pairs, shape = step.shown, first.scores.shape
        flat = {name: np.broadcast_to(scores, shape)[pairs] for name, scores in models.items()}
        for model, scores in {LEARNED: scorer.blended_shown(first, pairs), **flat}.items():
            reach = {REACH: (np.bincount(pairs[0], scores != 0) > 0) * 1.0}
            yield model, metrics.of_impressions(scores[shuffled], clicked, offsets) | reach

    def _segments(self, step: Step) -> dict[str, np.ndarray]:
        requests, log = step.requests, self.replay.log
        first = log.reads.offsets[requests.readers]
        is_returning = log.reads.index(requests.readers, self.replay.start) > first
        request, article = requests.wanted(log)
        is_old = step.chooser.dates(article) <= requests.times[request] / HOUR - self.new_hours
        wants_new = np.bincount(request, ~is_old, len(first)) > 0
        return {
            EVERYONE: np.ones(len(first), bool),
            "new readers": ~is_returning,
            "returning readers": is_returning,
            "new articles": wants_new,
            "old articles": ~wants_new,
        }


def _sums(scores: Scores, segments: dict[str, np.ndarray]) -> Iterator[dict]:
    for metric, values in scores.items():
        for segment, members in segments.items():
            counted = values[members & ~np.isnan(values)]
            if len(counted) and (segment == EVERYONE or metric not in OF_ALL_LISTS):
                sums = {"total": counted.sum(), "requests": len(counted)}
                yield {"segment": segment, "metric": metric, **sums}


def _beyond_accuracy(snapshot: Snapshot, picks: np.ndarray) -> Scores:
    listed = picks >= 0
    lists_with = np.bincount(picks[listed], minlength=len(snapshot))
    embedded = listed & np.any(snapshot.vectors, axis=1)[picks]
    directions = snapshot.directions[picks]
    pairs = embedded[:, :, None] & embedded[:, None] & ~np.eye(picks.shape[1], dtype=bool)
    daily = snapshot.shares(snapshot.counts["clicks"].T, "clicks").T[
        :, list(HALF_LIFE_HOURS).index("1d")
    ]
    shared = (lists_with[picks] - 1) / (len(picks) - 1 or np.nan)
    return {
        "coverage": np.full(len(picks), np.mean(lists_with > 0)),
        "personalisation": 1 - _mean(shared, listed),
        "diversity": 1 - _mean(directions @ directions.transpose(0, 2, 1), pairs),
        "novelty": _mean(-np.log2(daily[picks] + 1e-6), listed),
        "age hours": _mean(snapshot.ages[picks], listed),
    }


def _mean(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Average each row's values, or give NaN if it has none."""
    values, where = values.reshape(len(values), -1), where.reshape(len(values), -1)
    where = where & ~np.isnan(values)
    return values.sum(1, where=where) / np.where(where.any(1), where.sum(1), np.nan)
