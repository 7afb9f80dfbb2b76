import csv
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from newsmill.errors import InputError, NewsmillError
from newsmill.warehouse import export
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.records import Version
from newsmill.warehouse.schemas import TEXT, TEXTS, TIME, Table, columns
from newsmill.warehouse.store import Warehouse

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
ROWS = [
    {
        "user_id": "-Nq3x",
        "headline": '=SUM(A1), "he" said\nZoë',
        "labels": ["a,b", "ü"],
        "at": NOON,
    },
    {"user_id": "007", "headline": None, "labels": [], "at": None},
]


def test_exactly_one_of_many_racing_writers_creates_a_file(tmp_path):
    folder = Folder(str(tmp_path))
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: folder.create("1.json", bytes([n]) * 9999), range(32)))
    assert won.count(True) == 1
    assert folder.read("1.json") == bytes([won.index(True)]) * 9999
    assert [path.name for path in tmp_path.iterdir()] == ["1.json"]


def test_objects_are_never_stored_as_pickles(tmp_path):
    with pytest.raises(TypeError, match="pickle"):
        Folder(str(tmp_path)).write_arrays("a.npz", {"ids": np.array([{}])})


def test_a_folder_with_other_content_is_not_taken_over(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="not a newsmill warehouse"):
        Warehouse(tmp_path, create=True)


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "warehouse.json").write_text('{"format": 99}')
    with pytest.raises(NewsmillError, match="format 99"):
        Warehouse(tmp_path)


@pytest.fixture
def exported(tmp_path):
    warehouse = Warehouse(tmp_path / "w", create=True)
    table = Table("t", columns(user_id=TEXT, headline=TEXT, labels=TEXTS, at=TIME))

    def write(name, rows=ROWS):
        files = warehouse.write_table(table, pa.Table.from_pylist(rows, table.schema))
        version = Version(table="t", id="job/key", **dict(files))
        export.write(tmp_path / name, warehouse.schema(version), warehouse.batches(version))
        return tmp_path / name

    return write


def test_parquet_and_json_lines_keep_every_value(exported):
    assert pq.read_table(exported("t.parquet")).to_pylist() == ROWS
    lines = [json.loads(line) for line in exported("t.jsonl").read_bytes().splitlines()]
    assert lines == [{**ROWS[0], "at": "2025-03-01T12:00:00+00:00"}, ROWS[1]]


def test_csv_keeps_a_formula_as_text_and_a_plain_id_as_it_is(exported):
    with exported("t.csv").open(encoding="utf-8", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["user_id"], second["user_id"]) == ("-Nq3x", "007")
    assert first["headline"] == "'" + ROWS[0]["headline"]
    assert json.loads(first["labels"]) == ["a,b", "ü"]
    assert datetime.fromisoformat(first["at"]) == NOON


def test_csv_keeps_a_formula_in_an_id_as_text(exported):
    assert "'-HYPERLINK(A1)" in exported("t.csv", [{"user_id": "-HYPERLINK(A1)"}]).read_text()


def test_an_input_file_that_predates_a_column_reads_it_as_null(tmp_path):
    warehouse = Warehouse(tmp_path, create=True)
    files = warehouse.write_table(
        Table("clicks", columns(user_id=TEXT)), pa.table({"user_id": ["u"]})
    )
    version = Version(table="clicks", id="inputs/1", **dict(files))
    assert warehouse.read_table(version, ["position", "user_id"]).to_pylist() == [
        {"position": None, "user_id": "u"}
    ]


def test_an_empty_table_keeps_its_header(exported):
    assert exported("t.csv", []).read_text() == '"user_id","headline","labels","at"\n'


def test_an_unknown_suffix_names_the_known_ones(exported):
    with pytest.raises(InputError, match=r"\.parquet, \.csv or \.jsonl"):
        exported("t.xlsx")
