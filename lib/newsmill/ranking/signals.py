"""The signals. Each scores readers by candidates, or gives one row that holds for all readers.

A signal is never negative, and is zero where it knows nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy.special import expit

from newsmill.ranking.readers import Readers
from newsmill.ranking.snapshot import PRIOR_CLICKS, Snapshot, appeal

MAX_LIFT = 3


@dataclass(frozen=True)
class Signal:
    score: Callable[[Snapshot, Readers], np.ndarray]
    source: Literal["clicks", "slow clicks", "text", "age"]
    strong: float
    """Scaling never divides by less than this, so that faint evidence stays faint."""
    reason: str
    """Shown to the reader. `{}` stands for the story of their history that gave the most, and
    `{entity}` for the entity."""
    affinity: Callable[[Snapshot], np.ndarray] | None = None
    """Sources by candidates, for a signal that goes from story to story."""
    is_relative: bool = False
    """Whether only the differences between a reader's scores mean something."""


def popularity(snapshot: Snapshot, readers: Readers) -> np.ndarray:
    return snapshot.popularity[None]


def click_rate(snapshot: Snapshot, readers: Readers) -> np.ndarray:
    counts = snapshot.counts
    if not counts["views"].any():
        return _nothing(snapshot)
    return (appeal(counts["taken"], counts["expected"]).mean(1) * counts["views"].any(1))[None]


def freshness(snapshot: Snapshot, readers: Readers) -> np.ndarray:
    return np.fmax(snapshot.freshness[None], 0)


def minhash(snapshot: Snapshot, readers: Readers) -> np.ndarray:
    return readers.cluster_shares


def plsi(snapshot: Snapshot, readers: Readers) -> np.ndarray:
    """Sum the story's share of each class's clicks, weighted by the reader's membership."""
    totals = snapshot.totals["class_clicks"]
    if not readers.classes.shape[1] or not len(totals):
        return _nothing(snapshot)
    return (readers.classes / (totals + PRIOR_CLICKS)) @ snapshot.class_clicks.T


def covisits(snapshot: Snapshot, readers: Readers) -> np.ndarray:
    return readers.summed(snapshot.covisit_shares)


def covisit_lift(snapshot: Snapshot, readers: Readers) -> np.ndarray:
    """Give the popularity that a candidate has among such readers beyond what it has among all."""
    return np.expm1(np.minimum(np.maximum(readers.lift, 0), MAX_LIFT)) * snapshot.popularity


def similarity(snapshot: Snapshot, readers: Readers) -> np.ndarray:
    if not snapshot.has_text:
        return _nothing(snapshot)
    return readers.summed(snapshot.likeness)


def shared_labels(field: str, snapshot: Snapshot, readers: Readers) -> np.ndarray:
    """Give the share of the latest reads that have a label, averaged over the candidate's."""
    if field not in snapshot.labels:
        return _nothing(snapshot)
    _, sources, candidates = snapshot.labels[field]
    shared = (candidates @ readers.summed(sources).T).T
    return shared / readers.weight[:, None] / np.maximum(np.diff(candidates.indptr), 1)


def entities(snapshot: Snapshot, readers: Readers) -> np.ndarray:
    """Sum the share of the latest reads that have an entity over the candidate's, by rarity."""
    if snapshot.entities is None:
        return _nothing(snapshot)
    _, sources, candidates = snapshot.entities
    return (candidates @ readers.summed(sources).T).T / readers.weight[:, None]


def user_model(snapshot: Snapshot, readers: Readers) -> np.ndarray:
    """Give the logistic of u·a, or 0 where either has no vector."""
    if not readers.vectors.shape[1] or not snapshot.has_text:
        return _nothing(snapshot)
    scores = readers.vectors @ snapshot.vectors.T
    return expit(scores) * (scores != 0)


def _nothing(snapshot: Snapshot) -> np.ndarray:
    return np.zeros((1, len(snapshot)), np.float32)


SIGNALS = {
    "popularity": Signal(popularity, "clicks", 0.01, "Widely read now"),
    "click_rate": Signal(click_rate, "slow clicks", 2, "Often chosen when shown"),
    "freshness": Signal(freshness, "age", 0.1, "Among the newest"),
    "minhash": Signal(minhash, "slow clicks", 1, "Read by people who read what you read"),
    "plsi": Signal(plsi, "slow clicks", 0.05, "Popular among readers with your interests"),
    "covisits": Signal(
        covisits, "slow clicks", 0.1, "Often read after {}", lambda s: s.covisit_shares
    ),
    "covisit_lift": Signal(
        covisit_lift, "clicks", 0.01, "Popular with readers of {}", lambda s: s.covisit_lifts
    ),
    "similarity": Signal(similarity, "text", 0.01, "Similar to {}", lambda s: s.likeness),
    "user_model": Signal(
        user_model, "text", 0.025, "Fits what you have been reading", is_relative=True
    ),
    "categories": Signal(
        partial(shared_labels, "categories"), "text", 0.5, "From a section that you read"
    ),
    "topics": Signal(partial(shared_labels, "topics"), "text", 0.5, "On a topic that you follow"),
    "entities": Signal(entities, "text", 1, "More on {entity}"),
}


def measure(snapshot: Snapshot, readers: Readers) -> dict[str, np.ndarray]:
    """Give every signal as readers by candidates, leaving out those that know nothing."""
    shape = len(readers), len(snapshot)
    scores = {name: signal.score(snapshot, readers) for name, signal in SIGNALS.items()}
    known = {name: s.astype(np.float32, copy=False) for name, s in scores.items() if s.any()}
    return {name: s if s.shape == shape else np.broadcast_to(s, shape) for name, s in known.items()}
