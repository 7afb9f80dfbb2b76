"""A refresh makes the lists of a placement's audience, and brings boosted articles in."""

from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

import newsmill
from newsmill.releases.delivery import deliver, deliver_takedowns
from newsmill.warehouse.decisions.log import decide
from newsmill.warehouse.event_log.log_reader import LogWriter
from small_site import NOW, click, command, copy_of, publish_again, story, table, write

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


@pytest.fixture
def warehouse(site, tmp_path):
    """A copy, which delivers to a folder of its own."""
    warehouse = copy_of(site[0], tmp_path)
    run = warehouse.runs.get(warehouse.releases.last().run)
    run.settings["delivery"]["folder"] = str(tmp_path / "site")
    warehouse.runs.replace(run)
    return warehouse


def delivered(tmp_path):
    return by_reader(pq.read_table(tmp_path / "site/placement_lists").to_pandas())


def log(warehouse, kind, **event):
    writer, now = LogWriter(warehouse, None), datetime.now(UTC)
    times = {"updated_at": now, "received_at": now} if kind == "articles" else {"at": now}
    writer.append(kind, [event | times])
    writer.sync()
    writer.close()


def test_posted_attributes_hold_before_the_next_refresh(warehouse, tmp_path):
    def after(kind, **event):
        log(warehouse, kind, **event)
        deliver_takedowns(warehouse, print)
        assert by_reader(table(warehouse, "placement_lists")) == delivered(tmp_path)
        return delivered(tmp_path)

    decide(warehouse, "pin", ["a24"], position=1)
    deliver(warehouse, print)
    rest = {"u1": {"a21", "a22"}, "new": {"a23"}}
    assert after("articles", article_id="a24", attributes=["paid:true"]) == rest
    assert after("readers", user_id="u1", attributes={"mail": ["false"]}) == {"new": {"a23"}}
    assert after("readers", user_id="u1", attributes={"mail": ["true"]}) == rest
    assert after("readers", user_id="new", attributes={"edition": []}) == {"u1": {"a21", "a22"}}
    deliver_takedowns(warehouse, pytest.fail)


def test_attributes_from_files_hold_even_if_their_refresh_is_not_published(warehouse, tmp_path):
    earlier = warehouse.releases.last()
    newsmill.refresh(
        warehouse.root.address,
        articles=write(tmp_path / "paid.jsonl", [{"article_id": "a23", "paid": True}]),
        clicks=write(tmp_path / "in.jsonl", [click("u1", 1, -5) | {"anonymous_id": "phone"}]),
        readers=write(
            tmp_path / "readers.jsonl",
            [{"user_id": "lapsed", "mail": False}, {"user_id": "phone", "mail": True}],
        ),
        until=NOW,
        quiet=True,
    )
    rest = {"u1": {"a21", "a22"}, "new": {"a24"}}
    # The anonymous id has the edition of its account, and leaves the audience with it.
    assert delivered(tmp_path) == rest | {"phone": rest["u1"]}
    log(warehouse, "readers", user_id="u1", attributes={"mail": ["false"]})
    assert by_reader(table(warehouse, "placement_lists")) == {"new": {"a24"}}
    publish_again(warehouse, earlier)
    assert by_reader(table(warehouse, "placement_lists")) == {"new": {"a24"}}


def test_a_forgotten_reader_loses_their_lists(warehouse, tmp_path, capsys):
    assert command(capsys, "forget", "new", "-w", warehouse.root.address)[0] == 0
    assert set(table(warehouse, "placement_lists")["user_id"]) == {"u1", "lapsed"}
    assert delivered(tmp_path).keys() == {"u1", "lapsed"}
