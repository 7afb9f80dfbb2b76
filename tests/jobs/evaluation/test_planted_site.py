"""A site with two tastes, which the blend must find and "most read" can't."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import newsmill
from newsmill.cli.app import main
from newsmill.jobs import registry
from newsmill.jobs.evaluation.learning import blend as learn
from newsmill.jobs.evaluation.scoreboard import evaluation
from newsmill.pipeline.refreshing import trained_tables
from newsmill.ranking.blend import from_arrays
from newsmill.releases.gate import Gate
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View
from small_site import analysis, copy_of, planted, session_of

START = datetime(2025, 3, 1, tzinfo=UTC)
UNTIL = START + timedelta(hours=60)
SETTINGS = {
    "plsi.classes": 4,
    "plsi.iterations": 4,
    "pace.half_life_hours": 8,
    "blend.moments": 20,
    "blend.trees": 30,
    "evaluation.moments": 8,
}


@pytest.fixture(scope="module")
def log():
    """Three articles come out each hour. Readers mostly choose those of their own parity."""
    rng, rows = np.random.default_rng(1), []
    for number, hours in enumerate(np.sort(rng.uniform(0, 63, 5000))):
        user, shown = rng.integers(300), int(hours * 3) + rng.choice(36, 8, replace=False)
        odds = np.where(shown % 2 == user % 2, 20, 1)
        chosen, at = rng.choice(shown, p=odds / odds.sum()), START + timedelta(hours=hours)
        rows += [(number, f"u{user}", at, f"a{id}", id == chosen) for id in shown]
    return pd.DataFrame(rows, columns=["impression_id", "user_id", "time", "article_id", "clicked"])


@pytest.fixture(scope="module")
def site(log, spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    log[log["time"] < UNTIL].to_parquet(folder / "log.parquet")
    given = {"impressions": folder / "log.parquet", "until": UNTIL, "settings": SETTINGS}
    newsmill.run(folder / "w", **given, quiet=True)
    return folder / "w"


def command(site, *words, settings=None):
    chosen = [f"--set={name}={value}" for name, value in (settings or {}).items()]
    try:
        main([*map(str, words), "-w", str(site), *chosen])
    except SystemExit as stop:
        return stop.code
    return 0


def test_the_blend_beats_most_read_in_every_protocol(site):
    metrics = newsmill.open(site).table("metrics").set_index(["protocol", "metric", "model"])
    for headline in [("lists", "ndcg@10"), ("next click", "ndcg@10"), ("impressions", "auc")]:
        rows = metrics.sort_index().loc[headline]
        assert rows["value"]["blend"] > rows["high"]["most read"]
        assert {"newest", "reader to reader", "signal: plsi"} < set(rows.index)
        assert "signal: similarity" not in rows.index


def test_an_own_scorer_sees_just_the_earlier_clicks_and_finds_the_planted_taste(site, log):
    def taste(request):
        seen.append((request.user_id, request.time, request.history, request.history_times))
        odd = sum(int(id[1:]) % 2 - 0.5 for id in request.history)
        return [odd * (int(id[1:]) % 2) for id in request.article_ids]

    seen, stored = [], newsmill.open(site).table("metrics")
    metrics = newsmill.evaluate(site, {"taste": taste, "copy": lambda r: r.signals["plsi"]})
    pd.testing.assert_frame_equal(metrics[: len(stored)], stored)
    values = metrics.set_index(["model", "protocol", "metric"])["value"].sort_index()
    assert values["taste", "impressions", "auc"] > 0.7
    pd.testing.assert_series_equal(values["copy"], values["signal: plsi"])

    clicks = log[log["clicked"]].drop_duplicates(["user_id", "article_id"])
    clicks = clicks.set_index("time").groupby("user_id")["article_id"]
    for user, time, history, times in seen[::10]:
        earlier = (own := clicks.get_group(user))[own.index < time]
        assert (history, list(times)) == (list(earlier), list(earlier.index))


def test_the_report_of_the_run_is_written(site):
    assert "most read" in (site / "reports/run-1.html").read_text()


def test_entities_are_learned_from_and_stories_only_cap_the_lists(site, log, tmp_path):
    warehouse, ids = copy_of(Warehouse(site), tmp_path), log["article_id"].unique()
    entities = {id: {"Earth": 1, ["Even", "Odd"][int(id[1:]) % 2]: 0.5} for id in ids}
    tables = planted(warehouse, *analysis(entities, {id: f"s{int(id[1:]) % 2}" for id in ids}))
    release, (run_session, run) = warehouse.releases.get(1), session_of(warehouse)
    kept = trained_tables([job for job in registry.RELEASED if job is not learn], release) | tables
    built = run_session.build(run, [evaluation], kept).built

    metrics = warehouse.read_table(built["metrics"]).to_pandas()
    values = metrics.set_index(["protocol", "metric", "model"])["value"]
    # Readers choose their own parity 20 to 1, and half of the other articles have it too.
    assert values["impressions", "auc", "signal: entities"] > 0.7
    assert "entities" in from_arrays(warehouse.read_model(built["blend"]))["lists"].features
    assert "stories" not in warehouse.manifest(*built["blend"].id.split("/")).inputs
    uncapped = View(warehouse, release).read("metrics").to_pandas()
    before = uncapped.set_index(["protocol", "metric", "model"])["value"]
    personal = "lists", "ndcg@10", "signal: covisits"
    assert values[personal] != before[personal]

    # The gate caps the lists of models that came without stories too.
    newer = {name: version.id for name, version in built.items()}
    draft = release.model_copy(update={"tables": release.tables | newer})
    keeper = Gate(warehouse, run_session.settings, lambda: run_session.spark, run_session.watcher)
    rival = keeper._replayed(run, release, draft).to_pandas().set_index(["model", "metric"])
    ours = warehouse.read_table(built["moment_metrics"]).to_pandas().set_index(["model", "metric"])
    newest = [sums["total"].sort_index()["newest", "ndcg@10"].sum() for sums in (rival, ours)]
    assert newest[0] == pytest.approx(newest[1])


def test_the_sums_for_paired_intervals_add_up_to_every_metric(site):
    results, keys = newsmill.open(site), ["protocol", "model", "metric"]
    expected = results.table("metrics").set_index(keys)["value"]
    for _, rows in results.table("group_metrics").groupby("grouping"):
        sums = rows.groupby(keys)[["total", "requests"]].sum().loc[expected.index]
        assert list(sums["total"] / sums["requests"]) == pytest.approx(list(expected))
    run = results.runs().iloc[0]
    assert run["impressions auc"] == expected["impressions", "blend", "auc"]
    assert run["metrics"]["lists/most read/mrr"] == expected["lists", "most read", "mrr"]


def ranked(site, rows, folder):
    rows.to_parquet(folder / "shown.parquet")
    out = folder / "scores.parquet"
    assert command(site, "rank", "--impressions", folder / "shown.parquet", "--out", out) == 0
    return pd.read_parquet(out).set_index(["impression_id", "article_id"])["score"].sort_index()


def test_rank_scores_every_shown_article_without_its_own_or_later_labels(site, log, tmp_path):
    later = log[log["time"] >= UNTIL].astype({"impression_id": str})
    files = sorted(site.rglob("*"))
    whole = ranked(site, later, tmp_path)
    scored = later.join(whole, on=["impression_id", "article_id"])
    assert len(whole) == len(later)
    assert scored["score"][scored["clicked"]].mean() > scored["score"].mean()
    part = later.iloc[:800].copy()
    part.loc[part.index[-8:], "clicked"] ^= True
    again = ranked(site, part, tmp_path)
    np.testing.assert_allclose(again, whole[again.index], atol=1e-5)
    assert sorted(site.rglob("*")) == files


def test_rank_uses_no_stored_label_of_an_impression_that_it_is_given_again(site, log, tmp_path):
    first = log[log["impression_id"] == 0]
    assert ranked(site, first, tmp_path).nunique() == 1


def test_rank_refuses_a_file_without_impressions(site, tmp_path, capsys):
    (tmp_path / "empty.csv").touch()
    out = tmp_path / "scores.csv"
    assert command(site, "rank", "--impressions", tmp_path / "empty.csv", "--out", out) == 2
    assert "empty.csv has no impressions" in capsys.readouterr().err


def test_the_gate_holds_a_worse_run_back_until_it_is_forced(site, capsys):
    blind = {
        f"weights.{name}": 0
        for name in ("covisits", "covisit_lift", "minhash", "plsi", "click_rate")
    }
    worse = {**SETTINGS, **blind, "blend.kind": "fixed"}
    assert command(site, "run", "--until", UNTIL.isoformat(), settings=worse) == 3
    assert "against the current release" in capsys.readouterr().err
    assert Warehouse(site).releases.last_number() == 1
    assert command(site, "run", "--until", UNTIL.isoformat(), "--force", settings=worse) == 0
    assert any(check.passed is False for check in Warehouse(site).releases.get(2).checks)


def test_a_refresh_applies_a_new_rule_without_training(site):
    top = newsmill.open(site).table("trending")["article_id"][0]
    assert command(site, "refresh", settings={"rules.blocked_ids": f'["{top}"]'}) == 0
    results = newsmill.open(site)
    other = next(id for id in results.table("trending")["article_id"] if id != top)
    for listed in (
        results.table("trending"),
        results.table("recommendations"),
        results.similar(other, k=99),
    ):
        assert top not in set(listed["article_id"])
