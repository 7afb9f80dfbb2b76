"""Attributes of articles and readers, which are stored as lists of `field:value`."""

import re
from collections.abc import Iterator, Mapping
from unicodedata import normalize

from newsmill.inputs.fields import cells

_TRUTHS = {"true": "true", "wahr": "true", "false": "false", "falsch": "false"}
# pandas and spreadsheets turn 1 into 1.0.
_WHOLE = re.compile(r"(-?\d+)[.,]00?")


def entries(given: Mapping[str, object]) -> list[str]:
    """Return `field:value` for each value. A list gives several, and a missing value none."""
    found = (f"{field(name)}:{text}" for name, value in given.items() for text in _texts(value))
    return list(dict.fromkeys(found))


def stated(given: Mapping[str, object]) -> list[str]:
    """Return the entries of an article's version, in which `field:` says that there is no value."""
    each = (entries({name: value}) or [f"{field(name)}:"] for name, value in given.items())
    return list(dict.fromkeys(entry for own in each for entry in own))


def field(name: str) -> str:
    """Return the field that a column or a key stands for: `Is Premium` is `is_premium`."""
    return re.sub(r"[\s:]+", "_", normalize("NFC", name).strip().lower())


def _texts(value: object) -> Iterator[str]:
    for text in cells.entries(list(value) if isinstance(value, tuple | set) else value):
        if text not in cells.NULLS:
            whole = _WHOLE.fullmatch(text)
            yield whole[1] if whole else _TRUTHS.get(text.lower(), normalize("NFC", text))
