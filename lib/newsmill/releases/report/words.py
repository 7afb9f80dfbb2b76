"""Values as the report shows them. The templates use these as filters."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo

from newsmill.plurals import counted

# Control characters, and the marks that would reverse the text around them.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
METRIC_NAMES = {"ndcg": "nDCG", "mrr": "MRR", "auc": "AUC", "age hours": "age in hours"}


def clipped(text: str, length: int = 200) -> str:
    return UNPRINTABLE.sub(" ", text if len(text) <= length else f"{text[: length - 1]}…")


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}." if text else ""


def figure(value: float | str | None) -> str:
    """Return a count in full, and a measurement to three or four digits."""
    if value is None:
        return "–"
    if isinstance(value, str):
        return clipped(value)
    if isinstance(value, int):
        return f"{value:,}"
    whole_digits = math.floor(math.log10(abs(value))) + 1 if value else 0
    decimals = 4 if whole_digits < -1 else min(max(4 - whole_digits, 0), 3)
    return f"{value:,.{decimals}f}".replace("-", "−")


def percent(share: float) -> str:
    """Format a share, without rounding a small one to 0% or a large one to 100%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def metric(name: str) -> str:
    stem, at, depth = name.partition("@")
    return METRIC_NAMES.get(stem, stem) + at + depth


def moment(time: datetime, zone: tzinfo = UTC) -> str:
    time = time.astimezone(zone)
    return f"{time.day} {time:%b %Y, %H:%M}"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds / 60:,.1f} min"


FILTERS: dict[str, Callable[..., str]] = {
    each.__name__: each
    for each in (clipped, sentence, figure, counted, percent, metric, moment, duration)
}
