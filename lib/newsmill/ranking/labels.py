"""The labels of one kind that articles have, such as categories or entities."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from newsmill.ranking.state.numbering import Growing, Numbering, with_room
from newsmill.warehouse.columns import spans, thinned
from newsmill.warehouse.schemas import TEXT


class Labels:
    """It is false while no article has a label."""

    def __init__(self, articles: Numbering) -> None:
        self.names = Numbering()
        self._spans = Growing(articles, np.int64, width=2)
        self._entries, self._size = np.zeros(0, np.int32), 0

    def __bool__(self) -> bool:
        return self._size > 0

    def put(self, articles: np.ndarray, owner: np.ndarray, names: pa.Array) -> None:
        """Replace some articles' labels. `owner` gives each name's place among the articles."""
        is_named = names.is_valid().to_numpy(zero_copy_only=False)
        pairs = np.unique(owner[is_named].astype(np.int64) << 32 | self.names.of(names.drop_null()))
        offsets = self._size + (pairs >> 32).searchsorted(np.arange(len(articles) + 1))
        self._entries = with_room(self._entries, offsets[-1])
        self._entries[self._size : offsets[-1]], self._size = pairs & 0xFFFFFFFF, int(offsets[-1])
        self._spans.array[articles] = np.stack([offsets[:-1], offsets[1:]], 1)

    def put_one(self, article: int, names: Sequence[str]) -> None:
        self.put(np.array([article]), np.zeros(len(names), np.int64), pa.array(names, TEXT))

    def of(self, articles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the articles' labels as numbers, flattened, and their offsets."""
        places, offsets = spans(*self._spans.array.take(articles, 0).T)
        return self._entries[places], offsets


def to_sparse(
    offsets: np.ndarray, column: np.ndarray, values: np.ndarray, width: int
) -> csr_matrix:
    """Sum flattened lists into a row for each, leaving out entries whose column is -1."""
    known = column >= 0
    entries = values[known].astype(np.float32), column[known], thinned(offsets, known)
    return csr_matrix(entries, (len(offsets) - 1, width))
