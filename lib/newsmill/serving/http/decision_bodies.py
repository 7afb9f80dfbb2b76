"""What the routes for decisions take and give."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictBool, WithJsonSchema

from newsmill.releases.editing.actions import HISTORY
from newsmill.warehouse.decisions.log import Decision

# `Editing` gives a time without a zone that of the release.
End = Annotated[datetime, WithJsonSchema({"type": ["string", "number"]})]
MAX_HISTORY = 1000


class _Documented(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Signed(_Documented):
    """Who decides, and why."""

    why: str | None = None
    who: str | None = None
    """The editor. The log records the token's name beside it."""


class Removal(Signed):
    """The pin or boost to remove."""

    placement: str | None = None
    """The default is the one for all lists."""


class PinBody(Signed):
    """Where an article stands, and for how long."""

    position: int = Field(strict=True)
    """From 1."""
    until: End
    placement: str | None = None
    """The default is all lists but related articles."""


class BoostBody(Signed):
    """How far a label's articles move."""

    factor: float = Field(strict=True)
    """It divides their rank: 3 takes the 9th to 3rd, and 0.5 takes the 2nd to 4th."""
    until: End | None = None
    """The default is until it is removed."""
    placement: str | None = None
    """The default is all lists."""


class Withdrawal(Signed):
    """How an article is taken down."""

    final: StrictBool = False
    """Cancel it for good. This can't be undone."""


class HistoryQuery(_Documented):
    article: str = ""
    """Only the decisions about the article with this id."""
    limit: int = Field(HISTORY, ge=1, le=MAX_HISTORY)
    """How many to give."""
    before: int = Field(0, ge=0)
    """Only those with a lower number, for the next page."""


class Decided(_Documented):
    """What was recorded."""

    message: str
    notes: list[str]
    """What the editor may not expect, such as why a pinned article doesn't show yet."""
    decision: Decision | None
    """Null if nothing had to change."""


class Decisions(_Documented):
    """Decisions, newest first."""

    decisions: list[Decision]
