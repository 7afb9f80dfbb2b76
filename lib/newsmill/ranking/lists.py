"""The stored lists, as Spark's tasks make them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from newsmill.ranking.articles import Articles
from newsmill.ranking.candidates import Candidates, CandidateSettings, Chooser, Moment
from newsmill.ranking.readers import Readers
from newsmill.ranking.scorer import Listed, Scorer, Scoring
from newsmill.ranking.snapshot import Snapshot
from newsmill.ranking.state.article_counts import ArticleCounts
from newsmill.ranking.state.counter import HORIZON
from newsmill.ranking.state.histories import HOUR, Histories
from newsmill.ranking.state.state import State
from newsmill.ranking.steering.placing import boosted
from newsmill.settings import Settings
from newsmill.warehouse.columns import Column
from newsmill.warehouse.schemas import ARTICLE_VECTORS, RECOMMENDATIONS, TEXT
from newsmill.warehouse.steering.many_lists import in_boosted_order, places
from newsmill.warehouse.steering.order import Boost, Steering, factors
from newsmill.warehouse.steering.placements import Placement
from newsmill.warehouse.view import View

# Readers times candidates that are scored at once: two megabytes a signal, which stay in cache.
CELLS = 2**19
# Sources times candidates in one snapshot, which has up to four such matrices of 4 bytes a cell.
SNAPSHOT_CELLS = 20_000_000
# Candidates in one snapshot that only some of its readers have.
MOST_OWN = 1500
# An editor's boost brings an article in from no further down than this many times a list's length.
MOST_REACH = 10


@dataclass(frozen=True)
class ListMaker:
    state: State
    articles: Articles
    candidates: Candidates
    scoring: Scoring
    decided: Steering = field(default_factory=Steering)
    """The editors' boosts. They only add entries beyond a list's length: see `stored_lists`."""
    placement: str | None = None
    own_boosts: Sequence[Boost] = ()
    """Those of the placement's settings, which do change the order."""

    @classmethod
    def load(
        cls,
        view: View,
        settings: Settings,
        now: int,
        wanted: pa.Array | None,
        boosts: Sequence[Boost] = (),
    ) -> "ListMaker":
        """`wanted` names the candidates and the readers' latest reads. None is all articles."""
        state, scoring = State.load(view, settings, now), Scoring.load(view, settings)
        articles, moment = Articles(state.ids, view), Moment.at(now)
        limits = settings[CandidateSettings], scoring.rules.max_age_hours
        chooser = Chooser(state[ArticleCounts], articles, *limits)
        if wanted is not None:
            reached = _within_reach(view, state, chooser, moment)
            wanted = state.ids.named(np.union1d(state.ids.of(wanted), reached))
        articles.describe(view, wanted)
        return cls(state, articles, chooser.choose(moment), scoring, Steering((), tuple(boosts)))

    def within(self, name: str, placement: Placement, reader: Sequence[str]) -> "ListMaker":
        """Give the maker of a placement's lists, for the readers with these attributes."""
        chooser, moment = self.candidates.chooser, self.candidates.moment
        return replace(
            self,
            candidates=chooser.choose(moment, placement.filter(reader)),
            scoring=self.scoring.within(placement),
            placement=name,
            own_boosts=placement.own_boosts(reader),
        )

    def lists(self, users: Column, readers: Histories, length: int) -> Iterator[pa.Table]:
        """Give rows of `recommendations`, in the order of the readers."""
        if len(self.candidates.numbers):
            snapshot = self.state.snapshot(self.articles, self.candidates, readers)
            yield from self._lists(users, snapshot, length)

    def _lists(self, users: Column, snapshot: Snapshot, length: int) -> Iterator[pa.Table]:
        """Every reader is scored for every candidate, so a snapshot with too many is split."""
        readers, own = snapshot.readers, len(snapshot) - len(self.candidates.numbers)
        is_large = len(snapshot.sources) * len(snapshot) > SNAPSHOT_CELLS or own > MOST_OWN
        if is_large and (half := len(readers) // 2):
            yield from self._lists(users[:half], snapshot.part(0, half), length)
            yield from self._lists(users[half:], snapshot.part(half, len(readers)), length)
            return
        scorer, step = Scorer(snapshot, self.scoring), max(CELLS // max(len(snapshot), 1), 1)
        for start in range(0, len(readers) if len(snapshot) else 0, step):
            listed = self._listed(
                scorer, Readers(snapshot, readers.part(start, start + step)), length
            )
            articles, article = np.unique(listed.article, return_inverse=True)
            columns = {
                "user_id": users.take(start + listed.reader),
                "rank": listed.rank,
                "article_id": self.state.ids.named(articles).take(article),
                "score": listed.score,
                "reason": pa.array(listed.reasons, TEXT).take(listed.reason),
            }
            yield pa.table(columns).cast(RECOMMENDATIONS.schema)

    def _listed(self, scorer: Scorer, readers: Readers, length: int) -> Listed:
        """Pick longer lists where a boost calls for it, and keep what it would bring in."""
        if not (self.decided or self.own_boosts):
            return scorer.recommend(readers, length)
        snapshot, first = scorer.snapshot, scorer.weigh(readers)
        scores = boosted(scorer.published(first), snapshot, self.own_boosts)
        have = partial(self.articles.masks.have, snapshot.numbers)
        own = factors(self.decided.for_list(self.placement).boosts, have, len(snapshot))
        reach = min(own.max() / own.min(), MOST_REACH)
        listed = scorer.listed(first, scores, int(length * reach))
        order = in_boosted_order(listed.reader, listed.rank, own[snapshot.places[listed.article]])
        kept = listed.rank <= length
        kept[order[places(listed.reader) < length]] = True
        return Listed._make(part[kept] if isinstance(part, np.ndarray) else part for part in listed)

    def trending(self) -> pa.Table:
        """Give the list of a reader of whom nothing is known."""
        length = self.scoring.lists.trending_length
        lists = self.lists(pa.array([None], TEXT), Histories.empty(1), length)
        return pa.concat_tables([RECOMMENDATIONS.schema.empty_table(), *lists])


def _within_reach(view: View, state: State, chooser: Chooser, moment: Moment) -> np.ndarray:
    """Give the articles that can become a reader's own candidates, by clicks or by vector."""
    since = state.now - HORIZON * state.half_life * HOUR
    read = np.flatnonzero(state[ArticleCounts].last_click.array >= since)
    if ARTICLE_VECTORS.name not in view:
        return read
    with_vector = state.ids.of(view.read(ARTICLE_VECTORS.name, ["article_id"])["article_id"])
    return np.append(read, chooser.searched(with_vector, moment))
