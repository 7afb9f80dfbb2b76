"""A worker's duties to the others: it follows their decisions, and reports its own condition."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from newsmill.errors import NewsmillError
from newsmill.serving.following import Follower
from newsmill.serving.service import Service
from newsmill.serving.stores.valkey_store import StoreDown
from newsmill.serving.workers import figures
from newsmill.serving.workers.hub import DECIDED, UPLOADS, Report
from newsmill.serving.workers.peers import Peers

# How long a request waits for the warehouse to give a decision, and for the others' uploads.
DECISION_SECONDS, UPLOAD_SECONDS = 5, 30


class Member(Collector):
    """As a collector, it gives the metrics of all workers together."""

    def __init__(
        self,
        peers: Peers,
        service: Service,
        follower: Follower,
        health: Callable[[], dict[str, Any]],
        metrics: Collector,
    ) -> None:
        self._peers, self._service, self._follower = peers, service, follower
        self._health, self._metrics = health, metrics
        self._decided = self._uploads = 0
        self._reading: asyncio.Task[None] | None = None

    async def follow_decisions(self) -> None:
        """Take in each decision and `forget` that any worker has acknowledged."""
        if (decided := self._peers.counters[DECIDED]) != self._decided:
            self._decided, self._reading = decided, asyncio.create_task(self._read_decisions())
        if self._reading and not self._reading.done():
            await asyncio.wait([self._reading])

    async def _read_decisions(self) -> None:
        async def takedowns() -> None:
            async with self._follower.takedowns.deciding:
                await self._follower.takedowns.takedowns()

        # If the warehouse fails, the follower's own rounds report that and try again.
        both = asyncio.gather(takedowns(), self._follower.markers(), return_exceptions=True)
        await asyncio.wait([both], timeout=DECISION_SECONDS)

    async def workers(self) -> None:
        """The chore that reports to the hub."""
        self._report()

    def stopping(self) -> None:
        """Tell the supervisor that the reports end, so that it does not take that for a hang."""
        with suppress(StoreDown):
            self._peers.hub.stopping(self._peers.number)

    async def uploads(self) -> None:
        """The chore that empties the spool when another worker asks."""
        if (asked := self._peers.counters[UPLOADS]) != self._uploads:
            await self._follower.spool()
            self._uploads = asked
            self._report()

    async def have_all_upload(self) -> None:
        """Wait until the warehouse has what is in any worker's spool."""
        hub, deadline = self._peers.hub, time.monotonic() + UPLOAD_SECONDS
        count = hub.count(UPLOADS)
        while not hub.have_uploaded(count):
            if time.monotonic() > deadline:
                raise NewsmillError("Another worker has not uploaded its spool")
            await asyncio.sleep(0.05)

    def health(self) -> dict[str, Any]:
        peers, serving = self._peers, {}
        with suppress(StoreDown):
            serving = peers.hub.health()
        serving[peers.number] = self._health()
        return figures.whole_health(list(serving.values()), peers.count)

    def collect(self) -> list[Metric]:
        self._report()
        hub = self._peers.hub
        serving = GaugeMetricFamily("newsmill_workers", "Workers that serve", len(hub.health()))
        return [*hub.metrics(), serving]

    def _report(self) -> None:
        report = Report(self._health(), list(self._metrics.collect()), self._uploads)
        self._peers.hub.report(self._peers.number, report)
