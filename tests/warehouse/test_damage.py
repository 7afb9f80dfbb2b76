"""No damaged file is read as other data."""

import os
import random
import re
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from damaging import HARMS, cut, first_file, flip
from drafts import Draft
from newsmill.errors import NewsmillError
from newsmill.releases.upkeep.folding import fold
from newsmill.warehouse import databases
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.integrity.checksums import BLOCK_BYTES, DataFile
from newsmill.warehouse.integrity.damage import DamagedFile
from newsmill.warehouse.records import Addition, Commit, Version
from newsmill.warehouse.schemas import CLICKS, REAL, SEARCH_INDEX, TRENDING, Model, Table, columns
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View
from small_site import command

ROWS = [{"rank": rank, "article_id": f"a{rank}", "score": 1 / rank} for rank in range(1, 200)]


@pytest.fixture
def draft(tmp_path):
    draft = Draft(tmp_path / "warehouse")
    draft.add(TRENDING, ROWS)
    draft.release()
    return draft


@pytest.fixture
def warehouse(draft):
    return draft.warehouse


def version_of(files, table="t"):
    return Version(table=table, id="job/key", **dict(files))


def trending(warehouse):
    return warehouse.version("trending", "trending/1")


def add_clicks(warehouse, user):
    rows = pa.Table.from_pylist([{"user_id": user}], CLICKS.schema)
    added = Addition(**dict(warehouse.write_table(CLICKS, rows)))
    number = warehouse.commits.last_number() + 1
    warehouse.commits.create(Commit(number=number, tables={"clicks": added}))
    return added


def add_database(warehouse):
    staging = warehouse.staging("test", "key")
    with databases.writing(staging, "file") as connection:
        connection.execute("CREATE TABLE words AS SELECT 'whole'")
    return version_of(warehouse.write_database(SEARCH_INDEX, staging, ["file"]))


def each_flip(path, count):
    for bit in random.Random(1).sample(range(path.stat().st_size * 8), count):
        flip(path, bit)
        yield
        flip(path, bit)


def test_every_flipped_bit_of_a_table_is_noticed(warehouse):
    path = first_file(warehouse, trending(warehouse))
    for _ in each_flip(path, 100):
        with pytest.raises(DamagedFile, match=f"{path} is damaged.*run rebuilds"):
            warehouse.read_table(trending(warehouse), ["score"])
    assert warehouse.read_table(trending(warehouse)).to_pylist() == ROWS


@pytest.mark.parametrize("harm", HARMS)
def test_a_model_and_a_database_name_their_damaged_file(warehouse, harm):
    model = version_of(warehouse.write_model(Model("m"), {"a": np.arange(9)}))
    database = add_database(warehouse)
    for version, read in [
        (model, warehouse.read_model),
        (database, lambda version: warehouse.read_database(version).connect()),
    ]:
        harm(first_file(warehouse, version))
        with pytest.raises(DamagedFile, match=version.paths[0]):
            read(version)


def test_a_damaged_copy_of_a_remote_database_is_fetched_again(warehouse, tmp_path, monkeypatch):
    shards = warehouse.read_database(add_database(warehouse))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(Folder, "is_local", False)
    shards.connect().close()
    (copy,) = tmp_path.glob("newsmill-*/*/*/*.sqlite")
    copy.write_bytes(copy.read_bytes().replace(b"whole", b"whale"))
    assert shards.connect().execute("SELECT * FROM words").fetchall() == [("whole",)]


def test_reading_one_column_verifies_only_its_blocks(warehouse):
    values = np.random.default_rng(0).random((2, BLOCK_BYTES // 2))
    table = Table("t", columns(a=REAL, b=REAL))
    version = version_of(warehouse.write_table(table, pa.table(list(values), ["a", "b"])))
    flip(first_file(warehouse, version), 8 * 2 * BLOCK_BYTES)
    assert (warehouse.read_table(version, ["b"])["b"].to_numpy() == values[1]).all()
    with pytest.raises(DamagedFile):
        warehouse.read_table(version, ["a"])


def test_a_file_without_a_checksum_opens_and_is_named_if_it_cannot_be_parsed(warehouse):
    older = trending(warehouse).model_copy(update={"checksums": {}})
    warehouse.verify(older)
    assert warehouse.read_table(older).to_pylist() == ROWS
    cut(first_file(warehouse, older))
    with pytest.raises(DamagedFile, match=older.paths[0]):
        warehouse.read_table(older)


def test_a_file_and_its_folders_are_synced_before_its_record_appears(draft, monkeypatch):
    synced, at_commit, link = set(), [], os.link
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "link", lambda *names: (at_commit.append(set(synced)), link(*names)))
    warehouse = draft.warehouse
    # Written as Spark does it, without a sync.
    path = Path(warehouse.root.address, folder := warehouse.new_data("clicks"), "part.parquet")
    path.parent.mkdir(parents=True)
    path.write_bytes(first_file(warehouse, trending(warehouse)).read_bytes())
    added = Addition(**dict(warehouse.describe(CLICKS, folder)))
    warehouse.commits.create(Commit(number=1, tables={"clicks": added}))
    assert {place.stat().st_ino for place in (path, *path.parents[:4])} <= at_commit[0]


@pytest.mark.parametrize("name", ["manifests/trending/1.json", "latest/trending"])
def test_a_flipped_bit_in_a_record_is_never_read_as_another_value(warehouse, name):
    warehouse.mark_latest(whole := trending(warehouse))
    findings = []
    for _ in each_flip(Path(warehouse.root.address, name), 150):
        try:
            assert View(warehouse, None).version("trending") == whole
        except DamagedFile as damage:
            findings.append(damage.address)
    assert set(findings) == {f"{warehouse.root.address}/{name}"}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("folder", ["inputs", "runs", "releases"])
def test_a_numbered_record_is_read_from_its_spare_and_restored(warehouse, capsys, folder, harm):
    add_clicks(warehouse, "u")
    path, told = Path(warehouse.root.address, folder, "00000001.json"), []
    series = [warehouse.commits, warehouse.runs, warehouse.releases]
    content, records = path.read_bytes(), [one.last() for one in series]
    harm(path)
    status, printed = command(capsys, "status", "-w", warehouse.root.address)
    assert (status, str(path) in printed) == (0, True)
    with warehouse.shared("a run", told.append):
        assert [one.last() for one in series] == records
    assert (path.read_bytes(), len(told)) == (content, 1)


def test_a_record_whose_spare_is_damaged_too_is_named(warehouse):
    for path in Path(warehouse.root.address, "releases").iterdir():
        flip(path)
    with pytest.raises(NewsmillError, match=r"releases/00000001\.json is damaged.*backup"):
        warehouse.releases.last()


def test_a_damaged_marker_is_named(warehouse):
    flip(Path(warehouse.root.address, "warehouse.json"), 0)
    with pytest.raises(DamagedFile, match=r"warehouse\.json is damaged\. Write"):
        Warehouse(warehouse.root.address)


@pytest.mark.parametrize("harm", HARMS)
def test_status_and_export_name_each_damaged_file_with_its_cure(warehouse, tmp_path, capsys, harm):
    paths = [first_file(warehouse, f) for f in (add_clicks(warehouse, "u"), trending(warehouse))]
    place = ["-w", warehouse.root.address]
    assert command(capsys, "status", *place)[0] == 0
    for path in paths:
        harm(path)
    status, printed = command(capsys, "status", *place)
    assert (status, "2 files are damaged or missing" in printed) == (1, True)
    assert re.search(f"{paths[0]} .*from a backup.*{paths[1]} .*run rebuilds", printed)
    status, printed = command(capsys, "export", "trending", tmp_path / "t.csv", *place)
    assert (status, str(paths[1]) in printed, (tmp_path / "t.csv").exists()) == (1, True, False)


def test_folding_records_checksums_and_refuses_damaged_files(warehouse):
    for user in "ab":
        add_clicks(warehouse, user)
    fold(warehouse, {2})
    folded = warehouse.input_version("clicks", 2)
    assert (len(folded.paths), list(folded.checksums)) == (1, folded.paths)
    assert warehouse.read_table(folded)["user_id"].to_pylist() == ["a", "b"]
    add_clicks(warehouse, "c")
    flip(first_file(warehouse, folded))
    with pytest.raises(DamagedFile, match="backup"):
        fold(warehouse, {3})


@pytest.mark.parametrize("is_local", [True, False])
def test_the_history_is_hashed_again_only_when_a_file_was_touched(warehouse, monkeypatch, is_local):
    added, hashed, verify = add_clicks(warehouse, "u"), Counter(), DataFile.verify
    path = first_file(warehouse, added)
    path.with_name(f".{path.name}.crc").touch()
    monkeypatch.setattr(Folder, "is_local", is_local)
    monkeypatch.setattr(DataFile, "verify", lambda f: (hashed.update([f.path]), verify(f)))

    def refresh():
        with warehouse.shared("a refresh", print):
            warehouse.verify(added)
            warehouse.verify(added)
        return hashed.total()

    assert [refresh(), refresh()] == [0, 0]
    os.utime(path, (1, 1))
    assert [refresh(), refresh()] == [1, 1]
    flip(path)
    os.utime(path, (2, 2))
    with pytest.raises(DamagedFile):
        refresh()
