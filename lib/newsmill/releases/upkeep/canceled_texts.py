"""Removes cancelled articles' texts from every file. The caller holds the exclusive lock.

All other copies of a text derive from `article_versions`, so that table is rewritten last. A text
that remains there shows that work is left, so an interrupted `clean` resumes correctly.
"""

from collections.abc import Callable, Collection
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.models.analysis import indexing
from newsmill.releases import report
from newsmill.releases.upkeep.served import blank_texts
from newsmill.warehouse import databases, upkeep
from newsmill.warehouse.among import Among
from newsmill.warehouse.decisions.canceled import BLANKED, DROPPED, TEXT_LISTS, without_texts
from newsmill.warehouse.decisions.public_view import READERS_LISTS
from newsmill.warehouse.decisions.reasons import shortened, without_names
from newsmill.warehouse.decisions.rules import TEXT_FIELDS
from newsmill.warehouse.decisions.standings import Standings
from newsmill.warehouse.records import Files
from newsmill.warehouse.schemas import ARTICLE_VERSIONS, SEARCH_INDEX, SUPPLIED_VECTORS, TEXT
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.upkeep import Rewriter

# Replaces a text. It isn't null, since a version with a text outranks versions without.
PLACEHOLDER = " "

Edit = Callable[[str, pa.Table], pa.Table]


def remove(warehouse: Warehouse) -> int:
    """Remove the texts, and count their articles. `upkeep.sweep` deletes the replaced files."""
    canceled = _canceled(warehouse)
    if not len(canceled):
        return 0
    # Vectors may come for an article without a text, or after its text was removed.
    vectors = _Tables(warehouse, lambda table, rows: without_texts(table, rows, canceled))
    vectors.rewrite_commits(lambda name, _: name == SUPPLIED_VECTORS.name)
    ids, headlines = _with_text(warehouse, canceled)
    if ids:
        _remove_stored(warehouse, pa.array(ids, TEXT), headlines)
    posted = blank_texts(warehouse, set(canceled.to_pylist()), _without_text)
    return len(ids | posted)


def _canceled(warehouse: Warehouse) -> pa.Array:
    """A fetched cancellation doesn't count if a version that no release has yet is another's."""
    standings = Standings(warehouse, warehouse.releases.last())
    if len(canceled := standings.canceled()):
        versions = warehouse.input_version(ARTICLE_VERSIONS.name, warehouse.commits.last_number())
        batches = warehouse.batches(versions, among=Among("article_id", canceled))
        standings.post(row for batch in batches for row in batch.to_pylist())
    return standings.canceled()


def _with_text(warehouse: Warehouse, canceled: pa.Array) -> tuple[set[str], set[str]]:
    """Return those of the articles whose versions still have a text, and all their headlines."""
    versions = warehouse.input_version(ARTICLE_VERSIONS.name, warehouse.commits.last_number())
    fields, ids, headlines = ["article_id", *TEXT_FIELDS, *TEXT_LISTS], set(), set()
    for batch in warehouse.batches(versions, fields, Among("article_id", canceled)):
        for row in batch.to_pylist():
            if row != _without_text(row):
                ids.add(row["article_id"])
                headlines.add(row["headline"])
    return ids, headlines - {None, "", PLACEHOLDER}


def _without_text(version: dict) -> dict:
    """Return a row of `article_versions`, or a posted article, without its texts."""
    texts = {field: PLACEHOLDER for field in TEXT_FIELDS if version.get(field)}
    return version | texts | {field: [] for field in TEXT_LISTS if version.get(field)}


def _remove_stored(warehouse: Warehouse, ids: pa.Array, headlines: set[str]) -> None:
    _rewrite_reports(warehouse, headlines)
    for name in warehouse.root.sizes("staging"):
        # A job that resumes needs only its checkpoint, which holds weights.
        if not name.endswith(".npz"):
            warehouse.root.remove(name)
    quoted = set(map(shortened, headlines))

    def reworded(_: str, rows: pa.Table) -> pa.Table:
        reasons = without_names(rows["reason"], quoted, lambda named: np.zeros(len(named), bool))
        return rows.set_column(rows.schema.get_field_index("reason"), "reason", reasons)

    def text_removed(_: str, rows: pa.Table) -> pa.Table:
        is_canceled = pc.is_in(rows["article_id"], ids)
        changed = list(map(_without_text, rows.filter(is_canceled).to_pylist()))
        places = np.argsort(np.argsort(is_canceled.to_numpy(), kind="stable"))
        others = rows.filter(pc.invert(is_canceled))
        return pa.concat_tables([others, pa.Table.from_pylist(changed, rows.schema)]).take(places)

    def rows_removed(_: str, rows: pa.Table) -> pa.Table:
        has_articles = "article_id" in rows.column_names
        return rows.filter(pc.invert(pc.is_in(rows["article_id"], ids))) if has_articles else rows

    _Tables(warehouse, rows_removed).rewrite_outputs(lambda _, files: files.plugin_texts)
    # Rewrite reasons before `articles`: until then, its headlines are needed to hide them on read.
    _Tables(warehouse, reworded).rewrite_outputs(lambda name, _: name in READERS_LISTS)
    _Indexes(warehouse, ids.to_pylist()).rewrite_outputs(lambda name, _: name == SEARCH_INDEX.name)
    derived = _Tables(warehouse, lambda table, rows: without_texts(table, rows, ids))
    derived.rewrite_outputs(lambda name, _: name in (*BLANKED, *DROPPED))
    _Tables(warehouse, text_removed).rewrite_commits(lambda name, _: name == ARTICLE_VERSIONS.name)


def _rewrite_reports(warehouse: Warehouse, headlines: Collection[str]) -> None:
    folder = warehouse.root / "reports"
    for name in folder.names():
        page = folder.read(name).decode()
        if (changed := report.without_headlines(page, headlines)) != page:
            folder.write(name, changed.encode())


class _Tables(Rewriter):
    """Rewrites the Parquet files in which an edit changes any row."""

    def __init__(self, warehouse: Warehouse, edit: Edit) -> None:
        super().__init__(warehouse)
        self._edit = edit

    def _rewritten(self, table: str, files: Files, path: str) -> tuple[str, int]:
        is_changed, lost = False, 0
        for rows in upkeep.read_file(self._warehouse, files, path):
            edited = self._edit(table, rows)
            is_changed, lost = is_changed or edited != rows, lost + len(rows) - len(edited)
        if not is_changed:
            return path, 0
        batches = (self._edit(table, b) for b in upkeep.read_file(self._warehouse, files, path))
        return upkeep.write_file(self._warehouse, table, batches), lost


class _Indexes(Rewriter):
    """Rewrites the search index's files that contain any of the given articles."""

    def __init__(self, warehouse: Warehouse, ids: list[str]) -> None:
        super().__init__(warehouse)
        self._ids = set(ids)

    def _rewritten(self, table: str, files: Files, path: str) -> tuple[str, int]:
        root, old = (
            self._warehouse.root,
            databases.Shards(self._warehouse.root, (path,), files.checksums),
        )
        with closing(old.connect()) as index:
            held = sorted(self._ids.intersection(indexing.digests(index)))
        if not held:
            return path, 0
        new = f"{self._warehouse.new_data(table)}/{path.rpartition('/')[2]}"
        with databases.writing(root, new, old.file(0)) as index:
            indexing.update(index, ({"article_id": name, "card": None} for name in held))
        return new, 0
