"""Each article's best entities, and what each counts for."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from newsmill.warehouse.columns import owners, spans, to_lists

BEST_ENTITIES = 10


def best_entities(entities: pa.Table) -> pa.Table:
    """Turn rows of `entities` into a list for each article, the best first."""
    rows = entities.sort_by(
        [("article_id", "ascending"), ("score", "descending"), ("entity", "ascending")]
    )
    ids, sizes = pc.value_counts(rows["article_id"]).flatten()
    ends = np.cumsum(sizes.to_numpy())
    starts = ends - sizes.to_numpy()
    best, offsets = spans(starts, np.minimum(ends, starts + BEST_ENTITIES))
    names = rows["entity"].take(best).combine_chunks()
    return pa.table({"article_id": ids, "entities": to_lists(names, offsets)})


def entity_weights(shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Weigh the flattened entities of articles, by the share of all articles that have each.

    The root keeps an article that names many from matching every reader.
    """
    return (-np.log(shares) / np.sqrt(np.diff(offsets))[owners(offsets)]).astype(np.float32)


def heaviest(
    weights: csr_matrix, interest: np.ndarray, pairs: tuple[np.ndarray, ...]
) -> np.ndarray:
    """Give the entity that adds most to each pair of a reader and a candidate that has some."""
    entries, offsets = spans(weights.indptr[pairs[1]], weights.indptr[pairs[1] + 1])
    pair, entity = owners(offsets), weights.indices[entries]
    gains = weights.data[entries] * interest[pairs[0][pair], entity]
    return entity[np.lexsort((-gains, pair))[offsets[:-1]]]
