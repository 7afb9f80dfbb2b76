"""`newsmill.evaluate`, on a kept warehouse that was refreshed after its evaluation."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import newsmill
from newsmill.warehouse.store import Warehouse
from small_site import command, publish_again


def extracted(name, folder):
    with tarfile.open(Path(__file__).parents[1] / f"warehouse/format-{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "warehouse"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return extracted("2", tmp_path_factory.mktemp("kept"))


def popularity(request):
    return request.signals["popularity"]


def figures(metrics, model):
    rows = metrics[metrics["model"] == model]
    assert len(rows)
    return rows.drop(columns="model").reset_index(drop=True)


def test_it_gives_the_rows_of_metrics_and_then_its_own_without_writing_or_printing(site, capfd):
    def files():
        return {path: path.stat().st_mtime_ns for path in site.rglob("*")}

    stored, before = newsmill.open(site).table("metrics"), files()
    # These names only begin as built-in ones do.
    scorers = {"signals": lambda r: [0] * len(r.article_ids), "most read here": popularity}
    metrics = newsmill.evaluate(site, scorers=scorers)
    # A reader was forgotten after the run, so the figures are not the stored ones.
    figureless = (rows.assign(value=0, low=0, high=0) for rows in (metrics[: len(stored)], stored))
    pd.testing.assert_frame_equal(*figureless)
    assert metrics.dtypes.equals(stored.dtypes)
    assert set(metrics["model"][len(stored) :]) == set(scorers)
    reach = metrics[metrics["metric"] == "reach"].groupby("model")["value"].max()
    assert (reach["signals"], reach["most read here"]) == (0, 1)
    assert files() == before
    assert capfd.readouterr() == ("", "")


def test_a_function_that_orders_as_a_baseline_does_gets_its_figures(site):
    def wide(request):
        return popularity(request).astype(float)

    scorers = {
        "same": popularity,
        "negative": lambda request: wide(request) - 5,
        "tiny": lambda request: wide(request) * 1e-30,
        "huge": lambda request: (float(score) * 1e30 for score in popularity(request)),
        "by id": lambda request: pd.Series(popularity(request), request.article_ids).sort_values(),
    }
    fresh = {"fresh": lambda request: request.signals["freshness"]}
    metrics = newsmill.evaluate(site, scorers | fresh)
    for name in scorers:
        pd.testing.assert_frame_equal(
            figures(metrics, name), figures(metrics, "signal: popularity")
        )
    pd.testing.assert_frame_equal(figures(metrics, "fresh"), figures(metrics, "newest"))


def test_a_function_cannot_change_what_another_sees(site):
    def careless(request):
        request.history.clear()
        request.signals["popularity"] *= -1
        return popularity(request)

    lengths = []
    scorers = {
        "careless": careless,
        "next": lambda r: lengths.append(len(r.history)) or popularity(r),
    }
    metrics = newsmill.evaluate(site, scorers)
    pd.testing.assert_frame_equal(figures(metrics, "next"), figures(metrics, "signal: popularity"))
    assert any(lengths)


def test_it_works_after_a_clean_and_never_names_a_forgotten_reader(site, tmp_path, capsys):
    def asked():
        users = set()
        newsmill.evaluate(copy, {"mine": lambda r: users.add(r.user_id) or popularity(r)})
        return users

    copy = shutil.copytree(site, tmp_path / "w")
    reader = min(asked())
    for words in (["forget", reader], ["clean", "--keep", "1"]):
        assert command(capsys, *words, "-w", copy)[0] == 0
    assert reader not in (users := asked())
    assert users


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda r: popularity(r)[1:], r"returned \d+ scores for \d+ articles, for reader \w+ at"),
        (lambda r: popularity(r) * np.nan, r"returned NaN for article a\d+, for reader"),
        (lambda r: [None] * len(r.article_ids), "returned NaN"),
        (lambda r: None, "returned no list of numbers"),
        (lambda r: ["7"] * len(r.article_ids), "returned no list of numbers"),
        (lambda r: dict.fromkeys(r.article_ids, 1), "returned no list of numbers"),
        (lambda r: r.article_ids.reverse() or popularity(r), "changed request.article_ids"),
        (3, "is of type int"),
    ],
)
def test_a_faulty_scorer_is_named(site, function, message):
    with pytest.raises(newsmill.InputError, match=rf"scorers\['mine'\] {message}"):
        newsmill.evaluate(site, {"mine": function})


def test_a_functions_own_error_comes_through_and_names_the_request(site):
    with pytest.raises(KeyError, match=r"Raised by scorers\['mine'\] for reader"):
        newsmill.evaluate(site, {"mine": lambda request: request.signals["luck"]})


def test_a_built_in_models_name_is_refused(site):
    for name in {*newsmill.open(site).table("metrics")["model"], "most read 1h"}:
        with pytest.raises(newsmill.InputError, match="a built-in model's"):
            newsmill.evaluate(site, {name: popularity})


def test_a_release_that_cannot_be_replayed_says_why(site, tmp_path):
    def refuses(warehouse, message):
        with pytest.raises(newsmill.InputError, match=f"{message}.*newsmill run"):
            newsmill.evaluate(warehouse, {"mine": popularity})

    refuses(extracted("1-served", tmp_path), "replay tables of an earlier newsmill")
    copy = shutil.copytree(site, tmp_path / "w")
    shutil.rmtree(copy / "data/replay_reads")
    refuses(copy, "no longer has the tables of its replay.*replay_reads")
    publish_again(Warehouse(copy), tables={}, off={"metrics": "holdout.hours is 0"})
    refuses(copy, "was not evaluated.*holdout.hours is 0")
