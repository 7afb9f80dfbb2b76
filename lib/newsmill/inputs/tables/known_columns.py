"""The columns that are worth reading. All others are ignored, and need not be parsed."""

from functools import lru_cache

import pyarrow as pa

from newsmill.inputs.fields.names import KNOWN, WRAPPERS, plain
from newsmill.inputs.mapping import paths, preset
from newsmill.inputs.settings import InputSettings


def known_names(settings: InputSettings) -> frozenset[str]:
    """Return their plain names: those of fields, and those that lead to rows or show a preset."""
    texts = [settings.article_rows, settings.log_rows]
    texts += [text for own in _presets(settings) for text in (*own.when, *own.rows)]
    return field_names(settings).union(WRAPPERS, _first_names(texts))


def field_names(settings: InputSettings) -> frozenset[str]:
    """Return the plain names that say something about a row: the usual ones, and those in paths."""
    texts = [*settings.article_columns.values(), *settings.log_columns.values()]
    texts += settings.attribute_paths.values()
    for own in _presets(settings):
        texts += [*own.columns.values(), *own.skip.values(), *own.withhold]
    return KNOWN.union(_first_names(texts))


def worth_reading(schema: pa.Schema, settings: InputSettings) -> list[str]:
    """Return the columns that have a known name, or may hold a member with one."""
    known = known_names(settings)
    return [
        column.name
        for column in schema
        if plain(column.name) in known
        or (plain(column.name) in starts_of(known) and pa.types.is_nested(column.type))
    ]


@lru_cache(maxsize=8)
def starts_of(names: frozenset[str]) -> frozenset[str]:
    """Return the names under which an object may hold one of these, as `user` holds `userid`."""
    return frozenset(name[: end + 1] for name in names for end in range(len(name)))


def _presets(settings: InputSettings) -> list[preset.Preset]:
    return [*settings.presets, *preset.built_in()]


def _first_names(texts: list[str]) -> set[str]:
    return {name for text in texts for name in paths.parse(text).names}
