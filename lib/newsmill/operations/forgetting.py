"""Removing readers from every stored version. The caller has the warehouse to itself."""

from collections.abc import Collection, Sequence

import pyarrow.compute as pc

from newsmill import report
from newsmill.operations.models import last_of_each
from newsmill.operations.served import blank_readers
from newsmill.warehouse import upkeep
from newsmill.warehouse.forgotten import digest
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.upkeep import F, Sieve


def pending_readers(warehouse: Warehouse, given: Sequence[str]) -> list[str]:
    """Add the readers of an earlier `forget` that never ended, of whom only digests are known."""
    others = set(warehouse.forgotten.pending()) - set(map(digest, given))
    found = {user for user in upkeep.readers(warehouse) if digest(user) in others} if others else ()
    return [*given, *found]


def erase(warehouse: Warehouse, users: Sequence[str]) -> int:
    """Rewrite each file that has rows of these readers, and count the rows."""
    # First, since the rows are what leads a later try to the readers' ids.
    shown = _remove_reports(warehouse, users)
    # By digest, since a reader of an earlier `forget` may be in the server's log alone.
    lines = blank_readers(warehouse, {*map(digest, users), *warehouse.forgotten.pending()})
    sieve = Sieve(warehouse, "user_id", pc.field("user_id").isin(users))

    def sifted(tables: dict[str, F]) -> dict[str, F]:
        return {name: sieve.sift(name, f) if f.reader_column else f for name, f in tables.items()}

    for commit in warehouse.history(warehouse.commits.last_number()) if users else ():
        if (tables := sifted(commit.tables)) != commit.tables:
            warehouse.commits.replace(commit.model_copy(update={"tables": tables}))
    for manifest in upkeep.manifests(warehouse).values() if users else ():
        if (outputs := sifted(manifest.outputs)) != manifest.outputs:
            upkeep.replace_manifest(warehouse, manifest.model_copy(update={"outputs": outputs}))
    upkeep.sweep(warehouse, staging=True)
    for release in last_of_each(warehouse):
        if release.trained_run in shown:
            report.write(warehouse, release, published=True)
    return sieve.removed + lines


def _remove_reports(warehouse: Warehouse, users: Sequence[str]) -> Collection[int]:
    """A report shows a few sample readers. Give the runs whose reports did."""
    runs = []
    for run in warehouse.runs.numbers():
        path = warehouse.report(run)
        page = warehouse.root.read(path) if warehouse.root.exists(path) else b""
        if page and any(report.shows_reader(page, user) for user in users):
            warehouse.root.remove(path)
            runs.append(run)
    return runs
