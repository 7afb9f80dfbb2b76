"""Runs that tests write table by table, for what reads a release."""

from datetime import UTC, datetime
from pathlib import Path

import lxml.html
import pyarrow as pa

from newsmill.releases import report
from newsmill.warehouse.records import Manifest, Release, Run
from newsmill.warehouse.store import Warehouse

NOW = datetime(2025, 3, 10, 12, tzinfo=UTC)


class Draft:
    """A run whose tables a test writes itself, without Spark."""

    def __init__(self, folder):
        self.warehouse = Warehouse(folder, create=True)
        self.tables = {"sources": "inputs/0"}
        self._jobs = 0

    def add(self, table, rows, job=None, **recorded):
        files = self.warehouse.write_table(table, pa.Table.from_pylist(rows, table.schema))
        self.add_files(table, files, job, **recorded)

    def add_files(self, table, files, job=None, **recorded):
        self._jobs += 1
        usual = {"inputs": {}, "settings": {}, "cutoff": None, "seconds": 1, "peak_bytes": 2**30}
        manifest = Manifest(
            job=job or table.name,
            key=str(self._jobs),
            code="",
            outputs={table.name: files},
            **usual | recorded,
        )
        self.warehouse.finish(manifest)
        self.tables[table.name] = f"{manifest.job}/{manifest.key}"

    def release(self, published=True, settings=None, **fields):
        run = self.warehouse.runs.last_number() + 1
        pinned = {"commit": self.warehouse.commits.last_number(), "has_own_until": True}
        self.warehouse.runs.create(Run(number=run, until=NOW, settings=settings or {}, **pinned))
        number = self.warehouse.releases.last_number() + 1
        fields = {"synthetic": False, "off": {}, "tables": self.tables, **fields}
        release = Release(number=number, run=run, trained_run=run, until=NOW, **fields)
        if published:
            self.warehouse.releases.create(release)
        return release

    def page(self, published=True, **fields):
        """End the run, and give its report as a tree."""
        release = self.release(published, **fields)
        self.path = Path(report.write(self.warehouse, release, published))
        return lxml.html.fromstring(self.path.read_bytes())

    def text(self, part, **fields):
        return self.words(self.page(**fields).get_element_by_id(part))

    @staticmethod
    def words(element):
        return " ".join(" ".join(element.itertext()).split())
