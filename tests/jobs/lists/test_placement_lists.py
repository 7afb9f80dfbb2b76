"""A refresh makes the lists of a placement's audience, and brings boosted articles in."""

import pyarrow.parquet as pq
import pytest

import newsmill
from newsmill.warehouse.decisions.log import decide
from small_site import NOW, click, command, copy_of, story, table, write

MAIL = {
    "length": 2,
    "audience": ["mail:true"],
    "require": ["edition:{reader.edition}"],
    "without": ["paid:true"],
}
READERS = {
    "u1": {"mail": True, "edition": "north"},
    "u2": {"mail": False, "edition": "north"},
    "lapsed": {"mail": "yes", "edition": "south"},
    "new": {"mail": True, "edition": ["South", "east"]},
    "homeless": {"mail": True},
}
EDITIONS = {21: "north", 22: "north", 23: "south", 24: "south", 25: "south"}


@pytest.fixture(scope="module")
def site(released, spark, tmp_path_factory):
    warehouse = copy_of(released, folder := tmp_path_factory.mktemp("audience"))
    last = table(warehouse, "trending").sort_values("rank")["article_id"].iloc[-1]
    decide(warehouse, "boost", [], label=f"id:{last}", factor=100)
    stories = [story(n, -60 * 24 * 40, edition=own, paid=n == 25) for n, own in EDITIONS.items()]
    newsmill.refresh(
        folder / "w",
        articles=write(folder / "old.jsonl", stories),
        clicks=write(folder / "old-clicks.jsonl", [click("lapsed", 23, -60 * 24 * 39)]),
        readers=write(folder / "readers.jsonl", [{"user_id": u, **r} for u, r in READERS.items()]),
        until=NOW,
        settings={
            "inputs.article_attributes": ["edition", "paid"],
            "placements.mail": MAIL,
            "lists.trending_length": 3,
            "delivery.folder": str(folder / "site"),
        },
        quiet=True,
    )
    return warehouse, folder / "site", last


def by_reader(rows):
    return rows.groupby("user_id")["article_id"].agg(set).to_dict()


def test_the_audience_gets_unread_articles_that_pass_its_filters(site, spark, capsys):
    warehouse, delivered, _ = site
    expected = {"u1": {"a21", "a22"}, "lapsed": {"a24"}, "new": {"a23", "a24"}}
    results = newsmill.open(warehouse.root.address)
    assert by_reader(results.table("placement_lists")) == expected
    assert by_reader(results.table("placement_lists", spark=spark).toPandas()) == expected
    assert by_reader(pq.read_table(delivered / "placement_lists").to_pandas()) == expected
    assert "For mail:" in command(capsys, "show", "new", "-w", warehouse.root.address)[1]
    [note] = warehouse.maker(warehouse.releases.last().tables["placement_lists"]).notes
    assert note.startswith("1 of the 4 in the audience of mail get no list")


def test_a_boost_brings_an_article_in_until_it_is_undone(site, tmp_path):
    warehouse, last = copy_of(site[0], tmp_path), site[2]
    boosted = list(table(warehouse, "trending")["article_id"])
    decide(warehouse, "unboost", [], label=f"id:{last}")
    plain = list(table(warehouse, "trending")["article_id"])
    assert len(plain) == 3
    assert last not in plain
    assert boosted == [last, *plain[:2]]


def test_a_forgotten_reader_loses_their_lists(site, tmp_path, capsys):
    warehouse = copy_of(site[0], tmp_path)
    # The copy must not deliver to the original's folder.
    run = warehouse.runs.get(warehouse.releases.last().run)
    run.settings["delivery"]["folder"] = str(tmp_path / "site")
    warehouse.runs.replace(run)
    assert command(capsys, "forget", "new", "-w", warehouse.root.address)[0] == 0
    assert set(table(warehouse, "placement_lists")["user_id"]) == {"u1", "lapsed"}
    rows = pq.read_table(tmp_path / "site/placement_lists")
    assert set(rows["user_id"].to_pylist()) == {"u1", "lapsed"}
