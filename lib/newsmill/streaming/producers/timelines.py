"""A timeline of social posts. It is read back to the newest post that was sent before.

No network's timeline tells of a deletion, so the posts that were sent are looked up in turn.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from newsmill.inputs.fetching.transfer import Failure
from newsmill.inputs.records import Record
from newsmill.inputs.web import prose
from newsmill.streaming import messages
from newsmill.streaming.producers.settings import ProduceSettings
from newsmill.streaming.producers.source import Batch, Position, article_message

MAX_PAGES = 100
LOOKUPS = 20
"""Of the posts that a poll did not see, this many are looked up."""

Posts = dict[str, Record]
"""Rows of `articles`, by the key under which the network finds each post again."""


class Network(Protocol):
    name: str
    source: str | None
    """For a server that may pass on, or make up, other servers' posts."""

    def page(self, cursor: str) -> tuple[Posts, str]:
        """Give a page, newest first, and the cursor of the next older one, if there is one."""

    def look_up(self, keys: list[str]) -> dict[str, Record | str]:
        """Give each post as it is now, or its status if the network says that it is gone."""


class _Tracked(NamedTuple):
    key: str
    digest: str
    time: float


class Timeline:
    """The position has the newest posts' ids and hashes, in the order of their next lookup, and
    the time of the oldest."""

    def __init__(self, network: Network, settings: ProduceSettings) -> None:
        self.name = self.identity = network.name
        self.seconds = settings.feed_seconds
        self._network, self._most = network, settings.tracked_posts

    def poll(self, position: Position) -> Iterator[Batch]:
        tracked = {name: _Tracked(*post) for name, post in position.get("posts", [])}
        oldest, failure, seen = position.get("oldest"), None, set()
        try:
            posts, notes = self._recent(tracked, oldest)
        except Failure as error:
            # Its posts must still be looked up, since the whole account may be gone.
            failure = error
        else:
            seen = {record["article_id"] for record in posts.values()}
            rows = _track(tracked, dict(reversed(posts.items())))
            kept = set(
                sorted(tracked, key=lambda n: (n not in seen, -tracked[n].time))[: self._most]
            )
            # A post that drops out of the first page is then the next to be looked up.
            order = sorted(filter(kept.__contains__, tracked), key=lambda name: name not in seen)
            tracked = {name: tracked[name] for name in order}
            oldest = min((post.time for post in tracked.values()), default=oldest or 0)
            yield self._batch(rows, tracked, oldest, notes)
        if due := [name for name in tracked if name not in seen][:LOOKUPS]:
            yield self._batch(self._looked_up(tracked, due), tracked, oldest, [])
        if failure:
            raise failure

    def _recent(
        self, tracked: dict[str, _Tracked], oldest: float | None
    ) -> tuple[Posts, list[str]]:
        """The first poll takes one page."""
        found: Posts = {}
        cursor = ""
        for _ in range(MAX_PAGES):
            posts, cursor = self._network.page(cursor)
            found |= posts
            if oldest is None or not cursor:
                return found, []
            # Only the page's last post tells, since a pinned one stands first whatever its age.
            last = next(filter(_time, reversed(posts.values())), None)
            if last and (last["article_id"] in tracked or _time(last) <= oldest):
                return found, []
        return found, [f"over {MAX_PAGES} pages are new, and the older ones are left out"]

    def _looked_up(self, tracked: dict[str, _Tracked], due: list[str]) -> list[Record]:
        answers, rows = self._network.look_up([tracked[name].key for name in due]), []
        for name in due:
            post = tracked.pop(name)
            answer = answers.get(post.key)
            if isinstance(answer, str):
                rows.append({"article_id": name, "status": answer})
                continue
            tracked[name] = post
            if answer and answer["article_id"] == name:
                rows += _track(tracked, {post.key: answer})
        return rows

    def _batch(
        self,
        rows: list[Record],
        tracked: dict[str, _Tracked],
        oldest: float | None,
        notes: list[str],
    ) -> Batch:
        sent = [article_message(row | {"source": self._network.source}) for row in rows]
        posts = [[name, list(post)] for name, post in tracked.items()]
        return Batch(sent, {"oldest": oldest, "posts": posts}, notes)


def _track(tracked: dict[str, _Tracked], posts: Posts) -> list[Record]:
    """Remember the posts, and return those that are new or have changed."""
    changed = []
    for key, record in posts.items():
        name, digest = record["article_id"], prose.fingerprint(messages.encode(record).decode())
        known = tracked.get(name)
        # Of a post that was never public, not even the id is sent.
        if known or "status" not in record:
            changed += [] if known and known.digest == digest else [record]
            tracked[name] = _Tracked(key, digest, known.time if known else _time(record))
    return changed


def _time(record: Record) -> float:
    return published.timestamp() if (published := record.get("published_at")) else 0
