"""What the server shows of an article, and which version it takes that from."""

from bisect import insort
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow.compute as pc

from newsmill.serving.clock import hours
from newsmill.serving.published import Published
from newsmill.warehouse.decisions.rules import EARLIEST, TEXT_FIELDS
from newsmill.warehouse.decisions.senders import Claim, left_out
from newsmill.warehouse.decisions.versions import (
    GIVEN,
    VERSION_FACTS,
    VersionFacts,
    attributes,
    holding,
)

Row = dict[str, Any]
NEVER = float("-inf")
FIELDS = ("updated_at", "headline", "url", "image_url", "categories")


@dataclass(frozen=True, slots=True)
class Article:
    updated_at: float = NEVER
    """In hours since 1970."""
    headline: str | None = None
    url: str | None = None
    image_url: str | None = None
    categories: tuple[str, ...] = ()

    @classmethod
    def of(cls, row: Row) -> "Article":
        """Take a row of `articles`, which may lack columns."""
        return cls(
            hours(row["updated_at"]) if row.get("updated_at") else NEVER,
            *(row.get("headline"), row.get("url"), row.get("image_url")),
            tuple(dict.fromkeys(name.lower() for name in row.get("categories") or () if name)),
        )


class _Version(NamedTuple):
    arrival: datetime
    facts: VersionFacts
    row: Row
    """Of a released version, only its row of `version_facts`."""


class Versions:
    """Ranks each posted version among its article's others, as the next refresh will."""

    def __init__(self, published: Published) -> None:
        self._read_rows = published.standings.counted_rows
        # In a release without `version_facts`, an article's row stands for all its versions.
        self._released = published.table(VERSION_FACTS.name) or published.table(
            "articles", "article_id", "version", "updated_at", "source", "url"
        )
        self._histories: dict[str, list[_Version]] = {}

    def add(self, row: Row) -> Row | None:
        """Take in a posted version. Give the version that now holds, or None if that is unchanged.

        It may be an earlier one, since a new number also ranks the unnumbered edits dated after it.
        """
        name = row["article_id"]
        if name not in self._histories:
            self._histories[name] = self._released_versions(name)
        before = _holding(self._counted(name))
        new = _Version(arrival(row), VersionFacts.of(row), row)
        insort(self._histories[name], new, key=lambda version: version.arrival)
        after = _holding(self._counted(name))
        if after is None or after is before:
            return None
        return self._whole(after.row) if after.arrival == EARLIEST else after.row

    def attributes(self, name: str) -> list[str]:
        """Give the attributes of an article that `add` has had a version of."""
        return attributes([version.facts for version in self._counted(name)])

    def posted(self, name: str) -> list[Row]:
        """Give the versions that came since the release."""
        return [own.row for own in self._counted(name) if own.arrival != EARLIEST]

    def _counted(self, name: str) -> list[_Version]:
        history = self._histories.get(name, [])
        claims = [Claim(v.row.get("source"), v.facts.has_text, v.row.get("url")) for v in history]
        sources = left_out(name, claims)
        return [own for own in history if own.row.get("source") not in sources]

    def _released_versions(self, name: str) -> list[_Version]:
        if self._released is None:
            return []
        rows = self._released.filter(pc.equal(self._released["article_id"], name)).to_pylist()
        fields = set(VersionFacts._fields) & set(self._released.column_names)
        return [
            _Version(EARLIEST, VersionFacts(**{field: row[field] for field in fields}), row)
            for row in sorted(rows, key=_given)
        ]

    def _whole(self, facts: Row) -> Row | None:
        """Read a released version from the warehouse. It is rare that one holds again."""
        rows = self._read_rows([facts["article_id"]])
        return next((row for row in rows if _given(row) == _given(facts)), None)


def has_text(row: Row) -> bool:
    return any(row.get(field) for field in TEXT_FIELDS)


def arrival(row: Row) -> datetime:
    time: datetime = row.get("received_at") or row.get("updated_at") or EARLIEST
    return time


def _holding(history: list[_Version]) -> _Version | None:
    position = holding([version.facts for version in history])
    return None if position is None else history[position]


def _given(row: Row) -> list[int]:
    return [row.get(name) or 0 for name in GIVEN]
