"""Who reads each article, as the sum of its readers' vectors in neural collaborative filtering.

Most candidates are newer than the model, and this is what gives them an embedding. A read adds
the vector that its reader had just before it, from trained embeddings alone, so the sums merge.
"""

import numpy as np
import pyarrow as pa

from newsmill.models.compiled import compiled
from newsmill.models.inference.ncf import NeuMF, audiences
from newsmill.ranking.readers import RECENCY, HistorySettings
from newsmill.ranking.state.counter import FAINTEST, Change, Counter, Setup
from newsmill.ranking.state.decayed import DecayedCounts
from newsmill.ranking.state.numbering import Growing
from newsmill.warehouse.columns import from_matrix, to_matrix
from newsmill.warehouse.schemas import ARTICLE_EMBEDDINGS, TEXT, TIME, VECTOR, Table, columns

HALF_LIFE_HOURS = 7 * 24


class Audiences(Counter):
    name, reads, sections = "audiences", (ARTICLE_EMBEDDINGS.name,), (HistorySettings,)
    table = Table("audience_counts", columns(article_id=TEXT, sums=VECTOR, counted_at=TIME))

    def __init__(self, setup: Setup) -> None:
        self._ids, self._length = setup.ids, setup.settings[HistorySettings].length
        trained = ARTICLE_EMBEDDINGS.schema.empty_table()
        if ARTICLE_EMBEDDINGS.name in setup.view:
            trained = setup.view.read(ARTICLE_EMBEDDINGS.name)
        numbers = setup.ids.of(trained["article_id"])
        self._rows = Growing(setup.ids, np.int32, -1)
        self._rows.array[numbers] = np.arange(len(numbers))
        self._trained = to_matrix(trained["embedding"])
        # Counts can't be negative. The shift cancels out, since an audience is a difference.
        self._shift = -self._trained.min(initial=0)
        self._width = 1 + self._trained.shape[1]
        self._sums = DecayedCounts(setup.ids, [HALF_LIFE_HOURS] * self._width, setup.now)

    def embeddings(
        self, model: NeuMF, articles: np.ndarray, now: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each article's trained or folded-in embedding, and whether it has either."""
        sums, rows = self._sums.of(articles, now), self._rows.array[articles]
        found = model.folded_in(audiences(sums, self._sums.totals(now)))
        found[rows >= 0] = self._trained[rows[rows >= 0]]
        return found, (rows >= 0) | (sums[:, 0] >= FAINTEST)

    def count(self, change: Change) -> None:
        for reads in change.reads(HALF_LIFE_HOURS) if len(self._trained) else ():
            rows = self._rows.array[reads.histories.article]
            readers = mean_embeddings(self._trained, rows, *reads.earlier(self._length))
            weights = change.sign * reads.weights * readers.any(1)
            added = np.column_stack([np.ones(len(readers)), readers + self._shift])
            self._sums.add(reads.articles, reads.hours, added * weights[:, None])

    def save(self, now: float) -> dict[str, object]:
        reads = self._sums.weighted(np.arange(len(self._ids)), np.eye(self._width)[0], now)
        kept = np.flatnonzero(reads >= FAINTEST)
        return {"article_id": self._ids.named(kept), "sums": from_matrix(self._sums.of(kept, now))}

    def merge(self, rows: pa.Table, counted_at: float) -> None:
        self._sums.add(self._ids.of(rows["article_id"]), counted_at, to_matrix(rows["sums"]))


def mean_embeddings(
    embeddings: np.ndarray, rows: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Give a reader's vector for each span of `rows`, in which later reads weigh more.

    `rows` has each read's row of `embeddings`, or -1. A span without any row gives zeros.
    """
    return _mean_embeddings(embeddings, rows, starts, ends, RECENCY)


@compiled
def _mean_embeddings(
    embeddings: np.ndarray, rows: np.ndarray, starts: np.ndarray, ends: np.ndarray, recency: float
) -> np.ndarray:
    readers = np.zeros((len(starts), embeddings.shape[1]), np.float32)
    for n in range(len(starts)):
        reader, weight, total = readers[n], np.float32(1), np.float32(0)
        for row in rows[starts[n] : ends[n]][::-1]:
            if row >= 0:
                for column in range(len(reader)):
                    reader[column] += weight * embeddings[row, column]
                total += weight
                weight *= np.float32(recency)
        if total:
            reader /= total
    return readers
