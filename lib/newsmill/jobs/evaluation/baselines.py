"""Every model's scores at a moment: ours, each signal's, and the baselines'."""

import numpy as np
from scipy.sparse import csr_matrix

from newsmill.jobs.evaluation.log import HOUR, UNDATED, Log
from newsmill.jobs.evaluation.moments import Moment
from newsmill.models.inference.decay import FAINTEST
from newsmill.ranking.reader_rows import ReaderRows
from newsmill.ranking.readers import RECENT_READS
from newsmill.ranking.row_scorer import RowScorer
from newsmill.ranking.scorer import FirstPass
from newsmill.ranking.signals import SIGNALS
from newsmill.warehouse.columns import owners
from newsmill.warehouse.schemas import HALF_LIFE_HOURS

BLEND, FIXED, MOST_READ = "blend", "fixed weights", "most read"


def score_all(
    scorer: RowScorer, first: FirstPass[ReaderRows], neighbours: np.ndarray, signals: list[str]
) -> dict[str, np.ndarray]:
    """Give all but the blend as readers by candidates, or as one row for all readers."""
    snapshot = scorer.snapshot
    clicks = snapshot.counts["clicks"].T
    return {
        FIXED: first.scores,
        **{f"{MOST_READ} {span}": row for span, row in zip(HALF_LIFE_HOURS, clicks, strict=True)},
        "newest": np.nan_to_num(1 / (1 + snapshot.ages)),
        "reader to reader": neighbours,
        **{f"signal: {name}": first.signals.get(name, np.zeros(1)) for name in signals},
    }


def possible_signals(log: Log) -> list[str]:
    """Leave out those whose input the site lacks."""

    def has(column: str) -> bool:
        return log.stories[column].null_count < len(log.stories)

    inputs = {
        "click_rate": len(log.shown.at) > 0,
        "plsi": has("classes"),
        "categories": has("categories"),
        "topics": has("topics"),
        "entities": has("entities"),
        **dict.fromkeys(["similarity", "user_model"], has("vector")),
    }
    return [name for name in SIGNALS if inputs.get(name, True)]


class Neighbours:
    """The memory-based method: readers vote for what they read, by their cosine to the reader.

    Only the reads of the last half-life vote, and they fade over it by a factor of a thousand.
    Without that it would list last week's news.
    """

    def __init__(self, log: Log, half_life: float) -> None:
        self._log, self._span = log, int(half_life * HOUR)
        dated = np.flatnonzero(log.reads.at != UNDATED)
        self._order = dated[np.argsort(log.reads.at[dated], kind="stable")]
        self._at = log.reads.at[self._order]

    def score(self, moment: Moment, candidates: np.ndarray) -> np.ndarray:
        reads = self._log.reads
        votes = self._order[
            slice(*np.searchsorted(self._at, [moment.now - self._span, moment.now]))
        ]
        voters, voter = np.unique(reads.reader[votes], return_inverse=True)
        weights = (FAINTEST ** ((moment.now - reads.at[votes]) / self._span)).astype(np.float32)
        shape = len(voters), len(self._log.stories)
        ballots = csr_matrix((weights, (voter, reads.article[votes])), shape)
        cosines = self._unit(moment.readers, moment.times) @ self._unit(voters, moment.now).T
        return (cosines @ ballots[:, candidates]).toarray()

    def _unit(self, readers: np.ndarray, times: np.ndarray | int) -> csr_matrix:
        reads, offsets = self._log.reads.before(readers, times, RECENT_READS)
        entries = np.diff(offsets)[owners(offsets)].astype(np.float32) ** -0.5
        shape = len(readers), len(self._log.stories)
        return csr_matrix((entries, self._log.reads.article[reads], offsets), shape)
