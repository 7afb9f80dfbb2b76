"""Whether article vectors still tell articles apart, and whether a network has learned."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from newsmill.plurals import counted

# Fewer articles than this may really all be about one subject, so they aren't tested for collapse.
FEWEST = 20
NEARLY_ALL = 0.9
# Unrelated texts reach about 0.9 with some pretrained encoders.
SAME_DIRECTION = 0.995
SHORTEST = 1e-6
# A value is at an extreme if it is within this share of its component's range from it.
CLOSE = 0.01
# The best of several measurements can be this much lower than chance by luck.
LUCK = 0.003
# A shorter training is only a trial run, and its mean loss is mostly that of the untrained model.
FEWEST_STEPS = 100
# An autoencoder must lower its loss by this share.
LEAST_GAIN = 0.01


def degenerate(vectors: np.ndarray, may_be_binary: bool = False) -> str | None:
    """Say what is wrong with a sample of article vectors, one in each row, or give None."""
    count = len(vectors)
    if broken := int((~np.isfinite(vectors)).any(axis=1).sum()):
        hold = counted(count, "article vector holds", "article vectors hold")
        return f"{broken:,} of {hold} values that are not finite"
    if count < FEWEST:
        return None
    lengths = np.linalg.norm(vectors.astype(np.float64), axis=1)
    is_zero = lengths < SHORTEST
    if is_zero.mean() >= NEARLY_ALL:
        return f"{is_zero.sum():,} of {count:,} article vectors are zero"
    directions = vectors[~is_zero] / lengths[~is_zero, None]
    _, axes = np.linalg.eigh(directions.T @ directions)
    aligned = np.abs(directions @ axes[:, -1]) >= SAME_DIRECTION
    if aligned.mean() >= NEARLY_ALL:
        return f"{aligned.sum():,} of {count:,} article vectors have collapsed onto one direction"
    if not may_be_binary and (stuck := _stuck_share(vectors[~is_zero])) >= NEARLY_ALL:
        return (
            f"the article vectors are saturated, with {stuck:.0%} of their values at an extreme, "
            "as when autoencoder.learning_rate is too high"
        )
    return None


def at_chance(counters: Mapping[str, Any]) -> str | None:
    """Say how a ranking model's counters show that it learned nothing, or give None.

    The best validation loss decides, since its weights are kept, or else the last epoch's loss.
    Chance is the loss that the same examples have from their positions alone.
    """
    if validation := counters.get("validation loss"):
        name, loss = "validation", min(validation)
    elif counters["steps"] >= FEWEST_STEPS:
        name, loss = "training", counters["loss"][-1]
    else:
        return None
    chance = counters["chance"]
    if loss < chance - LUCK:
        return None
    return f"its {name} loss is {loss:.3f}, and chance is {chance:.3f}"


def without_gain(sample: Sequence[float], steps: int) -> str | None:
    """Say how one batch's loss before and after shows that nothing was learned, or give None."""
    if not sample or steps < FEWEST_STEPS:
        return None
    before, after = sample
    if after < (1 - LEAST_GAIN) * before:
        return None
    return f"its loss went from {before:,.1f} to {after:,.1f} in {counted(steps, 'step')}"


def _stuck_share(vectors: np.ndarray) -> float:
    """Return the share of non-zero values that are at their component's minimum or maximum.

    A diverged autoencoder doesn't collapse: it gives each article a pattern of random bits.
    """
    low, high = vectors.min(axis=0), vectors.max(axis=0)
    margin = CLOSE * (high - low)
    is_counted = (np.abs(vectors) > margin) & (margin > 0)
    at_extreme = (vectors <= low + margin) | (vectors >= high - margin)
    return (at_extreme & is_counted).sum() / max(is_counted.sum(), 1)
