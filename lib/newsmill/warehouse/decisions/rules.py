"""Whether an article is public, from all that was stated about it. See docs/reference/rules.md.

A takedown, an embargo, an expiry and a scheduled date are restrictions. Each holds until some other
statement lifts it, so the result does not depend on the order in which statements are read.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import Any, Self

from newsmill.warehouse.decisions import senders
from newsmill.warehouse.schemas import LABEL_FIELDS

USABLE, WITHHELD, CANCELED = "usable", "withheld", "canceled"
# The `source` of the versions that stand for editors' decisions.
EDITOR = "editor"
# The `[rules]` under which an article is neither found by a search nor named in a reason.
BANS = ("blocked_ids", "blocked_labels")
EARLIEST = datetime(1, 1, 2, tzinfo=UTC)
TEXT_FIELDS = ("headline", "description", "body", "body_html")
# A row with none of these and no text only states something about an article.
DESCRIBING_FIELDS = ("published_at", "url", "image_url", "provider", *LABEL_FIELDS)
TIMES = ("published_at", "embargoed_until", "expires_at")


def is_public(
    status: Any, published_at: Any, embargoed_until: Any, expires_at: Any, now: Any
) -> Any:
    """Take single values, NumPy arrays or Spark columns, with infinities for the missing times."""
    has_begun = (published_at <= now) & (embargoed_until <= now)
    return (status == USABLE) & has_begun & (now < expires_at)


@dataclass(frozen=True, slots=True)
class Standing:
    """An article's current status, and the times between which it is public."""

    status: str = USABLE
    published_at: datetime | None = None
    embargoed_until: datetime | None = None
    expires_at: datetime | None = None
    withheld_at: datetime | None = None
    """When the latest takedown that still holds arrived."""
    is_described: bool = True
    """False while only a status or a time has come for this id, and no article."""


@dataclass(frozen=True, slots=True)
class Statement:
    """What one version, or one editor's decision, says about whether its article is public."""

    status: str | None = None
    published_at: datetime | None = None
    embargoed_until: datetime | None = None
    expires_at: datetime | None = None
    version: int | None = None
    updated_at: datetime | None = None
    is_dated: bool = False
    """Whether its sender gave `updated_at`."""
    received_at: datetime = EARLIEST
    commit: int = 0
    """Orders the versions that were stored without a time of arrival."""
    source: str | None = None
    url: str | None = None
    order: int = 0
    text: Hashable = None
    """Equal for equal texts, and None without one."""
    is_described: bool = False
    can_lift: bool = True

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        """Take a row of `article_versions`, or a line of the server's log."""
        texts = tuple(row.get(field) or None for field in TEXT_FIELDS)
        is_described = any(texts) or any(map(row.get, DESCRIBING_FIELDS))
        return cls.with_text(row, hash(texts) if any(texts) else None, is_described)

    @classmethod
    def with_text(cls, row: Mapping[str, Any], text: Hashable, is_described: bool) -> Self:
        received, updated = row.get("received_at"), row.get("updated_at")
        return cls(
            row.get("status"),
            published_at=row.get("published_at"),
            embargoed_until=row.get("embargoed_until"),
            expires_at=row.get("expires_at"),
            version=row.get("version"),
            updated_at=updated,
            # The server dates a version that has no date by its arrival.
            is_dated=updated not in (None, received) and not row.get("update_implied"),
            received_at=received or EARLIEST,
            commit=0 if received else row.get("input_number") or 0,
            source=row.get("source"),
            url=row.get("url"),
            order=row.get("input_order") or 0,
            text=text,
            is_described=is_described,
        )

    @property
    def arrival(self) -> tuple[datetime, int]:
        return self.received_at, self.commit

    @property
    def is_takedown(self) -> bool:
        return self.status in (WITHHELD, CANCELED)

    @property
    def is_restore(self) -> bool:
        return self.source == EDITOR and self.status == USABLE

    @property
    def is_scheduled(self) -> bool:
        """Whether it gave a date of publication that was yet to come."""
        return bool(self.published_at and self.stated_at and self.published_at > self.stated_at)

    @property
    def stated_at(self) -> datetime | None:
        """Its date or its arrival, whichever is earlier."""
        times = [self.is_dated and self.updated_at, self.has_arrival and self.received_at]
        return min((time for time in times if time), default=None)

    def as_of(self, cutoff: datetime | None) -> Self | None:
        """Give the part of it that applies in a run with this cutoff."""
        is_later = cutoff and self.updated_at and self.updated_at >= cutoff
        return self.uncounted() if is_later else self

    def uncounted(self) -> Self | None:
        """Keep only the restrictions, for a version whose text is not in use yet.

        Such a version must not lift a takedown, or the text that it corrects would be shown again.
        """
        if self.source == EDITOR:
            return self
        published, embargo = (
            time if time and self.has_arrival and time > self.received_at else None
            for time in (self.published_at, self.embargoed_until)
        )
        if not (self.is_takedown or published or embargo or self.expires_at):
            return None
        return replace(
            self,
            published_at=published,
            embargoed_until=embargo,
            is_described=False,
            can_lift=False,
        )

    @property
    def has_arrival(self) -> bool:
        return self.received_at != EARLIEST


def left_out(article_id: str, statements: Iterable[Statement]) -> set[str]:
    """Give the sources of the fetched statements that don't count for this article."""
    in_order = sorted(statements, key=lambda s: (s.arrival, s.order))
    claims = [senders.Claim(s.source, s.text is not None, s.url) for s in in_order]
    return senders.left_out(article_id, claims)


def without_left_out(article_id: str, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keep those of an article's versions that count."""
    sources = left_out(article_id, map(Statement.of, rows))
    return [row for row in rows if row.get("source") not in sources]


def standing(statements: Iterable[Statement]) -> Standing:
    history = _History(statements)
    takedown = history.takedown()
    status = WITHHELD if takedown else USABLE
    if any(s.status == CANCELED for s in history.statements):
        status = CANCELED
    return Standing(
        status,
        published_at=history.published_at(),
        embargoed_until=history.limit("embargoed_until", latest_first=True),
        expires_at=history.limit("expires_at", latest_first=False),
        withheld_at=takedown.received_at if takedown and takedown.has_arrival else None,
        is_described=any(s.is_described for s in history.statements),
    )


class _History:
    def __init__(self, statements: Iterable[Statement]) -> None:
        self.statements = sorted(statements, key=lambda s: (s.arrival, s.order))
        self._repeats = _repeats(self.statements)

    def takedown(self) -> Statement | None:
        """Give the latest takedown that holds."""

        def lifts(new: Statement, old: Statement) -> bool:
            if new.is_restore:
                return new.arrival > old.arrival
            return new.status == USABLE and old.source != EDITOR and self._follows(new, old)

        return self._first_holding([s for s in reversed(self.statements) if s.is_takedown], lifts)

    def limit(self, field: str, latest_first: bool) -> datetime | None:
        """Give the strictest embargo, or the strictest expiry, that holds."""

        def lifts(new: Statement, old: Statement) -> bool:
            # A limit that came without a text or a version number yields only to another limit.
            is_bare = old.text is None and old.version is None
            releases = new.status == USABLE and new.text is not None and not is_bare
            if not (getattr(new, field) or releases):
                return False
            return _has_higher_number(new, old) or self._follows(new, old)

        time = attrgetter(field)
        limits = sorted(filter(time, self.statements), key=time, reverse=latest_first)
        holding = self._first_holding(limits, lifts)
        return time(holding) if holding else None

    def published_at(self) -> datetime | None:
        """Give the earliest date, unless a later one is scheduled. Drafts' dates come last."""
        plans = [s for s in self.statements if s.is_scheduled]
        scheduled = self._first_holding(
            sorted(plans, key=attrgetter("published_at"), reverse=True),
            lambda new, old: bool(new.published_at) and self._follows(new, old),
        )
        described = [s for s in self.statements if s.is_described]
        dates = (
            [s.published_at for s in described if s.published_at and not s.is_takedown]
            or [s.published_at for s in described if s.published_at]
            or [s.updated_at for s in described if s.updated_at]
        )
        first = min(dates, default=None)
        planned = scheduled.published_at if scheduled else None
        return max(filter(None, [first, planned]), default=None)

    def _first_holding(
        self, restrictions: list[Statement], lifts: Callable[[Statement, Statement], bool]
    ) -> Statement | None:
        """Give the first of these that no statement lifts."""
        if not restrictions:
            return None
        lifters = [s for s in reversed(self.statements) if s.can_lift]
        for old in restrictions:
            place = next((n for n, new in enumerate(lifters) if lifts(new, old)), None)
            if place is None:
                return old
            # Try it first next time: it usually lifts that too, so a long history stays cheap.
            lifters.insert(0, lifters.pop(place))
        return None

    def _follows(self, new: Statement, old: Statement) -> bool:
        """Tell whether a version is certainly newer than a restriction."""
        if new.arrival < old.arrival or _has_higher_number(old, new):
            return False
        if new.arrival == old.arrival:
            # A folder that is ingested again repeats both a takedown and the version that lifted
            # it. So a repeated version may lift a repeated takedown, but not a new one.
            return (new not in self._repeats or old in self._repeats) and _is_newer(new, old)
        if new in self._repeats:
            return False
        return not new.is_dated or (new.updated_at or EARLIEST) > (old.stated_at or EARLIEST)


def _has_higher_number(new: Statement, old: Statement) -> bool:
    return new.version is not None and old.version is not None and new.version > old.version


def _is_newer(new: Statement, old: Statement) -> bool:
    """Order two versions that arrived together: by number, by date, or by place in their file."""
    if _has_higher_number(new, old):
        return True
    if new.is_dated and old.is_dated and new.updated_at != old.updated_at:
        return (new.updated_at or EARLIEST) > (old.updated_at or EARLIEST)
    return new.source == old.source and new.order > old.order


def _repeats(statements: list[Statement]) -> set[Statement]:
    """Find the versions that had arrived before. A bare `usable` is never a repeat."""
    seen: set[Hashable] = set()
    repeats = set()
    for _, together in groupby(statements, lambda s: s.arrival) if statements[1:] else ():
        arrived: list[Hashable] = []
        for s in together:
            content = (s.status, s.version, s.text, s.embargoed_until, s.expires_at)
            dated = (content, s.updated_at if s.is_dated else s.published_at)
            is_version = s.is_described or s.is_dated or s.version is not None
            if dated in seen and (is_version or s.is_takedown):
                repeats.add(s)
            arrived += [dated, (content, s.published_at)]
        seen.update(arrived)
    return repeats
