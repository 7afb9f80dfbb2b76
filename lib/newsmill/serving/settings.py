"""The server's own settings, beside `[exploration]`. All others are those of its release."""

from typing import ClassVar

from pydantic import Field, field_validator

from newsmill.ranking.signals import SIGNALS
from newsmill.settings import Section

BLEND, FIXED = "blend", "fixed"
RANKERS = (BLEND, FIXED, *(name for name, signal in SIGNALS.items() if signal.score))


class ServeSettings(Section):
    """The live service. See docs/guides/serving.md."""

    section: ClassVar[str] = "serve"

    interleave: list[str] = Field([])
    """Two rankers that share every list: `blend`, `fixed`, or a signal of `[weights]`."""

    @field_validator("interleave", mode="before")
    @classmethod
    def _as_list(cls, given: object) -> object:
        return [name.strip() for name in given.split(",")] if isinstance(given, str) else given

    @field_validator("interleave")
    @classmethod
    def _two_rankers(cls, names: list[str]) -> list[str]:
        if names and (len(names) != 2 or names[0] == names[1] or not set(names) <= set(RANKERS)):
            raise ValueError(f"name two of {', '.join(RANKERS)}")
        return names
