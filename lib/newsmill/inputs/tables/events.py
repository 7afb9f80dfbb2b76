"""Filters a log that mixes event types down to those that count, and gives them their weights."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.inputs.fields import cells
from newsmill.inputs.fields.names import plain
from newsmill.inputs.files.input_file import File
from newsmill.inputs.records import Output, Rows, Unreadable, reject
from newsmill.inputs.settings import InputSettings
from newsmill.plurals import counted
from newsmill.warehouse.schemas import REAL, TEXT

FIELD = "event_type"
# A message names at most this many of a file's types.
NAMED_TYPES = 5

_THING = "(?:article|artikel|story|news|item|content|post|page|seiten?|screen|detail)"
_OPENING = "(?:click|view|read|open|visit)(?:s|ed)?|tap(?:ped)?|select|klick|aufruf|gelesen"
CLICK_TYPE = f"{_THING}*(?:{_OPENING}){_THING}*|page|screen|pv"
_OTHER_EVENT = re.compile(
    f"{_THING}*(?:impression|shown|inview|(?:dis|un)?like|thumbs(?:up|down)|(?:up|down)vote|share"
    f"|bookmark|scroll|skip(?:pe)?|hide|dismiss|notinterested|heartbeat)(?:s|e?d)?{_THING}*"
)


def is_click(event_type: str) -> bool:
    """Tell whether a type plainly means that an article was opened, as `page_view` does."""
    return bool(re.fullmatch(CLICK_TYPE, plain(event_type)))


def is_other_event(word: str) -> bool:
    """Tell whether a word plainly names an event that is no click, as `impression` does."""
    return bool(_OTHER_EVENT.fullmatch(plain(word)))


def are_showings(types: pa.Array) -> bool:
    """Tell whether every row's type says that an article was shown."""
    return bool(pc.all(pc.match_substring_regex(_folded(types), "impression|shown")).as_py())


def are_types(values: pa.Array, settings: InputSettings) -> bool:
    """Tell whether a column with a vague name, such as `type`, holds types of event."""
    if pa.types.is_nested(values.type):
        return False
    own = set(map(plain, (*settings.event_types, *settings.event_weights)))
    words = set(map(plain, _folded(values.unique()).drop_null().to_pylist()))
    # Beside "article" and "video", a page or a screen is a kind of content.
    return any(
        word in own or is_other_event(word) or (is_click(word) and word not in ("page", "screen"))
        for word in words
    )


def weights(types: pa.Array, settings: InputSettings) -> pa.Array:
    """Return each type's weight in `inputs.event_weights`, or null."""
    places = pc.index_in(_folded(types), _folded(pa.array(settings.event_weights.keys(), TEXT)))
    return pa.array(settings.event_weights.values(), REAL).take(places)


def weight_of(event_type: str, settings: InputSettings) -> float | None:
    """Return one posted type's weight, or None for a click. Refuse a type that is neither."""
    name = event_type.strip().lower()
    for known, weight in settings.event_weights.items():
        if known.strip().lower() == name:
            return weight
    listed = [known.strip().lower() for known in settings.event_types]
    if name in listed if listed else is_click(name):
        return None
    raise Unreadable(_no_click([name]))


def _no_click(types: Iterable[str]) -> str:
    return (
        f"the event type {_named(types)} is not known as a click: list it in inputs.event_types"
        " if it is one, or give it a weight in inputs.event_weights"
    )


class EventFilter:
    """Keeps one file's rows whose type is in `inputs.event_types` or `inputs.event_weights`."""

    def __init__(self, file: File, all_types: Callable[[], Iterator[pa.Array]]) -> None:
        self._file, self._all_types = file, all_types
        self._left_out = 0
        self._left_types: set[str] = set()
        self._has_looked = False

    def keep(self, rows: Rows, column: str | None) -> Rows:
        if column is None:
            return rows
        if not self._file.settings.event_types:
            self._refuse_unclear_types()
            return rows
        kept = self._count(cells.column(rows.table, column))
        return Rows(rows.table.filter(kept), rows.numbers[kept], rows.unit, rows.faults)

    def rejects(self) -> Iterator[Output]:
        """Yield one reject for the whole file, from its first piece."""
        piece = self._file.piece
        if piece.index or not self._file.settings.event_types:
            return
        if piece.count > 1:
            self._left_out = 0
            for types in self._all_types():
                self._count(types)
        if self._left_out:
            rows = counted(self._left_out, "row")
            examples = f" ({_named(self._left_types)})" if self._left_types else ""
            reason = f"left out: {rows} whose event type is not in inputs.event_types{examples}"
            yield reject(self._file.source, None, reason)

    def _weighted(self) -> list[str]:
        return list(self._file.settings.event_weights) if self._file.kind == "clicks" else []

    def _count(self, types: pa.Array) -> np.ndarray:
        """Mark the wanted rows, and note the others."""
        wanted = pa.array([*self._file.settings.event_types, *self._weighted()], TEXT)
        folded = _folded(types)
        kept = np.asarray(pc.is_in(folded, _folded(wanted)), bool)
        self._left_out += int((~kept).sum())
        if len(self._left_types) <= NAMED_TYPES:
            self._left_types.update(folded.filter(~kept).unique().drop_null().to_pylist())
        return kept

    def _refuse_unclear_types(self) -> None:
        """Before any row is stored, refuse a file that has several types, or one that is no click.

        Types that have a weight are clear.
        """
        if self._has_looked:
            return
        self._has_looked, seen = True, set[str]()
        weighted = set(_folded(pa.array(self._weighted(), TEXT)).to_pylist())
        with suppress(Unreadable):  # The main pass reports damage when it gets there.
            for types in self._all_types():
                if not pa.types.is_nested(types.type):
                    seen |= set(_folded(types.unique()).drop_null().to_pylist()) - weighted
                if len(seen) > 1:
                    break
        if len(seen) > 1:
            raise Unreadable(several(seen))
        self._file.reading.event_types = seen
        if self._file.kind == "clicks" and not all(map(is_click, seen)):
            raise Unreadable(f"{_no_click(seen)}. A log of shown articles goes with --impressions")


def several(types: Iterable[str]) -> str:
    return (
        f"the log has several types of event ({_named(types)}): list those that count in"
        f' inputs.event_types, or set inputs.log_columns.{FIELD} to "" to count every row'
    )


def _named(types: Iterable[str]) -> str:
    names = [repr(name[:40]) for name in sorted(types)]
    return ", ".join(names[:NAMED_TYPES] + ["…"] * (len(names) > NAMED_TYPES))


def _folded(types: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(cells.texts(types, FIELD)))
