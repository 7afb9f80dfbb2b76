"""Keeps a service in step with its warehouse: releases, takedowns, forgotten readers, the spool."""

import asyncio
from collections.abc import Awaitable, Callable

from newsmill.errors import NewsmillError
from newsmill.serving.service import Service, log
from newsmill.serving.stores.store import StoreDown
from newsmill.serving.takedowns import Takedowns
from newsmill.warehouse.view import current_release

LOCAL_SECONDS, REMOTE_SECONDS = 1, 10


class Follower:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._pause = LOCAL_SECONDS if service.warehouse.root.is_local else REMOTE_SECONDS
        self.takedowns = Takedowns(service)
        self.faults: dict[str, str] = {}
        """The chores whose last try failed, and why."""

    async def run(self) -> None:
        """Each chore has its own loop, so that a slow load holds up none of the others."""
        chores = self.release, self.forgotten, self.spool, self.takedowns.delivery
        await asyncio.gather(
            *(self._repeat(chore, self._pause) for chore in chores),
            self._repeat(self.takedowns.takedowns, self._pause / 5),
        )

    async def release(self) -> None:
        """Load anew after a release, a `forget` or the store's return, or when views expire."""
        service = self._service
        server_state, loader = service.server_state, service.loader
        if service.store_fault:
            service.overhear(await asyncio.to_thread(service.log.read))
        else:
            service.keep_up()
            await service.count_due_clicks()
        number = await asyncio.to_thread(service.warehouse.releases.last_number)
        erased = await asyncio.to_thread(service.warehouse.forgotten.settled)
        has_expired = loader.expiry(server_state, server_state.clock.now) > server_state.since
        is_due = await self._store_answers() if service.store_fault else has_expired
        if is_due or (number, erased) != (
            server_state.release.number,
            server_state.published.erased,
        ):
            release = await asyncio.to_thread(current_release, service.warehouse, "serve")
            loaded = await asyncio.to_thread(loader.load, release, server_state.clock.now)
            # The service must know of every `forget` that the new state does.
            await self.forgotten()
            service.adopt(loaded)
            if release.number != server_state.release.number:
                log.info("Serving release %d.", release.number)

    async def forgotten(self) -> None:
        service = self._service
        if new := service.forget(await asyncio.to_thread(service.warehouse.forgotten.markers)):
            # A click may have been logged since `forget` went through the files.
            await asyncio.to_thread(service.writer.scrub, new)

    async def spool(self) -> None:
        await asyncio.to_thread(self._service.writer.ship)

    async def _store_answers(self) -> bool:
        try:
            await asyncio.to_thread(self._service.loader.store.ping)
        except StoreDown:
            return False
        return True

    async def _repeat(self, chore: Callable[[], Awaitable[None]], pause: float) -> None:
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
