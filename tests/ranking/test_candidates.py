import math

import numpy as np
import pytest

from newsmill.ranking.candidates import Moment
from newsmill.warehouse.schemas import FOREVER, HALF_LIFE_HOURS
from states import NOW, Ranker, ago, crowd, reading

FEW = {"candidates.most_read": 5, "candidates.newest": 4}


def moment(hours_ago, public=None):
    hours = NOW.timestamp() / 3600
    return Moment(hours - hours_ago, hours - (hours_ago if public is None else public))


def ages(ranker):
    chosen = ranker.chooser.choose(moment(0))
    return dict(zip(ranker.names(chosen.numbers), moment(0).counted - chosen.dates, strict=True))


def test_only_public_articles_of_the_catalogue_are_candidates():
    articles = {
        "plain": {"published_at": ago(1)},
        "released": {"published_at": ago(9), "embargoed_until": ago(2)},
        "embargoed": {"published_at": ago(1), "embargoed_until": ago(-1)},
        "endless": {"published_at": ago(1), "embargoed_until": FOREVER},
        "scheduled": {"published_at": ago(-1)},
        "expired": {"published_at": ago(1), "expires_at": NOW},
        "withheld": {"published_at": ago(1), "status": "withheld"},
        "canceled": {"published_at": ago(1), "status": "canceled"},
        "blocked": {"published_at": ago(1), "rule": "blocked_ids"},
        "undated_and_read": {},
        "undated": {},
    }
    ranker = Ranker(crowd(50, canceled=3, home_page=3, undated_and_read=3), articles)
    assert ages(ranker) == {"plain": 1, "released": 2, "undated_and_read": 3}


def test_without_a_catalogue_the_most_read_and_the_newest_are_taken():
    events = [row for n in range(1, 7) for row in crowd(n, **{f"a{n}": 1})]
    events += [row for n in range(2, 7) for row in reading("first", **{f"a{n}": 9})]
    settings = {"candidates.most_read": 2, "candidates.newest": 1}
    assert Ranker(events, settings=settings).candidates() == ["a6", "a5", "a1"]


def test_undated_articles_are_candidates_where_nothing_is_dated():
    assert sorted(Ranker(articles={"a": {}, "b": {}}).candidates()) == ["a", "b"]


def test_undated_articles_do_not_pass_for_new_ones():
    ranker = Ranker(articles={"undated": {}, "old": {"published_at": ago(9)}})
    assert ranker.candidates(max_age_hours=2) == []


def test_ties_break_the_same_way_in_whatever_order_the_articles_came():
    names = [f"a{number}" for number in range(30)]
    first, second = (
        Ranker(articles={name: {"published_at": NOW} for name in order}, settings=FEW).candidates()
        for order in (names, names[::-1])
    )
    assert (len(first), first) == (4, second)


def test_articles_beyond_the_greatest_age_are_left_out():
    articles = {f"a{hours}": {"published_at": ago(hours)} for hours in (1, 5, 7)}
    ranker = Ranker(crowd(3, a7=1), articles, {"rules.max_age_hours": 6})
    assert ranker.candidates() == ["a1", "a5"]


def test_while_an_old_log_is_served_others_take_the_place_of_what_expires():
    articles = {f"a{n}": {"published_at": ago(n), "expires_at": ago(-1)} for n in range(1, 99)}
    ranker = Ranker((), articles | {"lasting": {"published_at": ago(200)}}, FEW)
    assert ranker.candidates(moment(0)) == ["a1", "a2", "a3", "a4"]
    assert ranker.candidates(moment(0, public=-2)) == ["lasting"]


def test_without_a_catalogue_a_late_click_makes_room_among_the_newest():
    events = [row for n in range(1, 99) for row in reading(f"u{n}", **{f"a{n}": n})]
    ranker = Ranker(events, None, {"candidates.most_read": 0, "candidates.newest": 60})
    assert "a61" not in ranker.candidates()
    ranker.apply(reading("late", a2=500))
    assert set(ranker.candidates()) == {f"a{n}" for n in range(1, 62)} - {"a2"}


def from_scratch(articles, clicks, now, public, category, max_age):
    """Take the five highest rates and the four latest dates. No two articles tie."""
    rates = {
        name: sum(
            0.5 ** ((age - now) / half_life) * math.log(2) / half_life
            for read, age in clicks
            for half_life in HALF_LIFE_HOURS.values()
            if read == name
        )
        for name, row in articles.items()
        if row["published_at"] <= ago(public) < row["expires_at"]
        and category in (None, *row["categories"])
        and not (max_age and row["published_at"] < ago(now + max_age))
    }
    most_read = sorted(filter(rates.get, rates), key=rates.get)[-5:]
    return {*most_read, *sorted(rates, key=lambda name: articles[name]["published_at"])[-4:]}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_old_log", [False, True])
def test_the_pool_gives_what_a_choice_from_scratch_would_as_time_and_clicks_pass(seed, is_old_log):
    """Where an old log is served, its counts stand still while articles come out and expire."""
    rng = np.random.default_rng(seed)
    articles = {
        f"a{number}": {"published_at": ago(age), "expires_at": ago(age - rng.uniform(0.1, 3))}
        | {"categories": [f"c{number % 2}"]}
        for number, age in enumerate(rng.uniform(0, 3, 80))
    }
    ranker, clicks = Ranker((), articles, FEW, now=ago(2)), []
    for step, public in enumerate(np.sort(rng.uniform(0, 2, 120))[::-1]):
        now = 2 if is_old_log else public
        for name in rng.choice(list(articles), 0 if is_old_log and step else rng.integers(4)):
            clicks.append((name, now + rng.exponential(0.05)))
            ranker.apply(reading(f"u{len(clicks)}", **dict(clicks[-1:])))
        for wanted in [(None, 0), ("c1", 0), ("c0", 0.4)]:
            found = ranker.candidates(moment(now, public), *wanted)
            assert sorted(found) == sorted(from_scratch(articles, clicks, now, public, *wanted))


def test_wide_and_narrow_filters_get_what_a_choice_from_scratch_would_in_a_large_archive():
    rng = np.random.default_rng(0)
    articles = {
        f"a{n}": {"published_at": ago(age), "expires_at": FOREVER}
        | {"categories": [f"half{n % 2}", f"few{n % 100}", *["old"] * bool(age > 50)]}
        for n, age in enumerate(rng.uniform(1, 100, 1000))
    }
    clicks = [(f"a{n}", rng.uniform(0.1, 1)) for n in rng.integers(1000, size=300)]
    events = [row for n, read in enumerate(clicks) for row in reading(f"u{n}", **dict([read]))]
    ranker = Ranker(events, articles, FEW)
    for wanted in [("half0", 0), ("few7", 0), ("old", 0), (None, 3), (None, 40), ("few3", 60)]:
        found = ranker.candidates(moment(0), *wanted)
        assert set(found) == from_scratch(articles, clicks, 0, 0, *wanted)
