"""Which of the things that a file or a request says about a reader are kept.

An export from a CRM has names and addresses, which no list needs. They are left out unless
`inputs.reader_attributes` names them.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from newsmill.inputs.fields import attributes
from newsmill.inputs.fields.names import plain
from newsmill.inputs.settings import InputSettings
from newsmill.warehouse.steering.labels import field_name

_WHOSE = (
    "(user|reader|customer|subscriber|member|contact|account|profile|billing|shipping|delivery"
    "|home|work|private|primary|secondary|last|signup|optin|confirm|hashed|kunden?)*"
)
_PERSONAL = re.compile(
    _WHOSE + "((first|last|middle|full|given|family|sur|fore|nick|display|screen|[fl]|vor|nach"
    "|benutzer)?name|login|e?mail(addr|address|adresse|hash)?|(tele|cell|mobile)?phone(number|no)?"
    "|tel|telefon(nummer)?|mobile?(number|nummer)?|handy(nummer)?|fax|(street|postal)?address"
    "(line)?|street|stra(ss|ß)e|hausnummer|adresse|anschrift|birth(day|date)|dateofbirth|dob"
    "|geburts(tag|datum)|ip(addr|address)?|latitude|longitude|iban|(credit)?card(number)?|ssn"
    r"|pass(word|wort)?(hash)?|(access|auth|api|push)?token|notes?|comments?|notiz(en)?)\d*"
)
_E_MAIL = re.compile(r"[^@\s]@[^@\s]+\.\w")
# Under a name such as `email`, these say whether the reader wants any.
_ANSWERS = {"true", "false", "yes", "no", "1", "0"}
# The keys under which sites and trackers keep a reader's attributes.
_HOLDERS = {"attributes", "traits", "properties", "userproperties", "customfields"}


class AttributeChooser:
    def __init__(self, settings: InputSettings) -> None:
        self._named = set(map(plain, settings.reader_attributes))
        self.left_out: set[str] = set()
        """The fields that seemed to identify a person."""

    def stated(self, given: Mapping[str, object]) -> dict[str, list[str]]:
        """Return each kept field's values. A field that is given without any loses its own."""
        found = {}
        for field, value, is_personal in _leaves(given):
            if self._named and plain(field) not in self._named:
                continue
            values = _of_text(value) if isinstance(value, str) else _values(value)
            if self._named or not _identifies(values, is_personal):
                found[field] = list(values)
            elif values:
                self.left_out.add(field)
        return found


def _identifies(values: tuple[str, ...], is_personal: bool) -> bool:
    if is_personal:
        return not values or any(value.lower() not in _ANSWERS for value in values)
    return any("@" in value and _E_MAIL.search(value) for value in values)


def _leaves(
    given: Mapping[str, object], above: str = "", is_within_personal: bool = False
) -> Iterator[tuple[str, object, bool]]:
    """Give each field, its value, and whether its name is personal. `plan.tier` is `plan_tier`."""
    for key, value in given.items():
        field, is_personal = _field(above, key)
        is_personal |= is_within_personal
        if isinstance(value, dict):
            yield from _leaves(value, "" if plain(field) in _HOLDERS else f"{field}_", is_personal)
        elif plain(field):
            yield field, value, is_personal


@lru_cache(maxsize=4096)
def _field(above: str, key: str) -> tuple[str, bool]:
    field = above + field_name(key)
    return field, bool(_PERSONAL.fullmatch(plain(field)))


def _values(value: object) -> tuple[str, ...]:
    return tuple(entry.removeprefix(":") for entry in attributes.entries({"": value}))


_of_text = lru_cache(maxsize=16_384)(_values)
