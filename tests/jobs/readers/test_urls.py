from datetime import timedelta

import pytest

from newsmill.jobs.readers.crawlers import CrawlerSettings, crawlers
from newsmill.jobs.readers.urls import click_urls
from newsmill.pipeline.frames import collect
from newsmill.pipeline.job import NothingToDo, StartOver
from newsmill.pipeline.window import WindowSettings
from newsmill.warehouse.event_log.request_ids import issue
from newsmill.warehouse.schemas import ARTICLES, CLICKS

CATALOGUE = {
    "bridge": "https://www.example.org/news/brücke+fähre/",
    "seven": "https://example.org/story.php?id=7&lang=de&utm_source=feed",
    "eight": "https://example.org/story.php?id=8&lang=de",
    "relative": "/sport/final",
    "slashless": "sport/cup",
    "here": "https://example.org/same",
    "there": "https://example.net/same",
    "fed": "https://example.org/fed?source=rss",
    "search": "https://example.org/s?q=f%C3%A4hre",
    "nine": "https://example.org/app#!/story/9",
    "ten": "https://example.org/app#!/story/10",
    "front": "https://example.org/",
    "https://example.org/by-id": None,
}
LOGGED = {
    "http://EXAMPLE.org:443/news/br%C3%BCcke+f%C3%A4hre?utm_medium=x&fbclid=1#top": "bridge",
    "m.example.org/news/brücke+fähre/amp/?unheard_of=1": "bridge",
    "/news/brücke+fähre": "bridge",
    "https://example.org/story.php?gclid=z&lang=de&id=7": "seven",
    "/story.php?id=8&amp;lang=de": "eight",
    "https://example.org/sport/final?utm_campaign=c": "relative",
    "/sport/cup": "slashless",
    "https://example.net/same": "there",
    "https://example.org/fed;jsessionid=A1": "fed",
    "https://example.org/s?q=fähre&gad_source=1&srsltid=x": "search",
    "https://example.org/app#!/story/9": "nine",
    "https://example.org/by-id?utm_source=a": "https://example.org/by-id",
}
UNMATCHED = [
    "https://example.org/story.php?id=9&lang=de",
    "https://example.com/news/brücke+fähre/",
    "/same",
    "/cup",
    "https://example.org/?utm_source=x",
    "/100%",
]


@pytest.fixture
def articles(frame):
    return frame(ARTICLES, [{"article_id": id, "url": url} for id, url in CATALOGUE.items()])


def log(frame, ids):
    return frame(CLICKS, [{"user_id": id, "article_id": id} for id in ids])


def test_a_fetched_article_takes_no_clicks_from_the_newsrooms(frame, context):
    urls = {"a": "example.org/a", "z": "example.org/a", "y": "z.example/a", "b": "z.example/b"}
    rows = [
        {"article_id": name, "url": url, "source": None if name == "a" else "fetched:z.example"}
        for name, url in urls.items()
    ]
    expected = {"https://example.org/a": "a", "/a": "a", "https://z.example/a": "y", "/b": "b"}
    matched, _ = click_urls(log(frame, expected), frame(ARTICLES, rows), context)
    assert {row.user_id: row.article_id for row in matched.collect()} == expected


def test_urls_match_whatever_their_tracking_and_the_rate_is_reported(frame, articles, context):
    kept = [*UNMATCHED, "bridge", "https://example.org/by-id"]
    rows = collect(click_urls(log(frame, [*LOGGED, *kept]), articles, context)[0]).to_pylist()
    assert {row["user_id"]: row["article_id"] for row in rows} == LOGGED | {id: id for id in kept}
    assert "12 of 18 clicks that name a URL (66.7%)" in context.notes[0]


def test_a_click_on_a_url_is_known_as_pinned_or_explored_once_it_is_matched(frame, context):
    id = issue(
        1, "home", [{"article_id": "a", "pinned": True}, {"article_id": "b", "chance": 0.25}]
    )
    clicks = [{"article_id": f"/{name}", "request_id": id, "pinned": False} for name in "abc"]
    articles = frame(ARTICLES, [{"article_id": name, "url": f"/{name}"} for name in "abc"])
    rows = click_urls(frame(CLICKS, clicks), articles, context)[0].collect()
    found = {row.article_id: (row.pinned, row.chance) for row in rows}
    assert found == {"a": (True, None), "b": (False, 0.25), "c": (False, None)}


@pytest.mark.parametrize("id", ["bridge", "https://example.org/by-id"])
def test_a_log_of_ids_is_not_written_again(frame, articles, context, id):
    with pytest.raises(NothingToDo):
        click_urls(log(frame, [id]), articles, context)


@pytest.mark.parametrize(
    "new",
    [
        {"article_id": "nine", "url": "/story.php?id=9"},
        {"article_id": "/story.php?id=9", "url": "/elsewhere"},
    ],
    ids=["a closer url", "the very id"],
)
def test_an_article_that_takes_over_earlier_clicks_needs_the_whole_log(frame, context, new):
    page = {"article_id": "page", "url": "/story.php"}
    _, matches = click_urls(log(frame, ["/story.php?id=9"]), frame(ARTICLES, [page]), context)
    context.earlier = lambda table: matches
    with pytest.raises(StartOver):
        click_urls(log(frame, []), frame(ARTICLES, [page, new]), context)


@pytest.mark.parametrize(("usual", "reported"), [(2, ["robot"]), (40, [])])
def test_a_crawler_is_reported_unless_all_readers_are_that_busy(frame, context, usual, reported):
    clicks = {"a": usual, "b": usual, "robot": 300}
    at = context.cutoff - timedelta(hours=1)
    rows = [{"user_id": user, "clicked_at": at} for user, n in clicks.items() for _ in range(n)]
    found = collect(crawlers(frame(CLICKS, rows), CrawlerSettings(), WindowSettings(), context))
    assert found["user_id"].to_pylist() == reported
    assert len(context.notes) == len(reported)
