"""The product as a user meets it, on a small generated wire and an invented log."""

import csv
import json
import os
import runpy
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import newsmill
from live_site import Site, batch_lists
from newsmill.cli.app import main
from newsmill.jobs import registry
from newsmill.sections import SECTIONS
from newsmill.settings import Settings
from newsmill.warehouse.schemas import INPUTS, LABEL_FIELDS
from newsmill.warehouse.store import Warehouse
from notebook_runs import run_notebook
from small_site import copy_of

ROOT = Path(__file__).parents[1]
NOW = datetime(2025, 3, 10, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)
SMALL = ["plsi.classes=2", "plsi.iterations=12"]
# These scripts build a table that another job writes, or that is worked out when it is read.
TABLE_SCRIPTS = [
    *("histories", "article_counts", "covisits", "cluster_counts", "class_counts", "snapshot"),
    *("reader_clusters", "reader_classes", "reader_vectors"),
]


def command(capsys, *words, settings=()):
    """Give a command's exit status and all that it printed."""
    capsys.readouterr()
    try:
        main([*map(str, words), *(word for s in settings for word in ("--set", s))])
        status = 0
    except SystemExit as stop:
        status = stop.code
    return status, "".join(capsys.readouterr())


def write_log(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("user_id", "article_id", "clicked_at"), *rows])
    return path


def two_camps():
    """Readers of sport and readers of money, each with 6 of their camp's 20 stories."""
    rng = np.random.default_rng(3)
    for reader in range(80):
        camp = ("sport", "money")[reader % 2]
        for story in rng.choice(20, 6, replace=False):
            yield f"{camp}-fan-{reader}", f"{camp}-{story}", NOW - rng.uniform(0.01, 3) * HOUR
    yield "lapsed", "sport-1", NOW - 9 * 24 * HOUR


@pytest.fixture(scope="module")
def site(spark, tmp_path_factory):
    """A warehouse with clicks and no text. Tests may add later clicks, and runs."""
    folder = tmp_path_factory.mktemp("site")
    rows = [*two_camps(), ("sport-fan-0", "money-1", NOW)]
    newsmill.run(
        folder / "w",
        clicks=write_log(folder / "clicks.csv", rows),
        until=NOW,
        settings={"plsi.classes": 2, "plsi.iterations": 12},
        quiet=True,
    )
    return folder


def test_clicks_alone_give_each_active_reader_ten_unread_stories_of_their_camp(site):
    lists = newsmill.open(site / "w").table("recommendations")
    read = {(user, article) for user, article, _ in two_camps()}
    assert lists.groupby("user_id")["rank"].agg(sorted).tolist() == [list(range(1, 11))] * 80
    assert not read & set(zip(lists["user_id"], lists["article_id"], strict=True))
    # Chance gives 14 of 34. The other camp's most read of the moment may close a list.
    own = lists["user_id"].str[:5] == lists["article_id"].str[:5]
    assert own[lists["rank"] <= 5].mean() > 0.85
    assert own.mean() > 0.7
    assert lists["reason"].str.len().min() > 0


def test_a_reader_without_a_list_gets_what_is_trending_and_unread(site):
    results = newsmill.open(site / "w")
    trending = results.table("trending")["article_id"].tolist()
    assert results.recommend("stranger")["article_id"].tolist() == trending[:10]
    trending.remove("sport-1")
    assert results.recommend("lapsed", k=99)["article_id"].tolist() == trending


def test_without_text_similar_articles_are_those_read_together(site):
    similar = newsmill.open(site / "w").similar("sport-1", k=5)["article_id"]
    assert similar.str.startswith("sport").tolist() == [True] * 5


def test_running_twice_skips_every_job_and_says_what_is_off(site, capsys):
    releases = Warehouse(site / "w").releases.numbers()
    words = ["run", "--clicks", site / "clicks.csv", "--until", NOW, "-w", site / "w"]
    status, said = command(capsys, *words, settings=SMALL)
    assert status == 0
    assert "\n0 built and " in said
    assert "Switched off (no articles): article" in said
    assert Warehouse(site / "w").releases.numbers() == releases


def test_clicks_after_until_change_nothing(site, tmp_path, capsys):
    """One old click comes along, so that every job runs again and sees the new file."""
    before = newsmill.open(site / "w")
    later = [(f"sport-fan-{n}", f"late-{n % 3}", NOW + n * HOUR) for n in range(0, 80, 2)]
    log = write_log(tmp_path / "later.csv", [*later, ("lapsed", "sport-1", NOW - 8 * 24 * HOUR)])
    words = ["run", "--clicks", log, "--until", NOW, "-w", site / "w"]
    status, said = command(capsys, *words, settings=SMALL)
    assert (status, " built and 0 up to date" in said) == (0, True)
    after = newsmill.open(site / "w")
    assert len(after.table("clicks")) == len(before.table("clicks")) + 41
    for table, keys in [("recommendations", ["user_id", "rank"]), ("trending", ["rank"])]:
        old, new = (r.table(table).sort_values(keys, ignore_index=True) for r in (before, after))
        pd.testing.assert_frame_equal(new, old)


def test_a_job_is_submitted_on_its_own_and_publishes_nothing(site):
    tools = Path(sys.executable).parent
    done = subprocess.run(
        [
            tools / "spark-submit",
            ROOT / "jobs/plsi.py",
            "-w",
            site / "w",
            "--set",
            "plsi.classes=3",
        ],
        env={**os.environ, "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    results = newsmill.open(site / "w")
    assert len(results.table("story_classes", latest=True)["classes"][0]) == 3
    assert len(results.table("story_classes")["classes"][0]) == 2


def test_export_show_and_status_read_the_release(site, tmp_path, capsys):
    assert command(capsys, "-w", site / "w", "export", "trending", tmp_path / "t.csv")[0] == 0
    assert len(pd.read_csv(tmp_path / "t.csv")) == 40
    status, said = command(capsys, "show", "money-fan-1", "-w", site / "w")
    assert (status, "money-fan-1 has read 6 articles" in said) == (0, True)
    assert newsmill.open(site / "w").recommend("money-fan-1")["reason"][0] in said
    status, said = command(capsys, "status", "-w", site / "w")
    assert (status, "as of 2025-03-10 12:00:00 UTC, current" in said) == (0, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "--synthetic-users", "5"], "never mixed with real"),
        (["demo"], "holds other articles or clicks"),
        (["run", "--until", "yesterday"], "is not a time"),
        (["run", "--until", "2001-01-01"], "Nothing can be listed as of 2001-01-01"),
        (["run", "--clicks", "nowhere.csv"], "nowhere.csv"),
        (["build", "triplet"], "Did you mean triplets?"),
        (["build", "triplets"], "triplets can't be built: no articles"),
        (["export", "article_vectors", "v.csv"], "has no article_vectors: no articles"),
        (["show", "u", "--set", "lists.lenght=3"], "Did you mean lists.length?"),
    ],
)
def test_bad_usage_ends_with_status_2_and_its_cause(site, capsys, words, message):
    status, said = command(capsys, *words, "-w", site / "w")
    assert status == 2
    assert message in said


def test_an_unforeseen_failure_names_the_job_and_the_log(site, capsys, monkeypatch):
    monkeypatch.setattr("newsmill.jobs.lists.candidates.Chooser", lambda *given: 1 / 0)
    status, said = command(
        capsys, "build", "candidates", "-w", site / "w", settings=["candidates.newest=7"]
    )
    assert status == 1
    assert "candidates failed: ZeroDivisionError" in said
    assert "Traceback" not in said
    assert any("Traceback" in log.read_text() for log in (site / "w/logs").glob("*.log"))


@pytest.fixture(scope="module")
def demo(spark, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("demo") / "a warehouse"
    settings = [
        "wire.articles=500",
        "wire.days=5",
        "desks.count=20",
        "plsi.iterations=3",
        "blend.moments=20",
        "blend.min_requests=50",
        "evaluation.moments=6",
    ]
    main(["demo", "-w", str(warehouse), *(word for s in settings for word in ("--set", s))])
    return warehouse


def test_the_demo_builds_every_table_and_is_marked_synthetic(demo):
    release, defaults = Warehouse(demo).releases.last(), Settings(SECTIONS)
    unfetched = dict.fromkeys(
        ["links", "sites", "article_evidence", "quality"], "no fetched articles"
    )
    assert (set(release.tables), release.off, release.synthetic) == (
        {table for job in registry.RELEASED if job.when(defaults) for table in job.tables}
        - {"pickups", "rankers", "click_matches", "impression_matches", "readers"}
        - set(unfetched)
        | INPUTS.keys(),
        {"pickups": "no clients' articles", "readers": "no --readers"} | unfetched,
        True,
    )
    assert Warehouse(demo).input_version("clicks", 1).rows == 0
    assert list(demo.glob("logs/*/*/events.out.tfevents.*"))


def test_the_server_says_of_a_text_what_the_jobs_said_of_its_article(demo, tmp_path):
    results, warehouse = newsmill.open(demo), copy_of(Warehouse(demo), tmp_path)
    names = ("entities", "stories", "article_summaries", "sentiment")
    entities, stories, summaries, tones = (results.table(n).set_index("article_id") for n in names)
    articles = results.table("articles").query("status == 'usable' and description.isna()")
    told = articles[articles["article_id"].isin(stories.index.intersection(entities.index))].head(
        10
    )
    assert len(told) == 10
    with Site(warehouse, tmp_path) as site:
        server = site.serve()
        catalogue = server.server_state.article_index
        for row in told.itertuples():
            name, text = row.article_id, {"headline": row.headline, "language": row.language}
            own = entities.loc[[name]].set_index("entity")["score"]
            asked = text | {"text": row.body, "targets": [own.idxmax().lower()]}
            said = server.send("annotate", asked).json()
            assert {e["entity"]: e["score"] for e in said["entities"]} == pytest.approx(dict(own))
            assert said["story"] == pytest.approx(dict(stories.loc[name]))
            assert said["summary"] == summaries.loc[name, "summary"]
            assert said["sentiment"] == pytest.approx(dict(tones.loc[name]))
            assert said["topic"]["method"] == "classifier"
            assert said["relevance"][0]["target"] == own.idxmax()
            assert 0 < said["relevance"][0]["relevance"] <= 1

            server.post("articles", text | {"article_id": f"{name}-again", "body": row.body})
            first, again = (catalogue.numbers[n] for n in (name, f"{name}-again"))
            assert catalogue.stories.array[again] == catalogue.stories.array[first] >= 0


def test_the_demos_lists_beat_most_read(demo):
    metrics = newsmill.open(demo).table("metrics").set_index(["protocol", "metric", "model"])
    lists = metrics["value"].sort_index().loc["lists", "ndcg@10"]
    assert lists["blend"] > lists["most read"] > 0


@pytest.mark.parametrize("name", ["explore_a_corpus", "look_into_a_reader", "compare_models"])
def test_the_notebooks_draw_the_demo(demo, name):
    _, charts = run_notebook(name, demo)
    assert charts


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_every_table_can_be_exported(demo, tmp_path, capsys, suffix):
    read = {
        "parquet": pd.read_parquet,
        "csv": pd.read_csv,
        "jsonl": partial(pd.read_json, lines=True),
    }
    warehouse = Warehouse(demo)
    for table, version in warehouse.releases.last().tables.items():
        rows, path = warehouse.version(table, version).rows, tmp_path / f"{table}.{suffix}"
        assert command(capsys, "export", table, path, "-w", demo)[0] == (2 if rows is None else 0)
        assert rows is None or len(read[suffix](path)) == rows


def test_no_list_holds_what_is_withdrawn_read_or_a_near_duplicate(demo):
    results, until = newsmill.open(demo), Warehouse(demo).releases.last().until
    articles = results.table("articles")
    hidden = articles[(articles["status"] != "usable") | (articles["embargoed_until"] > until)]
    group = results.table("duplicates").set_index("article_id")["canonical_id"]
    assert min(len(hidden), len(group)) > 0

    def stories(table):
        groups = table["article_id"].map(group).fillna(table["article_id"])
        return list(zip(table.get("user_id", [None] * len(table)), groups, strict=True))

    lists = results.table("recommendations")
    assert len(lists) == 200
    for table in (lists, results.table("trending"), results.similar(lists["article_id"][0], k=999)):
        assert not table["article_id"].isin(hidden["article_id"]).any()
        assert len(set(stories(table))) == len(table)
    assert not set(stories(lists)) & set(stories(results.table("clicks")))


def test_the_server_gives_the_demos_lists_and_embeds_an_article_as_the_job_did(demo, tmp_path):
    results, warehouse = newsmill.open(demo), copy_of(Warehouse(demo), tmp_path)
    expected = batch_lists(warehouse)
    name = next(iter(expected.values()))[0][0]
    row = results.table("articles").set_index("article_id").loc[name]
    again = {field: row[field] for field in ("headline", "description", "body", "language")}
    again |= {field: list(row[field]) for field in LABEL_FIELDS}
    with Site(warehouse, tmp_path) as site:
        server = site.serve("--set", "exploration.share=0")
        assert server.lists(expected, warehouse.releases.last().until) == expected
        server.post("articles", again | {"article_id": "again"})
        catalogue = server.server_state.article_index
    vector = results.table("article_vectors").set_index("article_id")["vector"][name]
    assert catalogue.vectors(catalogue.numbers["again"]) == pytest.approx(vector, abs=1e-5)


def test_the_demos_lists_follow_each_desks_topics(demo):
    results = newsmill.open(demo)
    topics = results.table("articles").set_index("article_id")["categories"].str[0]
    clicks = results.table("clicks")
    read = pd.crosstab(clicks["user_id"], clicks["article_id"].map(topics), normalize="index")
    lists = results.table("recommendations")
    shares = [
        read.loc[user, topics[article]]
        for user, article in lists[["user_id", "article_id"]].to_numpy()
    ]
    at_random = (read * topics.value_counts(normalize=True)).sum(axis=1).mean()
    assert np.mean(shares) > 1.3 * at_random


def test_rank_puts_a_desks_list_above_a_stale_article_and_reports_an_unknown_one(
    demo, tmp_path, capsys
):
    results, until = newsmill.open(demo), Warehouse(demo).releases.last().until
    user, best = (
        results.table("recommendations").query("rank == 1").iloc[0][["user_id", "article_id"]]
    )
    oldest = results.table("articles").sort_values("published_at")["article_id"].iloc[0]
    shown = {"impression_id": "007", "user_id": user, "time": until, "clicked": False}
    pd.DataFrame({**shown, "article_id": [oldest, best, "unknown"]}).to_csv(
        tmp_path / "shown.csv", index=False
    )
    out = tmp_path / "scores.parquet"
    status, said = command(
        capsys, "rank", "--impressions", tmp_path / "shown.csv", "--out", out, "-w", demo
    )
    assert (status, "1 of the 3 shown articles" in said, "fixed weights" in said) == (0, True, True)
    first = pd.read_parquet(out).sort_values("score").iloc[-1]
    assert (first["impression_id"], first["article_id"]) == ("007", best)


def test_takedowns_and_drafts_of_a_small_catalogue_without_clicks(spark, tmp_path, capsys):
    def run(*articles, **inputs):
        path = tmp_path / f"{len(articles)}.jsonl"
        path.write_text("\n".join(map(json.dumps, articles)))
        return newsmill.run(tmp_path / "w", articles=path, **inputs)

    shown = tmp_path / "shown.csv"
    shown.write_text("user_id,article_id,time,clicked\nu,/news/a,2025-03-01T10:00,0\n")
    first = run(
        {"id": "a", "published_at": "2025-03-01", "category": "x"},
        {"id": "b", "published_at": "2025-03-01", "category": "x", "embargoed_until": "2025-03-02"},
        {"id": "c", "published_at": "2025-03-03", "category": "x", "status": "scheduled"},
        impressions=shown,
    )
    assert first.table("recommendations")[["user_id", "article_id"]].to_numpy().tolist() == [
        ["u", "a"]
    ]
    assert "The logs name 1 article, of which 1 is not among" in capsys.readouterr().out

    assert run({"id": "a", "status": "withheld"}, settings={"lists.length": 3}).recommend("u").empty
    assert "lists.length is 3 (was 10)" in capsys.readouterr().out


def test_logged_urls_and_clients_pickups_both_become_clicks(spark, tmp_path, capsys):
    rng = np.random.default_rng(5)
    bodies = [" ".join(f"word{n}" for n in rng.integers(5000, size=120)) for _ in range(3)]
    wire = [
        {
            "id": f"a{n}",
            "url": f"https://example.org/a{n}",
            "published_at": "2025-03-10",
            "body": body,
        }
        for n, body in enumerate(bodies)
    ]
    copy = {
        "id": "a0",
        "provider": "Gazette",
        "published_at": NOW.isoformat(),
        "body": bodies[2][:600],
    }
    for name, rows in [("wire.jsonl", wire), ("clients.jsonl", [copy])]:
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
    log = write_log(tmp_path / "log.csv", [("u", "/a1?utm_source=x", NOW), ("u", "/sport", NOW)])
    inputs = ["--articles", tmp_path / "wire.jsonl", "--published", tmp_path / "clients.jsonl"]
    status, said = command(
        capsys, "build", "clicks", *inputs, "--clicks", log, "-w", tmp_path / "w"
    )
    assert (status, "1 of 2 clicks that name a URL" in said) == (0, True)
    clicks = newsmill.open(tmp_path / "w").table("clicks", latest=True)
    assert set(zip(clicks["user_id"], clicks["article_id"], strict=True)) == {
        ("u", "a1"),
        ("u", "/sport"),
        ("Gazette", "a2"),
    }


def test_help_imports_nothing_heavy():
    code = "from newsmill.cli.app import main; main(['run', '--help'])"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True
    )
    assert "--synthetic-users" in done.stdout
    assert not [name for name in ("pyspark", "numpy", "pydantic") if name in done.stderr]


def test_every_job_has_its_script():
    scripts = {path.stem: path.read_text() for path in ROOT.glob("jobs/*.py")}
    steps = {"ingest", "publish", "refresh", "clean", "wire", "stream_statistics"}
    assert set(scripts) == {*steps, *(job.name for job in registry.JOBS), *TABLE_SCRIPTS}
    assert all(f'submit.job("{name}")' in scripts[name] for name in scripts.keys() - steps)
    assert all(map(registry.writers, TABLE_SCRIPTS))


@pytest.mark.parametrize("name", TABLE_SCRIPTS)
def test_a_script_that_is_named_for_a_table_builds_it(spark, request, tmp_path, monkeypatch, name):
    is_neural = name == "reader_vectors"
    built = request.getfixturevalue("demo" if is_neural else "trained")
    warehouse = copy_of(Warehouse(built) if is_neural else built, tmp_path)
    shutil.rmtree(tmp_path / "w/latest")
    monkeypatch.setattr(sys, "argv", [name, "-w", warehouse.root.address])
    runpy.run_path(str(ROOT / f"jobs/{name}.py"), run_name="__main__")
    assert len(newsmill.open(tmp_path / "w").table(name, latest=True))
