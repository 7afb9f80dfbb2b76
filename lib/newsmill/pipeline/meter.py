"""Watching a piece of work: its time, its peak memory and its progress."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import psutil
from py4j.protocol import Py4JError
from pyspark import SparkContext

Step = tuple[int, int, str]


class Meter:
    """Samples twice a second while its block runs, and calls `tick` each time."""

    def __init__(self, tick: Callable[[], None] = lambda: None) -> None:
        self.seconds = 0.0
        self.peak_bytes = 0
        self._tick = tick
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._started = time.monotonic()
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._thread.join()
        self.seconds = time.monotonic() - self._started

    def _watch(self) -> None:
        while True:
            self.peak_bytes = max(self.peak_bytes, resident_bytes())
            if self._stop.wait(0.5):
                return
            with suppress(ConnectionError, Py4JError):  # The work itself will find Java gone.
                self._tick()


def resident_bytes() -> int:
    """Sum the driver, its JVM and their children. Executors on other machines are not counted."""
    top = psutil.Process()
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        top = top.parent() or top
    total = 0
    for process in [top, *top.children(recursive=True)]:
        with suppress(psutil.Error):
            memory = process.memory_info()
            # A child that the JVM has forked but not yet replaced shows all of the JVM's pages.
            if process == top or not process.name() == process.parent().name() == "java":
                total += memory.rss
    return total


def spark_step(group: str | None = None) -> Step | None:
    """Give the progress of the stages that Spark is running, for one job group or for all."""
    context = SparkContext._active_spark_context
    if context is None or getattr(context, "_jsc", None) is None:
        return None
    tracker = context.statusTracker()
    active = set(tracker.getActiveStageIds())
    if group and active:
        own = set(tracker.getActiveJobsIds()) & set(tracker.getJobIdsForGroup(group))
        active &= {stage for job in map(tracker.getJobInfo, own) if job for stage in job.stageIds}
    stages = [stage for stage in map(tracker.getStageInfo, active) if stage]
    if not stages:
        return None
    done, total = sum(s.numCompletedTasks for s in stages), sum(s.numTasks for s in stages)
    return done, total, f"task {done} of {total}"
