"""The one scorer: readers and a snapshot in, lists out. It is NumPy, and knows nothing of Spark."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from scipy.special import expit

from newsmill.ranking import features
from newsmill.ranking.blend import Blend, Purpose, Trees
from newsmill.ranking.readers import Pairs, Readers
from newsmill.ranking.rules import ListSettings, Picker, RuleSettings
from newsmill.ranking.signals import measure
from newsmill.ranking.snapshot import Snapshot
from newsmill.ranking.weights import WeightSettings, contributions

R = TypeVar("R", bound=Readers, covariant=True)
T = TypeVar("T", bound=Readers)


@dataclass(frozen=True)
class FirstPass(Generic[R]):
    """Every signal and their weighted sum, as readers by candidates."""

    readers: R
    signals: dict[str, np.ndarray]
    parts: dict[str, np.ndarray]
    scores: np.ndarray
    """Minus infinity where the reader is not allowed the candidate."""

    def shortlist(self, length: int) -> Pairs:
        """Give each reader's best candidates, in no order."""
        length = min(length, self.scores.shape[1])
        # The hair's breadth settles ties by place, whatever else is in the batch.
        keys = np.arange(self.scores.shape[1]) * 1e-12 - self.scores
        best = np.argpartition(keys, length - 1)[:, :length].ravel()
        reader = np.repeat(np.arange(len(self.scores)), length)
        allowed = np.isfinite(self.scores[reader, best])
        return reader[allowed], best[allowed]


@dataclass(frozen=True)
class Scoring:
    """All that a scorer needs beside its snapshot."""

    weights: WeightSettings = field(default_factory=WeightSettings)
    lists: ListSettings = field(default_factory=ListSettings)
    rules: RuleSettings = field(default_factory=RuleSettings)
    blend: Blend = field(default_factory=dict)


@dataclass
class Scorer:
    snapshot: Snapshot
    scoring: Scoring

    def weigh(self, readers: T, allowed: np.ndarray) -> FirstPass[T]:
        """Sum the signals for the candidates that each reader is allowed."""
        signals = measure(self.snapshot, readers)
        parts = contributions(self.snapshot, signals, allowed, self.scoring.weights)
        scores = np.where(allowed, np.float32(0), np.float32(-np.inf))
        for part in parts.values():
            scores += part
        return FirstPass(readers, signals, parts, scores)

    def blended(self, first: FirstPass[Readers]) -> np.ndarray:
        """Rescore each shortlist, to between 1 and 2. The rest stay below, in their order."""
        trees = self.trees("lists")
        if trees is None:
            return first.scores
        pairs = first.shortlist(trees.shortlist)
        known = features.of_pairs(self.snapshot, first.readers, first.signals, pairs)
        scores = first.scores / (first.scores.max(1, keepdims=True, initial=0) + 1)
        scores[pairs] = 1 + expit(self.predict(trees, known, pairs[1]))
        return scores

    def predict(self, trees: Trees, known: features.Features, candidate: np.ndarray) -> np.ndarray:
        is_batch = len(candidate) > len(self.snapshot)
        common = features.of_candidates(self.snapshot, slice(None)) if is_batch else {}
        return trees.predict(known, candidate, common)

    def trees(self, purpose: Purpose) -> Trees | None:
        trees = self.scoring.blend.get(purpose)
        return trees if trees and self.snapshot.silence <= 2 * trees.longest_silence + 1 else None

    @cached_property
    def picker(self) -> Picker:
        return Picker(self.snapshot, self.scoring.lists, self.scoring.rules)


def falling(scores: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """Give the picks' scores. An article that only fills a list must not outscore those above."""
    return np.minimum.accumulate(scores[np.arange(len(picks))[:, None], picks], axis=1)
