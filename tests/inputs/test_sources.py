import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from newsmill.errors import InputError
from newsmill.inputs.files import sources
from newsmill.inputs.settings import InputSettings


def test_a_folder_is_walked_in_order_without_bookkeeping_files(tmp_path):
    for name in ["b.csv", "a/_day.csv", "_SUCCESS", ".b.csv.crc", ".git/x", "_temporary/0/part"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    (tmp_path / "a/circle").symlink_to(tmp_path)
    found = [source.path for source in sources.find(str(tmp_path))]
    assert found == [f"{tmp_path}/a/_day.csv", f"{tmp_path}/b.csv"]


def test_a_name_with_brackets_is_a_file_before_it_is_a_glob(tmp_path):
    for name in ["day[1].csv", "day1.csv"]:
        (tmp_path / name).write_text("x")
    assert [s.path for s in sources.find(f"{tmp_path}/day[1].csv")] == [f"{tmp_path}/day[1].csv"]
    assert len(sources.find(f"{tmp_path}/**/*.csv")) == 2


@pytest.mark.parametrize(
    ("argument", "cause"),
    [("{}/missing", "no such file"), ("{}", "holds no files"), ("gs://bucket/key", "not supp")],
)
def test_an_argument_without_files_is_refused(tmp_path, argument, cause):
    with pytest.raises(InputError, match=cause):
        sources.find(argument.format(tmp_path))


def test_files_that_are_still_being_written_are_passed_over(tmp_path):
    for name in ("a.csv", "b.csv.tmp", "c.TMP", "d.csv._COPYING_", "e.tmp.csv"):
        (tmp_path / name).touch()
    for argument in (tmp_path, tmp_path / "*"):
        found = [source.path for source in sources.find(str(argument))]
        assert found == [str(tmp_path / "a.csv"), str(tmp_path / "e.tmp.csv")]


def test_the_digest_depends_on_content_alone(tmp_path):
    for name, text in {"a": "same", "b": "same", "c": "other"}.items():
        (tmp_path / name).write_text(text)
    a, b, c = map(sources.digest, sources.find(str(tmp_path)))
    assert a == b != c


def test_the_pieces_of_a_parquet_file_hold_each_row_once(tmp_path, read, monkeypatch):
    monkeypatch.setattr(sources, "PIECE_BYTES", 2000)
    users = [None if n == 77 else n for n in range(100)]
    table = pa.table({"user": users, "item": range(100), "ts": [1741000000] * 100})
    pq.write_table(table, tmp_path / "log", row_group_size=7)
    assert 1 < len(sources.split(sources.find(str(tmp_path))[0])) < 15
    found = read(tmp_path / "log", "clicks")
    assert [int(click["user_id"]) for click in found.clicks] == [n for n in range(100) if n != 77]
    assert found.reasons == {"row 78": "user_id is empty"}


def test_a_broken_large_file_is_one_piece_and_one_reject(read, monkeypatch):
    monkeypatch.setattr(sources, "PIECE_BYTES", 10)
    (reject,) = read(b"PAR1" + bytes(100), "clicks").rejects
    assert "cut short" in reject["reason"]


@pytest.mark.parametrize(
    "values", [{"timezone": "Berlin"}, {"encoding": "zip"}, {"log_columns": {"reader": "x"}}]
)
def test_unusable_settings_are_refused(values):
    with pytest.raises(ValidationError):
        InputSettings(**values)
