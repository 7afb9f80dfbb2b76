"""An RSS or Atom feed. Each new or changed entry is sent with its page's text, as Atom."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from newsmill.errors import NewsmillError
from newsmill.inputs.fetching import fetch, folder, lists
from newsmill.inputs.fetching.folder import FeedState
from newsmill.inputs.web.entries import Entry
from newsmill.streaming import messages
from newsmill.streaming.messages import Message
from newsmill.streaming.producers.clients import Clients
from newsmill.streaming.producers.settings import ProduceSettings
from newsmill.streaming.producers.source import Batch, Position


class Feed:
    """The position has the feed as it was last seen, and a hash of what was sent of each entry."""

    def __init__(self, address: str, name: str, clients: Clients, seconds: float) -> None:
        self.name, self.identity, self.seconds = name, f"feed {address}", seconds
        self._address, self._clients = address, clients

    def poll(self, position: Position) -> Iterator[Batch]:
        client, settings = self._clients.current(), self._clients.settings
        outbox = _Outbox(position, fetch.source_of(self._address, settings))
        visit = fetch.Visit(self._address, self.name, outbox, client, settings).run()
        lines = [line.removeprefix(f"{self.name}: ") for line in visit.lines]
        if visit.counts["feeds failed"]:
            raise NewsmillError(lines[0])
        # The last line is the visit's summary.
        yield Batch(outbox.messages, outbox.position, lines[:-1])


def listed(path: Path, clients: Clients, settings: ProduceSettings) -> list[Feed]:
    return [
        Feed(address, fetch.name_of(address, number), clients, settings.feed_seconds)
        for number, address in enumerate(lists.addresses(path), 1)
    ]


class _Outbox:
    """Collects the messages of a visit, in place of `newsmill fetch`'s folder."""

    def __init__(self, position: Position, source: str) -> None:
        self.position, self._source = position, source
        self.messages: list[Message] = []
        self._digests: dict[str, str] = {}

    def load_state(self) -> FeedState:
        return FeedState.model_validate(self.position.get("feed", {}))

    def save_state(self, state: FeedState) -> None:
        self.position = {"feed": state.model_dump(mode="json"), "sent": self._digests}

    def stored(self, article_id: str) -> Entry | None:
        return None

    def store(self, entry: Entry) -> bool:
        content = folder.atom(entry, self._source)
        digest = self._digests[entry.article_id] = hashlib.sha256(content).hexdigest()
        if is_new := self.position.get("sent", {}).get(entry.article_id) != digest:
            message = messages.document(content, self._source, "application/atom+xml")
            self.messages.append(message._replace(key=entry.article_id))
        return bool(is_new)
