"""Fetched versions of others' articles, from the topic to the server, the index and a refresh."""

from unittest.mock import Mock

import pytest

import newsmill
from integration.servers import wait_for
from live_site import article
from newsmill.streaming.workers import indexer
from small_site import LATER, NOW, table
from stages import Topics
from web_samples import item, rss

# The path is like one that `newsmill fetch` writes, whose files are believed about their source.
LIAR = f"fetched:https://liar.example/{'a' * 24}/{'0' * 24}.xml"
NOTED = '<newsmill:source xmlns:newsmill="urn:newsmill">cms.csv</newsmill:source><language>'
TOOT = "mastodon:https://social.example/1"


def feed(source, *items):
    return {"source": source, "document": rss(*items).replace("<language>", NOTED)}


def toot(host, **fields):
    return {"article_id": TOOT, "source": f"fetched:https://{host}", "updated_at": NOW, **fields}


@pytest.fixture
def topics(site):
    topics = Topics(site.warehouse)
    topics.put(
        feed("fetched:https://paper.example/rss", item("p1", title="Right"), item("p2")),
        feed("fetched:https://paper.example/sport", '<at:deleted-entry ref="p2"/>'),
        feed(LIAR, *(item(name, title="Wrong") for name in ("a1", "p1", "a21"))),
        feed(LIAR, '<at:deleted-entry ref="a2"/>'),
        {"article_id": "a22", "status": "canceled", "source": LIAR},
        toot("liar.example", headline="Wrong"),
        toot("social.example", headline="Right"),
        toot("liar.example", status="canceled"),
        feed("fetched:https://paper.example/rss", item("last")),
    )
    return topics


def test_the_server_and_the_refresh_keep_each_article_its_suppliers(spark, site, topics):
    server = site.serve()
    expected = {name: server.items()[name]["headline"] for name in ("a1", "a2")}
    expected |= dict.fromkeys(["p1", TOOT, "a21", "a22"], "Right") | {"p2": None}

    def headlines(server):
        state = server.server_state.article_index
        public = state.standings.are_public(list(expected))
        return {
            name: state[state.numbers[name]].headline if is_public else None
            for name, is_public in zip(expected, public, strict=True)
        }

    assert topics.run() == []
    wait_for(lambda: "last" in server.server_state.article_index.texts, seconds=30)
    server.post("articles", article(21, headline="Right"), article(22, headline="Right"))
    assert headlines(server) == expected
    assert {"a1", "a2", "a21", "a22"} <= set(server.ids())

    newsmill.refresh(site.warehouse.root.address, until=LATER.replace(year=2100), quiet=True)
    stored = table(site.warehouse, "articles").query("status == 'usable'")
    stored = dict(zip(stored["article_id"], stored["headline"], strict=True))
    assert {name: stored.get(name) for name in expected} == expected

    # Now the release must tell whose the fetched articles are.
    topics.put(
        toot("liar.example", headline="Wrong again"),
        feed(LIAR, '<at:deleted-entry ref="p1"/>'),
        toot("social.example", headline="Corrected"),
        toot("liar.example", headline="Wrong at last"),
    )
    assert topics.run() == []
    assert headlines(site.serve()) == expected | {TOOT: "Corrected"}


def test_the_search_cluster_gets_nothing_that_is_left_out(topics, monkeypatch):
    written = []
    writer = Mock(write=lambda rows: written.extend(rows) or {})
    monkeypatch.setattr(indexer, "open_writer", lambda *_: writer)
    assert topics.run() == topics.run(indexer.Indexer) == []
    assert [(row["article_id"], row["status"] or row["headline"]) for row in written] == [
        ("p1", "Right"),
        ("p2", "Bridge reopens"),
        ("p2", "withheld"),
        ("a21", "Wrong"),
        ("a22", "withheld"),
        (TOOT, "Right"),
        ("last", "Bridge reopens"),
    ]
