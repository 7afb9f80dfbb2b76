"""The newsroom page, in Chromium. The tests share a server, and the last ones change it."""

import pytest

from browsing import browsing
from indexed import ODD_TITLE
from small_site import NOW, copy_of


@pytest.fixture(scope="module")
def page(indexed, tmp_path_factory):
    with browsing(copy_of(indexed, tmp_path_factory.mktemp("room"))) as page:
        yield page


def headlines(page):
    return page.locator("main .headline").all_inner_texts()


def bars(page, kind):
    rows = page.locator(f"#{kind} li").all()
    return {row.locator("a").inner_text(): row.locator("span").inner_text() for row in rows}


def post(page, kind, *events):
    assert page.request.post(f"/{kind}", data=list(events)).ok


def test_a_top_story_has_its_summary_entities_topic_tone_and_other_articles(page):
    page.goto("/")
    post(page, "clicks", *({"user_id": n, "article_id": "a1", "at": str(NOW)} for n in range(99)))
    page.get_by_role("link", name="Search").click()
    story = page.locator("#stories > li").first
    assert story.locator(".headline").inner_text() == "Bridge closes"
    assert story.locator(".summary").inner_text() == "Cracks shut the harbour bridge."
    assert story.locator(".entities a").all_inner_texts() == ["Harbour Bridge", "Harbour"]
    assert story.locator(".section").all_inner_texts() == ["LOCAL", "TRANSPORT"]
    assert story.locator(".tone").inner_text() == "negative"
    assert story.locator(".others bdi").all_inner_texts() == [
        "Bridge tolls rise",
        "Ferries fill up",
    ]
    assert story.locator("a[href^=http], a[href^=javascript]").all_inner_texts() == [
        "Bridge tolls rise"
    ]
    assert list(bars(page, "topic")) == ["transport", "sport"]
    for hidden in ("Secret", "Retracted", "Planned", "Zeppelin", "hush", "arts"):
        assert hidden not in page.inner_text("body")
    page.get_by_role("link", name="The whole story: 3 articles").click()
    assert headlines(page) == ["Bridge tolls rise", "Ferries fill up", "Bridge closes"]


def test_the_form_searches_and_filters(page):
    page.goto("/newsroom")
    page.get_by_label("Search").fill("bridges")
    page.get_by_role("button", name="Find").click()
    assert headlines(page) == ["Bridge closes", "Bridge tolls rise", "Ferries fill up"]
    page.locator("#topic a").click()
    page.get_by_label("From").fill("2025-03-08")
    page.get_by_role("button", name="Find").click()
    assert headlines(page) == ["Ferries fill up"]
    assert page.goto("/newsroom?q=bridges&since=soon").status == 422
    assert "Since" in page.get_by_role("alert").inner_text()


def test_an_entity_has_a_page_that_counts_only_what_is_public(page):
    page.goto("/newsroom?entity=harbour_bridge")
    assert page.locator("h1 bdi").inner_text() == "Harbour Bridge"
    assert page.inner_text("#found").startswith("2 articles")
    assert (bars(page, "entity"), bars(page, "topic")) == ({"Harbour": "1"}, {"transport": "2"})
    assert page.inner_text("#tones").strip() == "1 neutral 1 negative"


def test_titles_headlines_and_queries_stay_text(page):
    page.goto("/newsroom")
    page.get_by_role("link", name=ODD_TITLE).click()
    assert page.locator("h1 bdi").inner_text() == ODD_TITLE
    assert headlines(page) == ["Cup final <b>tonight</b>"]
    page.get_by_label("Search").fill(ODD_TITLE)
    page.get_by_role("button", name="Find").click()
    assert page.get_by_label("Search").input_value() == ODD_TITLE
    assert page.locator("img, b").count() == 0


def test_live_clicks_decide_what_is_hot_and_a_takedown_ends_it(page):
    story = {"article_id": "c1", "headline": "Storm", "published_at": str(NOW)}
    post(page, "articles", story | {"creators": ["weather desk"], "provider": "nprov:coast"})
    post(page, "clicks", *({"user_id": n, "article_id": "c1", "at": str(NOW)} for n in range(40)))
    page.goto("/newsroom")
    assert headlines(page)[0] == "Storm"
    # 40 times the mean of ln 2 / half-life, over half-lives from five minutes to a week.
    assert bars(page, "provider") == {"coast": "80"}
    assert list(bars(page, "author")) == ["weather desk", "sports desk"]
    post(page, "articles", {"article_id": "c1", "status": "withheld"})
    page.reload()
    assert not any(word in page.content() for word in ("Storm", "coast", "weather"))


def test_a_correction_replaces_the_headline_and_the_summary(page):
    post(page, "articles", {"article_id": "a1", "headline": "Bridge stays open"})
    page.goto("/newsroom")
    assert headlines(page)[0] == "Bridge stays open"
    assert not any(word in page.content() for word in ("closes", "Cracks"))


def test_results_come_in_pages_that_fit_a_phone(page):
    day = {"published_at": "2025-03-01", "provider": "wide" * 30}
    many = [{"article_id": n, "headline": f"Tide {str(n) * 80}", **day} for n in range(25)]
    post(page, "articles", *many)
    page.set_viewport_size({"width": 360, "height": 700})
    for address in ("/newsroom", "/newsroom?q=tide"):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    first = headlines(page)
    page.get_by_role("link", name="Next").click()
    assert (len(first), len({*first, *headlines(page)})) == (20, 25)
