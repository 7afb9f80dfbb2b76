"""Das's blend: each signal is scaled to [0, 1], and they are summed with weights."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from newsmill.ranking.signals import SIGNALS
from newsmill.ranking.snapshot import Snapshot
from newsmill.settings import Section

Weight = Annotated[float, Field(ge=0, le=1000)]


class WeightSettings(Section):
    """The fixed weights, which make the learned blend's shortlist or stand in for it."""

    section: ClassVar[str] = "weights"

    popularity: Weight = 1
    """Recent clicks by all readers."""
    click_rate: Weight = 0.3
    """Clicks when the article was shown, over those that chance would give."""
    freshness: Weight = 0.05
    """The article's age."""
    minhash: Weight = 0.15
    """Recent clicks in the reader's MinHash clusters."""
    plsi: Weight = 0.2
    """Recent clicks in the reader's PLSI classes."""
    covisits: Weight = 0.3
    """Covisits with the reader's latest reads."""
    covisit_lift: Weight = 0.6
    """Popularity, times how far covisits with those reads exceed chance."""
    similarity: Weight = 0.3
    """The cosine between the article's vector and those of the reader's latest reads."""
    user_model: Weight = 0.3
    """The product of the article's vector and the user model's vector for the reader."""
    categories: Weight = 0.1
    """The share of the reader's latest reads that are in the article's categories."""
    topics: Weight = 0.1
    """The same for its subjects and media topics."""
    entities: Weight = 0.1
    """The same for its best entities, of which the rare ones count most."""


def contributions(
    snapshot: Snapshot, signals: dict[str, np.ndarray], allowed: np.ndarray, weights: WeightSettings
) -> dict[str, np.ndarray]:
    """Give what each signal adds to each reader's score for each candidate.

    A signal is scaled over the candidates that the reader is allowed, so others play no part.
    """
    # On a quiet site the slow counts reach back for days, to stories that nobody reads any more.
    current = np.sqrt(snapshot.popularity) * allowed
    current /= current.max(1, keepdims=True, initial=1e-9)
    parts = {}
    for name, given in signals.items():
        signal, weight = SIGNALS[name], getattr(weights, name)
        if not weight:
            continue
        scores = given * allowed
        if signal.is_relative:
            known = scores > 0
            scores = (scores - scores.min(1, keepdims=True, where=known, initial=1)) * known
        if signal.source == "text":
            # Text alone rates last year's story like today's.
            scores *= np.fmin(snapshot.freshness, 1)
        elif signal.source != "age":
            weight *= snapshot.liveness
        scores *= weight / scores.max(1, keepdims=True, initial=signal.strong)
        if signal.source == "slow clicks":
            scores *= current
        parts[name] = scores
    return parts
