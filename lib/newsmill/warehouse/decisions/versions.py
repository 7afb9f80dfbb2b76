"""Which of an article's versions holds. The `articles` job and the server both ask here.

The highest number holds, then the later date, then the version that was given last.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import accumulate
from math import inf
from typing import Any, NamedTuple, Self

from newsmill.warehouse.decisions.rules import EARLIEST, WITHHELD, Statement
from newsmill.warehouse.schemas import FLAG, INTEGER, LONG, TEXT, TEXTS, TIME, Table, columns

# The versions that `articles` was chosen from, without their texts. The server ranks a posted
# version against them. `GIVEN` is the order in which they were given. Only those that were
# fetched have a `source`, and `url` ends after its host.
GIVEN = ("input_number", "input_order")
VERSION_FACTS = Table(
    "version_facts",
    columns(
        article_id=TEXT,
        input_number=INTEGER,
        input_order=LONG,
        version=LONG,
        updated_at=TIME,
        update_implied=FLAG,
        status=TEXT,
        has_text=FLAG,
        is_described=FLAG,
        attributes=TEXTS,
        source=TEXT,
        url=TEXT,
    ),
)


class VersionFacts(NamedTuple):
    """All that the choice needs to know of a version."""

    version: int | None
    updated_at: datetime | None
    update_implied: bool | None = False
    """Whether `updated_at` was filled in from another of its times, as for a first copy."""
    status: str | None = None
    has_text: bool = True
    is_described: bool = True
    """False if it states only a status, a time or attributes."""
    attributes: Sequence[str] | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        """Take a row of `article_versions`, or a line of the server's log."""
        said, implied = Statement.of(row), row.get("update_implied")
        has_text = said.text is not None
        facts = (said.version, said.updated_at, implied, said.status, has_text, said.is_described)
        return cls(*facts, row.get("attributes"))


def ranking(versions: Sequence[VersionFacts]) -> list[int]:
    """Take an article's versions in the order given, and give their positions, highest first."""
    ranks = zip(_numbers(versions), _dates(versions), range(len(versions)), strict=True)
    return [position for _, _, position in sorted(ranks, reverse=True)]


def holding(versions: Sequence[VersionFacts]) -> int | None:
    """Give the position of the highest version with a text, or else of the highest described one.

    If none is described, the id is no article.
    """
    described = [position for position in ranking(versions) if versions[position].is_described]
    return max(described, key=lambda position: versions[position].has_text, default=None)


def attributes(versions: Sequence[VersionFacts]) -> list[str]:
    """Give each field the values of the highest version that names it.

    So a version that is silent about the paywall doesn't lift it. `field:` removes a value.
    """
    found: list[str] = []
    for position in ranking(versions) if any(v.attributes for v in versions) else ():
        named = {entry.partition(":")[0] for entry in found}
        own = versions[position].attributes or ()
        found += [entry for entry in own if entry.partition(":")[0] not in named]
    return [entry for entry in found if entry.partition(":")[2]]


def _is_edit(version: VersionFacts) -> bool:
    """Tell whether its sender dated it."""
    return version.updated_at is not None and not version.update_implied


def _numbers(versions: Sequence[VersionFacts]) -> Iterator[float]:
    """Give each version a number to rank by.

    An edit without one takes the highest number that is dated no later, whenever that arrived.
    Any other version without one takes the highest that was given before it.
    """
    dated = sorted((v.updated_at or EARLIEST, v.version) for v in versions if v.version is not None)
    highest_by_date = list(accumulate((number for _, number in dated), max, initial=-inf))
    highest_given = -inf
    for version in versions:
        if version.version is not None:
            highest_given = max(highest_given, version.version)
            yield version.version
        elif _is_edit(version):
            yield highest_by_date[bisect_right(dated, (version.updated_at, inf))]
        else:
            yield highest_given


def _dates(versions: Sequence[VersionFacts]) -> Iterator[datetime]:
    """Give each version a date to rank by.

    One that its sender did not date takes the latest date so far, so that the later input wins.
    But a first copy that arrives after an edit must not undo it, so it ignores the edits' dates,
    unless it withholds the article.
    """
    latest = latest_copy = EARLIEST
    for version in versions:
        date = version.updated_at or EARLIEST
        latest = max(latest, date)
        if _is_edit(version):
            yield date
        else:
            latest_copy = max(latest_copy, date)
            is_copy = version.updated_at is not None and version.status != WITHHELD
            yield latest_copy if is_copy else latest
