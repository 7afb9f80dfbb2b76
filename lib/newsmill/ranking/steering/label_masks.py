"""Which articles have a label that a filter or a boost names, by the state's numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from newsmill.ranking.state.numbering import Growing, Numbering
from newsmill.warehouse.steering.labels import ANY, ID, ArticleLabels, Label, labels_of, matching

# Each takes a byte for each article.
MAX_MASKS = 256


class LabelMasks:
    def __init__(self, ids: Numbering, labels: ArticleLabels) -> None:
        self._ids, self.labels = ids, labels
        self._masks: dict[Label, Growing] = {}
        """The least recently used comes first."""

    def have(self, numbers: np.ndarray, label: Label) -> np.ndarray:
        if label.field == ID:
            # A request may name any id, and must not number it.
            return (numbers == self._ids.numbers.get(label.value, -1)) | (label.value == ANY)
        if (mask := self._masks.pop(label, None)) is None:
            mask, found = Growing(self._ids, bool), self._ids.add(self.labels.having(label))
            mask.array[found] = True
            if len(self._masks) >= MAX_MASKS:
                del self._masks[next(iter(self._masks))]
        self._masks[label] = mask
        return mask.array[numbers]

    def revise(self, row: Mapping[str, Any]) -> None:
        """Take a newer version of an article that has a number."""
        self.labels.revise(row)
        number, own = self._ids.numbers[row["article_id"]], matching(labels_of(row))
        for label, mask in self._masks.items():
            mask.array[number] = label in own
