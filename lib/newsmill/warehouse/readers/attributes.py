"""Readers' attributes. Of each field, the latest statement holds."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.warehouse.columns import flatten, owners, to_lists
from newsmill.warehouse.integrity.checksums import DataFile
from newsmill.warehouse.readers.sorted_rows import Opener, RowGroup, SortedRows, opened
from newsmill.warehouse.schemas import READERS
from newsmill.warehouse.view import View

# Row groups that stay in memory, at about 150 KB each.
CACHED_GROUPS = 256


def current(statements: pa.Table) -> pa.Table:
    """Give the rows of `readers`, from all of some readers' rows of `reader_statements`."""
    if not statements:
        return READERS.schema.empty_table()
    # The text settles ties, so that the order of the rows doesn't matter.
    rows = statements.append_column("text", pc.binary_join(statements["values"], "\0"))
    order = ("user_id", "field", "stated_at", "is_posted", "text")
    rows = rows.sort_by([(name, "ascending") for name in order])
    rows = rows.filter(_are_last(rows["user_id"]) | _are_last(rows["field"])).combine_chunks()
    values, offsets = flatten(rows["values"].combine_chunks())
    fields = rows["field"].combine_chunks().take(owners(offsets))
    ends = np.flatnonzero(_are_last(rows["user_id"]))
    entries = to_lists(
        pc.binary_join_element_wise(fields, values, ":"), np.append(0, offsets[ends + 1])
    )
    return pa.table([rows["user_id"].take(ends), entries], schema=READERS.schema)


def _are_last(keys: pa.ChunkedArray) -> np.ndarray:
    return np.append(pc.not_equal(keys[:-1], keys[1:]).to_numpy(), True).astype(bool)


def overlaid(earlier: Iterable[str], later: Mapping[str, Iterable[str]]) -> list[str]:
    """Give the entries of `earlier`, with other values for some fields."""
    kept = [entry for entry in earlier if entry.partition(":")[0] not in later]
    return kept + [f"{field}:{value}" for field, values in later.items() for value in values]


def with_account(own: list[str], shared: list[str]) -> list[str]:
    """An anonymous id has its account's attributes, and its own where that lacks a field."""
    return overlaid(own, {entry.partition(":")[0]: () for entry in shared}) + shared


class ReaderAttributes:
    """Looks ids up in `readers`, and holds what has been posted since that was built."""

    def __init__(self, view: View | None = None, opener: Opener = DataFile.open) -> None:
        self._stored = SortedRows(() if view is None else opened(view, READERS, opener))
        self._group = lru_cache(CACHED_GROUPS)(partial(_read_group, self._stored))
        self._posted: dict[str, dict[str, tuple[datetime, list[str]]]] = defaultdict(dict)

    def get(self, user: str) -> list[str] | None:
        """Give None for an id of which nothing was ever stated."""
        stored = self._look_up(user)
        if user not in self._posted:
            return stored
        return overlaid(stored or (), {f: own for f, (_, own) in self._posted[user].items()})

    def of(self, user: str, account: str) -> list[str]:
        own = self.get(user) or []
        if account == user:
            return own
        return with_account(own, self.get(account) or [])

    def post(self, user: str, stated: Mapping[str, list[str]], at: datetime) -> None:
        """The order of the calls doesn't matter."""
        known = self._posted[user]
        for field, values in stated.items():
            known[field] = max(known.get(field, (at, values)), (at, values))

    def _look_up(self, user: str) -> list[str] | None:
        for group in self._stored.groups(user):
            users, attributes = self._group(group)
            place = bisect_left(users, user)
            if users[place : place + 1] == [user]:
                return list(attributes[place].as_py())
        return None


def _read_group(stored: SortedRows, group: RowGroup) -> tuple[list[str], pa.Array]:
    rows = stored.read(group)
    return rows["user_id"].to_numpy().tolist(), rows["attributes"].combine_chunks()
