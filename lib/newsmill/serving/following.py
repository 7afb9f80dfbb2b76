"""Keeps a service in step with its warehouse and its store, and saves its state."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import starmap

from newsmill import memory
from newsmill.errors import NewsmillError
from newsmill.serving.erasure import Eraser
from newsmill.serving.service import Service, log
from newsmill.serving.takedowns import Takedowns
from newsmill.warehouse.markers import Markers
from newsmill.warehouse.view import current_release

LOCAL_SECONDS, REMOTE_SECONDS = 1, 10
# A line that another server has logged is given this long to come through the store, in its order.
STORE_SECONDS = 1
# A checkpoint is written after so many events, or after this long if there were fewer.
CHECKPOINT_EVENTS, CHECKPOINT_SECONDS = 20_000, 600

Chore = Callable[[], Awaitable[None]]


class Follower:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._pause = LOCAL_SECONDS if service.warehouse.root.is_local else REMOTE_SECONDS
        self._saved_at = time.monotonic()
        self._listing = asyncio.Lock()
        self._unscrubbed: list[Markers] = []
        self.takedowns = Takedowns(service)
        self.faults: dict[str, str] = {}
        """The chores whose last try failed, and why."""

    async def run(self, *more: Chore, local: Sequence[Chore] = ()) -> None:
        """Each chore has its own loop, so that a slow load holds up none of the others.

        The `local` ones don't poll the warehouse, so they keep their pace wherever that is.
        """
        slow, quick, peers = self._pause, self._pause / 5, self._service.loader.peers
        pauses: dict[Chore, float] = {
            **dict.fromkeys([*more, self.release, self.forgotten, self.spool, self.contest], slow),
            **dict.fromkeys([self.events, self.takedowns.takedowns], quick),
            **dict.fromkeys([self.stream, *local], LOCAL_SECONDS),
        }
        # Of several workers, the first does these for all.
        if peers is None or peers.number == 0:
            erasure, takedowns = Eraser(self._service.warehouse).erasure, self.takedowns
            pauses |= dict.fromkeys([takedowns.delivery, takedowns.search_cluster, erasure], slow)
            pauses[self.checkpoint] = quick
        await asyncio.gather(*starmap(self._repeat, pauses.items()))

    async def release(self) -> None:
        """Load anew after a release or a `forget`."""
        service, served = self._service, self._service.server_state.published
        number = await asyncio.to_thread(service.warehouse.releases.last_number)
        erased = await asyncio.to_thread(service.warehouse.forgotten.settled)
        if (number, erased) != (served.release.number, served.erased):
            release = await asyncio.to_thread(current_release, service.warehouse, "serve")
            loaded = await asyncio.to_thread(service.loader.load, release)
            # The service must know of every `forget` that the new state does.
            await self.forgotten()
            async with self.takedowns.deciding:
                await asyncio.to_thread(loaded.server_state.read_standings)
                await service.switch(loaded)
            if release.number != served.release.number:
                log.info("Serving release %d.", release.number)

    async def events(self) -> None:
        """Take from the log what other servers were sent, and the store has not brought."""
        service = self._service
        unread = partial(service.server_state.log.unread, without=service.writer.id)
        if chunks := await asyncio.to_thread(unread):
            if service.stream and not service.store_fault:
                await asyncio.sleep(STORE_SECONDS)
            await service.take_missed(chunks)

    async def stream(self) -> None:
        """Follow the store while no request does, keep it small, and notice its return."""
        service, store, stream = self._service, self._service.loader.store, self._service.stream
        if stream is None:
            return
        with service.using_store():
            if store and service.store_fault:
                await asyncio.to_thread(store.ping)
                service.reconnect()
            await service.catch_up()
            await asyncio.to_thread(stream.trim)

    async def contest(self) -> None:
        await asyncio.to_thread(self._service.contests.follow, self._service.server_state.contest)

    async def checkpoint(self) -> None:
        if self._service.server_state.contest:
            return
        unsaved, started = self._service.server_state.unsaved, time.monotonic()
        if unsaved >= (1 if started - self._saved_at > CHECKPOINT_SECONDS else CHECKPOINT_EVENTS):
            await self._service.save()
            await asyncio.to_thread(memory.release_unused)
            self._saved_at = time.monotonic()
            # However fast events come, saving takes at most half of the time.
            await asyncio.sleep(self._saved_at - started)

    async def markers(self) -> None:
        """Keep out the readers who have been forgotten."""
        service = self._service
        # In turn, or an older listing could replace a newer one.
        async with self._listing:
            if new := service.forget(await asyncio.to_thread(service.warehouse.forgotten.markers)):
                self._unscrubbed.append(new)

    async def forgotten(self) -> None:
        await self.markers()
        while self._unscrubbed:
            # A click may have been logged since `forget` went through the files.
            await asyncio.to_thread(self._service.writer.scrub, self._unscrubbed.pop())

    async def spool(self) -> None:
        await asyncio.to_thread(self._service.writer.ship)

    async def _repeat(self, chore: Chore, pause: float) -> None:
        name = chore.__name__
        while True:
            try:
                await chore()
                self.faults.pop(name, None)
            except Exception as error:
                is_foreseen = isinstance(error, NewsmillError | OSError)
                if self.faults.get(name) != str(error):
                    log.warning("Can't follow the %s: %s", name, error, exc_info=not is_foreseen)
                self.faults[name] = str(error)
                await asyncio.sleep(REMOTE_SECONDS - pause)
            await asyncio.sleep(pause)
