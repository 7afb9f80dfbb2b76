"""An editor's jobs from start to end, in Chromium, on a phone and at a desk."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from browsing import browsing
from live_site import Site
from small_site import copy_of

ZONE = "Asia/Kolkata"
# Links within a sentence are exempt.
SMALL_TARGETS = """[...document.querySelectorAll('a, button, summary, select, input')]
    .filter(e => e.checkVisibility() && getComputedStyle(e).display != 'inline')
    .filter(e => e.offsetHeight < 44 || e.offsetWidth < 44).map(e => e.outerHTML)"""


@pytest.fixture(scope="module")
def browser(indexed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("editors")
    site = Site(copy_of(indexed, folder), folder)
    site.release_with(inputs={"timezone": ZONE}, placements={"top": {"length": 3}})
    with browsing(site.warehouse, "--set", "exploration.share=0") as page:
        page.set_default_timeout(15_000)
        yield page


@pytest.fixture(params=[390, 1280])
def page(browser, request):
    browser.set_viewport_size({"width": request.param, "height": 800})
    return browser


def check_layout(page):
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert width > 400 or page.evaluate(SMALL_TARGETS) == []


def decide(page, caption, within="main > .actions", **fields):
    """Open a form, fill it in and send it."""
    box = page.locator(f"{within} details", has=page.get_by_text(caption, exact=True)).first
    box.locator("summary").click()
    for label, value in {"Your name": "night desk", **fields}.items():
        field = box.get_by_label(re.compile(f"^{label}"))
        is_choice = field.evaluate("e => e.tagName") == "SELECT"
        field.select_option(value) if is_choice else field.fill(value)
    check_layout(page)
    with page.expect_navigation():
        box.get_by_role("button").click()
    check_layout(page)


def served(page, **query):
    answer = page.request.get("/users/stranger/recommendations", params=query)
    return [item["article_id"] for item in answer.json()["items"]]


def test_an_editor_finds_a_story_pins_it_sees_it_and_undoes_that(page):
    before = served(page, placement="top")
    page.goto("/newsroom?q=tolls")
    page.get_by_role("link", name="Bridge tolls rise").first.click()
    assert "Tolls pay for it" in page.inner_text("#text")
    end = datetime.now(UTC).replace(second=0, microsecond=0) + timedelta(hours=2)
    local = end.astimezone(ZoneInfo(ZONE))
    typed = {"Or until": f"{local:%Y-%m-%dT%H:%M}", "Why": "Our <b>scoop</b>"}
    decide(page, "Pin", Position="2", Where="top", **typed)
    assert f"{local:%Y, %H:%M}" in page.inner_text("#outcome")
    [pin] = page.request.get("/decisions").json()["decisions"]
    assert (datetime.fromisoformat(pin["until"]), pin["who"]) == (end, "night desk")

    page.get_by_role("link", name="See it in the preview").click()
    check_layout(page)
    second = page.locator("#list > li").nth(1)
    assert second.locator(".headline").inner_text() == "Bridge tolls rise"
    assert second.locator(".badge").inner_text() == "Pinned"

    page.get_by_role("link", name="Decisions", exact=True).click()
    assert all(word in page.inner_text("#pins") for word in ("Our <b>scoop</b>", "night desk"))
    decide(page, "Undo", "#pins")
    assert page.locator("#pins li").count() == 0
    assert served(page, placement="top") == before


def test_a_refused_boost_keeps_what_was_typed_and_a_good_one_moves_the_article(page):
    last = served(page)[-1]
    page.goto("/newsroom/decisions")
    decide(page, "New boost", "main", Label="categry:local", Factor="2,5", Why="Floods")
    assert "Did you mean category?" in page.get_by_role("alert").inner_text()
    assert page.locator("[aria-invalid]").input_value() == "categry:local"
    assert page.locator("details[open]").get_by_label("Why").input_value() == "Floods"

    page.goto(f"/newsroom/articles/{last}")
    decide(page, "Boost", Factor="50")
    assert served(page)[0] == last
    decide(page, "Undo", "#in-force")
    assert served(page)[-1] == last


def test_an_editor_withdraws_an_article_and_restores_it(page):
    page.goto("/newsroom/articles/b1")
    decide(page, "Withdraw", Why="Legal")
    assert (page.inner_text("h1"), page.inner_text("#standing")) == (
        "Bridge tolls rise",
        "Withheld",
    )
    assert "still public: b2" in page.inner_text("#outcome")
    assert "Tolls pay" not in page.content()
    assert page.request.get("/articles/b1/related").status == 404
    page.goto("/newsroom/decisions")
    page.locator("#takedowns").get_by_role("link", name="Bridge tolls rise").click()
    decide(page, "Restore")
    assert "Tolls pay for it." in page.inner_text("#text")
    assert page.request.get("/articles/b1/related").ok


def test_a_story_is_found_and_tried_in_the_preview(page):
    page.goto("/newsroom/preview")
    page.get_by_label("Reader", exact=True).fill("nobody")
    page.get_by_role("button", name="Show").click()
    assert "unknown" in page.inner_text("#unknown")
    page.get_by_label("Try a story").fill("ferries")
    page.get_by_role("button", name="Find").click()
    check_layout(page)
    page.get_by_role("link", name="Try it").click()
    assert f"is number {served(page).index('a2') + 1} " in page.inner_text("#verdict")
    assert page.locator("#history .tried > bdi").all_inner_texts() == ["Ferries fill up"]


def test_a_wrong_address_leads_back_to_the_search(page):
    assert page.goto("/newsroom/articles/no/such").status == 404
    check_layout(page)
    page.get_by_label("Look for an article").fill("ferries")
    page.get_by_role("button", name="Find").click()
    page.get_by_role("link", name="Ferries fill up").first.wait_for()
