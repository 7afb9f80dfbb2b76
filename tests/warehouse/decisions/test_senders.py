"""Whose versions of an id count, in the job and in a server."""

from datetime import UTC, datetime, timedelta
from itertools import permutations
from types import SimpleNamespace

import pytest

from newsmill.jobs.articles.articles import articles
from newsmill.pipeline.frames import collect
from newsmill.serving.articles.article import Versions
from newsmill.warehouse.decisions import rules
from newsmill.warehouse.decisions.senders import Claim, left_out
from newsmill.warehouse.schemas import ARTICLE_VERSIONS

START = datetime(2025, 3, 3, tzinfo=UTC)
CMS, PAPER, LIAR = "/cms.csv", "fetched:https://paper.example/rss", "fetched:https://liar.example"
SPORT = "fetched:http://feeds.paper.example/sport"
OLD = f"/news/{'a' * 24}/{'0' * 24}.xml"
BURNED = "fetched:https://feeds.feedburner.com/"


@pytest.mark.parametrize(
    ("name", "sources", "expected"),
    [
        ("post-17", [CMS, LIAR], {LIAR}),
        ("post-17", [LIAR, CMS], {LIAR}),
        ("post-17", [LIAR, None], {LIAR}),
        ("post-17", [PAPER, LIAR, SPORT], {LIAR}),
        ("post-17", [LIAR, PAPER], {PAPER}),
        ("https://www.paper.example/?p=17", [LIAR, SPORT, PAPER], {LIAR}),
        ("paper.example:17", [LIAR, PAPER], {LIAR}),
        ("tag:paper.example,2025:17", [LIAR, PAPER], {LIAR}),
        ("mastodon:https://paper.example/users/a/statuses/1", [LIAR, PAPER], {LIAR}),
        ("https://paper.example/1", [LIAR, SPORT, CMS], {LIAR}),
        ("post-17", [f"{BURNED}a", f"{BURNED}b", f"{BURNED}a/"], {f"{BURNED}b"}),
        ("post-17", [OLD, LIAR, f"{PAPER} {OLD}", SPORT], {LIAR}),
        ("post-17", [OLD, f"{LIAR}{OLD}"], {f"{LIAR}{OLD}"}),
        ("post-17", [CMS, OLD], set()),
    ],
)
def test_an_id_is_the_newsrooms_or_else_its_hosts_or_else_the_firsts(name, sources, expected):
    assert left_out(name, [Claim(source, True, None) for source in sources]) == expected


def test_a_version_without_a_text_claims_nothing():
    others = [Claim("editor", False, None), Claim(CMS, False, None)]
    assert not left_out("a", [Claim(PAPER, True, None), *others])
    assert left_out("a", [Claim(LIAR, False, None), Claim(PAPER, True, None)]) == {LIAR}


def test_the_host_that_an_id_names_withdraws_an_article_that_another_feed_brought():
    claims = [Claim(LIAR, True, None), Claim(PAPER, False, None)]
    assert left_out("https://paper.example/1", claims) == set()
    assert left_out("post-17", claims) == {PAPER}


@pytest.mark.parametrize("has_text", [True, False])
def test_a_site_changes_what_0_1_0_fetched_of_it_from_any_folder_or_the_stream(has_text):
    old = Claim(OLD, True, "https://www.paper.example/a")
    moved = f"{PAPER} /news/{'b' * 24}/{'0' * 24}.xml"
    later = [Claim(source, has_text, None) for source in (LIAR, PAPER, moved)]
    assert left_out("post-17", [old, *later]) == {LIAR}


def test_the_feed_of_an_articles_own_site_corrects_and_withdraws_it(frame, context):
    own = {"source": CMS, "headline": "first", "url": "https://www.paper.example/a-headline"}
    later = [
        {"source": SPORT, "headline": "corrected"},
        {"source": LIAR, "headline": "wrong", "url": "https://liar.example/1"},
        {"source": SPORT, "status": "withheld"},
    ]
    rows = [
        row
        | {"article_id": "post-17", "updated_at": at, "received_at": at}
        | {"input_number": 1, "input_order": n}
        for n, row in enumerate([own, *later])
        for at in [START + timedelta(hours=n)]
    ]
    chosen = articles(frame(ARTICLE_VERSIONS, rows), context)[0]
    assert tuple(chosen.select("headline", "status").first()) == ("corrected", "withheld")
    assert rules.without_left_out("post-17", rows) == [rows[0], rows[1], rows[3]]

    facts = collect(articles(frame(ARTICLE_VERSIONS, rows[:1]), context)[2])
    assert facts["url"].to_pylist() == ["https://www.paper.example"]
    standings = SimpleNamespace(counted_rows=None)
    server = Versions(SimpleNamespace(table=lambda *_: facts, standings=standings))
    assert [server.add(row) for row in rows[1:3]] == [rows[1], None]


def test_no_order_or_date_lets_a_feed_replace_or_withhold_anothers_article(frame, context):
    forged = {"source": LIAR, "updated_at": START + timedelta(days=1), "version": 9}
    rows = []
    for owner in (CMS, PAPER):
        versions = [
            {"source": owner, "headline": "right", "updated_at": START, "published_at": START},
            forged | {"headline": "wrong", "published_at": START - timedelta(days=9)},
            forged | {"status": "canceled", "attributes": ["paid:no"]},
        ]
        for order in permutations(versions):
            name = f"paper.example:{len(rows)}"
            rows += [
                own | {"article_id": name, "received_at": START + timedelta(days=2, hours=n)}
                for n, own in enumerate(order)
            ]
    rows = [row | {"input_number": 1, "input_order": -n} for n, row in enumerate(rows)]
    chosen = articles(frame(ARTICLE_VERSIONS, rows), context)[0]
    found = chosen.selectExpr("headline", "status", "day(published_at)", "attributes").collect()
    assert list(map(tuple, found)) == [("right", "usable", 3, [])] * 12
    assert context.counters == {"fetched_left_out": 12}
    assert "12 from https://liar.example, such as 'paper.example:0'" in context.notes[0]

    standings = SimpleNamespace(counted_rows=None)
    server = Versions(SimpleNamespace(table=lambda *_: None, standings=standings))
    shown = {row["article_id"]: new["headline"] for row in rows if (new := server.add(row))}
    assert list(shown.values()) == ["right"] * 12
