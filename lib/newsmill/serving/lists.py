"""A reader's list and an article's related ones, as the routes give them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from newsmill.ranking.blend import Purpose
from newsmill.ranking.candidates import CandidateSettings, Chooser, Moment
from newsmill.ranking.readers import Readers
from newsmill.ranking.related import related
from newsmill.ranking.scorer import FirstPass, Scorer, Scoring
from newsmill.ranking.state.article_counts import ArticleCounts
from newsmill.ranking.state.histories import EVENT, HOUR, Histories
from newsmill.ranking.state.state import State
from newsmill.ranking.steering.exploration import Explored, Explorer
from newsmill.ranking.steering.placing import Placed, boosted
from newsmill.serving.articles.article_index import ArticleIndex
from newsmill.serving.published import Published
from newsmill.serving.settings import BLEND, FIXED
from newsmill.warehouse.steering.filters import EVERYTHING, Filter
from newsmill.warehouse.steering.order import PIN_REASON, Steering
from newsmill.warehouse.steering.placements import PlacementSettings

Item = dict[str, Any]


@dataclass(frozen=True)
class ListRequest:
    """All that decides a list, beside its reader. `list_queries` makes it from a site's request."""

    length: int
    moment: Moment
    filter: Filter = EVERYTHING
    barred: Sequence[int] = ()
    """Articles that are left out like those that were read."""
    purpose: Purpose = "next click"
    placement: str | None = None
    """Its caps hold. Its filters and boosts are in `filter` and `steering` already."""
    article: int | None = None
    """The article that the list stands under."""
    steering: Steering = field(default_factory=Steering)
    rankers: Sequence[str] = (BLEND,)
    turns: Sequence[int] = ()
    """Of several rankers, the one that chooses each place."""
    explorer: Explorer | None = None
    """Without one, as in a preview, no new article is tried."""


class Lists:
    def __init__(self, published: Published, state: State, articles: ArticleIndex) -> None:
        self._state, self._articles = state, articles
        self.placements = published.settings[PlacementSettings].by_name
        scoring = Scoring.load(published, published.settings)
        self._scorings = {None: scoring} | {
            name: scoring.within(placement) for name, placement in self.placements.items()
        }
        limits = published.settings[CandidateSettings], scoring.rules.max_age_hours
        self.chooser = Chooser(state[ArticleCounts], articles, *limits)

    def recommend(self, reader: Histories, request: ListRequest) -> list[Item]:
        pins = self._pins(request)
        candidates = self.chooser.choose(request.moment, request.filter)
        candidates = candidates.including([pin.article for pin in pins])
        if not len(candidates.numbers):
            return []
        scoring = self._scorings[request.placement]
        if request.article is not None:
            reader = self._reading(reader, request.article, request.moment)
            scoring = scoring.personal()
        snapshot = self._state.snapshot(self._articles, candidates, reader)
        scorer = Scorer(snapshot, scoring, scoring.purpose(request.purpose))
        first = scorer.weigh(Readers(snapshot, reader, barred=request.barred))
        scores = np.concatenate([_scores(name, scorer, first) for name in request.rankers])
        scores = boosted(scores, snapshot, request.steering.boosts)
        make_list = partial(scorer.listed, first, scores, request.length, request.turns)
        listed, chances = (
            request.explorer.listed(first, make_list, pins, request.steering.boosts)
            if request.explorer
            else Explored(make_list(pins), {})
        )
        reasons = [listed.reasons[place] for place in listed.reason.tolist()]
        items = list(map(self._item, listed.article.tolist(), listed.score.tolist(), reasons))
        for place, chance in chances.items():
            items[place]["chance"] = chance
        pinned = {pin.article for pin in pins}
        for item, article in zip(items, listed.article.tolist(), strict=True):
            if article in pinned:
                item["pinned"] = True
        return items

    def related(self, reader: Histories, request: ListRequest) -> list[Item]:
        assert request.article is not None
        read = np.append(reader.opened.article, request.barred).astype(np.int64)
        asked = request.article, request.length, request.moment, request.filter, read
        found = related(self._state, self._articles, self.chooser, *asked)
        return [self._item(*entry) for entry in found]

    def _pins(self, request: ListRequest) -> list[Placed]:
        numbers = self._articles.numbers
        return [
            Placed(numbers[pin.article_id], pin.position, PIN_REASON)
            for pin in request.steering.pins
            if pin.article_id in numbers and pin.position <= request.length
        ]

    def _reading(self, reader: Histories, article: int, moment: Moment) -> Histories:
        """Make an article the reader's latest read, for this list alone."""
        click = np.zeros(1, EVENT)
        click["article"] = article
        click["at"] = reader.at.max(initial=round(moment.counted * HOUR) - 1) + 1
        others = reader.where(reader.article != article)
        return others.combined(Histories(click, np.array([0, 1])), self._state.ids)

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
