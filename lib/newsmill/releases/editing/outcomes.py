"""What an editor is told: what was decided, or why it was refused."""

from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from newsmill.errors import InputError
from newsmill.warehouse.decisions.log import Decision

NAMED_ARTICLES = 5


class Refused(InputError):
    """Nothing was recorded. `field` names the argument that is at fault."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class NotFound(Refused):
    """There is no such article, pin, boost or decision."""


class Conflict(Refused):
    """Another decision, or the article's status, stands in the way."""


@dataclass(frozen=True)
class Outcome:
    decision: Decision | None
    """None if nothing had to change."""
    notes: list[str] = field(default_factory=list)
    """Sentences on what the editor may not expect, such as a pin that doesn't show yet."""

    def message(self, zone: tzinfo) -> str:
        return describe(self.decision, zone) if self.decision else "Nothing was changed."


def describe(decision: Decision, zone: tzinfo) -> str:
    """Say in a sentence what was decided. It names ids, since a headline may be withheld."""
    ids, more = decision.article_ids[:NAMED_ARTICLES], len(decision.article_ids) - NAMED_ARTICLES
    what = decision.label or ", ".join(ids) + (f" and {more:,} more" if more > 0 else "")
    lists = where(decision.placement)
    end = f" until {minute(decision.until, zone)}" if decision.until else ""
    said = {
        "withdraw": f"Withdrew {what}",
        "cancel": f"Cancelled {what} for good",
        "restore": f"Restored {what}",
        "pin": f"Pinned {what} at position {decision.position} {lists}{end}",
        "unpin": f"Removed the pin on {what} {lists}",
        "boost": f"Boosted {what} by a factor of {decision.factor or 1:g} {lists}{end}",
        "unboost": f"Removed the boost of {what} {lists}",
    }[decision.action]
    return f"{said}, undoing decision {decision.undoes}." if decision.undoes else f"{said}."


def where(placement: str | None) -> str:
    return f"in the placement {placement}" if placement else "in all lists"


def minute(time: datetime, zone: tzinfo) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M %Z}"
