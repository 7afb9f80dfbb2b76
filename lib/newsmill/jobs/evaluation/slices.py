"""Replays stretches of time side by side, as Spark tasks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from newsmill.jobs.evaluation.moments import Moment
from newsmill.pipeline.job import Context

# Each task first counts the log up to its stretch, so more of them would gain little.
MAX_SLICES = 8

T = TypeVar("T")


def in_slices(
    work: Callable[[Sequence[Moment]], T], moments: list[Moment], context: Context
) -> list[T]:
    """Give the results for consecutive runs of moments, in order of time."""
    if not moments:
        return []
    moments = sorted(moments, key=lambda moment: moment.now)
    spark = context.spark.sparkContext
    count = min(spark.defaultParallelism, MAX_SLICES, len(moments))
    slices = [[moments[n] for n in part] for part in np.array_split(range(len(moments)), count)]
    shared = context.broadcast(work)

    def replay(part: list[Moment]) -> T:
        return shared.value(part)

    return spark.parallelize(slices, count).map(replay).collect()
