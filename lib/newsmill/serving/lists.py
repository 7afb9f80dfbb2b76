"""A reader's list and an article's related ones, as the routes give them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from newsmill.ranking.blend import Purpose
from newsmill.ranking.candidates import CandidateSettings, Chooser, Moment
from newsmill.ranking.readers import Readers
from newsmill.ranking.related import related
from newsmill.ranking.scorer import FirstPass, Scorer, Scoring
from newsmill.ranking.state.article_counts import ArticleCounts
from newsmill.ranking.state.histories import Histories
from newsmill.ranking.state.state import State
from newsmill.serving.article_index import ArticleIndex
from newsmill.serving.published import Published
from newsmill.serving.settings import BLEND, FIXED

Item = dict[str, Any]
# What a request's `horizon` may be, and the ranker that each takes.
HORIZONS: dict[str, Purpose] = {"click": "next click", "hours": "lists"}


@dataclass(frozen=True)
class ListRequest:
    length: int
    moment: Moment
    category: str | None = None
    barred: Sequence[int] = ()
    """Articles that are left out like those that were read."""
    purpose: Purpose = "next click"
    rankers: Sequence[str] = (BLEND,)
    turns: Sequence[int] = ()
    """Of several rankers, the one that chooses each place."""


class Lists:
    def __init__(self, published: Published, state: State, articles: ArticleIndex) -> None:
        self._state, self._articles = state, articles
        self._scoring = Scoring.load(published, published.settings)
        limits = published.settings[CandidateSettings], self._scoring.rules.max_age_hours
        self.chooser = Chooser(state[ArticleCounts], articles, *limits)

    def recommend(self, reader: Histories, request: ListRequest) -> list[Item]:
        candidates = self.chooser.choose(request.moment, request.category)
        if not len(candidates.numbers):
            return []
        snapshot = self._state.snapshot(self._articles, candidates, reader)
        scorer = Scorer(snapshot, self._scoring, self._scoring.purpose(request.purpose))
        first = scorer.weigh(Readers(snapshot, reader, barred=request.barred))
        scores = np.concatenate([_scores(name, scorer, first) for name in request.rankers])
        listed = scorer.listed(first, scores, request.length, request.turns)
        reasons = [listed.reasons[place] for place in listed.reason.tolist()]
        return list(map(self._item, listed.article.tolist(), listed.score.tolist(), reasons))

    def related(self, number: int, length: int, moment: Moment) -> list[Item]:
        found = related(self._state, self._articles, self.chooser, number, length, moment)
        return [self._item(*entry) for entry in found]

    def _item(self, number: int, score: float, reason: str) -> Item:
        article = self._articles[number]
        return {
            "article_id": self._state.ids.ids[number],
            "score": score,
            "reason": reason,
            "headline": article.headline,
            "url": article.url,
            "image_url": article.image_url,
        }


def _scores(ranker: str, scorer: Scorer, first: FirstPass) -> np.ndarray:
    if ranker == BLEND:
        return scorer.published(first)
    if ranker == FIXED:
        return first.scores
    scores = first.lowered(first.signals.get(ranker, np.zeros_like(first.scores)))
    return np.where(np.isfinite(first.scores), scores, first.scores)
