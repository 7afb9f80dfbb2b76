from datetime import timedelta

import pytest

from newsmill.jobs.lists.candidates import CandidateSettings, candidates
from newsmill.pipeline.job import NothingToDo
from newsmill.warehouse.schemas import ARTICLE_COUNTS, ARTICLES, FOREVER, HALF_LIFE_HOURS

HOUR = timedelta(hours=1)


@pytest.fixture
def chosen(frame, context):
    def choose(articles=None, counts=None, **settings):
        if articles is not None:
            rows = [{"article_id": id, "status": "usable", **row} for id, row in articles.items()]
            articles = frame(ARTICLES, rows)
        if counts is not None:
            rows = [
                {"article_id": id, "first_seen_at": at, "clicks": [clicks] * len(HALF_LIFE_HOURS)}
                for id, (at, clicks) in counts.items()
            ]
            counts = frame(ARTICLE_COUNTS, rows)
        rows = candidates(
            articles, counts, None, None, CandidateSettings(**settings), context
        ).to_pylist()
        return {row["article_id"]: row["available_at"] for row in rows}

    return choose


def test_only_public_articles_of_the_catalogue_are_candidates(chosen, context):
    now = context.cutoff
    articles = {
        "plain": {"published_at": now - HOUR},
        "released": {"published_at": now - 9 * HOUR, "embargoed_until": now - 2 * HOUR},
        "embargoed": {"published_at": now - HOUR, "embargoed_until": now + HOUR},
        "endless": {"published_at": now - HOUR, "embargoed_until": FOREVER},
        "scheduled": {"published_at": now + HOUR},
        "expired": {"published_at": now - HOUR, "expires_at": now},
        "withheld": {"published_at": now - HOUR, "status": "withheld"},
        "canceled": {"published_at": now - HOUR, "status": "canceled"},
        "undated and read": {},
        "undated": {},
    }
    counts = dict.fromkeys(["canceled", "home page", "undated and read"], (now - 3 * HOUR, 50))
    assert chosen(articles, counts) == {
        "plain": now - HOUR,
        "released": now - 2 * HOUR,
        "undated and read": now - 3 * HOUR,
    }


def test_without_a_catalogue_the_most_read_and_the_newest_are_taken(chosen, context):
    counts = {f"a{n}": (context.cutoff - n * HOUR, n) for n in range(1, 7)}
    assert list(chosen(None, counts, most_read=2, newest=1)) == ["a6", "a5", "a1"]


def test_undated_articles_are_candidates_where_nothing_is_dated(chosen):
    assert chosen({"a": {}, "b": {}}) == {"a": None, "b": None}


def test_a_wholly_withdrawn_catalogue_says_so(chosen):
    with pytest.raises(NothingToDo, match="withheld"):
        chosen({"a": {"status": "withheld"}})
