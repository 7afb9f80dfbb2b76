from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from newsmill.jobs.neural.readers.negatives import Negatives
from newsmill.jobs.neural.readers.windows import (
    NO_SLOT,
    UNDATED,
    numbered_clicks,
    sessions_from,
    windows,
)
from newsmill.warehouse.schemas import CLICKS, IMPRESSIONS, INTEGER, TEXT, Table, columns

NUMBERS = Table("numbers", columns(article_id=TEXT, article=INTEGER))


def at(minutes):
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(minutes=minutes)


@pytest.fixture
def numbered(frame):
    def make(clicks, shown=(), max_clicks=1000):
        numbers = frame(NUMBERS, [{"article_id": str(n), "article": n} for n in range(100)])
        impressions = frame(IMPRESSIONS, shown) if shown else None
        return numbered_clicks(frame(CLICKS, clicks), impressions, numbers, max_clicks)

    return make


@pytest.fixture
def cut(numbered):
    def make(clicks, shown=(), length=50, max_clicks=1000):
        rows = windows(numbered(clicks, shown, max_clicks), length, 30)
        return [row.asDict() for row in rows.collect()]

    return make


def test_sessions_are_impressions_stretches_of_the_clock_and_single_undated_clicks(cut):
    clicks = [
        {"article_id": "9", "position": 0},
        {"article_id": "no vector", "position": 1},
        {"article_id": "8", "position": 2},
        {"article_id": "1", "clicked_at": at(61)},
        {"article_id": "2", "clicked_at": at(80)},
        {"article_id": "3", "clicked_at": at(100)},
        {"article_id": "4", "clicked_at": at(100)},
        {"article_id": "5", "clicked_at": at(101)},
    ]
    shown = [
        {"user_id": "u", "shown_at": at(minute), "article_id": article, "clicked": clicked}
        | {"position": position}
        for minute, article, clicked, position in [
            (100, "3", True, 2),
            (100, "3", False, 1),
            (100, "4", True, 5000),
            (100, "20", False, 0),
            (100, "no vector", False, 3),
            (101, "5", True, None),
            (101, "21", False, -7),
            (102, "22", False, 0),
        ]
    ]
    lone = {"user_id": "one click", "article_id": "1", "clicked_at": at(5)}
    assert cut([lone, *({"user_id": "u", **click} for click in clicks)], shown) == [
        {
            "user_id": "u",
            "history": [9, 8, 1, 2, 3, 4],
            "before": [1, 2, 2, 4, 4, 6],
            "article": [8, 1, 2, 3, 4, 5],
            "minute": [UNDATED, 61, 80, 100, 100, 101],
            "slot": [NO_SLOT, NO_SLOT, NO_SLOT, 2, 99, NO_SLOT],
            "session_size": [1, 2, 2, 2, 2, 1],
            "skipped_count": [0, 0, 0, 1, 1, 1],
            "skipped": [20, 20, 21],
            "skipped_slot": [0, 0, NO_SLOT],
        }
    ]


def test_a_long_history_is_capped_and_each_click_is_predicted_once_from_those_before(cut):
    clicks = [{"user_id": "desk", "article_id": str(n), "position": n} for n in range(100)]
    predicted = []
    for window in cut(clicks, length=10, max_clicks=43):
        assert len(window["history"]) <= 10
        for before, article in zip(window["before"], window["article"], strict=True):
            assert window["history"][:before] == list(range(article - before, article))
            assert before >= min(5, article - 57)
            predicted.append(article)
    assert sorted(predicted) == list(range(58, 100))


def test_a_judged_session_begins_in_the_holdout_and_sees_only_the_clicks_before_it(numbered):
    minutes = [5, 40, 61, 80, 95, 100, 130]
    clicks = [
        {"user_id": "u", "article_id": str(n), "clicked_at": at(minute)}
        for n, minute in enumerate(minutes)
    ]
    clicks.append({"user_id": "new", "article_id": "1", "clicked_at": at(100)})
    shown = [
        {"user_id": "u", "shown_at": at(130), "article_id": article, "clicked": article == "6"}
        for article in ("6", "20")
    ]

    def judged(limit):
        rows = sessions_from(numbered(clicks, shown), at(70), 3, 30, limit).collect()
        return sorted((row.history, row.clicked, row.skipped) for row in rows)

    assert judged(10) == [([1, 2, 3], [4, 5], []), ([3, 4, 5], [6], [20])]
    assert judged(1) == [([3, 4, 5], [6], [20])]


def draw(negatives, minutes, counts=None, skipped=()):
    skipped = np.array(skipped, int)
    clicks = {
        "minute": np.array(minutes),
        "skipped_count": np.array(counts or [0] * len(minutes)),
        "skipped": skipped,
        "skipped_slot": skipped + 10,
    }
    drawn, slots = negatives.draw(clicks, 6000, np.random.default_rng(1))
    assert (slots == np.where(clicks["skipped_count"][:, None], drawn + 10, NO_SLOT)).all()
    return drawn


def test_negatives_are_the_skipped_articles_or_else_those_live_at_the_click():
    negatives = Negatives(np.arange(300), np.zeros(300, int), live_hours=1)
    drawn = draw(negatives, [200, 200, UNDATED, 200], [2, 0, 0, 1], [7, 8, 9])
    assert [set(row) for row in drawn] == [{7, 8}, set(range(140, 201)), set(range(300)), {9}]


def test_the_latest_articles_stand_in_when_none_is_live():
    negatives = Negatives(np.arange(300), np.zeros(300, int), live_hours=1)
    assert set(draw(negatives, [10_000])[0]) == set(range(250, 300))


def test_much_read_articles_are_drawn_more_often():
    drawn = Counter(draw(Negatives(np.zeros(2, int), np.array([0, 2]), live_hours=1), [0])[0])
    assert drawn[1] / 6000 == pytest.approx(3 / 4, abs=0.02)
