"""The changes that only `clean` and `forget` make, while they have the warehouse to themselves.

New files are written first, then the record that names them, and what no record names goes last.
So each may be killed at any point, and run again.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from newsmill.warehouse.integrity import sealed
from newsmill.warehouse.integrity.damage import DamagedFile
from newsmill.warehouse.records import Files, Manifest
from newsmill.warehouse.store import Warehouse

F = TypeVar("F", bound=Files)
# Small enough for rows that hold whole articles.
BATCH_ROWS = 16_384


class Rewriter(ABC):
    """Replaces files with changed copies. Versions share files, so each is done once."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._done: dict[str, tuple[str, int]] = {}

    @abstractmethod
    def _rewritten(self, table: str, files: Files, path: str) -> tuple[str, int]:
        """Give the path of a file's replacement, or its own, and how many rows it has lost."""

    def rewrite(self, table: str, files: F) -> F:
        for path in files.paths:
            if path in self._done:
                continue
            try:
                self._done[path] = self._rewritten(table, files, path)
            except DamagedFile:
                if files.is_input:
                    raise
                # It may hold what must go. Its record goes on naming it, so a run rebuilds it.
                self._warehouse.root.remove(path)
                self._done[path] = path, 0
        paths = [self._done[path][0] for path in files.paths]
        if paths == files.paths:
            return files.model_copy()
        rows = files.rows and files.rows - sum(self._done[path][1] for path in files.paths)
        changed = files.model_copy(update={"paths": paths, "rows": rows})
        return self._warehouse.with_checksums(changed)

    def rewrite_commits(self, is_wanted: Callable[[str, Files], object]) -> None:
        for commit in self._warehouse.history(self._warehouse.commits.last_number()):
            if (tables := self._each(commit.tables, is_wanted)) != commit.tables:
                self._warehouse.commits.replace(commit.model_copy(update={"tables": tables}))

    def rewrite_outputs(self, is_wanted: Callable[[str, Files], object]) -> None:
        for manifest in manifests(self._warehouse).values():
            if (outputs := self._each(manifest.outputs, is_wanted)) != manifest.outputs:
                replace_manifest(self._warehouse, manifest.model_copy(update={"outputs": outputs}))

    def _each(
        self, tables: dict[str, F], is_wanted: Callable[[str, Files], object]
    ) -> dict[str, F]:
        return {n: self.rewrite(n, f) if is_wanted(n, f) else f for n, f in tables.items()}


class Sieve(Rewriter):
    """Rewrites files without the rows that meet a condition on one column."""

    def __init__(self, warehouse: Warehouse, column: str, unwanted: pc.Expression) -> None:
        super().__init__(warehouse)
        self.removed = 0
        self._column, self._unwanted = column, unwanted

    def _rewritten(self, table: str, files: Files, path: str) -> tuple[str, int]:
        batches = read_file(self._warehouse, files, path, [self._column])
        count = sum(len(batch.filter(self._unwanted)) for batch in batches)
        if not count:
            return path, 0
        wanted = ~self._unwanted | pc.field(self._column).is_null()
        self.removed += count
        kept = (batch.filter(wanted) for batch in read_file(self._warehouse, files, path))
        return write_file(self._warehouse, table, kept), count


def read_file(
    warehouse: Warehouse, files: Files, path: str, columns: list[str] | None = None
) -> Iterator[pa.Table]:
    """Stream one of the files, with the columns that it was written with."""
    with warehouse.open(files, path) as file:
        for batch in pq.ParquetFile(file).iter_batches(BATCH_ROWS, columns=columns):
            yield pa.Table.from_batches([batch])


def write_file(warehouse: Warehouse, table: str, batches: Iterator[pa.Table]) -> str:
    """Write one batch or more as a new file of a table, and give its path."""
    path, first = f"{warehouse.new_data(table)}/part-00000.parquet", next(batches)
    with warehouse.root.writing(path) as file, pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(batch)
    return path


def manifests(warehouse: Warehouse) -> dict[str, Manifest]:
    """Give every finished job by its version id. One whose manifest is damaged is left out."""
    folder = warehouse.root / "manifests"
    names = (f"{job}/{name}" for job in folder.names() for name in folder.names(job))
    found = {}
    for name in names:
        with suppress(DamagedFile):
            found[name.removesuffix(".json")] = sealed.read(folder, name, Manifest)
    return found


def replace_manifest(warehouse: Warehouse, manifest: Manifest) -> None:
    warehouse.locks.check()
    content = sealed.encode(manifest)
    warehouse.root.write(f"manifests/{manifest.job}/{manifest.key}.json", content)


def remove_manifests(warehouse: Warehouse, ids: Collection[str]) -> None:
    """Where one is a table's latest, the current release's version takes its place."""
    warehouse.locks.check()
    current = warehouse.releases.last()
    published = current.tables if current else {}
    for table, version_id in warehouse.latest().items():
        if version_id in ids and table in published:
            warehouse.mark_latest(warehouse.version(table, published[table]))
        elif version_id in ids:
            warehouse.root.remove(f"latest/{table}")
    for version_id in ids:
        warehouse.root.remove(f"manifests/{version_id}.json")


def readers(warehouse: Warehouse) -> Iterator[str]:
    """Give the readers of each stored file."""
    owners = {p: files for files in _named(warehouse) if files.reader_column for p in files.paths}
    for path, files in owners.items():
        # The rewrite that follows deals with a damaged file.
        with suppress(DamagedFile), warehouse.open(files, path) as file:
            yield from pq.ParquetFile(file).read(["user_id"])[0].unique().drop_null().to_pylist()


def sweep(warehouse: Warehouse, staging: bool) -> None:
    """Remove all that no record names: replaced files, and whatever a killed process left."""
    root = warehouse.root
    # Listed before the records are read. If this process stalls and loses its lock, what others
    # write meanwhile is then never among them.
    numbers, files = set(warehouse.commits.numbers()), root.sizes("data").keys()
    folders = {f"data/{t}/{name}" for t in root.names("data") for name in root.names(f"data/{t}")}
    commits = warehouse.history(warehouse.commits.last_number())
    paths = {path for named in _named(warehouse) for path in named.paths}
    checksums = {"{}/.{}.crc".format(*path.rsplit("/", 1)) for path in paths}
    warehouse.locks.check()
    root.remove("staging" if staging else "staging/ingest")
    for number in numbers - {commit.number for commit in commits}:
        warehouse.commits.remove(number)
    unused = folders - {path.rpartition("/")[0] for path in paths}
    strays = (f for f in files - paths - checksums if "/".join(f.split("/")[:3]) not in unused)
    for name in [*unused, *strays]:
        root.remove(name)
    warehouse.locks.sweep()


def _named(warehouse: Warehouse) -> list[Files]:
    commits = warehouse.history(warehouse.commits.last_number())
    return [
        *(files for commit in commits for files in commit.tables.values()),
        *(files for job in manifests(warehouse).values() for files in job.outputs.values()),
    ]
