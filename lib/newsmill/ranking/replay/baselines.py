"""Every model's scores at a moment: ours, each signal's, and the baselines'."""

import numpy as np
from scipy.sparse import csr_matrix

from newsmill.ranking.readers import RECENT_READS, Readers
from newsmill.ranking.replay.log import Log
from newsmill.ranking.scorer import FIXED, LEARNED, MOST_READ, FirstPass
from newsmill.ranking.state.counter import FAINTEST
from newsmill.ranking.state.histories import DATED, HOUR, Histories
from newsmill.warehouse.schemas import HALF_LIFE_HOURS

NEWEST, NEIGHBOURS, SIGNAL = "newest", "reader to reader", "signal: "
BY_HALF_LIFE = [f"{MOST_READ} {span}" for span in HALF_LIFE_HOURS]

Models = dict[str, np.ndarray]
"""Scores by the model's name."""


def is_built_in(model: str) -> bool:
    names = LEARNED, FIXED, MOST_READ, *BY_HALF_LIFE, NEWEST, NEIGHBOURS
    return model in names or model.startswith(SIGNAL)


def score_all(first: FirstPass, neighbours: np.ndarray) -> Models:
    """Give all but the blend as readers by candidates, or as one row for all readers."""
    snapshot = first.readers.snapshot
    clicks = snapshot.counts["clicks"].T
    scored = [name for name, signal in first.used.items() if signal.score]
    return {
        FIXED: first.scores,
        **dict(zip(BY_HALF_LIFE, clicks, strict=True)),
        NEWEST: np.nan_to_num(1 / (1 + snapshot.ages)),
        NEIGHBOURS: neighbours,
        **{SIGNAL + name: first.signals.get(name, np.zeros(1)) for name in scored},
    }


class Neighbours:
    """The memory-based method: readers vote for what they read, by their cosine to the reader.

    Only the reads of the last half-life vote, and they fade over it by a factor of a thousand.
    Without that it would list last week's news.
    """

    def __init__(self, log: Log, half_life: float) -> None:
        self._reads, self._span = log.reads, int(half_life * HOUR)
        dated = np.flatnonzero(log.reads.at >= DATED)
        self._order = dated[np.argsort(log.reads.at[dated], kind="stable")]
        self._at = log.reads.at[self._order]

    def score(self, readers: Readers, now: int) -> np.ndarray:
        reads, width = self._reads, len(readers.snapshot.state.ids)
        votes = self._order[slice(*np.searchsorted(self._at, [now - self._span, now]))]
        voters, voter = np.unique(reads.reader[votes], return_inverse=True)
        weights = (FAINTEST ** ((now - reads.at[votes]) / self._span)).astype(np.float32)
        ballots = csr_matrix((weights, (voter, reads.article[votes])), (len(voters), width))
        cosines = _unit(readers.histories.reads, width) @ _unit(reads.before(voters, now), width).T
        return (cosines @ ballots[:, readers.snapshot.numbers]).toarray()


def _unit(reads: Histories, width: int) -> csr_matrix:
    latest = reads.latest(RECENT_READS)
    entries = np.diff(latest.offsets)[latest.reader].astype(np.float32) ** -0.5
    return csr_matrix((entries, latest.article, latest.offsets), (len(latest), width))
