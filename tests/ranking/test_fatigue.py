"""Articles that a reader ignores sink."""

import lightgbm
import numpy as np
import pyarrow as pa
import pytest

from newsmill.ranking.blend import Trees, to_arrays
from states import Ranker, ago, crowd, showing

ARTICLES = {name: {"published_at": ago(2)} for name in "abcd"}
CROWD = [*crowd(40, a=0), *crowd(12, b=0), *crowd(8, c=0), *crowd(5, d=0)]


def ignoring(article, times, hours_ago=0.0):
    return [row for n in range(times) for row in showing("u", [article], hours_ago + n * 1e-6)]


def trees_that_like_the_most_read():
    popularity = np.arange(100.0) / 400
    data = lightgbm.Dataset(popularity[:, None], 10 * popularity)
    booster = lightgbm.train({"min_data_in_leaf": 2, "verbose": -1, "num_threads": 1}, data, 30)
    trees = Trees(booster.model_to_string(), ["popularity"], 30, longest_silence=1)
    return to_arrays({"lists": trees, "impressions": trees})


def order(ranker, user="u"):
    return "".join(ranker.listed(user)["article_id"])


def score(ranker, user, article):
    listed = ranker.listed(user)
    return listed["score"][listed["article_id"].index(article)]


@pytest.fixture(params=["blend", "fixed weights", "most read 1h"])
def site(request):
    purposes = ["lists", "impressions"]
    rankers = pa.table({"purpose": purposes, "ranker": [request.param] * 2})
    tables = {"blend": trees_that_like_the_most_read(), "rankers": rankers}
    return lambda events, settings=None: Ranker(CROWD + events, ARTICLES, settings, **tables)


def test_an_ignored_article_sinks_for_that_reader_alone(site):
    ranker = site(ignoring("a", 10))
    assert (order(ranker), order(ranker, "other")) == ("bcda", "abcd")


def test_it_recovers_with_time(site):
    assert order(site(ignoring("a", 10, hours_ago=7 * 24))) == "abcd"


def test_it_can_be_turned_off(site):
    assert order(site(ignoring("a", 10), {"fatigue.factor": 1})) == "abcd"


def test_shown_lists_are_ranked_without_it(site):
    tired, fresh = (site(ignoring("a", 10), {"fatigue.factor": factor}) for factor in (0.6, 1))
    assert tired.ranked(u="abcd") == fresh.ranked(u="abcd")


@pytest.mark.parametrize(
    ("times", "hours_ago", "factor"), [(1, 0, 1), (2, 0, 0.6), (4, 0, 0.216), (6, 48, 0.36)]
)
def test_each_showing_after_the_first_lowers_the_score(times, hours_ago, factor):
    ranker = Ranker(CROWD + ignoring("a", times, hours_ago), ARTICLES)
    assert score(ranker, "u", "a") / score(ranker, "other", "a") == pytest.approx(factor, rel=1e-4)


def test_a_near_duplicate_does_not_take_its_place():
    articles = ARTICLES | {"copy": {"published_at": ago(2), "canonical_id": "a"}}
    ranker = Ranker(CROWD + crowd(30, copy=0) + ignoring("a", 10), articles)
    assert ranker.listed("u")["article_id"][:3] == ["b", "c", "d"]
