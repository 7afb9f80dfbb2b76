"""A report names no article that is not public."""

import pytest

from newsmill.releases import report
from newsmill.warehouse import schemas
from newsmill.warehouse.decisions.log import decide

HEADLINE = "Libel <&> “quoted” (twice) " + "and long " * 30


def fill(draft):
    ids = ["secret-id", *(f"a{n}" for n in range(9))]
    headlines = [HEADLINE, *(f"About {name}" for name in ids[1:])]
    articles = [
        {"article_id": name, "status": "usable", "headline": headline, "categories": ["sport"]}
        for name, headline in zip(ids, headlines, strict=True)
    ]
    reasons = ["Trending", f"Similar to “{HEADLINE[:119]}…”", "Similar to “About a1”"]
    ranks = [{"rank": n + 1, "article_id": name} for n, name in enumerate(ids[:3])]
    listed = [r | {"user_id": "u", "reason": why} for r, why in zip(ranks, reasons, strict=True)]
    history = {"article_ids": ids[:2], "clicked_at": [None, None], "clicks": 2}
    draft.add(schemas.ARTICLES, articles)
    vectors = [{"article_id": name, "vector": [1, n]} for n, name in enumerate(ids)]
    draft.add(schemas.ARTICLE_VECTORS, vectors)
    draft.add(schemas.HISTORIES, [{"user_id": "u", **history}])
    draft.add(schemas.RECOMMENDATIONS, listed)
    draft.add(schemas.TRENDING, ranks)


@pytest.mark.parametrize("action", ["withdraw", "cancel"])
def test_a_takedown_that_no_release_has_counted_reaches_the_report(draft, action):
    fill(draft)
    decide(draft.warehouse, action, ["secret-id"])
    text = draft.text("readers")
    assert (
        "Read last About a0 sport An article that is not public Top of their list About a0" in text
    )
    assert "Libel" not in draft.path.read_text()
    assert "secret-id" not in draft.path.read_text()


def test_a_written_report_loses_a_headline_in_every_form_and_no_other(draft):
    fill(draft)
    draft.page()
    page = draft.path.read_text()
    edited = report.without_headlines(page, [HEADLINE, "About a", "Map"])
    # In the history, the list, a reason, the trending list and the map.
    assert (page.count("Libel"), edited.count("Libel"), edited.count("[cancelled]")) == (5, 0, 5)


def test_a_written_report_keeps_only_the_headlines_that_still_hold(draft):
    fill(draft)
    draft.page()
    page, others = draft.path.read_text(), {f"a{n}": f"About a{n}" for n in range(9)}
    assert report.with_only(page, others | {"secret-id": HEADLINE}) == page
    corrected = report.with_only(page, others | {"secret-id": "Corrected"})
    assert (corrected.count("Libel"), corrected.count("[changed or taken down since]")) == (0, 5)
