from datetime import UTC, datetime
from itertools import permutations

import pytest

from newsmill.jobs.articles.articles import articles
from newsmill.pipeline.frames import collect
from newsmill.pipeline.job import Context
from newsmill.warehouse.schemas import ARTICLE_VERSIONS


def at(hour):
    return datetime(2025, 3, 3, hour, tzinfo=UTC)


def built(frame, rows):
    """Each version names a provider, so that it is an article even without a text."""
    usual = {"provider": "p", "input_number": 0}
    versions = frame(
        ARTICLE_VERSIONS, [{**usual, "input_order": n, **row} for n, row in enumerate(rows)]
    )
    found, *_ = articles(versions, Context(None, 1, None, None, at(20)))
    return collect(found).to_pylist()


@pytest.fixture(scope="module")
def current(frame):
    versions = {
        "numbered": [
            {"version": 10, "updated_at": at(9), "headline": "right"},
            {
                "version": 9,
                "headline": "wrong",
                "updated_at": at(10),
                "published_at": at(8),
                "input_number": 2,
            },
        ],
        "timed": [
            {"updated_at": at(9), "headline": "right"},
            {"updated_at": at(8), "input_number": 2, "headline": "wrong"},
        ],
        "given twice": [
            {"input_number": 1, "input_order": 9, "headline": "wrong"},
            {"input_number": 2, "input_order": 1, "headline": "right"},
            {"input_number": 2, "input_order": 0, "headline": "wrong"},
        ],
        "canceled": [
            {"version": 2, "status": "canceled"},
            {"version": 3, "status": "usable", "headline": "h", "body": "b", "notes": ["n"]},
        ],
        "taken down": [
            {"version": 4, "updated_at": at(9), "input_number": 1},
            {"status": "withheld", "input_number": 2},
        ],
        "unpublished": [
            {"updated_at": at(9), "input_number": 1},
            {"status": "withheld", "updated_at": at(8), "update_implied": True, "input_number": 2},
        ],
        "restored": [
            {"headline": "right", "embargoed_until": at(23), "input_number": 1},
            {"status": "withheld", "input_number": 2},
            {"status": "usable", "input_number": 3},
        ],
        "withheld ahead of the wire": [
            {"status": "withheld", "updated_at": at(12), "input_number": 1},
            {"version": 1, "headline": "h", "updated_at": at(8), "input_number": 2},
        ],
        "withheld and then embargoed": [
            {"headline": "h", "input_number": 1},
            {"status": "withheld", "input_number": 2},
            {"embargoed_until": at(23), "input_number": 3},
        ],
        "embargoed ahead of its text": [
            {"embargoed_until": at(23), "input_number": 1},
            {"headline": "h", "input_number": 2},
            {"status": "usable", "input_number": 3},
        ],
        "lifted": [
            {"version": 1, "headline": "h", "embargoed_until": at(23)},
            {"version": 2, "headline": "h", "status": "usable"},
        ],
        "backdated": [
            {"headline": "wrong", "updated_at": at(9), "update_implied": True, "input_number": 1},
            {"headline": "right", "updated_at": at(8), "update_implied": True, "input_number": 2},
        ],
        "first copy last": [
            {"headline": "right", "updated_at": at(9), "input_number": 1},
            {"headline": "wrong", "updated_at": at(8), "update_implied": True, "input_number": 2},
        ],
        "taken down ahead": [{"headline": "h"}, {"status": "withheld", "updated_at": at(23)}],
        "corrected ahead": [{"headline": "right"}, {"headline": "wrong", "updated_at": at(23)}],
        "typo fix": [{"version": 1, "status": "withheld"}, {"version": 2, "headline": "h"}],
    }
    rows = [{"article_id": id, **row} for id, rows in versions.items() for row in rows]
    found = built(frame, rows)
    assert len(found) == len(versions)
    return {row["article_id"]: row for row in found}


@pytest.mark.parametrize(
    "article",
    ["numbered", "timed", "given twice", "backdated", "first copy last", "corrected ahead"],
)
def test_the_highest_version_wins_then_the_later_time_then_the_later_input(current, article):
    assert current[article]["headline"] == "right"


def test_an_article_was_published_with_its_earliest_version(current):
    assert current["numbered"]["published_at"] == current["timed"]["published_at"] == at(8)


def test_a_cancellation_is_final_and_blanks_the_text(current):
    article = current["canceled"]
    assert article["status"] == "canceled"
    assert (article["headline"], article["body"], article["notes"]) == (None, None, [])


def test_a_later_input_without_a_number_or_a_time_wins(current):
    assert current["taken down"]["status"] == current["unpublished"]["status"] == "withheld"


def test_a_bare_change_of_status_keeps_the_text_and_the_embargo(current):
    article = current["restored"]
    assert (article["status"], article["headline"], article["embargoed_until"]) == (
        "usable",
        "right",
        at(23),
    )


def test_a_takedown_or_an_embargo_from_outside_the_wire_holds_whatever_the_order(current):
    assert current["withheld ahead of the wire"]["status"] == "withheld"
    assert current["withheld and then embargoed"]["status"] == "withheld"
    assert current["embargoed ahead of its text"]["embargoed_until"] == at(23)
    assert current["lifted"]["embargoed_until"] is None


def test_numbered_versions_give_one_result_in_any_order(frame):
    histories = {
        "embargoed": [{}, {}, {"embargoed_until": at(23)}],
        "canceled": [{}, {"status": "canceled"}, {"status": "usable"}],
        "withheld": [{}, {"status": "usable"}, {"status": "withheld"}],
    }
    rows = [
        {"article_id": f"{name} {order}", "version": n, "input_number": night, **versions[n]}
        for name, versions in histories.items()
        for order in permutations(range(3))
        for night, n in enumerate(order)
    ]
    found = built(frame, rows)
    assert {(r["article_id"].split()[0], r["status"], r["embargoed_until"]) for r in found} == {
        ("embargoed", "usable", at(23)),
        ("canceled", "canceled", None),
        ("withheld", "withheld", None),
    }


def test_a_takedown_counts_past_the_cutoff_and_outlasts_a_version_without_a_status(current):
    assert current["taken down ahead"]["status"] == current["typo fix"]["status"] == "withheld"


def test_an_id_of_which_only_a_status_came_is_no_article(frame, context):
    rows = [{"article_id": status, "status": status} for status in ("usable", "withheld")]
    found, restrictions, _ = articles(frame(ARTICLE_VERSIONS, rows), context)
    assert found.count() == 0
    assert [(r.article_id, r.is_described) for r in restrictions.collect()] == [("withheld", False)]


def test_attributes_outlast_an_edit_that_is_silent_about_them_but_not_a_cancellation(frame):
    versions = {
        "edited": [
            {"headline": "old", "attributes": ["paid:false", "edition:north", "desk:a"]},
            {"attributes": ["paid:true", "desk:"]},
            {"headline": "new"},
        ],
        "alone": [{"attributes": ["paid:", "at:12:"]}],
        "plain": [{}],
        "canceled": [{"attributes": ["kicker:Libel"]}, {"status": "canceled"}],
    }
    rows = [row | {"article_id": name} for name, own in versions.items() for row in own]
    assert {row["article_id"]: row["attributes"] for row in built(frame, rows)} == {
        "edited": ["paid:true", "edition:north"],
        "alone": ["at:12:"],
        "plain": [],
        "canceled": [],
    }
