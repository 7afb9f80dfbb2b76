"""Keeps the cluster in step with the current release, and with cancellations.

Only publishing calls this, and no job. So a candidate, a trial or a run that the gate holds back
never reaches the cluster, and a rollback is one more release.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import count, filterfalse

from newsmill.errors import NewsmillError
from newsmill.models.analysis import indexing
from newsmill.plurals import counted
from newsmill.releases.search_cluster import documents
from newsmill.releases.search_cluster.client import NOT_FOUND, Action, Client, ClusterFault, Json
from newsmill.releases.search_cluster.settings import SearchSettings, settings_of
from newsmill.releases.search_cluster.writer import cancel
from newsmill.warehouse.decisions.standings import Standings
from newsmill.warehouse.schemas import SEARCH_INDEX
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View, current_release

# Holds a digest of the cancellations that the cluster has, so that they are not sent again.
DELETED = "delivery/search-deleted"
# An article that was streamed this long before a run began is taken to be in its release.
STREAM_MARGIN = timedelta(hours=1)
# If more articles than this, or than half of all, are refused, the fault is the cluster's.
MAX_REFUSED = 100
Tell = Callable[[str], None]


def update(warehouse: Warehouse, tell: Tell) -> None:
    """Copy the index of the release that is current once the lock is acquired."""
    release = warehouse.releases.last()
    if release is None or not settings_of(warehouse, release).url:
        return
    with warehouse.locks.hold("search", "an update of the search cluster", tell):
        release = current_release(warehouse)
        if not (settings := settings_of(warehouse, release)).url:
            return
        client, standings = Client(settings), Standings(warehouse, release)
        try:
            documents.claim(client, warehouse)
            warehouse.root.remove(DELETED)
            try:
                if SEARCH_INDEX.name in release.tables:
                    _copy(client, View(warehouse, release), standings, tell)
                    old = warehouse.runs.get(release.run).recorded_at - STREAM_MARGIN
                    client.delete({"range": {"streamed_at": {"lt": old.timestamp()}}})
            finally:
                # This comes last, since an article may have been cancelled while it was sent.
                standings.follow()
                _delete(client, warehouse, settings, standings.canceled().to_pylist())
        except ClusterFault as fault:
            raise NewsmillError(
                f"Release {release.number} is published, but the search cluster is not up to date. "
                f"{fault} Searches use the release's own file until newsmill refresh updates it."
            ) from None


def delete_canceled(warehouse: Warehouse, standings: Standings | None = None) -> None:
    """Delete newly cancelled texts. Other takedowns hold without any change to the cluster."""
    release = warehouse.releases.last()
    if release is None or not (settings := settings_of(warehouse, release)).url:
        return
    if not (ids := (standings or Standings(warehouse, release)).canceled().to_pylist()):
        return
    with suppress(FileNotFoundError):
        if warehouse.root.read(DELETED) == _record(settings, ids):
            return
    try:
        documents.claim(client := Client(settings), warehouse)
        _delete(client, warehouse, settings, ids)
    except ClusterFault as fault:
        raise NewsmillError(
            f"No search finds a cancelled article, but the cluster still stores its text. {fault} "
            "Once that is mended, newsmill refresh or newsmill clean deletes it."
        ) from None


def _delete(client: Client, warehouse: Warehouse, settings: SearchSettings, ids: list[str]) -> None:
    cancel(client, ids)
    warehouse.root.write(DELETED, _record(settings, ids))


def _record(settings: SearchSettings, ids: list[str]) -> bytes:
    return documents.digest(settings.url, settings.index, sorted(ids)).encode()


def _copy(client: Client, view: View, standings: Standings, tell: Tell) -> None:
    """Add a generation. If this stops halfway, the last is intact and the next call goes on."""
    index, complete = view.database(SEARCH_INDEX.name), documents.generations(client)
    if documents.name_of(index) in complete:
        return
    # Servers remember a generation by its number, so none is used again after the index is lost.
    last = max(complete.values(), default=time.time_ns() // 10**6)
    kept = {name: generation for name, generation in complete.items() if generation == last}
    documents.set_generations(client, kept)
    client.refresh()
    # Documents of later generations exist only if the list of contents was lost.
    later = [{"range": {field: {"gt": last + 1}}} for field in ("since", "until")]
    client.delete({"bool": {"should": [{"range": {"until": {"lte": last}}}, *later]}})
    copied = client.hits({"exists": {"field": "key"}}, "key", docvalue_fields=["until", "number"])
    fields = {hit["sort"][0]: hit["fields"] for hit in copied}
    changes = _Changes(fields, last + 1, set(standings.canceled().to_pylist()))
    with index.connected() as files:
        # A document is missing if its article was cancelled meanwhile.
        refused = client.bulk(changes.actions(files), unless=[NOT_FOUND])
    client.refresh()
    left_out = {changes.ids[key]: why for key, why in refused.items() if key in changes.ids}
    if len(left_out) > min(MAX_REFUSED, len(changes.ids) / 2):
        raise ClusterFault(
            f"It refuses {counted(len(left_out), 'article')}. {min(left_out.values())}"
        )
    if refused:
        # One that could not be retired would stay in every later generation.
        client.delete({"ids": {"values": list(refused)}})
    documents.set_generations(client, kept | {documents.name_of(index): last + 1})
    for name, why in left_out.items():
        tell(f"Searches won't find the article {name!r} until the cluster takes it. {why}")
    sent = len(changes.sent - refused.keys())
    tell(f"Search at {client.address}: {sent:,} sent, {changes.retired:,} retired.")


class _Changes:
    def __init__(self, copied: dict[str, Json], generation: int, canceled: set[str]) -> None:
        """`copied` has the `number` and any `until` of each document in the cluster, by key."""
        self._copied, self._generation, self._canceled = copied, generation, canceled
        self.sent, self.retired = set[str](), 0
        self.ids: dict[str, str] = {}
        """The generation's articles, by key."""

    def actions(self, files: list[sqlite3.Connection]) -> Iterator[Action]:
        taken = {own["number"][0] for own in self._copied.values()}
        free = filterfalse(taken.__contains__, count())
        for entry in indexing.entries(*files):
            if entry["article_id"] in self._canceled:
                continue
            self.ids[key := documents.digest(entry)] = entry["article_id"]
            if key not in self._copied:
                self.sent.add(key)
                own = documents.document(entry) | documents.numbered(next(free))
                yield {"index": {"_id": key}}, own | {"key": key, "since": self._generation}
            elif "until" in self._copied[key]:
                # A copy that stopped halfway retired it.
                yield {"update": {"_id": key}}, {"doc": {"until": None}}
        for key, own in self._copied.items():
            if key not in self.ids and "until" not in own:
                self.retired += 1
                yield {"update": {"_id": key}}, {"doc": {"until": self._generation}}
