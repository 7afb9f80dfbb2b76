"""Runs searches in a dedicated thread, off the event loop."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakKeyDictionary

from newsmill.errors import NewsmillError
from newsmill.models.analysis.search import lack_of_index
from newsmill.ranking.candidates import Moment
from newsmill.serving.articles.archive import Archive, Indexes
from newsmill.serving.http.bodies import Refusal
from newsmill.serving.server_state import ServerState
from newsmill.serving.service import Service, log
from newsmill.warehouse.event_log.log_lines import Event

MAX_SECONDS = 10
# SQLite checks the deadline after this many virtual machine steps.
STEPS = 100_000
T = TypeVar("T")


class Searcher:
    def __init__(self, service: Service) -> None:
        self._service = service
        # Not the loop's default pool, so that queued searches can't hold up the event log.
        self._thread = ThreadPoolExecutor(1, "search")
        self._opened: WeakKeyDictionary[ServerState, Indexes] = WeakKeyDictionary()

    async def ask(self, question: Callable[[Archive], T], moment: Moment) -> T:
        """Give the answer, or raise a Refusal where the index is missing or fails."""
        # Another process may have taken an article down.
        await self._service.catch_up()
        server_state = self._service.server_state
        if lack := lack_of_index(server_state.release):
            raise Refusal("search", lack, 404)
        work = self._thread.submit(
            self._answer, question, server_state, dict(server_state.article_index.texts), moment
        )
        try:
            return await asyncio.wrap_future(work)
        except (NewsmillError, OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
                cause = f"it took over {MAX_SECONDS} seconds: give fewer or rarer words"
                raise Refusal("q", cause) from None
            log.warning("The search index can't be read: %s", error)
            raise Refusal("search", "the index can't be read: try again later", 503) from None

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _answer(
        self,
        question: Callable[[Archive], T],
        server_state: ServerState,
        texts: dict[str, Event],
        moment: Moment,
    ) -> T:
        if server_state not in self._opened:
            self._opened[server_state] = Indexes(server_state.published, server_state.article_index)
        indexes = self._opened[server_state]
        released, _ = indexes.connections
        indexes.follow(texts, server_state.article_index)
        end = time.monotonic() + MAX_SECONDS
        released.set_progress_handler(lambda: time.monotonic() > end, STEPS)
        try:
            return question(Archive(server_state.article_index, moment.public, indexes))
        finally:
            released.set_progress_handler(None, 0)
