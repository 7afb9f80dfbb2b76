"""The changes that only `clean` and `forget` make, while they have the warehouse to themselves.

New files are written first, then the record that names them, and what no record names goes last.
So each may be killed at any point, and run again.
"""

from collections.abc import Collection, Iterator
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from newsmill.warehouse import sealed
from newsmill.warehouse.records import Files, Manifest
from newsmill.warehouse.store import Warehouse

F = TypeVar("F", bound=Files)
BATCH_ROWS = 262_144


class Sieve:
    """Rewrites files without the rows that meet a condition on one column."""

    def __init__(self, warehouse: Warehouse, column: str, unwanted: pc.Expression) -> None:
        self.removed = 0
        self._warehouse, self._column, self._unwanted = warehouse, column, unwanted
        # Versions share files.
        self._done: dict[str, tuple[str, int]] = {}

    def sift(self, table: str, files: F) -> F:
        for path in files.paths:
            if path not in self._done:
                self._done[path] = self._rewritten(table, files, path)
        results = [self._done[path] for path in files.paths]
        rows = (files.rows or 0) - sum(removed for _, removed in results)
        changes = {"paths": [path for path, _ in results], "rows": rows}
        is_same = changes["paths"] == files.paths
        return (
            files if is_same else self._warehouse.with_checksums(files.model_copy(update=changes))
        )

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
    """Give every finished job by its version id."""
    folder = warehouse.root / "manifests"
    names = (f"{job}/{name}" for job in folder.names() for name in folder.names(job))
    return {name.removesuffix(".json"): sealed.read(folder, name, Manifest) for name in names}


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
        with warehouse.open(files, path) as file:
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
