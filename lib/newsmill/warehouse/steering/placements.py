"""Placements: the places on a site, or in a newsletter, that each have a list of their own."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, ClassVar

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from newsmill.settings import Section
from newsmill.warehouse.steering.filters import EVERYTHING, NOTHING, Filter
from newsmill.warehouse.steering.labels import (
    ANY,
    ArticleLabels,
    Label,
    field_name,
    matching,
    parse,
)
from newsmill.warehouse.steering.order import MOST_FACTOR, Boost

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
# What lists without a placement, and related articles, count as.
DEFAULT_PLACEMENT, RELATED = "default", "related"
# A value that is taken from the reader, or from the article that the list stands under.
_REFERENCE = re.compile(r"\{\s*(reader|article)\.([^{}:]+?)\s*\}")


def _with_reference(text: str) -> str:
    label = parse(text)
    if {"{", "}"} & set(str(label)) and not _REFERENCE.fullmatch(label.value):
        raise ValueError("write a reference as the whole value: edition:{reader.edition}")
    return text


def _plain(text: str) -> str:
    if _REFERENCE.search(str(parse(text))):
        raise ValueError("this takes no reference: write it as newsletter:true")
    return text


def _as_list(given: object) -> object:
    return [given] if isinstance(given, str) else given


Template = Annotated[str, AfterValidator(_with_reference)]
Templates = Annotated[list[Template], BeforeValidator(_as_list)]
Audience = Annotated[list[Annotated[str, AfterValidator(_plain)]], BeforeValidator(_as_list)]


class Placement(BaseModel):
    model_config = Section.model_config

    length: int = Field(10, ge=1, le=100)
    """Articles in the list."""
    require: Templates = Field([])
    """An article needs these labels. Those of one field are alternatives."""
    without: Templates = Field([])
    """An article with one of these labels is left out."""
    max_age_hours: float = Field(0, ge=0, le=24 * 36_500)
    """Above 0, older articles are left out."""
    max_per_category: int = Field(0, ge=0)
    """Above 0, the most articles of one category. A lower cap of `[rules]` still holds."""
    category_caps: dict[str, Annotated[int, Field(ge=1)]] = Field({})
    """The same for single categories, such as `{ sport = 2 }`."""
    boosts: dict[Template, Annotated[float, Field(ge=1 / MOST_FACTOR, le=MOST_FACTOR)]] = Field({})
    """Factors by label, such as `{ "region:{reader.region}" = 2 }`."""
    audience: Audience = Field([])
    """The readers with these attributes get stored lists, in `placement_lists`."""

    def filter(self, reader: Iterable[str] = (), article: Collection[Label] = ()) -> Filter:
        """Fill in a reader's attributes and an article's labels.

        A missing value is taken on the safe side: no article has it where it is required, and any
        value may be it where it is unwanted.
        """
        known = _known(reader, article)
        require = [label for text in self.require for label in _filled(text, known)]
        without = [
            label
            for text in self.without
            for label in _filled(text, known) or [Label(parse(text).field, ANY)]
        ]
        unmet = {parse(text).field for text in self.require} - {label.field for label in require}
        return Filter.of(require, without, self.max_age_hours) & (NOTHING if unmet else EVERYTHING)

    def own_boosts(
        self, reader: Iterable[str] = (), article: Collection[Label] = ()
    ) -> list[Boost]:
        known = _known(reader, article)
        return [
            Boost(label, factor)
            for text, factor in self.boosts.items()
            for label in _filled(text, known)
        ]

    def references(self, source: str) -> set[str]:
        """Give the fields that it takes from the `reader`, or from the `article`."""
        found = (_REFERENCE.fullmatch(parse(text).value) for text in self._templates())
        return {field_name(match[2]) for match in found if match and match[1] == source}

    def fields(self) -> set[str]:
        """Give the fields of articles by which it filters and boosts."""
        return {parse(text).field for text in self._templates()}

    def check(self, labels: ArticleLabels) -> None:
        """Raise UnknownField if it names a field that articles don't have."""
        for field in sorted(self.fields() | self.references("article")):
            labels.check(field)

    def is_for(self, reader: Iterable[str]) -> bool:
        """Tell whether a reader with these attributes is in the audience."""
        own, wanted = matching(map(parse, reader)), Filter.of(map(parse, self.audience))
        return bool(self.audience and wanted.admits_one(own))

    def audience_fields(self) -> set[str]:
        return {parse(text).field for text in self.audience}

    def reader_fields(self) -> set[str]:
        """Give the fields of a reader that decide whether they get a list, and what it holds."""
        return self.audience_fields() | self.references("reader")

    def filtered_fields(self) -> set[str]:
        return {parse(text).field for text in (*self.require, *self.without)}

    def _templates(self) -> list[str]:
        return [*self.require, *self.without, *self.boosts]

    @model_validator(mode="after")
    def _has_article_or_audience(self) -> "Placement":
        if self.audience and self.references("article"):
            raise ValueError("stored lists stand under no article: drop `audience` or `{article.}`")
        return self


class PlacementSettings(Section):
    """Each `[placements.NAME]` describes one list. See docs/guides/editors.md."""

    section: ClassVar[str] = "placements"
    entry: ClassVar[type[BaseModel]] = Placement
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Placement] = Field(init=False)

    @property
    def by_name(self) -> dict[str, Placement]:
        return self.__pydantic_extra__

    @model_validator(mode="after")
    def _has_plain_names(self) -> "PlacementSettings":
        for name in self.by_name:
            if not NAME.fullmatch(name):
                raise ValueError(f"name {name!r} with up to 40 letters, digits, - and _")
            if name in (DEFAULT_PLACEMENT, RELATED):
                raise ValueError(f"the name {name} is that of a built-in list: choose another")
        return self


def category_cap(category: str, caps: Mapping[str, int], most: int) -> float:
    """Apply `category_caps` and `max_per_category`, of a placement or of `[rules]`."""
    return {name.lower(): cap for name, cap in caps.items()}.get(category.lower(), most) or np.inf


def _known(reader: Iterable[str], article: Collection[Label]) -> dict[str, Collection[Label]]:
    # A reader's values keep their case, since they may be articles' ids.
    return {"reader": [Label(*text.split(":", 1)) for text in reader], "article": article}


def _filled(text: str, known: dict[str, Collection[Label]]) -> list[Label]:
    """Give a label for each value that a reference stands for."""
    label = parse(text)
    if not (match := _REFERENCE.fullmatch(label.value)):
        return [label]
    values = (value for field, value in known[match[1]] if field == field_name(match[2]))
    # What a reader or an article gives is a value, never the sign for any value.
    return [Label.of(label.field, value) for value in values if value != ANY]
