from datetime import timedelta

import numpy as np
import pytest

from newsmill.jobs.articles import drift
from newsmill.jobs.articles.profile import corpus_profile
from newsmill.warehouse.schemas import ARTICLES, CLICKS

HOUR = timedelta(hours=1)
FIGURES = ("filled_share", "unique", "unit", "minimum", "mean", "maximum", "deviation")


def by_field(profile):
    return {(row["table"], row["field"]): row for row in profile.to_pylist()}


def test_the_figures_match_a_hand_calculation(frame, context):
    articles = [
        {"article_id": "a", "body": "one  two\nthree", "keywords": ["x", "y", "z"]},
        {"article_id": "b", "body": "one", "keywords": ["x"], "categories": ["sport"]},
        {"article_id": "c", "body": None, "keywords": []},
        {"article_id": "d"},
    ]
    ago = [("u", 1), ("u", 24), ("u", 25), ("v", None)]
    clicks = [
        {"user_id": user, "article_id": "a", "clicked_at": hours and context.cutoff - hours * HOUR}
        for user, hours in ago
    ]
    profile, mix = corpus_profile(frame(ARTICLES, articles), frame(CLICKS, clicks), None, context)
    found = {key: tuple(map(row.get, FIGURES)) for key, row in by_field(profile).items()}
    assert found["articles", "body"] == (0.5, 2, "words", 1, 2, 3, 1)
    assert found["articles", "keywords"] == (0.5, 3, "entries", 1, 2, 3, 1)
    assert found["articles", "article_id"] == (1, 4, None, None, None, None, None)
    assert found["articles", "url"][:2] == (0, 0)
    assert found["clicks", "user_id"] == (1, 2, "rows", 1, 2, 3, 1)
    assert found["clicks", "day"] == (0.75, 2, "rows", 1, 1.5, 2, 0.5)
    assert by_field(profile)["clicks", "day"]["last_day"] == 2
    assert mix.to_pylist() == [{"category": "sport", "articles": 1}]


def test_a_bad_night_is_flagged_though_the_totals_hardly_move(frame, context):
    def day(count, hours_ago, **fields):
        at = context.cutoff - hours_ago * HOUR
        return [
            {"article_id": f"{at}{n}", "published_at": at, "headline": "h", **fields}
            for n in range(count)
        ]

    old, new = day(1000, 30, body="b", categories=["politics"]), day(30, 1, categories=["sport"])
    context.declared_cutoff -= 24 * HOUR
    before = corpus_profile(frame(ARTICLES, old), None, None, context)
    assert context.notes == []
    context.declared_cutoff += 24 * HOUR
    context.previous = lambda table: before[table.name == "category_mix"]
    profile, _ = corpus_profile(frame(ARTICLES, old + new), None, None, context)
    assert {
        field: row["flag"].partition(".")[0]
        for (_, field), row in by_field(profile).items()
        if row["flag"]
    } == {
        "body": "gone empty",
        "day": "volume has collapsed",
        "categories": "the mix has drifted",
    }
    assert len(context.notes) == 3


@pytest.mark.parametrize(("categories", "new"), [(3, 20), (20, 30), (200, 100), (6, 5000)])
def test_chance_alone_is_seldom_taken_for_drift(categories, new):
    rng, alarms = np.random.default_rng(categories), 0
    for _ in range(200):
        shares = rng.dirichlet(np.ones(categories))
        before = rng.multinomial(2000, shares)
        after = before + rng.multinomial(new, shares)
        alarms += bool(drift.flags([], [], dict(enumerate(after)), dict(enumerate(before))))
    assert alarms <= 2
