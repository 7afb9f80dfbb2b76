"""The front page, in Chromium."""

import pytest

from browsing import browsing
from small_site import LATER, copy_of, table

MARKUP = '<img src=x onerror="document.title=1"> & <b>'


@pytest.fixture(scope="module")
def warehouse(refreshed, tmp_path_factory):
    return copy_of(refreshed, tmp_path_factory.mktemp("front"))


@pytest.fixture(scope="module")
def page(warehouse):
    with browsing(warehouse) as page:
        yield page


def listed(page):
    return page.locator("#list .headline").all_inner_texts()


def pick(page, reader):
    page.goto("/")
    page.get_by_label("A reader’s id").fill(reader)
    page.get_by_role("button", name="Show").click()


def test_a_reader_is_shown_their_history_and_the_batch_list_with_its_reasons(page, warehouse):
    pick(page, "u3")
    own = table(warehouse, "recommendations").query("user_id == 'u3'").sort_values("rank")
    assert listed(page) == [f"Article {name}" for name in own["article_id"]]
    assert page.locator("#list .reason").all_inner_texts() == list(own["reason"])
    reads = table(warehouse, "reads").query("user_id == 'u3'").sort_values("recency")
    history = page.locator("#history li > bdi").all_inner_texts()
    # a1 is cancelled.
    assert history == [f"Article {name}" for name in reads["article_id"] if name != "a1"]


def test_a_trial_click_changes_the_list_and_stores_nothing(page, warehouse):
    page.goto("/")
    page.locator(".readers a").first.click()
    reader = page.locator("h1 bdi").inner_text()
    ask = f"/users/{reader}/recommendations?at={LATER:%FT%TZ}"
    before, answer, files = (
        listed(page),
        page.request.get(ask).json()["items"],
        warehouse.root.sizes(),
    )
    page.locator("#list .headline").first.click()
    assert before[0] not in listed(page)
    assert page.locator("#history .tried > bdi").all_inner_texts() == before[:1]
    assert (page.request.get(ask).json()["items"], warehouse.root.sizes()) == (answer, files)
    page.get_by_role("link", name="Undo").click()
    assert listed(page) == before


def test_headlines_and_ids_stay_text_and_a_withdrawn_one_is_not_shown(page):
    story = {"article_id": "x&tried=a2", "headline": "1 < 2 & <i", "categories": [MARKUP]}
    assert page.request.post("/articles", data=story).ok
    assert page.request.post("/clicks", data={"user_id": MARKUP, "article_id": "x&tried=a2"}).ok
    pick(page, MARKUP)
    assert page.locator("h1 bdi").inner_text() == MARKUP
    assert page.locator("#history li > bdi").all_inner_texts() == ["1 < 2 & <i"]
    assert page.locator("img").count() == 0
    page.request.post("/articles", data={"article_id": "x&tried=a2", "status": "withheld"})
    page.reload()
    assert "1 < 2" not in page.inner_text("body")


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    pick(page, "long" * 40)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
