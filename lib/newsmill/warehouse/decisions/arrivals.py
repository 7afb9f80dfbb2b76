"""What has been stated about articles since `articles` was built: by editors, files and servers."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow.compute as pc

from newsmill.warehouse.among import Among
from newsmill.warehouse.decisions.log import DecisionLog
from newsmill.warehouse.decisions.rules import (
    CANCELED,
    EARLIEST,
    EDITOR,
    TEXT_FIELDS,
    TIMES,
    WITHHELD,
    Statement,
)
from newsmill.warehouse.event_log.log_reader import LogReader
from newsmill.warehouse.records import Version
from newsmill.warehouse.schemas import ARTICLE_VERSIONS, ARTICLES
from newsmill.warehouse.view import View

Row = dict[str, Any]
_NARROW = ["article_id", "status", *TIMES, "updated_at", "received_at", "source", "input_number"]


class CountedVersions(NamedTuple):
    """The versions of an article that `articles` was built from, and the text that it chose."""

    statements: list[Statement]
    text: Hashable


class Arrivals:
    """Gives new rows of `article_versions`, each at least once. For one thread at a time."""

    def __init__(self, view: View) -> None:
        self._view, self._warehouse = view, view.warehouse
        made = (
            view.warehouse.maker(view.version(ARTICLES.name).id) if ARTICLES.name in view else None
        )
        given = made.inputs.get(ARTICLE_VERSIONS.name) if made else None
        self._counted_commit = int(given.partition("/")[2]) if given else 0
        self._cutoff = made.cutoff if made else None
        self._commit = self._decision = 0
        self.decisions = DecisionLog(view.warehouse)
        self.unread: dict[str, set[datetime]] = defaultdict(set)
        """By id, when the versions arrived that `stored` skipped. They may be corrections."""
        self._log: LogReader | None = None

    def decided(self) -> Iterator[Row]:
        """Give the editors' decisions, even those already in `articles`, so that none is lost."""
        try:
            self.decisions.follow()
        finally:
            # Those before a damaged record still count.
            for decision in self.decisions.all[self._decision :]:
                yield from decision.versions()
                self._decision = decision.number

    def posted(self) -> list[Row]:
        """Give the versions in servers' logs. Those that were ingested may be left out."""
        warehouse = self._warehouse
        if not self._log and warehouse.live.names() and (current := warehouse.releases.last()):
            self._log = LogReader(warehouse, current, None)
        return self._log.read(["articles"])["articles"] if self._log else []

    def stored(self) -> Iterator[Row]:
        """Give the versions in newer commits, of the articles that one of them restricts."""
        warehouse, last = self._warehouse, self._warehouse.commits.last_number()
        if last == self._commit:
            return
        counted, arrival = set(self._counted().paths), pc.field("received_at")
        # A file that `clean` has merged also holds rows that `articles` was built from.
        is_new = pc.field("input_number") > self._counted_commit
        if self._cutoff:
            is_new |= pc.field("updated_at") >= self._cutoff
        is_new &= pc.field("source").is_null() | (pc.field("source") != EDITOR)
        may_restrict = (
            pc.field("status").isin([WITHHELD, CANCELED])
            | pc.field("expires_at").is_valid()
            | (pc.field("published_at") > arrival)
            | (pc.field("embargoed_until") > arrival)
        )
        commits = [c for c in warehouse.history(last) if ARTICLE_VERSIONS.name in c.tables]
        current = set(warehouse.input_version(ARTICLE_VERSIONS.name, last).paths) - counted
        for commit in commits:
            added = commit.tables[ARTICLE_VERSIONS.name]
            if commit.number <= self._commit:
                continue
            files = Version(
                table=ARTICLE_VERSIONS.name,
                id=f"inputs/{commit.number}",
                paths=[path for path in added.paths if path in current],
                checksums=added.checksums,
            )
            rows = warehouse.read_table(files, _NARROW, is_new)
            restricted = rows.filter(may_restrict)["article_id"].combine_chunks()
            is_restricted = pc.field("article_id").isin(restricted)
            others = rows.filter(~is_restricted)
            # Making a datetime for each row is slow, and a commit has few distinct ones.
            times = others["received_at"].combine_chunks().dictionary_encode()
            distinct = [*times.dictionary.to_pylist(), EARLIEST]
            places = times.indices.fill_null(-1).to_pylist()
            for name, place in zip(others["article_id"].to_pylist(), places, strict=True):
                self.unread[name].add(distinct[place])
            if len(restricted):
                yield from warehouse.read_table(files, where=is_new & is_restricted).to_pylist()
        self._commit = last

    def _counted(self) -> Version:
        """Give the files that `articles` was built from. `clean` may merge them at any time."""
        name = ARTICLE_VERSIONS.name
        return self._warehouse.input_version(name, self._counted_commit, self._cutoff)

    def histories(self, ids: list[str]) -> dict[str, CountedVersions]:
        """Read these articles' earlier versions, to tell a new version from a repeated one."""
        rows = self._view.rows(ARTICLES.name, list(TEXT_FIELDS), "article_id", ids)
        texts = {row["article_id"]: Statement.of(row).text for row in rows}
        histories = {name: CountedVersions([], texts.get(name)) for name in ids}
        for row in self.counted_rows(ids):
            if statement := Statement.of(row).as_of(self._cutoff):
                histories[row["article_id"]].statements.append(statement)
        return histories

    def counted_rows(self, ids: list[str]) -> Iterator[Row]:
        """Read these articles' rows in the files that `articles` was built from."""
        for rows in self._warehouse.batches(self._counted(), among=Among("article_id", ids)):
            yield from rows.to_pylist()
