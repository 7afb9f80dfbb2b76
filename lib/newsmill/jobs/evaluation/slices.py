"""Replays stretches of time side by side, as Spark tasks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from newsmill import memory
from newsmill.pipeline.job import Context
from newsmill.ranking.replay.moments import Requests

# Each task first counts the log up to its stretch, so more of them would gain little.
MAX_SLICES = 8

T = TypeVar("T")


def in_slices(
    work: Callable[[Sequence[Requests]], T], moments: list[Requests], context: Context
) -> list[T]:
    """Give the results for consecutive runs of moments, in order of time."""
    if not moments:
        return []
    moments = sorted(moments, key=lambda moment: moment.now - moment.silence)
    count = min(context.spark.sparkContext.defaultParallelism, MAX_SLICES, len(moments))
    slices = [[moments[n] for n in part] for part in np.array_split(range(len(moments)), count)]
    memory.release_unused()
    shared = context.broadcast(work)

    def replay(part: list[Requests]) -> T:
        return shared.value(part)

    return context.map(replay, slices)
