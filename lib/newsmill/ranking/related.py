"""The articles to offer beside one article, for `/related` and `Results.similar` alike."""

from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from newsmill.ranking.articles import Articles
from newsmill.ranking.candidates import Chooser, Moment
from newsmill.ranking.signals import SIGNALS
from newsmill.ranking.signals.covisits import Covisits
from newsmill.ranking.state.state import State
from newsmill.warehouse.steering.filters import EVERYTHING, Filter

NOTHING_READ = np.zeros(0, np.int64)


class Related(NamedTuple):
    article: int
    score: float
    reason: str


def related(
    state: State,
    articles: Articles,
    chooser: Chooser,
    number: int,
    length: int,
    moment: Moment,
    wanted: Filter = EVERYTHING,
    read: np.ndarray = NOTHING_READ,
) -> list[Related]:
    """Take turns between the articles read next, by their share, and the closest, by cosine."""
    everything = np.arange(len(state.ids), dtype=np.int32)
    edges, source = state[Covisits].edges, np.array([[number]])
    shares = edges.shares(source, everything, len(everything), 0.0, moment.counted)[0][0]
    groups, rankings = articles.groups(everything), []
    is_unread = ~np.isin(groups, groups[np.append(read, number)])
    listable = chooser.listable(everything, moment, wanted) & is_unread
    for name, scores in [("covisits", shares), ("similarity", articles.cosines(number))]:
        found = np.flatnonzero(listable & (scores > 0))
        reason = SIGNALS[name].reason.format(*articles.named(source[0], moment.public))
        best = found[np.lexsort((state.ids.hashes[found], -scores[found]))[: 10 * length]]
        rankings.append([Related(other, float(scores[other]), reason) for other in best.tolist()])
    by_group: dict[int, Related] = {}
    for entry in filter(None, chain(*zip_longest(*rankings))):
        by_group.setdefault(groups[entry.article], entry)
    return list(islice(by_group.values(), length))
