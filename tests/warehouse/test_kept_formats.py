"""What a release has stored must open in every later one. keep_format.py wrote the archives."""

import json
import tarfile
from pathlib import Path

import pytest

import newsmill
from keep_format import NOW, digest, write
from live_site import Site
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View
from small_site import LATER, command

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.gz"))
FORMATS = [path.name.removeprefix("format-").removesuffix(".tar.gz") for path in ARCHIVES]
# These have resources, the analysis, a search index and a server's log.
SERVED = ["1-served"]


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
        text = {"text": "Brimdale had a good day of worda and wordb.", "language": "en"}
        notes = server.send("annotate", text).json()
    assert [link["entity"] for link in notes["entities"]] == ["Brimdale"]
    assert (notes["topic"]["name"], notes["story"]["story_id"]) == ("section-0", stories["a0"])
    assert notes["sentiment"]["polarity"] > 0


@pytest.mark.parametrize("kept", SERVED, indirect=True)
def test_its_log_is_taken_in_once_and_its_models_analyse_new_articles(spark, kept, tmp_path):
    wire = [{"id": "new", "published_at": NOW, "language": "en", "body": "Corvale is bad."}]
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
