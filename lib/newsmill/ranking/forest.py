"""LightGBM's trees, scored feature by feature with bit masks (QuickScorer, Lucchese et al. 2015).

A tree's leaves are bits, from left to right. Each split that sends a row to the right clears the
leaves on its left, whether or not the row comes by it. The first leaf that is left is the row's.
So a feature that many rows share, such as a candidate's age, is looked up only once.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

Node = dict[str, Any]

# So many rows' leaves stay in cache, and so many rows' masks of all features.
CHUNK, MASKED_ROWS = 1024, 128
# The threshold of a split between NaN and all numbers, as JSON has it.
DUMPED_INFINITY = 1e300


class _Split(NamedTuple):
    tree: int
    threshold: float
    sends_nan_right: bool
    left_leaves: int


class Forest:
    def __init__(self, model: dict[str, Any], names: Sequence[str]) -> None:
        """`model` is a booster's `dump_model()`, with numeric splits and at most 64 leaves."""
        trees = model["tree_info"]
        width = max(tree["num_leaves"] for tree in trees)
        self._whole = np.full(len(trees), 2**width - 1, np.min_scalar_type(2**width - 1))
        self._values = np.zeros((len(trees), width))
        splits: dict[str, list[_Split]] = defaultdict(list)

        def visit(tree: int, node: Node, first: int) -> int:
            """Number the node's leaves from `first`, and give the next number."""
            if "leaf_value" in node:
                self._values[tree, first] = node["leaf_value"]
                return first + 1
            middle = visit(tree, node["left_child"], first)
            threshold = node["threshold"] if node["threshold"] < DUMPED_INFINITY else np.inf
            split = _Split(tree, threshold, _sends_nan_right(node), 2**middle - 2**first)
            splits[names[node["split_feature"]]].append(split)
            return visit(tree, node["right_child"], middle)

        for number, tree in enumerate(trees):
            visit(number, tree["tree_structure"], 0)
        tables = {name: self._table(own) for name, own in splits.items()}
        self._thresholds = {name: thresholds for name, (thresholds, _) in tables.items()}
        masks = [self._whole[None], *(own for _, own in tables.values())]
        self._starts = dict(zip(tables, accumulate(map(len, masks)), strict=False))
        self._masks = np.concatenate(masks)

    def reachable(self, features: dict[str, np.ndarray]) -> np.ndarray:
        """Give rows by trees: the leaves that these features leave. `&` adds further features."""
        rows = len(next(iter(features.values())))
        names = [name for name in self._thresholds if name in features]
        # The trees learned from single precision.
        values = np.array([features[name] for name in names], np.float32).astype(np.float64)
        places = [self._thresholds[n].searchsorted(v) for n, v in zip(names, values, strict=True)]
        starts = np.array([self._starts[name] for name in names], np.int64)
        masks = np.array(places, np.int64).reshape(len(names), rows) + starts[:, None]
        leaves = np.empty((rows, len(self._whole)), self._whole.dtype)
        for start in range(0, rows, MASKED_ROWS):
            own = self._masks.take(masks[:, start : start + MASKED_ROWS], 0)
            leaves[start : start + MASKED_ROWS] = np.bitwise_and.reduce(own) & self._whole
        return leaves

    def scores(self, leaves: np.ndarray) -> np.ndarray:
        """Sum the values of each row's first leaves."""
        trees, width = self._values.shape
        offsets, scores = np.arange(trees) * width - 127, np.empty(len(leaves))
        for start in range(0, len(leaves), CHUNK):
            own = leaves[start : start + CHUNK]
            # The lowest bit's place is its exponent as a float, which is stored plus 127.
            exponents = (own & -own).astype(np.float32).view(np.int32) >> 23
            scores[start : start + CHUNK] = self._values.take(exponents + offsets).sum(1)
        return scores

    def _table(self, splits: list[_Split]) -> tuple[np.ndarray, np.ndarray]:
        """Give a feature's thresholds, and the masks for values up to each and then for NaN."""
        thresholds = np.unique([*(split.threshold for split in splits), np.inf])
        masks = np.tile(self._whole, (len(thresholds) + 1, 1))
        for split in splits:
            right = np.append(thresholds > split.threshold, split.sends_nan_right)
            masks[right, split.tree] &= ~masks.dtype.type(split.left_leaves)
        return thresholds, masks


def _sends_nan_right(node: Node) -> bool:
    """LightGBM takes NaN as 0 where the feature had none in training."""
    return not node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] < 0
