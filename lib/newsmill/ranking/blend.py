"""The learned blend: LightGBM's trees over the features, stored as text."""

import json
from dataclasses import asdict, dataclass
from functools import cache
from typing import Literal

import numpy as np

from newsmill.errors import NewsmillError
from newsmill.ranking.features import Features
from newsmill.ranking.forest import Forest
from newsmill.warehouse.schemas import Arrays, Model

BLEND = Model("blend")

Purpose = Literal["lists", "impressions"]


@dataclass(frozen=True)
class Trees:
    text: str
    features: list[str]
    shortlist: int
    """The candidates that it learned to order. It knows nothing of those far below."""
    longest_silence: float
    """Hours. Where the log has been silent for much longer, the counts are unlike any it saw."""

    def predict(self, features: Features, candidate: np.ndarray, common: Features) -> np.ndarray:
        """Score pairs. `common` has those of their features that hold for a whole `candidate`."""
        if unknown := [name for name in self.features if name not in features]:
            raise NewsmillError(f"The blend needs '{unknown[0]}'. Train it again: newsmill run.")
        forest = _forest(self.text, tuple(self.features))
        own = {name: column for name, column in features.items() if name not in common}
        leaves = forest.reachable(own)
        if common:
            leaves &= forest.reachable(common).take(candidate, 0)
        return forest.scores(leaves)


Blend = dict[Purpose, Trees]
"""A purpose that is missing gets the fixed weights."""


def to_arrays(blend: Blend) -> Arrays:
    return {
        purpose: np.frombuffer(json.dumps(asdict(trees)).encode(), np.uint8)
        for purpose, trees in blend.items()
    }


def from_arrays(arrays: Arrays | None) -> Blend:
    purposes: list[Purpose] = ["lists", "impressions"]
    return {p: Trees(**json.loads(arrays[p].tobytes())) for p in purposes if arrays and p in arrays}


@cache
def _forest(text: str, names: tuple[str, ...]) -> Forest:
    from lightgbm import Booster

    return Forest(Booster(model_str=text).dump_model(), names)
