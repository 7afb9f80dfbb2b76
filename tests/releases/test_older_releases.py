"""`Results.runs()`, and `export --release`."""

import pandas as pd
import pyarrow as pa
import pytest

import newsmill
from newsmill.warehouse.schemas import BLOCKED
from newsmill.warehouse.store import Warehouse
from small_site import command, copy_of, planted, publish_again

BEFORE_THE_CANCELLATION = 2


@pytest.fixture
def warehouse(refreshed, tmp_path):
    return copy_of(refreshed, tmp_path)


@pytest.fixture
def run(warehouse, capsys):
    return lambda *words: command(capsys, *words, "-w", warehouse.root.address)


@pytest.fixture
def older(run, tmp_path):
    def older(table):
        file = tmp_path / "out.parquet"
        status, printed = run("export", table, file, "--release", BEFORE_THE_CANCELLATION)
        assert status == 0, printed
        return pd.read_parquet(file)

    return older


def test_an_older_release_has_its_own_rows_less_what_was_cancelled_since(older):
    articles = older("articles").set_index("article_id")
    assert set(articles.index) == {f"a{number}" for number in range(1, 11)}
    assert list(articles.index[articles["body"].isna()]) == ["a1"]
    assert set(older("recommendations")["article_id"]) == set(articles.index) - {"a1"}


def test_later_takedowns_bans_and_erasures_hold_in_an_older_release(warehouse, run, older):
    assert "u3" in set(older("recommendations")["user_id"])
    assert run("withdraw", "a2")[0] == run("forget", "u3")[0] == 0
    row = {"article_id": ["a3"], "rule": ["blocked_ids"]}
    banned = planted(warehouse, (BLOCKED, pa.table(row)))
    publish_again(warehouse, tables=warehouse.releases.last().tables | banned)
    for table in ("recommendations", "trending"):
        assert set(older(table)["article_id"]) == {f"a{number}" for number in range(4, 11)}
    for table in ("recommendations", "clicks", "reads", "histories"):
        readers = set(older(table)["user_id"])
        assert "u4" in readers
        assert "u3" not in readers


def test_a_release_that_is_not_kept_is_refused(run, tmp_path):
    status, printed = run("export", "trending", tmp_path / "out.csv", "--release", 0)
    assert status == 2
    assert "has no release 0. It keeps: 1, 2, 3, 4." in printed


def test_runs_have_their_settings_and_lineage_until_clean_removes_them(warehouse, run):
    runs = newsmill.open(warehouse.root.address).runs()
    assert runs[["run", "release", "trained_run"]].values.tolist() == [
        [1, 1, 1],
        [2, 2, 1],
        [3, 4, 1],
    ]
    assert [own["plsi.classes"] for own in runs["settings"]] == [2, 2, 2]
    lineage = runs.iloc[-1]["lineage"]
    assert (lineage["story_classes"]["run"], lineage["trending"]["run"]) == (1, 3)
    assert lineage["articles"]["inputs"]["article_versions"] == "inputs/3"

    assert run("clean", "--keep", 1)[0] == 0
    assert list(newsmill.open(warehouse.root.address).runs()["run"]) == [1, 3]


def test_an_empty_warehouse_has_no_runs(tmp_path):
    Warehouse(tmp_path, create=True)
    assert list(newsmill.open(tmp_path).runs()["metrics"]) == []
