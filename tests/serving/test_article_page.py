"""What the article page, its forms and the preview say, without a browser."""

import html
import re
from urllib.parse import quote, unquote

import pytest

from live_site import Site, article, click, shown
from newsmill.serving.http.tokens import TOKEN_VARIABLE
from small_site import MINUTE, NOW, copy_of, table

PLACEMENTS = {
    "short": {"length": 2},
    "even": {"require": ["category:section-0"], "without": ["genre:advert"]},
    "local": {"require": ["region:{reader.region}"]},
    "below": {"require": ["category:{article.category}"]},
    "fresh": {"max_age_hours": 1},
    "capped": {"max_per_category": 1},
}


@pytest.fixture(scope="module")
def site(released, tmp_path_factory):
    """The tests share it, and each changes articles of its own."""
    folder = tmp_path_factory.mktemp("articles")
    with Site(copy_of(released, folder), folder) as site:
        site.release_with(placements=PLACEMENTS)
        yield site


@pytest.fixture(scope="module")
def server(site):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(TOKEN_VARIABLE, raising=False)
        return site.serve("--set", "exploration.share=0")


def words(answer):
    body = answer.text.partition("</header>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", body)).split())


def page(server, name):
    return server.client.get(f"/newsroom/articles/{quote(name, safe='')}")


def send(server, name, **fields):
    return server.client.post(f"/newsroom/articles/{name}", data=fields)


def preview(server, **query):
    return words(server.client.get("/newsroom/preview", params={"reader": "", **query}))


def test_reads_are_the_stored_clicks_and_those_since_and_files_are_read_once(
    site, server, monkeypatch
):
    stored = table(site.warehouse, "clicks")["article_id"].value_counts()
    server.post("clicks", click("ann", "a7", 1), click("bob", "a7", 2))
    server.post("impressions", shown("eve", ["a7"], 2))
    assert f"Reads over time {stored['a7'] + 2} clicks" in words(page(server, "a7"))
    monkeypatch.delattr("newsmill.serving.pages.recent_clicks.row_groups_during")
    assert f"Reads over time {stored['a8']} clicks" in words(page(server, "a8"))


def test_a_posted_article_has_its_text_labels_versions_and_near_duplicates(server):
    name = "urn:x/../<i>?#"
    first = article(30, like=3) | {"article_id": name, "creators": ["Coast desk"], "version": 1}
    first |= {"notes": ["Ring the source"], "attributes": {"paywall": True}}
    server.post("articles", first | {"headline": "Draft", "status": "withheld"})
    server.post("articles", first | {"headline": "1 < 2", "version": 2, "status": "usable"})
    server.post("articles", first | {"headline": "Final", "version": 3})
    said = words(page(server, name))
    for part in (name, first["body"], "By Coast desk", "Paywalltrue", "1 < 2", "Article a3"):
        assert part in said
    assert "Versions 3" in said
    assert not any(secret in said for secret in ("Draft", "Ring the source"))


def test_a_headline_that_was_taken_down_does_not_return_with_its_correction(server):
    server.post("articles", article(31, headline="Libel"), article(32, headline="Libel"))
    server.post("articles", {"article_id": "a31", "status": "withheld"})
    send(server, "a32", action="withdraw")
    server.post("articles", *(article(n, headline="Fair", status="usable") for n in (31, 32)))
    send(server, "a32", action="restore")
    for name in ("a31", "a32"):
        said = words(page(server, name))
        assert (said.startswith("Fair Public"), "Libel" in said) == (True, False)


@pytest.mark.parametrize(
    ("number", "limit", "visible"),
    [
        (40, {"status": "withheld"}, {"Headword", "Byword"}),
        (41, {"expires_at": NOW - MINUTE}, {"Headword", "Byword"}),
        (42, {"embargoed_until": "2190-01-01"}, set()),
        (43, {"embargoed_until": "2190-01-01", "status": "withheld"}, set()),
        (44, {"published_at": "2190-01-01"}, set()),
        (45, {"status": "canceled"}, set()),
    ],
)
def test_no_page_shows_the_text_of_an_article_that_is_not_public(server, number, limit, visible):
    fields = {"headline": "Headword", "body": "Bodyword", "description": "Leadword"}
    fields |= {
        "url": "https://news.example/Slugword",
        "creators": ["Byword"],
        "notes": ["Noteword"],
    }
    name = f"a{number}"
    server.post("articles", article(number, **fields), article(number, **fields | limit))
    for answer in (page(server, name), send(server, name, action="pin", position="0", hours="1")):
        assert set(re.findall(r"[A-Z][a-z]+word", answer.text)) == visible
    assert "Headword" not in preview(server, tried=name, article=name, q=name)


@pytest.mark.parametrize(
    ("fields", "cure"),
    [
        ({"action": "pin", "position": "x", "hours": "1"}, "as a number"),
        ({"action": "pin", "position": "1.5", "hours": "1"}, "whole number"),
        ({"action": "pin", "position": "1", "hours": "1e99"}, "how long"),
        ({"action": "pin", "position": "1"}, "how long"),
        ({"action": "pin", "position": "1", "until": "soon"}, "Write the end as"),
        ({"action": "pin", "position": "1", "until": "2020-01-01T10:00"}, "has passed"),
        ({"action": "boost", "label": "id:a2", "factor": "nan"}, "as a number"),
        ({"action": "undo", "number": "999"}, "no decision 999"),
        ({"action": "remove", "number": "999"}, "no longer in force"),
        ({"action": "cancel"}, "reload the page"),
    ],
)
def test_a_bad_form_says_how_to_mend_it_and_decides_nothing(server, fields, cure):
    before = server.get("/decisions/history")
    answer = send(server, "a2", **fields)
    assert (answer.status_code, cure in answer.text) == (422, True)
    assert server.get("/decisions/history") == before


def test_a_pin_that_cannot_show_is_said_to_and_removing_it_brings_no_earlier_one_back(server):
    pin = {"action": "pin", "hours": "1", "placement": "even"}
    send(server, "a5", position="1", **pin)
    assert "filters of even leave it out" in words(send(server, "a5", position="2", **pin))
    assert "leave it out" not in words(page(server, "a5"))
    assert "Not shown: the list requires category:section-0" in preview(server, placement="even")
    [held] = server.get("/decisions")["decisions"]
    assert "Pin removed" in words(send(server, "a5", action="remove", number=held["number"]))
    assert server.get("/decisions")["decisions"] == []


def test_the_preview_says_where_a_story_ranks_or_why_it_does_not(server):
    server.post("articles", article(50, genres=["advert"]))
    server.post("clicks", click("kim", "a9", 1))
    order = server.ids()
    beyond_cap = next(n for n in order[::-1] if n not in server.ids(placement="capped"))
    for query, verdict in [
        ({"placement": "short", "tried": order[1]}, "is number 2 in this list"),
        ({"placement": "short", "tried": order[4]}, "would be number 5, but the list ends at 2"),
        ({"placement": "even", "tried": "a1"}, "requires category:section-0"),
        ({"placement": "even", "tried": "a50"}, "leaves out genre:advert"),
        ({"placement": "local", "tried": "a1"}, "a value that this reader or article lacks"),
        ({"placement": "fresh", "tried": "a1"}, "older than the list allows"),
        ({"placement": "capped", "tried": beyond_cap}, "of its category"),
        ({"placement": "below", "article": "a2", "tried": "a2"}, "stands under it"),
        ({"reader": "kim", "tried": "a9"}, "this reader has read it"),
        ({"tried": "nothing"}, "no article has this id"),
        ({"placement": "shrt"}, "give short"),
    ]:
        assert verdict in preview(server, **query), query


def test_the_preview_has_the_list_that_is_served_and_logs_nothing(site, server):
    server.post("impressions", *(shown("u3", server.ids("u3")[:1], m) for m in range(3, 13)))
    files = site.warehouse.root.sizes()
    for query in ({}, {"placement": "even"}, {"placement": "below", "article": "a1"}):
        answer = server.client.get("/newsroom/preview", params={"reader": "u3", **query})
        listed = re.findall(r'class="tap open" href="[^"]*/([^"/]*)"', answer.text)
        assert list(map(unquote, listed)) == server.ids("u3", k=10, **query)
    assert site.warehouse.root.sizes() == files


def test_only_an_unknown_reader_is_said_to_be_unknown(server):
    for path in ("/", "/newsroom/preview"):
        for reader, is_unknown in [("u3", False), ("", False), ("u3x", True)]:
            said = words(server.client.get(path, params={"reader": reader}))
            assert ("This reader is unknown" in said) == is_unknown


def test_an_editor_who_signed_in_decides_under_that_name(site, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, token := "0123456789abcdef")
    guarded = site.serve()
    refused = guarded.client.get("/newsroom/articles/a6", headers={"Accept": "text/html"})
    assert (refused.status_code, "Please sign in" in refused.text) == (401, True)
    assert "WWW-Authenticate" in refused.headers
    guarded.client.auth = "night desk", token
    assert "Your name" not in words(page(guarded, "a6"))
    assert "by night desk (api)" in words(send(guarded, "a6", action="withdraw"))
