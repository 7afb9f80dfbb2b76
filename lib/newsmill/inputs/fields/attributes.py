"""Attributes of articles and readers, which are stored as lists of `field:value`."""

from collections.abc import Iterator, Mapping

from newsmill.inputs.fields import cells
from newsmill.warehouse.steering.labels import attribute_value, field_name


def entries(given: Mapping[str, object]) -> list[str]:
    """Return `field:value` for each value. A list gives several, and a missing value none."""
    found = (
        f"{field_name(name)}:{text}" for name, value in given.items() for text in _texts(value)
    )
    return list(dict.fromkeys(found))


def stated(given: Mapping[str, object]) -> list[str]:
    """Return the entries of an article's version, in which `field:` says that there is no value."""
    each = (entries({name: value}) or [f"{field_name(name)}:"] for name, value in given.items())
    return list(dict.fromkeys(entry for own in each for entry in own))


def _texts(value: object) -> Iterator[str]:
    for text in cells.entries(list(value) if isinstance(value, tuple | set) else value):
        if text not in cells.NULLS:
            yield attribute_value(text)
