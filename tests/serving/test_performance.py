"""The performance page, and the run's report as the server sends it."""

import lxml.html
import pytest

from browsing import browsing
from live_site import HOUR, click, shown
from newsmill.releases import report
from newsmill.serving import live_figures
from newsmill.warehouse.event_log.log_reader import LogWriter
from newsmill.warehouse.event_log.request_ids import issue
from small_site import NOW

PINNED = issue(
    2, "home", [{"article_id": "a1", "pinned": True}, {"article_id": "a3", "chance": 0.1}]
)


def page(server, **query):
    answer = server.client.get("/newsroom/performance", params=query)
    assert answer.status_code == 200, answer.text
    return lxml.html.fromstring(answer.text)


def words(element):
    return " ".join(element.text_content().split())


def rows(tree, part):
    found = tree.xpath(f"//*[@id='{part}']//tr[td][not(ancestor::details)]")
    return {words(row[0]): [words(cell) for cell in row[1:]] for row in found}


def test_a_site_that_quotes_nothing_is_told_what_to_send(server):
    assert "has not yet said which lists" in words(page(server).get_element_by_id("setup"))
    server.post("impressions", shown("ann", ["a1", "a2", "unknown"], 1))
    tree = page(server)
    assert "doesn’t say which list" in words(tree.get_element_by_id("setup"))
    assert "20% of all public articles: 2 of 10." in words(tree.get_element_by_id("catalogue"))


def test_an_answers_id_can_be_quoted_and_repeats_count_once(server):
    first, second = server.answer("ann", k=4), server.answer("ann", k=4)
    assert first["request_id"] != second["request_id"]
    ids, quote = (
        [item["article_id"] for item in first["items"]],
        {"request_id": first["request_id"]},
    )
    for _ in range(2):
        server.post("impressions", {"user_id": "ann", "article_ids": ids, **quote})
        server.post("clicks", {"user_id": "ann", "article_id": ids[0], **quote})
        assert rows(page(server), "placements") == {"default": ["4", "1", "25.0%", "4"]}


def test_pins_and_placements_have_the_same_figures_on_every_server(site, server):
    lists = [shown(user, ["a1", "a2", "a3"], 1, request_id=PINNED) for user in "abcd"]
    server.post("impressions", *lists[:3], lists[3] | {"clicked": ["a1"]})
    page(server)
    other = site.serve()
    other.post(
        "clicks",
        click("a", "a1", 2),
        click("b", "a2", 90) | {"request_id": PINNED},
        click("c", "a1", 90),
        click("e", "a5", 3) | {"placement": "<b>mail"},
        click("e", "a6", 3) | {"request_id": "made up"},
    )
    site.release_with()
    server.wait_until(release=site.warehouse.releases.last_number())
    for tree in map(page, (server, other)):
        assert rows(tree, "placements") == {
            "home": ["12", "3", "25.0%", "3"],
            "<b>mail": ["0", "1", "–", "–"],
        }
        assert rows(tree, "pins") == {
            "Pinned": ["4", "2", "50.0%"],
            "Ranked": ["4", "2", "25.0%"],
            "Article a1": ["4", "2", "50.0%"],
        }
        assert "4 showings and 0 clicks" in words(tree.get_element_by_id("explored"))
    server.post("articles", {"article_id": "a1", "status": "withheld"})
    assert "An article that is not public" in rows(page(server), "pins")


def test_a_log_that_is_too_long_to_hold_is_left_to_the_next_refresh(server, monkeypatch):
    monkeypatch.setattr(live_figures, "MOST_EVENTS", 3)
    server.post("impressions", shown("a", ["a1", "a2"], 1, placement="home"))
    assert rows(page(server), "placements")["home"][0] == "2"
    server.post("impressions", shown("b", ["a1", "a2"], 1, placement="home"))
    for tree in (page(server), page(server)):
        assert not rows(tree, "placements")
        assert "the next refresh will add it" in words(tree)


def test_days_are_those_of_the_newsroom(site):
    site.release_with(inputs={"timezone": "Pacific/Auckland"})
    server = site.serve()
    # Midnight in Auckland is at 11:00 UTC, an hour before NOW.
    server.post("clicks", *(click(f"u{m}", "a1", m) | {"placement": "p"} for m in (-61, -59, 0)))
    cells = page(server, days=7).xpath("//details//tr[td]")
    assert [(words(row[0]), words(row[2])) for row in cells] == [("11 Mar", "2"), ("10 Mar", "1")]
    assert server.client.get("/newsroom/performance?days=2").status_code == 422


@pytest.mark.parametrize("field", ["request_id", "placement"])
def test_a_quote_that_is_too_long_is_refused(server, field):
    answer = server.send("clicks", click("ann", "a1", 1) | {field: "x" * 2001})
    assert (answer.status_code, answer.json()["field"]) == (422, field)


def test_the_report_loses_an_article_that_was_taken_down_after_it_was_written(site, server):
    report.write(site.warehouse, site.warehouse.releases.last(), published=True)
    path = site.warehouse.report(site.warehouse.releases.last().trained_run)
    before = server.client.get("/newsroom/report").text
    assert before == site.warehouse.root.read(path).decode()
    name = lxml.html.fromstring(before).find_class("headline")[0].text
    server.post("articles", {"article_id": name.split()[-1], "status": "withheld"})
    after = server.client.get("/newsroom/report").text
    assert f">{name}<" not in after
    assert after.count("[changed or taken down since]") == before.count(f">{name}<")
    site.warehouse.root.remove(path)
    assert server.client.get("/newsroom/report").status_code == 404


def test_the_page_fits_a_phone_and_a_desktop_and_leads_to_the_report(site):
    lists = [
        {"impression_id": "i", "clicked": ["a1"], "request_id": PINNED, "at": NOW + n * HOUR}
        | {
            "user_id": f"u{n}",
            "article_ids": ["a1", "a2", "a3"],
            "placement": "long" * 25 * (n % 2) or None,
        }
        for n in range(6)
    ]
    LogWriter(site.warehouse, None).append("impressions", lists)
    with browsing(site.warehouse) as browser:
        for width in (1280, 360):
            browser.set_viewport_size({"width": width, "height": 800})
            browser.goto("/newsroom/performance")
            browser.get_by_role("link", name="30 days").click()
            assert browser.get_by_role("img", name="Pins: click rate by the day").is_visible()
            assert browser.evaluate("document.documentElement.scrollWidth") <= width
        browser.get_by_role("link", name="The run’s report").click()
        assert "Published as release" in browser.inner_text("h1")
