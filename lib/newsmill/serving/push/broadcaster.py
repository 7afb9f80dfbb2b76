"""Watches the server's articles while a client is connected, and queues the clients' messages."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from pydantic_core import to_json

from newsmill.errors import NewsmillError
from newsmill.models.analysis.search import Query
from newsmill.plurals import counted
from newsmill.serving.articles.article_index import ArticleIndex
from newsmill.serving.articles.searcher import Searcher
from newsmill.serving.clock import wall
from newsmill.serving.http.bodies import Refusal
from newsmill.serving.http.cards import ask_if_indexed, card_fields
from newsmill.serving.push import changes, filters
from newsmill.serving.push.changes import Snapshot, Version
from newsmill.serving.push.subscriber import Message, Subscriber
from newsmill.serving.service import Service, log

LOOK_SECONDS, RETRY_SECONDS = 0.1, 1
BATCH = 200


class Broadcaster:
    """It never waits for a client. Takedowns don't wait for the analysis of articles, either."""

    def __init__(self, service: Service, searcher: Searcher, max_clients: int) -> None:
        self._service, self._searcher, self._max_clients = service, searcher, max_clients
        self.subscribers: set[Subscriber] = set()
        self.follow_decisions: Callable[[], Awaitable[None]] | None = None
        """In one of several workers, it takes in the decisions that the others have made."""
        self._tasks: list[asyncio.Task[None]] = []
        self._seen: Snapshot | None = None
        self._due: dict[str, object] = {}
        """The ids to send, in order. The value changes each time that an id becomes due again."""

    @contextmanager
    def subscribed(self, query: Query) -> Iterator[Subscriber]:
        """Queue every change from this moment on, or raise a Refusal if there is no room."""
        if len(self.subscribers) >= self._max_clients:
            cause = (
                f"this server takes {counted(self._max_clients, 'client')}: try later, or raise it"
            )
            raise Refusal("serve.push_clients", cause, 503)
        if not self.subscribers:
            self._seen = Snapshot(self._articles, wall())
            self._tasks = [asyncio.create_task(_repeat(own)) for own in (self._look, self._send)]
        subscriber = Subscriber(query)
        self.subscribers.add(subscriber)
        try:
            yield subscriber
        finally:
            self.subscribers.remove(subscriber)
            if not self.subscribers:
                for task in self._tasks:
                    task.cancel()
                self._seen, self._due = None, {}

    async def follow_workers(self) -> None:
        """Take in the other workers' changes. That costs nothing while there are none."""
        if self.follow_decisions:
            await self.follow_decisions()
            # A store would have to be asked for each message to each client.
            if not self._service.loader.store:
                await self._service.catch_up()

    def take(self, subscriber: Subscriber) -> Message | None:
        """Give a client's next message. Send it without a pause, since it is checked only now."""
        while message := subscriber.take():
            if message.version is None or self._is_current(message.article_id, message.version):
                return message
            # If it is back by the next look, that look sees no change.
            self._due[message.article_id] = object()
        return None

    @property
    def _articles(self) -> ArticleIndex:
        return self._service.server_state.article_index

    def _is_current(self, name: str, version: Version) -> bool:
        articles = self._articles
        articles.follow_standings()
        is_shown = changes.is_shown(name, articles, wall())
        return is_shown and not Version.of(name, articles).replaces(version)

    async def _look(self) -> None:
        """Queue the takedowns since the last look, and note which articles are due."""
        await self.follow_workers()
        await self._service.catch_up()
        seen, articles, at = self._seen, self._articles, wall()
        if seen is None or seen.is_current(articles, at):
            return
        if articles is seen.articles:
            published, taken_down = seen.advance(at)
        else:
            new = Snapshot(articles, at)
            published, taken_down = await asyncio.to_thread(new.since, seen)
            self._seen = new
        for name in taken_down:
            reason = changes.why_down(name, articles, at)
            content = to_json({"type": "takedown", "article_id": name, "reason": reason})
            for subscriber in self.subscribers:
                subscriber.put(Message(name, content))
        for name in published:
            self._due[name] = object()
            for subscriber in self.subscribers:
                subscriber.drop_text(name)

    async def _send(self) -> None:
        """Queue a batch of the articles that are due. After a fault they stay due."""
        if self._seen is None or self._seen.articles is not self._articles:
            return
        batch = dict(islice(self._due.items(), BATCH))
        if ids := list(filter(self._seen.shows, batch)):
            await self._send_batch(ids)
        for name, mark in batch.items():
            if self._due[name] is mark:
                del self._due[name]

    async def _send_batch(self, ids: list[str]) -> None:
        articles, release = self._articles, self._service.server_state.published
        versions = {name: Version.of(name, articles) for name in ids}
        posted = {name: articles.texts[name] for name in ids if name in articles.texts}
        cards = await ask_if_indexed(self._service, self._searcher, lambda own: own.cards(ids))
        subscribers = list(self.subscribers)
        queries = [subscriber.query for subscriber in subscribers]
        wanted = await asyncio.to_thread(filters.matching, queries, cards, posted, release)
        found = {card.article_id: card for card in cards}
        for name, version in versions.items():
            # Else it could take the place of its own takedown, which was queued meanwhile.
            if name not in found or not self._is_current(name, version):
                self._due[name] = object()
                continue
            content = to_json({"type": "article", **card_fields(found[name])})
            for subscriber, own in zip(subscribers, wanted, strict=True):
                if name in own:
                    subscriber.put(Message(name, content, version))


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    fault = None
    while True:
        try:
            await step()
            fault = None
        except Exception as error:
            if fault != str(error):
                is_foreseen = isinstance(error, NewsmillError | OSError | Refusal)
                log.warning("Pushes are held up: %s", error, exc_info=not is_foreseen)
            fault = str(error)
        await asyncio.sleep(LOOK_SECONDS if fault is None else RETRY_SECONDS)
