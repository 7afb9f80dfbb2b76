"""Labels such as `category:sport`, by which filters and boosts name articles."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.errors import InputError
from newsmill.warehouse.columns import flatten, owners
from newsmill.warehouse.schemas import ARTICLES, TEXT
from newsmill.warehouse.view import View

ID, ATTRIBUTES = "id", "attributes"
# The columns of `articles` behind each field. Every attribute is a further field.
FIELDS = {
    ID: ("article_id",),
    "category": ("categories",),
    "topic": ("subjects", "media_topics"),
    "language": ("language",),
    "region": ("countries", "areas", "places", "locations"),
    "country": ("countries",),
    "genre": ("genres",),
    "keyword": ("keywords",),
    "slugline": ("slugline",),
    "author": ("creators",),
    "contributor": ("contributors",),
    "provider": ("provider",),
    "service": ("services",),
    "urgency": ("urgency",),
}
COLUMNS = {ATTRIBUTES, *(name for names in FIELDS.values() for name in names)}
# The value that stands for any value.
ANY = "*"
# An attribute with one of these values matches the others, so that a paywall can't be missed.
SYNONYMS = (("true", "yes", "1"), ("false", "no", "0"))
# These match them too, but not one another, since `n` and `f` may be two editions.
_SPELLINGS = dict.fromkeys(("y", "t", "x", "on", "ja", "oui", "vrai", "si", "sí", "-1"), "true")
_SPELLINGS |= dict.fromkeys(("n", "f", "off", "nein", "non", "faux"), "false")
_TRUTHS = {"true": "true", "wahr": "true", "false": "false", "falsch": "false"}
# pandas and spreadsheets turn 1 into 1.0.
_WHOLE = re.compile(r"(-?\d+)[.,]00?")
# The pages show these fields' codes without their scheme, so they match without it too.
_CODED = ("category", "topic", "genre", "provider", "service", "author")


def field_name(name: str) -> str:
    """Give the field that a column or a key stands for: `Is Premium` is `is_premium`."""
    return re.sub(r"[\s:]+", "_", normalize("NFC", name).strip().lower())


def attribute_value(text: str) -> str:
    """Give a value as it is stored, whichever program wrote it."""
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else _TRUTHS.get(text.lower(), normalize("NFC", text))


def without_scheme(code: str) -> str:
    """Leave out the scheme of a code such as `dpacat:sports`, but nothing of a name or a URL."""
    return re.sub(r"^[\w-]+:(?=\w[^\s:]*$)", "", code)


class Label(NamedTuple):
    """Both parts are in lower case, except for an article's id."""

    field: str
    value: str

    @classmethod
    def of(cls, field: str, value: str) -> "Label":
        """A filter's value is read as a stored one was, so it may be copied from the same file."""
        field, value = field_name(field), value.strip()
        if field == ID:
            return cls(field, value)
        plain = normalize("NFC", value) if field in FIELDS else attribute_value(value)
        return cls(field, plain.lower())

    def __str__(self) -> str:
        return f"{self.field}:{self.value}"


class UnknownField(InputError):
    pass


def parse(text: str) -> Label:
    """Read `field:value`, or raise ValueError."""
    field, _, value = text.partition(":")
    if not all(label := Label.of(field, value)):
        raise ValueError(f"write {text[:100]!r} as field:value, such as category:sport")
    return label


def labels_of(row: Mapping[str, Any]) -> list[Label]:
    """Give the labels of a row of `articles`, which may lack columns."""
    found = [
        Label.of(field, str(value))
        for field, names in FIELDS.items()
        for given in map(row.get, names)
        for value in (given if isinstance(given, list) else [given])
        if value not in (None, "")
    ]
    return list(dict.fromkeys([*found, *map(parse, row.get(ATTRIBUTES) or ())]))


def _matched_by(label: Label) -> Iterator[Label]:
    """Give the labels that match an article with this one."""
    field, value = label
    values = [value, ANY]
    if field == "language":
        values.append(value.partition("-")[0])
    elif field in _CODED:
        values.append(without_scheme(value))
    elif field not in FIELDS:
        values += (word for word, truth in _SPELLINGS.items() if truth == value)
        values += next((words for words in SYNONYMS if _SPELLINGS.get(value, value) in words), ())
    return (Label(field, each) for each in dict.fromkeys(values))


def matching(labels: Iterable[Label]) -> set[Label]:
    """Give all labels that match an article, or a reader, that has these."""
    return {each for label in labels for each in _matched_by(label)}


class ArticleLabels:
    """Finds the articles that have a label. A field is indexed when it is first asked for."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._indexes: dict[str, dict[Label, list[np.ndarray]]] = {}
        self._revised: dict[str, dict[str, Any]] = {}
        self._revised_by_label: dict[Label, set[str]] = defaultdict(set)

    @cached_property
    def _rows(self) -> pa.Table:
        if ARTICLES.name not in self._view:
            return ARTICLES.schema.empty_table()
        stored = [name for name in self._view.schema(ARTICLES.name).names if name in COLUMNS]
        return self._view.read(ARTICLES.name, stored).combine_chunks()

    @cached_property
    def _attribute_fields(self) -> set[str]:
        return {label.field for label in self._index(ATTRIBUTES)}

    def declare(self, attributes: Iterable[str]) -> None:
        """Know these fields even while no article has them."""
        self._attribute_fields.update(map(field_name, attributes))

    def fields(self) -> list[str]:
        return [*FIELDS, *sorted(self._attribute_fields - FIELDS.keys())]

    def check(self, field: str) -> None:
        if field in FIELDS or field in self._attribute_fields:
            return
        close = difflib.get_close_matches(field, self.fields(), 1)
        cure = f"Did you mean {close[0]}?" if close else f"They have {', '.join(self.fields())}."
        raise UnknownField(f"Articles have no field {field[:100]!r}. {cure}")

    def revise(self, row: Mapping[str, Any]) -> None:
        """Take a version that is newer than the view."""
        name, labels = row["article_id"], labels_of(row)
        for label in matching(labels_of(self._revised.get(name, {}))):
            self._revised_by_label[label].discard(name)
        for label in matching(labels):
            self._revised_by_label[label].add(name)
        self._revised[name] = {column: row[column] for column in COLUMNS & row.keys()}
        self._attribute_fields.update(label.field for label in labels)

    def of(self, article_id: str) -> list[Label]:
        return labels_of(self.row(article_id))

    def row(self, article_id: str) -> dict[str, Any]:
        """Give those of an article's columns that hold its labels."""
        if article_id in self._revised:
            return self._revised[article_id]
        place = self._places.get(article_id)
        rows = [] if place is None else self._rows.slice(place, 1).to_pylist()
        return rows[0] if rows else {"article_id": article_id}

    def having(self, label: Label) -> list[str]:
        """Give the ids of the articles that the label matches."""
        if label.field == ID and label.value != ANY:
            return [label.value]
        # An attribute that is named like a built-in field adds to that field's values.
        fields = {label.field if label.field in FIELDS else ATTRIBUTES, ATTRIBUTES}
        found = (own for field in fields for own in self._index(field).get(label, ()))
        places = np.unique(np.concatenate([np.zeros(0, np.int64), *found]))
        stored = (name for name in self._ids[places] if name not in self._revised)
        return [*stored, *self._revised_by_label.get(label, ())]

    @cached_property
    def _ids(self) -> np.ndarray:
        ids: np.ndarray = self._rows["article_id"].to_numpy()
        return ids

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._ids)}

    def _index(self, field: str) -> dict[Label, list[np.ndarray]]:
        if field not in self._indexes:
            index = defaultdict(list)
            for name in set(FIELDS.get(field, [field])) & set(self._rows.column_names):
                for text, places in _places_by_value(self._rows[name]):
                    own = parse(text) if field == ATTRIBUTES else Label.of(field, text)
                    for label in _matched_by(own):
                        index[label].append(places)
            self._indexes[field] = dict(index)
        return self._indexes[field]


def _places_by_value(column: pa.ChunkedArray) -> Iterator[tuple[str, np.ndarray]]:
    values, rows = column.combine_chunks(), np.arange(len(column))
    if pa.types.is_list(column.type):
        values, offsets = flatten(values)
        rows = owners(offsets)
    coded = pc.fill_null(values.cast(TEXT), "").dictionary_encode()
    codes = coded.indices.to_numpy()
    groups = np.split(rows[codes.argsort(kind="stable")], np.bincount(codes).cumsum())
    return ((v, own) for v, own in zip(coded.dictionary.to_pylist(), groups, strict=False) if v)
