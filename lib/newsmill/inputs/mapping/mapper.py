"""Turns a file's records, however they nest, into flat rows with a column for each field."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.inputs.fields import blocks, cells, wordpress
from newsmill.inputs.fields.names import ARTICLE_NAMES, KNOWN, LOG_NAMES, match, plain
from newsmill.inputs.files.input_file import File
from newsmill.inputs.mapping import arrays, choice
from newsmill.inputs.mapping.nodes import Node, first_filled
from newsmill.inputs.mapping.paths import Path, Scope, parse
from newsmill.inputs.mapping.preset import Preset
from newsmill.inputs.records import ATTRIBUTE, ENTRIES, UNNAMED, Rows, Unreadable
from newsmill.inputs.tables import partitions
from newsmill.inputs.tables.known_columns import starts_of
from newsmill.warehouse.schemas import TEXT

# These may be made of blocks.
_PROSE = ("body", "body_html", "description")
_PROSE_NAMES = {name for field in _PROSE for name in ARTICLE_NAMES[field]}
_WITHHELD = "withheld_by_preset"


class Mapper:
    """Maps the batches of one file, by the preset that its first records fit and the settings."""

    def __init__(self, file: File, first: Rows) -> None:
        self._file, settings = file, file.settings
        self._kind = "articles" if file.kind == "articles" else "logs"
        self._usual_names = ARTICLE_NAMES if file.kind == "articles" else LOG_NAMES
        self._own = settings.article_columns if file.kind == "articles" else settings.log_columns
        self._folders = partitions.of(file.source, settings)
        self._spellings: dict[str, str] = {}
        records = self._records(first)
        preset, self._rows = choice.choose(records, self._kind, settings)
        self.preset = preset or Preset(title="", kind=self._kind, when=[""])
        self._sources = [name for name, _ in records.records.members]
        if not (scope := records.within(self._rows)):
            setting = "article_rows" if file.kind == "articles" else "log_rows"
            raise Unreadable(f"there is nothing at {self._rows}: check inputs.{setting}")
        self._scope = scope
        self.paths = self._paths()
        self._skip = self._skip_tests()
        named = settings.attribute_paths if file.kind == "articles" else {}
        self._attributes = {field: parse(text) for field, text in named.items()}
        file.reading.attributes = dict.fromkeys(named, False)
        self._adopt_settings()
        self.report({})

    def _paths(self) -> dict[str, Path]:
        """Return the user's paths, and the preset's unless it lacks one that a usual name has."""
        paths = {field: parse(text) for field, text in self._own.items()}
        usual = match(self._usual_columns(self._scope), self._usual_names, self._own)
        for field, text in self.preset.columns.items():
            is_missing = text and not any(parse(text).nodes(self._scope))
            # Beside a list of shown articles, `article_id` is the page that showed them.
            may_be_usual = field in usual and "shown_ids" not in usual
            if field not in self._own and not (is_missing and may_be_usual):
                paths[field] = parse(text)
        return paths

    def _skip_tests(self) -> dict[str, Path]:
        """Return the preset's tests, but none on its reader's id if the user has named another."""
        tests = {what: parse(test) for what, test in self.preset.skip.items()}
        ids = parse(self.preset.columns.get("anonymous_id", "")).names
        own = [self.paths[field] for field in self._own.keys() & {"user_id", "anonymous_id"}]
        if any(path.names - ids for path in own):
            return {what: test for what, test in tests.items() if ids.isdisjoint(test.names)}
        return tests

    def _adopt_settings(self) -> None:
        """Lay the preset's words under the user's."""
        file, preset = self._file, self.preset
        changes: dict[str, object] = {"statuses": preset.statuses | file.settings.statuses}
        types = parse(preset.columns.get("event_type", ""))
        is_left_open = "event_type" not in self._own and not file.settings.event_types
        if file.kind == "clicks" and is_left_open and types.holds(self._scope):
            changes["event_types"] = preset.event_types
        file.settings = file.settings.model_copy(update=changes)
        file.reading.preset, file.reading.rows = preset.title, self._rows

    @property
    def chosen(self) -> dict[str, str]:
        """The name of each mapped field's column, or `""` if it is to have none."""
        return {field: _column_name(field, path) for field, path in self.paths.items()}

    def other_kind(self) -> Preset | None:
        """Return the preset that the file would fit under another flag."""
        kind = "logs" if self._kind == "articles" else "articles"
        records = Scope.of(self._scope.records, self._folders)
        return choice.choose(records, kind, self._file.settings)[0]

    def report(self, fields: Mapping[str, str]) -> None:
        """Note in `file.reading` where the fields were found in the first batch."""
        reading, tests = self._file.reading, (*self.preset.withhold, *self.preset.skip.values())
        used = {name for test in tests for name in parse(test).names}
        used |= {name for path in self._attributes.values() for name in path.names}
        reading.columns = {}
        for field, column in fields.items():
            path = parse(column.removeprefix(f"{field} = "))
            missing = [
                r.text for r in path.routes if field in self.paths and not r.node(self._scope)
            ]
            if len(missing) < len(path.routes) and field != _WITHHELD:
                kept = (part for part in path.text.split(" | ") if part not in missing)
                reading.columns[field] = " | ".join(kept)
                used |= path.names
        starts = starts_of(frozenset(used))
        members = (name for name, _ in self._scope.rows.members)
        reading.unused = [name for name in members if name and plain(name) not in starts]

    def sources(self, columns: list[str]) -> list[str]:
        """Return the file's own columns from which these are made."""
        paths = [parse(column.partition(" = ")[2] or column) for column in columns]
        names = frozenset(name for path in (*paths, *self._skip.values()) for name in path.names)
        starts = starts_of(names)
        return [name for name in self._sources if self._rows or plain(name) in starts]

    def map(self, rows: Rows, left_out: Counter[str]) -> Iterator[Rows]:
        """Yield the flat rows. Those that the preset skips are counted in `left_out`."""
        scope = self._records(rows)
        if self._rows:
            scope, rows, faults = self._entries(scope, rows)
            yield faults
        columns = self._columns(scope)
        table = pa.table([values for _, values in columns], [name for name, _ in columns])
        rows = replace(rows, table=table, objects=None)
        rows = partitions.with_columns(rows, self._folders, self._file)
        kept = np.ones(scope.count, bool)
        for what, test in self._skip.items():
            skipped = kept & test.passes(scope)
            left_out[f"of {what}"] += int(skipped.sum())
            kept &= ~skipped
        yield rows.only(kept)

    def _records(self, rows: Rows) -> Scope:
        values = rows.table if rows.objects is None else rows.objects
        return Scope.of(Node(values, np.arange(len(rows.numbers))), self._folders)

    def _entries(self, records: Scope, rows: Rows) -> tuple[Scope, Rows, Rows]:
        """Return the rows within the records, and the records' own faults."""
        found = next(parse(self._rows).nodes(records), Node([], np.arange(0)))
        lacking = np.delete(rows.numbers, found.rows).tolist()
        faults = rows.faults | dict.fromkeys(lacking, f"it has no {self._rows}, unlike the first")
        scope = records.at(found)
        places = np.arange(scope.count) - np.searchsorted(scope.holders, scope.holders)
        numbers = rows.numbers[scope.holders] * ENTRIES + places + 1
        within = Rows(rows.table, numbers, f"{rows.unit} {{}}, entry {{}}")
        return scope, within, Rows(pa.table({}), np.arange(0), rows.unit, faults)

    def _columns(self, scope: Scope) -> list[tuple[str, pa.Array]]:
        mapped = {}
        for field, path in self.paths.items():
            values = path.column(scope, partial(self._cells, scope.count, field in _PROSE))
            # In JSON, a key may first appear on any line. But a log must name some reader.
            if values is None and field not in self._own and field != "user_id":
                values = pa.nulls(scope.count, TEXT)
            if path.text and values is not None:
                mapped[_column_name(field, path)] = values
        replaced = set(map(plain, mapped))
        for field, path in self.paths.items():
            if not path.text and field not in self._own:
                replaced.update(self._usual_names[field])
        columns, counts = [], Counter(plain(name) for name, _ in scope.rows.members)
        for name, nodes in self._usual_columns(scope).items():
            found = (self._cells(scope.count, plain(name) in _PROSE_NAMES, name, n) for n in nodes)
            if counts[plain(name)] > 1:  # The caller refuses these if it needs one of them.
                columns += [(name, values) for values in found]
            elif plain(name) not in replaced:
                columns.append((name, first_filled(found)))
        if self.preset.withhold:
            held = np.any([parse(test).passes(scope) for test in self.preset.withhold], axis=0)
            columns.append((_WITHHELD, pa.array(held)))
        return [*columns, *mapped.items(), *self._attribute_columns(scope)]

    def _attribute_columns(self, scope: Scope) -> Iterator[tuple[str, pa.Array]]:
        for field, path in self._attributes.items():
            if (values := path.column(scope)) is not None:
                self._file.reading.attributes[field] = True
                if values.null_count and isinstance(scope.rows.values, list):
                    values = _with_unnamed(values, path, scope)
                yield ATTRIBUTE + field, values

    def _usual_columns(self, scope: Scope) -> dict[str, list[Node]]:
        """Return the columns with the usual names, each as it was first spelt."""
        found = defaultdict(list)
        for name, node in scope.rows.named(KNOWN, starts_of(KNOWN)):
            found[self._spellings.setdefault(plain(name), name)].append(node)
        return found

    def _cells(self, count: int, is_prose: bool, name: str, node: Node) -> pa.Array:
        if self._kind == "logs" and node.is_list and np.diff(node.rows).all():
            node = node.at(0)
        if is_prose and self._kind == "articles":
            return self._prose(node.column(count, blocks.to_html))
        values = node.column(count)
        if plain(name) in map(plain, self.preset.local):
            return arrays.as_local(values)
        if plain(name).endswith(("utc", "gmt")) or plain(name) in map(plain, self.preset.utc):
            self._file.reading.utc = list(dict.fromkeys([*self._file.reading.utc, name]))
            return arrays.as_utc(values)
        return values

    def _prose(self, values: pa.Array) -> pa.Array:
        """Return plain text or HTML, from cells that may hold blocks or WordPress's source."""
        if not pa.types.is_nested(values.type):
            values = cells.without_nulls(cells.texts(values, "a text"))
        texts = (blocks.from_cell(value) for value in values.to_pylist())
        if self.preset.shortcodes:
            texts = (text and wordpress.to_html(text) for text in texts)
        return pa.array(texts, TEXT)


def _column_name(field: str, path: Path) -> str:
    return path.text if path.is_a_name else f"{field} = {path.text}"


def _with_unnamed(values: pa.Array, path: Path, scope: Scope) -> pa.Array:
    """Mark the rows of JSON in which the path leads to nothing, not even to `null`."""

    def spelt_out(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: spelt_out(member) for key, member in value.items()}
        return "" if value is None else value

    empty = np.flatnonzero(values.is_null())
    rows = Node.of([spelt_out(row) for row in scope.rows.take(empty).values])
    is_unnamed = np.array(values.is_null())
    for node in path.nodes(Scope(rows, scope.records, scope.holders[empty], scope.folders)):
        is_unnamed[empty[node.rows]] = False
    return pc.if_else(is_unnamed, UNNAMED, Node.of(values).texts())
