"""Typed settings. Each section is declared beside the code that uses it; this module loads them."""

import difflib
import json
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from newsmill.errors import InputError

Values = dict[str, dict[str, Any]]
# What editors and operators have decided. It outlasts runs and rollbacks.
LASTING = (
    *("rules", "inputs", "delivery", "retention", "freshness", "placements"),
    *("kafka", "search", "quality"),
)
# These say what is kept, not how one command's files are read, so they last however they are given.
ALWAYS_LASTING_INPUTS = ("article_attributes", "reader_attributes")
# A release may still hold these, and they are passed over.
REMOVED = (
    "cluster_counts.stories",
    "minhash.min_readers",
    "replay.max_events",
    "serve.keep_days",
    "snapshot.from_histories",
)


class Section(BaseModel):
    """One table of a settings file. A field's docstring is its entry in the manual."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
    section: ClassVar[str]
    entry: ClassVar[type[BaseModel] | None] = None
    """If given, users name the section's keys, and each is a table of this kind."""

    def files(self) -> list[tuple[int, int]]:
        """Give the size and time of each file that it names. They enter the keys of its jobs."""
        return []


class RunSettings(Section):
    """What all jobs share."""

    section: ClassVar[str] = "run"

    seed: int = Field(1, ge=0, lt=2**31)
    """The same inputs, settings and seed give the same tables. Network weights may differ."""


S = TypeVar("S", bound=Section)


class Settings:
    """Every section, at its defaults until files and assignments are laid over it."""

    def __init__(self, sections: Iterable[type[Section]]) -> None:
        self._sections = {kind.section: kind() for kind in sections}
        self._inherited: list[str] = []
        self._kept: dict[str, Any] = {}
        self._lasting_inputs: dict[str, Any] | None = None

    def __getitem__(self, kind: type[S]) -> S:
        return cast(S, self._sections[kind.section])

    def only(self, kinds: Iterable[type[Section]]) -> "Settings":
        """Give these sections alone, so that reading another is an error."""
        some = Settings(())
        some._sections = {kind.section: self[kind] for kind in kinds}
        return some

    def defaults(self) -> "Settings":
        return Settings(type(section) for section in self._sections.values())

    def values(self) -> Values:
        return {name: section.model_dump(mode="json") for name, section in self._sections.items()}

    def recorded(self) -> Values:
        """Give what a run stores. `set` changes most of `[inputs]` only for one command's files."""
        values = self.values()
        # No run reads these addresses, and they may hold keys.
        values.get("fetch", {}).pop("own_feeds", None)
        if self._lasting_inputs is not None:
            kept = {key: values["inputs"][key] for key in ALWAYS_LASTING_INPUTS}
            values["inputs"] = self._lasting_inputs | kept
        return values

    def inherit(self, stored: Values) -> None:
        """Start from a run's settings."""
        defaults = self.values()
        self.update(stored, "the run's record")
        self._inherited = [name for name in LASTING if name in stored]
        self._kept = {
            f"{name}.{key}": value
            for name in LASTING
            for key, value in stored.get(name, {}).items()
            if value != defaults[name].get(key)
        }

    def kept(self) -> dict[str, Any]:
        """Give the lasting settings that were inherited and not mentioned, unless at default."""
        return self._kept

    def read(self, path: Path) -> None:
        """Lay a TOML file over the settings. It replaces an inherited, lasting section whole."""
        try:
            values = tomllib.loads(path.read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path after --conf.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{path}: {error}. A settings file is TOML, in UTF-8.") from None
        for name in values.keys() & self._inherited:
            self._inherited.remove(name)
            self._sections[name] = type(self._sections[name])()
            self._kept = {k: v for k, v in self._kept.items() if not k.startswith(f"{name}.")}
        self.update(values, str(path))

    def assign(self, assignment: str) -> None:
        """Apply `section.key=value`. The value is TOML, or bare text."""
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not name:
            raise InputError(f"--set {assignment}: write it as section.key=value.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        try:
            self.set(name, value, "--set")
        except InputError as error:
            # A text setting may be given something that reads as a number or a date.
            try:
                self.set(name, text, "--set")
            except InputError:
                raise error from None

    def set(self, name: str, value: Any, origin: str) -> None:
        """Change the setting called `section.key`, or one entry of it: `section.key.entry`."""
        section, _, key = name.partition(".")
        key, _, entry = key.partition(".")
        self._check_name(section, key, origin)
        if entry:
            own = self._sections[section]
            current = own.model_dump().get(key, {}) if own.entry else getattr(own, key)
            if not isinstance(current, dict):
                raise InputError(f"{origin}: {section}.{key} is one value, with no '{entry}'.")
            # In a file, a dotted name has quotes.
            value = {**current, entry.strip("\"'"): value}
        if section == "inputs" and self._lasting_inputs is None:
            self._lasting_inputs = self.values()[section]
        self.update({section: {key: value}}, origin)
        self._kept.pop(f"{section}.{key}", None)

    def update(self, values: Mapping[str, Any], origin: str) -> None:
        for name, changes in values.items():
            if not isinstance(changes, Mapping):
                self._check_name("", name, origin)
            for key in changes:
                self._check_name(name, key, origin)
            if changes:
                self._replace(name, changes, origin)

    def _replace(self, name: str, changes: Mapping[str, Any], origin: str) -> None:
        current = self._sections[name]
        values = {**dict(current), **changes}
        if current.entry:
            # None removes a named entry.
            values = {key: value for key, value in values.items() if value is not None}
        try:
            self._sections[name] = type(current)(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join([name, *map(str, fault["loc"][: 2 if current.entry else 1])])
            given = f" = {fault['input']!r}" if fault["loc"] else ""
            cause = fault["msg"].removeprefix("Value error, ")
            if current.entry and fault["type"] in ("extra_forbidden", "model_type"):
                cause = f"[{name}.NAME] takes {', '.join(current.entry.model_fields)}"
            raise InputError(f"{origin}: {place}{given}: {cause}.") from None

    def _check_name(self, section: str, key: str, origin: str) -> None:
        known = [f"{name}.{field}" for name, keys in self.values().items() for field in keys]
        name = f"{section}.{key}".strip(".")
        is_open = section in self._sections and self._sections[section].entry
        if section and (name in known or is_open):
            return
        if name in REMOVED:
            raise InputError(f"{origin}: {name} is no longer a setting. Remove it.")
        same_key = [other for other in known if other.endswith(f".{key or section}")]
        close = difflib.get_close_matches(name, same_key or known, 1, 0 if same_key else 0.6)
        cure = f"Did you mean {close[0]}?" if close else "docs/reference/settings.md has them all."
        raise InputError(f"{origin}: there is no setting {name}. {cure}")


def differences(old: Values, new: Values) -> list[str]:
    """Describe each setting that both have, with unlike values."""
    return [
        f"{section}.{key} is {json.dumps(new[section][key])} (was {json.dumps(value)})"
        for section, values in old.items()
        for key, value in values.items()
        if new.get(section, {}).get(key, value) != value
    ]
