"""Restrictions are stored with their arrival, again from a copy, and beside bad input."""

import shutil
from datetime import UTC, datetime

import pytest

from newsmill.inputs.ingest import store as ingest
from newsmill.inputs.ingest.until import default_until
from newsmill.inputs.settings import InputSettings
from newsmill.pipeline.runner import Watcher
from newsmill.warehouse.event_log.log_reader import LogWriter
from newsmill.warehouse.store import Warehouse
from served import at

HEADER = "id,title,status,updated_at\n"


@pytest.fixture
def warehouse(tmp_path):
    return Warehouse(tmp_path / "w", create=True)


@pytest.fixture
def store(warehouse, spark):
    def give(*paths):
        given = [("articles", str(path)) for path in paths]
        return ingest.store(warehouse, given, InputSettings(), lambda: spark, Watcher())

    return give


def stored(warehouse, *columns):
    version = warehouse.input_version("article_versions", warehouse.commits.last_number())
    rows = warehouse.read_table(version).sort_by(
        [("input_number", "ascending"), ("input_order", "ascending")]
    )
    return [tuple(row.values()) for row in rows.select(list(columns)).to_pylist()]


def test_a_copy_stores_the_restricted_articles_again_and_only_once(store, warehouse, tmp_path):
    wire = tmp_path / "wire"
    wire.mkdir()
    (wire / "1.csv").write_text(HEADER + "a,A,withheld,2099-01-01\nb,B,usable,2099-01-01\n")
    (wire / "2.csv").write_text(HEADER + "a,A,usable,2099-01-02\n")
    began = datetime.now(UTC)
    assert store(wire) == store(wire) == 1
    [(arrival,)] = set(stored(warehouse, "received_at"))
    assert began <= arrival <= datetime.now(UTC)
    assert warehouse.input_version("article_versions", 1, cutoff=at(0)).rows == 3

    copy = shutil.copytree(wire, tmp_path / "copy")
    (copy / "15.csv").write_text(HEADER + "c,C,usable,2099-01-02\n")
    assert store(copy) == store(copy) == 2
    assert stored(warehouse, "input_number", "article_id", "status")[3:] == [
        (2, "a", "withheld"),
        (2, "c", "usable"),
        (2, "a", "usable"),
    ]


def test_takedowns_are_stored_once_beside_bad_input(store, warehouse, spark, tmp_path):
    def store_takedowns(*paths):
        given = [str(path) for path in (tmp_path / "missing.csv", *paths)]
        return ingest.store_takedowns(warehouse, given, InputSettings(), lambda: spark)

    plain, mixed = tmp_path / "plain.csv", tmp_path / "mixed.csv"
    plain.write_text(HEADER + "b,B,usable,2025-03-01\n")
    mixed.write_text(HEADER + "a,,canceled,\nc,C,usable,\n" + "x,X,usable,never\n" * 9)
    assert store_takedowns(plain) == warehouse.commits.last_number() == 0

    writer = LogWriter(warehouse, None)
    line = {"updated_at": at(1), "sent_at": at(2), "status": "withheld"}
    writer.append("articles", [line | {"article_id": "d", "received_at": at(3)}])
    assert store_takedowns(plain, mixed) == 2
    assert store_takedowns(plain, mixed) == 0
    writer.append("articles", [line | {"article_id": "e"}])
    assert store_takedowns(plain, mixed) == 1
    assert stored(warehouse, "article_id") == [("a",), ("d",), ("e",)]
    assert stored(warehouse, "received_at")[1:] == [(at(3),), (at(2),)]

    store(plain)
    assert stored(warehouse, "article_id")[3:] == [("b",), ("d",), ("e",)]


def test_a_takedown_from_a_cut_row_goes_once_the_file_is_whole(store, warehouse, spark, tmp_path):
    (path := tmp_path / "cms.csv").write_text("id,title,status\na,A,publis")
    assert ingest.store_takedowns(warehouse, [str(path)], InputSettings(), lambda: spark) == 1
    path.write_text("id,title,status\na,A,published\n")
    store(path)
    assert stored(warehouse, "status") == [("usable",)]


def test_a_scheduled_date_is_stored_beside_bad_input(warehouse, spark, tmp_path):
    (path := tmp_path / "cms.csv").write_text("id,title,date\na,A,2150-01-01\nb,B,2025-03-01\n")
    assert ingest.store_takedowns(warehouse, [str(path)], InputSettings(), lambda: spark) == 1
    assert stored(warehouse, "article_id") == [("a",)]


def test_a_takedown_of_today_leaves_an_old_log_where_it_ends(store, warehouse, tmp_path):
    today = datetime.now(UTC)
    rows = f"a,A,usable,2025-03-01\nb,B,withheld,{today}\nc,,canceled,{today}\n"
    (path := tmp_path / "cms.csv").write_text(HEADER + rows)
    until, _ = default_until(warehouse, store(path), datetime.now(UTC))
    assert until == datetime(2025, 3, 1, 0, 0, 1, tzinfo=UTC)
