"""A story's page, in Chromium. The tests share a server, and each builds on the one before."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from browsing import browsing
from indexed import REPORTS, named, report
from live_site import Site
from newsmill.models.analysis.stories import STORY_CENTRES, StoryFinder
from newsmill.models.analysis.story_spaces import Description, TextSpace, lead_words
from newsmill.models.text.words import VocabularySettings, WordSplitter
from newsmill.warehouse.schemas import ARTICLES, STORIES
from small_site import NOW, copy_of

ODD = "Flood <b>rises</b> & falls"
# Two articles a day, for longer than the chart has bars.
FLOOD = [report(f"f/{n}", f"{ODD} {'x' * n}", "Wet.", n / 2 + 0.01) for n in range(130)]


@pytest.fixture(scope="module")
def page(indexed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("story")
    warehouse = copy_of(indexed, folder)
    told = named(STORIES) + [
        {"article_id": row["article_id"], "story_id": "flood"} for row in FLOOD
    ]
    told += [{"article_id": "a6", "story_id": "hidden"}]
    words = lead_words({"headline": "Harbour bridge tolls"}, WordSplitter(VocabularySettings()))
    space = TextSpace.of(centre := [Description(words)])
    since = (NOW - timedelta(2.5)).timestamp()
    finder = StoryFinder(space, space.place(centre), np.array(["bridge"]), 0.2, since)
    Site(warehouse, folder).plant(
        (ARTICLES, pa.Table.from_pylist(REPORTS + FLOOD, ARTICLES.schema)),
        (STORIES, pa.Table.from_pylist(told, STORIES.schema)),
        (STORY_CENTRES, finder.arrays()),
    )
    with browsing(warehouse) as page:
        yield page


def timeline(page):
    return [
        (day.locator("h2").inner_text().split("\n")[0], day.locator(".headline").all_inner_texts())
        for day in page.locator("main section").all()
    ]


def post(page, **article):
    assert page.request.post("/articles", data=article).ok
    page.goto("/newsroom/stories/bridge")


def test_a_story_has_a_name_a_span_and_its_public_articles_by_day(page):
    page.goto("/newsroom/stories/bridge")
    assert page.inner_text("h1 bdi") == "Bridge closes"
    assert page.inner_text("#span") == "3 articles, 7 Mar 2025 to 10 Mar 2025"
    assert timeline(page) == [
        ("Monday, 10 Mar 2025", ["Bridge tolls rise"]),
        ("Saturday, 8 Mar 2025", ["Ferries fill up"]),
        ("Friday, 7 Mar 2025", ["Bridge closes"]),
    ]
    assert page.locator(".chips a").all_inner_texts() == ["Harbour Bridge"]
    assert not any(word in page.content() for word in ("Secret", "Zeppelin"))
    link = page.get_by_role("link", name="Ferries fill up")
    assert link.evaluate("link => link.pathname") == "/newsroom/articles/a2"


@pytest.mark.parametrize("story", ["hidden", "unknown"])
def test_a_story_without_a_public_article_has_no_page(page, story):
    assert page.goto(f"/newsroom/stories/{story}").status == 404
    assert "No story with a public article" in page.inner_text("body")


def test_a_posted_article_joins_and_an_old_one_stays_after_a_correction(page):
    post(page, article_id="new", headline="Harbour bridge reopens", published_at=str(NOW))
    post(page, article_id="other", headline="Opera sold out", published_at=str(NOW))
    post(page, article_id="a1", headline="Crossing shuts")
    assert [name for _, names in timeline(page) for name in names] == [
        "Harbour bridge reopens",
        "Bridge tolls rise",
        "Ferries fill up",
        "Crossing shuts",
    ]
    assert "closes" not in page.content()


def test_a_takedown_renames_the_story(page):
    assert page.inner_text("h1 bdi") == "Bridge tolls rise"
    for name, status in [("b1", "withheld"), ("b2", "canceled")]:
        post(page, article_id=name, status=status)
    assert "tolls" not in page.content().lower()
    assert page.inner_text("#span").startswith("3 articles")


@pytest.mark.parametrize("width", [390, 1280])
def test_a_long_story_comes_in_pages_that_fit(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto("/newsroom/stories/flood?page=none")
    assert page.inner_text("#span").startswith("130 articles")
    assert page.inner_text("h1 bdi").startswith(ODD)
    bars = [bar.get_attribute("title") for bar in page.locator("#volume span").all()]
    assert len(bars) <= 60
    assert sum(int(title.split()[-2]) for title in bars) == 130
    pages = [page.locator(".headline").all_inner_texts()]
    while (older := page.get_by_role("link", name="Older")).count():
        older.click()
        pages.append(page.locator(".headline").all_inner_texts())
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert [len(own) for own in pages] == [50, 50, 30]
    assert [name for own in pages for name in own] == [row["headline"].strip() for row in FLOOD]
