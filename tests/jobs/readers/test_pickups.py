from datetime import UTC, datetime

import pytest

from newsmill.jobs.readers.clients import client_articles
from newsmill.jobs.readers.pickups import MAX_SHARERS, PickupSettings, pickups
from newsmill.warehouse.schemas import ARTICLES, DUPLICATES, PUBLISHED


def text(stem, stop, start=0):
    return " ".join(f"{stem}{n}" for n in range(start, stop))


def at(day):
    return day and datetime(2025, 3, day, tzinfo=UTC)


def article(name, body, day=None, **more):
    return {"article_id": name, "body": body, "published_at": at(day), **more}


def match(frame, context, published, wire, copies=None):
    published = frame(PUBLISHED, [{"provider": "Post"} | row for row in published]).repartition(2)
    copies = copies and frame(DUPLICATES, copies)
    return pickups(published, frame(ARTICLES, wire), copies, PickupSettings(), context).collect()


def test_drafts_are_no_pickups_and_a_url_needs_no_scheme_to_name_its_client(frame):
    rows = [
        article("public", "text", url="www.post.example/a"),
        article("draft", "text", url="www.post.example/b", status="withheld"),
    ]
    found = client_articles(frame(PUBLISHED, rows), frame(ARTICLES, [])).collect()
    assert [(row.user_id, row.published_id) for row in found] == [("post.example", "public")]


def test_each_article_is_matched_to_its_best_earlier_source(frame, context):
    def market(price):
        return f"{text('open', 30)} {price} {text('close', 30)}"

    wire = [
        article("story", text("s", 104), 2),
        article("flash", text("s", 12), 1),
        article("undated", text("u", 50)),
        article("late", text("l", 50), 9),
        *(article(f"gold{n}", market(n), n) for n in (1, 2, 3)),
        *(article(f"notice{n}", text("n", 30), n) for n in (1, 3, 5)),
        article("cancelled", None, 1),
    ]
    published = [
        article("cut", text("s", 30), 3),
        article("extended", f"{text('s', 104)} {text('own', 900)}", 3),
        # The changed word spoils five of fifty shingles.
        article("reworded", text("s", 104, 50).replace("s70", "other"), 3),
        article("story", text("s", 40)),
        article("no-time", text("u", 20)),
        article("scoop", text("l", 50), 3),
        article("gold", market(2), 4),
        article("notice", text("n", 30), 4),
        article("phrase", text("u", 7), 3),
        article("own", text("mine", 50), 3),
        article("empty", None, 3),
    ]
    copies = [{"article_id": f"gold{n}", "canonical_id": "gold1"} for n in (1, 2, 3)]
    rows = match(frame, context, published, wire, copies)
    found = {
        row.published_id: (row.article_id, row.clicked_at and row.clicked_at.astimezone(UTC))
        for row in rows
    }
    assert found == {
        "cut": ("story", at(3)),
        "extended": ("story", at(3)),
        "reworded": ("story", at(3)),
        "story": ("story", at(2)),
        "no-time": ("undated", None),
        "gold": ("gold2", at(4)),
        "notice": ("notice3", at(4)),
    }
    partial = {row.published_id: row.containment for row in rows if row.containment != 1}
    assert partial == {"reworded": pytest.approx(45 / 50)}
    assert context.counters == {"clients": 1, "published": 11, "matched": 7, "match_rate": 0.6364}
    assert context.notes == ["Matched 7 of 11 published articles (64%) to wire stories."]


def test_footers_neither_match_nor_hide_a_source(frame, context):
    agency, desk, house = text("agency", 200), text("desk", 30), text("house", 200)
    many = range(MAX_SHARERS + 1)
    wire = [article(f"w{n}", f"{text(f'w{n}x', 20)} {agency}") for n in range(5000)]
    wire += [article(f"d{n}", f"{text(f'd{n}x', 40)} {desk}") for n in range(8)]
    wire += [article("long", text("long", 500)), article("about-the-post", house)]
    published = [article(f"own{n}", f"{text(f'own{n}x', 20)} {agency} {house}") for n in many]
    published += [
        article("agency-footer", f"{text('a', 20)} {agency}", provider="Mail"),
        article("desk-footer", f"{text('b', 40)} {desk}", provider="Mail"),
        article("taken", wire[7]["body"], provider="Mail"),
        article("brief", f"{text('long', 20)} {house}"),
        *(article(f"edition{n}", text("w9x", 20)) for n in many),
        *(article("same-id", text("w8x", 20), provider=f"Paper {n}") for n in many),
    ]
    rows = match(frame, context, published, wire)
    assert {(row.user_id, row.published_id, row.article_id) for row in rows} == {
        ("Mail", "taken", "w7"),
        ("Post", "brief", "long"),
        *(("Post", f"edition{n}", "w9") for n in many),
        *((f"Paper {n}", "same-id", "w8") for n in many),
    }


def test_the_client_is_the_provider_or_host_or_folder_but_never_the_agency(frame):
    wire = [{"provider": "dpa"}, {"provider": "The Associated Press"}, {"provider": "-"}, {}]
    cases = [
        ("The Press", " The Press ", "https://press.example/1", "/in/a.html"),
        ("kurier.example", "DPA-infocom", "HTTPS://me@www.Kurier.example:8443/a?b", "/in/a.html"),
        ("herald", "Associated Press", None, "/in/herald/a.html"),
        ("post", " ", "/news/1", "post/a.html"),
        ("star", None, None, "/in/all.zip!star/a.html"),
        ("sun.tar.gz", None, None, "/in/sun.tar.gz!Goal!.html"),
        ("mail.csv", None, None, "mail.csv"),
        ("echo.csv", None, None, "./echo.csv"),
    ]
    rows = [
        {"article_id": client, "provider": provider, "url": url, "source": source}
        for client, provider, url, source in cases
    ]
    found = client_articles(frame(PUBLISHED, rows), frame(ARTICLES, wire)).collect()
    assert {row.published_id: row.user_id for row in found} == {c[0]: c[0] for c in cases}


def test_versions_give_the_last_text_and_the_first_time(frame):
    rows = [
        article("a", body, updated_at=at(day), provider="Post")
        for day, body in [(2, "corrected"), (1, "first"), (3, None)]
    ]
    (row,) = client_articles(frame(PUBLISHED, rows), frame(ARTICLES, [])).collect()
    assert (row.text, row.client_time.astimezone(UTC)) == ("corrected", at(1))
