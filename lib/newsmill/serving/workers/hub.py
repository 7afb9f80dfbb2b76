"""What the workers share. It lives in the supervisor's memory, and each worker calls it by a pipe.

It is to the workers of one machine what Valkey is to several servers: it passes on the log's new
lines in one order, and keeps interleaving's votes. Nothing in it is needed after a restart.
"""

import mmap
import time
from collections import deque
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from prometheus_client.core import Metric

from newsmill.serving.stores.stream import KEPT_SECONDS, Message
from newsmill.serving.stores.votes import ProcessVotes
from newsmill.serving.workers import figures

# The counters: messages that were sent, decisions that were made, and uploads that were asked for.
SENT, DECIDED, UPLOADS = range(3)
COUNTER_BYTES = 3 * 8
# A worker that has not reported for so long counts as missing.
SILENT_SECONDS = 30
# After so long it is taken to hang. Its event loop reports each second, also while its threads load
# a release or wait for the warehouse.
HUNG_SECONDS = 300


def counters_in(descriptor: int) -> memoryview:
    """Map the counters' file. A worker can tell from them, without a call, that nothing is new."""
    return memoryview(mmap.mmap(descriptor, COUNTER_BYTES)).cast("q")


@dataclass(frozen=True)
class Report:
    health: dict[str, Any]
    metrics: list[Metric]
    uploads: int
    """The count of UPLOADS up to which the worker has emptied its spool."""
    at: float = 0


class Hub:
    """It serves one thread at a time."""

    def __init__(self, counters: memoryview) -> None:
        self.votes, self.counters = ProcessVotes(), counters
        self._messages: deque[tuple[float, Message]] = deque()
        self._reports: dict[int, Report] = {}
        self._ended: list[Metric] = []
        """What the workers that are gone had counted, so that no total ever falls."""
        self._silences: dict[int, float] = {}
        """The seconds that the supervisor has waited since each worker's last report."""
        self._stopping: set[int] = set()

    def exchange(self, after: int, message: Message | None) -> tuple[int, list[Message]]:
        """Add a message. Give the number of the last one, and all that came after a number."""
        if message:
            self._messages.append((time.monotonic(), message))
            self.count(SENT)
        newest = islice(reversed(self._messages), self.counters[SENT] - after)
        return self.counters[SENT], [own for _, own in newest][::-1]

    def count(self, counter: int) -> int:
        self.counters[counter] += 1
        return self.counters[counter]

    def report(self, worker: int, report: Report) -> None:
        now = time.monotonic()
        self._reports[worker] = replace(report, at=now)
        self._silences[worker] = 0
        while self._messages and self._messages[0][0] < now - KEPT_SECONDS:
            self._messages.popleft()

    def stopping(self, worker: int) -> None:
        """Expect no more reports from a worker, which may take long to upload its spool."""
        self._stopping.add(worker)

    def hung_after(self, seconds: float) -> list[int]:
        """Add to every worker's silence, and give those that hang.

        No clock is read, because time in which the supervisor could not listen must not count.
        """
        self._silences = {worker: own + seconds for worker, own in self._silences.items()}
        silent = (worker for worker, own in self._silences.items() if own > HUNG_SECONDS)
        return [worker for worker in silent if worker not in self._stopping]

    def remove(self, worker: int) -> None:
        self._silences.pop(worker, None)
        self._stopping.discard(worker)
        if last := self._reports.pop(worker, None):
            self._ended = figures.totals(figures.summed([self._ended, last.metrics]))

    def health(self) -> dict[int, dict[str, Any]]:
        """Give that of each worker who is serving."""
        since = time.monotonic() - SILENT_SECONDS
        return {worker: own.health for worker, own in self._reports.items() if own.at >= since}

    def metrics(self) -> list[Metric]:
        return figures.summed([*(own.metrics for own in self._reports.values()), self._ended])

    def have_uploaded(self, count: int) -> bool:
        return all(own.uploads >= count for own in self._reports.values())
