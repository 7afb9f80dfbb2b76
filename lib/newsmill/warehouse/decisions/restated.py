"""The attributes that were stated after a release, by files or through a server.

Stored lists must respect them at once, or a newsletter would go to a reader who has unsubscribed,
or hold an article that has gone behind the paywall. The next refresh may be late, or fail.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.warehouse.among import Among
from newsmill.warehouse.columns import Column, positions
from newsmill.warehouse.decisions import versions
from newsmill.warehouse.decisions.rules import Statement, without_left_out
from newsmill.warehouse.event_log.log_lines import statements_in
from newsmill.warehouse.event_log.log_reader import LogReader
from newsmill.warehouse.readers import audiences
from newsmill.warehouse.readers.attributes import current
from newsmill.warehouse.records import Release, Version
from newsmill.warehouse.schemas import (
    ARTICLE_VERSIONS,
    ARTICLES,
    READER_STATEMENTS,
    READERS,
    TEXT,
    Table,
)
from newsmill.warehouse.steering.placements import Placement
from newsmill.warehouse.view import View

Row = dict[str, Any]


class Restated:
    """The articles and readers with a new statement on a field that some placements filter by."""

    def __init__(
        self, view: View, release: Release | None, placements: Collection[Placement]
    ) -> None:
        """`view` has the tables as they are stored."""
        self._view, self._warehouse = view, view.warehouse
        self._article_fields = {field for own in placements for field in own.filtered_fields()}
        self._reader_fields = {field for own in placements for field in own.reader_fields()}
        self._posted: list[Row] = []
        self._put: list[Row] = []
        # The log goes first, since `clean` removes its files once they are in a commit.
        if placements and release:
            events = LogReader(view.warehouse, release, None).read(["articles", "readers"])
            self._posted = events["articles"]
            stated = (row for event in events["readers"] for row in statements_in(event))
            self._put = [row for row in stated if row["field"] in self._reader_fields]
        self._commit = view.warehouse.commits.last_number() if placements else 0

    def __bool__(self) -> bool:
        return bool(self.articles or len(self._readers))

    def summary(self) -> str:
        """Give a text that changes whenever there is news. It names no reader."""
        if not self:
            return ""
        return repr((self.articles, len(self._put), self._latest(READER_STATEMENTS).id))

    def bear_on(self, rows: pa.Table) -> np.ndarray:
        """Tell which rows of lists have such an article, or are for such a reader or account."""
        found = positions(rows["article_id"], pa.array(list(self.articles), TEXT)) >= 0
        if len(self._readers):
            users = rows["user_id"].unique()
            accounts = audiences.accounts_of(self._view, users)
            is_restated = self._are_restated(users) | self._are_restated(accounts)
            found |= is_restated[positions(rows["user_id"], users)]
        return found

    def attributes_of(self, users: pa.Array) -> list[list[str]]:
        """Give these readers' attributes. The fields that the placements use are up to date."""
        return audiences.attributes_of(self._view, users, self._newer)

    @cached_property
    def articles(self) -> dict[str, list[str]]:
        """By id, the attributes that the next refresh will give."""
        new = self._uncounted(ARTICLE_VERSIONS, ARTICLES, ["article_id", "attributes"])
        stored = (
            row
            for rows in new
            for row in rows.filter(pc.field("attributes").is_valid()).to_pylist()
        )
        stated = [(row["article_id"], self._used(row)) for row in (*stored, *self._posted)]
        if not (stated := [(name, own) for name, own in stated if own]):
            return {}
        rows = self._view.rows(ARTICLES.name, ["attributes"], "article_id", list(dict(stated)))
        released = {row["article_id"]: self._used(row) for row in rows}
        # A dump of the archive repeats most articles as they are.
        changed = {
            name
            for name, own in stated
            if name in released and any(own[f] != released[name].get(f, set()) for f in own)
        }
        return self._ranked(sorted(changed)) if changed else {}

    def _used(self, row: Row) -> dict[str, set[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        for field, _, value in (entry.partition(":") for entry in row.get("attributes") or ()):
            if field in self._article_fields:
                found[field] |= {value} - {""}
        return found

    def _ranked(self, ids: list[str]) -> dict[str, list[str]]:
        batches = self._warehouse.batches(
            self._latest(ARTICLE_VERSIONS), among=Among("article_id", ids)
        )
        rows = [row for batch in batches for row in batch.to_pylist()] + self._posted
        by_id = defaultdict(list)
        for row in sorted(rows, key=lambda row: Statement.of(row).arrival):
            by_id[row["article_id"]].append(row)
        facts = {n: map(versions.VersionFacts.of, without_left_out(n, by_id[n])) for n in ids}
        return {name: versions.attributes(list(own)) for name, own in facts.items()}

    @cached_property
    def _readers(self) -> pa.Array:
        is_used = pc.field("field").isin(pa.array(self._reader_fields, TEXT))
        new = self._uncounted(READER_STATEMENTS, READERS, ["user_id", "field"])
        stored = (rows.filter(is_used)["user_id"].unique() for rows in new)
        put = pa.array([row["user_id"] for row in self._put], TEXT)
        return pa.chunked_array([put, *stored]).unique()

    def _are_restated(self, users: Column) -> np.ndarray:
        return positions(users, self._readers) >= 0

    @cached_property
    def _newer(self) -> dict[str, list[str]]:
        if not len(self._readers):
            return {}
        among = Among("user_id", self._readers)
        stored = self._warehouse.batches(self._latest(READER_STATEMENTS), among=among)
        put = pa.Table.from_pylist(self._put, READER_STATEMENTS.schema)
        rows = current(pa.concat_tables([put, *stored])).to_pylist()
        # A reader whose row was deleted from its table has no statement left.
        without: dict[str, list[str]] = {user: [] for user in self._readers.to_pylist()}
        return without | {row["user_id"]: row["attributes"] for row in rows}

    def _latest(self, table: Table) -> Version:
        return self._warehouse.input_version(table.name, self._commit)

    def _uncounted(self, table: Table, result: Table, columns: list[str]) -> Iterator[pa.Table]:
        """Read the files that an input has gained or lost since `result` was built from it."""
        if not self._commit or result.name not in self._view:
            return
        made = self._warehouse.maker(self._view.version(result.name).id)
        if made is None or table.name not in made.inputs:
            return
        counted = int(made.inputs[table.name].partition("/")[2])
        then = self._warehouse.input_version(table.name, counted, made.cutoff)
        now = self._latest(table)
        for version, other in [(now, set(then.paths)), (then, set(now.paths))]:
            paths = [path for path in version.paths if path not in other]
            yield from self._warehouse.batches(version.model_copy(update={"paths": paths}), columns)
