"""What a release has stored must open in every later one. keep_format.py wrote the archives."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import newsmill
from keep_format import NOW, digest, write
from live_site import Site
from newsmill.warehouse.schemas import READER_TABLES
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View
from small_site import LATER, MINUTE, command

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.gz"))
FORMATS = [path.name.removeprefix("format-").removesuffix(".tar.gz") for path in ARCHIVES]
# These have resources, the analysis, a search index and a server's log.
SERVED = ["1-served", "2"]


@pytest.fixture(params=FORMATS)
def kept(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "warehouse"


def test_every_table_is_whole_before_and_after_a_clean(kept, capsys):
    expected = json.loads(kept.with_name("expected.json").read_text())
    assert {"articles", "clicks", "article_vectors", "recommendations"} < expected.keys()
    stored = View(Warehouse(kept), Warehouse(kept).releases.last())
    for name, table in expected.items():
        assert digest(stored.read(name).to_pandas(), table["columns"]) == table["digest"]

    def shown():
        """These lack the text of the cancelled a1, which `clean` takes off the disk."""
        results = newsmill.open(kept)
        return {name: digest(results.table(name), t["columns"]) for name, t in expected.items()}

    before = shown()
    for words in (["status"], ["show", "u1"], ["clean", "--keep", "1"]):
        assert command(capsys, *words, "-w", kept)[0] == 0
        assert shown() == before


def test_its_models_still_make_lists(spark, kept, tmp_path):
    before = newsmill.open(kept).table("article_vectors").set_index("article_id")["vector"]
    clicks = [{"user_id": user, "article_id": "a2", "clicked_at": NOW} for user in ("u0", "new")]
    results = newsmill.refresh(kept, clicks=write(tmp_path / "c.jsonl", clicks), quiet=True)
    lists = results.table("recommendations")
    readers = {"new", *(f"u{number}" for number in range(1, 100))}
    assert set(lists["user_id"]) - {"early", "late"} == readers
    assert "a1" not in set(lists["article_id"])
    after = results.table("article_vectors").set_index("article_id")["vector"]
    assert after["a2"] == pytest.approx(before["a2"], abs=1e-5)


@pytest.mark.parametrize("kept", SERVED, indirect=True)
def test_it_takes_aliases_and_bounces_and_then_shuts_its_own_release_out(spark, kept, tmp_path):
    clicks = [
        {"anonymous_id": "phone", "article_id": "a2", "clicked_at": NOW, "dwell_seconds": 2},
        {"user_id": "u1", "anonymous_id": "phone", "article_id": "a4", "clicked_at": NOW},
    ]
    path = write(tmp_path / "c.jsonl", clicks)
    reads = newsmill.refresh(kept, clicks=path, until=LATER, quiet=True).table("reads")
    weights = reads.query("user_id == 'u1'").set_index("article_id")["weight"]
    assert (weights["a2"], weights["a4"], set(weights.drop("a2"))) == (0, 1, {1})
    assert json.loads((kept / "warehouse.json").read_text()) == {"format": 2}


def body(lead, letters):
    """Give a text like the archives' own."""
    return f"{lead}. It is {' '.join(f'word{letter}' for letter in letters)}."


def exported(kept, capsys):
    """Export every table that has rows, and give them."""
    warehouse, found = Warehouse(kept), {}
    stored = warehouse.releases.last().tables
    names = {n for n, version in stored.items() if warehouse.version(n, version).rows is not None}
    for name in names | set(READER_TABLES):
        path = kept.with_name(f"{name}.parquet")
        status, said = command(capsys, "export", name, path, "-w", kept)
        assert status == 0, said
        found[name] = pd.read_parquet(path)
    return found


@pytest.mark.parametrize("kept", ["1"], indirect=True)
def test_an_archive_holds_a_setting_that_was_removed(kept):
    run = Warehouse(kept).runs.get(Warehouse(kept).releases.last().run)
    assert run.settings["minhash"]["min_readers"]


def test_every_table_is_exported_before_and_after_a_refresh(spark, kept, tmp_path, capsys):
    before = exported(kept, capsys)
    # The first refresh builds the state anew, and the second adds to it.
    for user in ("first", "second"):
        clicks = [{"user_id": user, "article_id": "a2", "clicked_at": NOW}]
        newsmill.refresh(kept, clicks=write(tmp_path / f"{user}.jsonl", clicks), quiet=True)
    after = exported(kept, capsys)
    assert before.keys() - after.keys() <= {"replay_clusters"}
    for name in READER_TABLES:
        assert {*before[name]["user_id"], "first", "second"} <= set(after[name]["user_id"])
    for name, column in [("reader_vectors", "vector"), ("reader_classes", "classes")]:
        old, new = (rows[name].set_index("user_id")[column]["u1"] for rows in (before, after))
        assert new == pytest.approx(old, abs=1e-4)
    old, new = (rows["reads"].query("user_id == 'u1'") for rows in (before, after))
    assert sorted(new["article_id"]) == sorted(old["article_id"])


@pytest.mark.parametrize("minutes", [-600, 30], ids=["within its log", "after it"])
def test_it_ranks_a_shown_list(kept, tmp_path, capsys, minutes):
    """The odd readers read only the odd articles."""
    shown = [
        {"impression_id": "1", "user_id": "u1", "article_id": f"a{number}", "clicked": False}
        | {"shown_at": NOW + minutes * MINUTE}
        for number in range(2, 40)
    ]
    words = "--impressions", write(tmp_path / "shown.jsonl", shown), "--out", tmp_path / "out.csv"
    status, said = command(capsys, "rank", *words, "-w", kept)
    assert status == 0, said
    best = pd.read_csv(tmp_path / "out.csv").nlargest(5, "score")["article_id"]
    assert [int(name[1:]) % 2 for name in best] == [1] * 5


def test_it_has_related_articles_and_a_list_for_each_reader(kept):
    results = newsmill.open(kept)
    assert [int(name[1:]) % 2 for name in results.similar("a3", k=4)["article_id"]] == [1] * 4
    assert len(results.recommend("u1")) == len(results.recommend("stranger")) == 10


def test_a_server_lists_what_a_reader_has_not_read(kept, tmp_path):
    read = set(newsmill.open(kept).table("reads").query("user_id == 'u1'")["article_id"])
    with Site(Warehouse(kept), tmp_path) as site:
        listed = set(site.serve().ids("u1", k=10))
    assert (len(listed), listed & {*read, "a1"}) == (10, set())


@pytest.mark.parametrize("kept", SERVED, indirect=True)
def test_its_log_index_and_analysis_are_served(kept, tmp_path):
    stories = newsmill.open(kept).table("stories").set_index("article_id")["story_id"]
    with Site(Warehouse(kept), tmp_path) as site:
        server = site.serve()
        assert set(server.ids()) - set(server.ids("late")) >= {"a3", "a5"}
        assert server.get("/search", q="ferry")["items"][0]["article_id"] == "posted"
        found = server.get("/search", q='"bad news"', entity="Corvale", k=100)["items"]
        assert {item["article_id"] for item in found} == {f"a{n}" for n in range(3, 40, 2)}
        text = {
            "headline": "Story",
            "text": body("Brimdale has good news", "abcdefghij"),
            "language": "en",
        }
        notes = server.send("annotate", text).json()
    assert [link["entity"] for link in notes["entities"]] == ["Brimdale"]
    assert (notes["topic"]["name"], notes["story"]["story_id"]) == ("section-0", stories["a0"])
    assert notes["sentiment"]["polarity"] > 0


@pytest.mark.parametrize("kept", SERVED, indirect=True)
def test_its_log_is_taken_in_once_and_its_models_analyse_new_articles(spark, kept, tmp_path):
    wire = [
        {
            "id": "new",
            "published_at": NOW,
            "language": "en",
            "body": body("Corvale has bad news", "qrstuvwxyz"),
            "headline": "Story",
        }
    ]
    articles = write(tmp_path / "wire.jsonl", wire)
    results = newsmill.refresh(kept, articles=articles, until=LATER, quiet=True)
    reads = results.table("reads").query("user_id in ('early', 'late')")
    assert sorted(reads["article_id"]) == ["a2", "a3", "a5"]
    assert list(results.table("clicks")["user_id"]).count("early") == 1
    assert "posted" in set(results.table("articles")["article_id"])
    entities, tone, stories = (
        results.table(name).set_index("article_id") for name in ("entities", "sentiment", "stories")
    )
    assert (entities["entity"]["new"], tone["polarity"]["new"] < 0) == ("Corvale", True)
    assert stories["story_id"]["new"] == stories["story_id"]["a3"]


@pytest.mark.parametrize("kept", ["2"], indirect=True)
def test_its_aliases_and_takedowns_hold(kept, tmp_path):
    with Site(Warehouse(kept), tmp_path) as site:
        server = site.serve()
        assert sorted(server.reads("phone")) == ["a3", "a5"]
        # The eleventh read was a bounce.
        assert (server.reads("browser"), len(server.reads("u99"))) == (server.reads("u99"), 10)
        assert {"a36", "a38"} & set(server.ids()) == {"a36"}


@pytest.mark.parametrize("kept", ["2"], indirect=True)
def test_its_attributes_placements_and_pins_hold(kept, tmp_path):
    stored = newsmill.open(kept).recommend("u1", placement="letter")["article_id"].tolist()
    with Site(Warehouse(kept), tmp_path) as site:
        server = site.serve()
        live = server.ids("u1", placement="letter", k=3)
        assert server.get("/users/late")["attributes"] == ["letter:true"]
    for listed in (stored, live):
        assert (len(listed), listed[1]) == (3, "a4")
        assert not {f"a{number}" for number in range(0, 40, 3)} & set(listed)
