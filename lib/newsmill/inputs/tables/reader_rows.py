"""Readers' attributes from a table that has a row for each reader."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.inputs.fields import readers
from newsmill.inputs.fields.names import READER_NAMES, WRAPPERS, match, plain
from newsmill.inputs.fields.reader_attributes import AttributeChooser
from newsmill.inputs.fields.times import TimeParser
from newsmill.inputs.files.input_file import File
from newsmill.inputs.mapping import fields
from newsmill.inputs.mapping.nodes import Node
from newsmill.inputs.records import (
    ENTRIES,
    Batches,
    Output,
    Record,
    RowFilter,
    Rows,
    Unreadable,
    reject,
    wrong_flag,
)
from newsmill.inputs.tables.articles import split
from newsmill.warehouse.schemas import READER_STATEMENTS, TEXT
from newsmill.warehouse.steering.labels import field_name

# The row numbers that pandas saves.
_INDEX = re.compile(r"unnamed\d+|indexlevel\d+|")
_LISTS = {*WRAPPERS, "users", "readers", "subscribers", "members", "customers", "contacts"}
_OTHER_KINDS = {"articles": {"headline", "body"}, "clicks": {"articleid", "newsid", "itemid"}}


def read(file: File, batches: Batches) -> Iterator[Output]:
    def all_times() -> Iterator[pa.Array]:
        return (_Columns(file, _unwrapped(rows))["updated_at"] for rows in batches(None))

    chooser, times = AttributeChooser(file.settings), TimeParser(file.settings, all_times)
    is_first, has_output = True, False
    for rows in map(_unwrapped, file.reading.limited(batches(None), lambda r: len(r.numbers))):
        row_filter = RowFilter(rows)
        if len(rows.numbers):
            columns = _Columns(file, rows)
            if is_first:
                columns.check()
                times.require_order([columns["updated_at"]])
                file.reading.columns, is_first = columns.found, False
            if statements := _statements(columns, chooser, times, row_filter):
                yield READER_STATEMENTS, statements
            has_output |= bool(statements or row_filter.faults)
        yield from row_filter.rejects(file.source)
    if chooser.left_out and not file.piece.index:
        names = ", ".join(sorted(chooser.left_out)[:20])
        reason = f"left out: {names}, as personal data that inputs.reader_attributes doesn't name"
        yield reject(file.source, None, reason)
    if not (is_first or has_output):
        yield reject(file.source, None, "no reader has an attribute: add a column, such as edition")


def _statements(
    columns: "_Columns", chooser: AttributeChooser, times: TimeParser, row_filter: RowFilter
) -> pa.Table:
    users, anonymous = (readers.ids(columns[f], f, row_filter) for f in ("user_id", "anonymous_id"))
    users = pc.coalesce(readers.signed_in(users, anonymous), anonymous)
    row_filter.drop(users.is_null(), "user_id is empty")
    stated_at = times.read(columns["updated_at"], "updated_at", row_filter)
    places, names, values = list[int](), list[str](), list[list[str]]()
    for place, given in enumerate(columns.others()):
        if row_filter.good[place]:
            stated = chooser.stated(given)
            places += [place] * len(stated)
            names += stated
            values += stated.values()
    rows = pa.array(places, pa.int64())
    found = [users.take(rows), names, values, stated_at.take(rows), pa.repeat(False, len(rows))]
    return pa.table(found, schema=READER_STATEMENTS.schema)


class _Columns:
    """One batch's ids and times, by field, and its other columns."""

    def __init__(self, file: File, rows: Rows) -> None:
        self._file, self._rows = file, rows
        node = Node.of(rows.table if rows.objects is None else rows.objects)
        self._members = dict(node.members)
        self._chosen = {str(field): name for field, name in file.settings.reader_columns.items()}
        usual = match(filter(self._may_be_id, self._members), READER_NAMES, self._chosen)
        # Logs and a list of readers often call their id the same.
        as_in_logs = {"user_id": file.settings.log_columns.get("user_id", "")}
        self.found = usual | match(self._members, {}, as_in_logs | self._chosen)

    def __getitem__(self, field: str) -> pa.Array:
        count = len(self._rows.numbers)
        if field not in self.found:
            return pa.nulls(count, TEXT)
        return self._members[self.found[field]].column(count)

    def _may_be_id(self, name: str) -> bool:
        """`subscriber` may hold an id, or yes and no."""
        if plain(name) not in (*READER_NAMES["user_id"], *READER_NAMES["anonymous_id"]):
            return True
        values = self._members[name].column(len(self._rows.numbers))
        return not fields.is_no_id(name, pa.chunked_array([values]))

    def check(self) -> None:
        names = Counter(map(plain, self._rows.table.column_names or self._members))
        for kind, signs in _OTHER_KINDS.items():
            if signs & names.keys():
                raise wrong_flag(kind, kind)
        for field, name in self._chosen.items():
            if name and field not in self.found:
                raise Unreadable(f"there is no column {name}: check inputs.reader_columns.{field}")
        if not self.found.keys() & {"user_id", "anonymous_id"}:
            raise Unreadable(
                "there is no column for user_id: name it in inputs.reader_columns.user_id"
            )
        if twice := [name for name, count in names.items() if name and count > 1]:
            raise Unreadable(f"two columns have the name {twice[0]}: rename one")

    def others(self) -> Iterator[Record]:
        """Give each row's attributes, with those of folders such as `edition=north/`."""
        own, folders = set(map(plain, self.found.values())), _folders(self._file.source)
        unwanted = {n for n in self._members if plain(n) in own or _INDEX.fullmatch(plain(n))}
        records = self._rows.objects
        for record in _records(self._rows.table) if records is None else records:
            given = {k: _cell(k, v) for k, v in record.items() if k not in unwanted}
            yield folders | {key: value for key, value in given.items() if plain(key) not in own}


def _records(table: pa.Table) -> list[Record]:
    maps = [column.name for column in table.schema if pa.types.is_map(column.type)]
    return [row | {name: dict(row[name] or ()) for name in maps} for row in table.to_pylist()]


def _cell(name: str, value: Any) -> Any:
    """Read a list within a cell, and the entries of an exported table `readers`."""
    value = _split(name, value) if isinstance(value, str) else value
    if name != "attributes" or not isinstance(value, list):
        return value
    found: dict[str, list[str]] = {}
    for field, _, text in (str(entry).partition(":") for entry in value):
        found.setdefault(field, []).append(text)
    return found


@lru_cache(maxsize=16_384)
def _split(name: str, text: str) -> Any:
    return split(text.strip(), field_name(name).endswith("s"))


def _folders(source: str) -> Record:
    pairs = (folder.partition("=") for folder in source.split("/")[:-1] if "=" in folder)
    return {
        unquote(name): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)
        for name, _, text in pairs
    }


def _unwrapped(rows: Rows) -> Rows:
    """Take the readers out of an API's answers, such as `{"users": [...]}`."""
    first = rows.objects[0] if rows.objects else {}
    lists = [key for key in first if plain(key) in _LISTS and isinstance(first[key], list)]
    if not lists or match(first, READER_NAMES, {}).keys() & {"user_id", "anonymous_id"}:
        return rows
    found = {
        number * ENTRIES + place: entry if isinstance(entry, dict) else {}
        for number, answer in zip(rows.numbers.tolist(), rows.objects or (), strict=True)
        for place, entry in enumerate(answer.get(lists[0]) or (), 1)
    }
    faults = {number * ENTRIES + 1: reason for number, reason in rows.faults.items()}
    unit = f"{rows.unit} {{}}, entry {{}}"
    return Rows(rows.table, np.array(list(found), np.int64), unit, faults, list(found.values()))
