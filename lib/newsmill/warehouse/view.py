"""Tables by name: those of the current release, or the newest that were built."""

import difflib
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from newsmill.errors import InputError
from newsmill.warehouse.among import Among
from newsmill.warehouse.databases import Shards
from newsmill.warehouse.records import Release, Version
from newsmill.warehouse.store import Warehouse


def current_release(warehouse: Warehouse, purpose: str = "") -> Release:
    release = warehouse.releases.last()
    if release is None:
        lack = f"to {purpose}" if purpose else "yet"
        other = "" if purpose else ", or export what is built with --latest"
        raise InputError(
            f"{warehouse.root.address} has no release {lack}. Publish one with newsmill run{other}."
        )
    return release


class View:
    def __init__(self, warehouse: Warehouse, release: Release | None) -> None:
        """Without a release, each table is the one that was built last."""
        self.warehouse = warehouse
        self._tables = release.tables if release else warehouse.latest()
        self._off = release.off if release else {}

    def __contains__(self, name: str) -> bool:
        return name in self._tables

    def version(self, name: str) -> Version:
        version = self._any_version(name)
        if version.rows is None:
            path = f"{self.warehouse.root.address}/{version.paths[0]}"
            kind, reader = (
                ("model", "numpy.load") if path.endswith(".npz") else ("database", "SQLite")
            )
            raise InputError(f"{name} is a {kind}, not a table. {reader} reads it from {path}.")
        return version

    def database(self, name: str) -> Shards:
        return self.warehouse.read_database(self._any_version(name))

    def _any_version(self, name: str) -> Version:
        if name in self._off:
            raise InputError(f"This release has no {name}: {self._off[name]}.")
        if name not in self._tables:
            close = difflib.get_close_matches(name, self._tables, 1, 0.8)
            known = ", ".join(sorted(self._tables))
            cure = f"Did you mean {close[0]}?" if close else f"It has: {known}."
            raise InputError(f"{self.warehouse.root.address} has no table {name}. {cure}")
        return self.warehouse.version(name, self._tables[name])

    def batches(
        self, name: str, columns: list[str] | None = None, among: Among | None = None
    ) -> Iterator[pa.Table]:
        return self.warehouse.batches(self.version(name), columns, among)

    def read(
        self, name: str, columns: list[str] | None = None, where: pc.Expression | None = None
    ) -> pa.Table:
        parts = [b if where is None else b.filter(where) for b in self.batches(name, columns)]
        if parts:
            return pa.concat_tables(parts)
        return self.warehouse.read_table(self.version(name), columns, pc.scalar(False))

    def rows(self, name: str, columns: list[str], key: str, values: list[str]) -> list[dict]:
        """Look rows up by a text column. A table that is missing has none."""
        if name not in self:
            return []
        batches = self.batches(name, [key, *columns], Among(key, values))
        return [row for batch in batches for row in batch.to_pylist()]
