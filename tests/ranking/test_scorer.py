import math

import lightgbm
import numpy as np
import pytest

from newsmill.errors import NewsmillError
from newsmill.ranking import lists
from newsmill.ranking.blend import Trees, to_arrays
from newsmill.ranking.signals import SIGNALS
from states import CLASSED, INSTANT, NOW, Ranker, ago, crowd, only, random_events, reading, showing

# What is added to the total under a share of clicks, and to covisits for their lift.
PRIOR, PRIOR_COVISITS = 5, 3
SPORT = {"categories": ["Sport"]}
LONG_AGO = {"published_at": ago(1200)}
ARTICLES = {
    "a": {"vector": [1, 0], "entities": {"Earth": 1}, **SPORT, **LONG_AGO},
    "b": {"vector": [0, 2], "entities": {"Earth": 1, "Sun": 1}, **LONG_AGO},
    "c": {
        "vector": [0.6, 0.8],
        "published_at": NOW,
        "entities": {"Tax": 1, "Sun": 1, "Kiel {Canal}": 1, "Earth": 1},
    },
    "d": {"published_at": ago(12), "subjects": ["sea"], "media_topics": ["tax"]},
    # It can be named, but is never a candidate.
    "old": {
        "rule": "regions",
        "headline": "Ferry {returns}",
        "vector": [0, 1],
        "classes": [1, 0],
        "subjects": ["Sea"],
        "entities": {"Earth": 1, "Ferry": 1, "Sun": 1, "Kiel {Canal}": 1},
        **SPORT,
    },
}
# `gone` and `other` are no articles. In all there are 28 reads and 8 covisits.
CROWD = [
    *crowd(2, old=INSTANT, c=0),
    *crowd(1, old=INSTANT, a=0),
    *crowd(1, old=INSTANT, gone=0),
    *crowd(4, other=INSTANT, gone=0),
    *crowd(7, a=0),
    *crowd(4, b=0),
    *showing("looker", ["B", "gone"], 0),
    *showing("another looker", ["B", "gone"], 0),
]
READER = reading("u", old=0)
# The popularity that one read gives.
READ = sum(3.0**-n for n in range(6)) / (28 + 200)
# The reader of `old` gets the vector [1, 3].
USER_MODEL = {
    "kind": np.array("average"),
    "centre": np.array([-1, -2], np.float32),
    "projection": np.eye(2, dtype=np.float32),
    "decays": np.ones(1, np.float32),
    "scales": np.ones((1, 2), np.float32),
}


def site(events=READER, articles=ARTICLES, settings=None, **more):
    settings = only(popularity=1) if settings is None else settings
    return Ranker(CROWD + events, articles, settings, user_model=USER_MODEL, **more)


def changed(**changes):
    return {name: row | changes.get(name, {}) for name, row in ARTICLES.items()}


def order(ranker, user="u"):
    return "".join(ranker.listed(user)["article_id"])


def trees_that_like_the_least_read(shortlist=30):
    reads = np.arange(100.0) / 10
    data = lightgbm.Dataset(reads[:, None] * READ, -reads / 10)
    booster = lightgbm.train({"min_data_in_leaf": 2, "verbose": -1, "num_threads": 1}, data, 30)
    trees = Trees(booster.model_to_string(), ["popularity"], shortlist, longest_silence=1)
    return to_arrays({"lists": trees, "impressions": trees})


def assert_same_lists(found, expected):
    assert found["score"].to_pylist() == pytest.approx(expected["score"].to_pylist(), abs=1e-5)
    columns = ["rank", "article_id", "reason"]
    assert found.select(columns).to_pylist() == expected.select(columns).to_pylist()


@pytest.mark.parametrize("name", [*SIGNALS, "fixed", "learned"])
class TestEveryScorer:
    @pytest.fixture
    def ranker(self, name):
        settings = only(**{name: 1}) if name in SIGNALS else {}
        blend = {"blend": trees_that_like_the_least_read()} if name == "learned" else {}
        return lambda *given: site(*given, settings=settings, **blend)

    def test_an_unknown_reader_gets_every_candidate_with_a_reason(self, ranker):
        found = ranker().listed("stranger")
        assert sorted(found["article_id"]) == ["a", "b", "c", "d"]
        assert all(map(math.isfinite, found["score"]))
        assert all(found["reason"])

    def test_a_reader_who_was_only_shown_something_is_like_a_stranger(self, ranker):
        own = ranker(showing("u", ["gone"], 1))
        assert_same_lists(own.lists("u"), own.lists("stranger"))

    def test_an_unknown_article_in_a_history_leaves_the_list_whole(self, ranker):
        found = ranker(reading("u", unheard=None) + READER).listed("u")
        assert sorted(found["article_id"]) == ["a", "b", "c", "d"]
        assert all(map(math.isfinite, found["score"]))

    def test_a_candidate_of_which_nothing_is_known_is_listed(self, ranker):
        [row] = ranker(READER, {"bare": {}}).lists("u").to_pylist()
        assert row["article_id"] == "bare"
        assert 0 <= row["score"] < 2

    def test_no_readers_no_candidates_or_nothing_unread_give_no_rows(self, ranker):
        assert len(ranker().lists()) == 0
        assert len(ranker(READER, {"a": {"status": "withheld"}}).lists("u")) == 0
        assert len(ranker(reading("u", a=4, b=3, c=2, d=1)).lists("u")) == 0

    def test_a_list_does_not_depend_on_the_rest_of_the_batch(self, ranker):
        own = ranker(READER + reading("v", a=1))
        assert_same_lists(own.lists("stranger", "v", "u").slice(7), own.lists("u"))

    def test_a_shown_list_does_not_depend_on_what_others_were_shown(self, ranker):
        own = ranker()
        assert own.ranked(v="ad", u="cb")[2:] == pytest.approx(own.ranked(u="cb"))


def lift(covisits, arrivals):
    """Of the 8 covisits, 4 set out from `old`."""
    return (covisits + PRIOR_COVISITS) / (4 * arrivals / 8 + PRIOR_COVISITS)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("popularity", [8 * READ, 4 * READ, 2 * READ, 0]),
        ("covisits", [1 / (4 + PRIOR), 0, 2 / (4 + PRIOR), 0]),
        ("covisit_lift", [8 * READ * (lift(1, 1) - 1), 0, 2 * READ * (lift(2, 2) - 1), 0]),
        ("freshness", [0.5, 0.5, 1, 0.5 ** (12 / 1200)]),
        ("minhash", [10 * 1 / (4 + PRIOR), 0, 10 * 2 / (4 + PRIOR), 0]),
        ("plsi", [1 / (4 + PRIOR), 0, 2 / (4 + PRIOR), 0]),
        ("similarity", [0, 1, 0.8**4, 0]),
        ("user_model", [*(1 / (1 + math.exp(-x)) for x in (1, 6, 3)), 0]),
        ("click_rate", [0, (2 + 1) / (1 + 1), 0, 0]),
        ("categories", [1, 0, 0, 0]),
        ("topics", [0, 0, 0, 0.5]),
        (
            "entities",
            [0, math.log(4 / 3) / 2**0.5, (math.log(4 / 3) + math.log(4 / 2)) / 4**0.5, 0],
        ),
    ],
)
def test_signals_match_a_hand_calculation(name, expected):
    scores = site().signals("u")[name]
    assert scores == pytest.approx(dict(zip("abcd", expected, strict=True)), abs=1e-6)


def test_a_reader_of_two_classes_gets_the_mix_of_what_each_reads():
    articles = {name: {"classes": [0, 1]} for name in "xyz"} | {"w": {"classes": [1, 0]}}
    events = crowd(15, w=None, a=0) + crowd(5, w=None, b=0) + crowd(10, x=None, b=0)
    events += reading("u", w=None, x=None, y=None, z=None)
    scores = Ranker(events, articles | {"a": {}, "b": {}}).signals("u")["plsi"]
    expected = [0.25 * 15 / (20 + PRIOR), 0.25 * 5 / (20 + PRIOR) + 0.75 * 10 / (10 + PRIOR)]
    assert [scores["a"], scores["b"]] == pytest.approx(expected)


def test_lists_do_not_depend_on_how_the_readers_are_split(monkeypatch):
    vectors = np.random.default_rng(1).normal(size=(len(CLASSED), 2)).tolist()
    articles = {n: CLASSED[n] | {"vector": v} for n, v in zip(CLASSED, vectors, strict=True)}
    ranker = Ranker(random_events(3), articles, half_life=9, user_model=USER_MODEL)
    users = sorted(ranker.rows())
    whole = ranker.lists(*users)
    monkeypatch.setattr(lists, "CELLS", 25)
    monkeypatch.setattr(lists, "SNAPSHOT_CELLS", 150)
    assert ranker.lists(*users)["user_id"] == whole["user_id"]
    assert_same_lists(ranker.lists(*users), whole)


def test_a_readers_cached_vector_follows_their_clicks():
    ranker = site(reading("u", old=3))
    ranker.signals("u")
    ranker.apply(reading("u", a=1))
    # The mean of [0, 1] and [1, 0], less the centre.
    assert ranker.signals("u")["user_model"]["b"] == pytest.approx(1 / (1 + math.exp(-2 * 2.5)))


def test_the_blend_sums_signals_scaled_by_the_best_unread_candidate():
    found = site(reading("u", a=None), settings=only(popularity=2, freshness=3)).listed("u")
    assert found["article_id"] == ["c", "b", "d"]
    assert found["score"] == pytest.approx([2 * 2 / 4 + 3, 2 + 3 * 0.5, 3 * 0.5 ** (12 / 1200)])
    assert found["rank"] == [1, 2, 3]


def test_text_signals_fade_with_age_and_more_slowly_on_a_slow_site():
    def scores(*hours):
        articles = {str(n): {"published_at": ago(n), "vector": [0, 1]} for n in hours}
        settings = only(similarity=1) | {"lists.max_cosine": 1}
        return site(READER, articles | {"old": ARTICLES["old"]}, settings).listed("u")["score"]

    assert scores(0, 6, 12) == pytest.approx([1, 0.5**0.5, 0.5])
    assert scores(0, 120, 240) == pytest.approx([1, 0.5**0.5, 0.5])


def test_clicks_count_less_once_the_log_has_fallen_silent():
    articles = {"a": {"published_at": ago(12)}, "b": {"published_at": NOW}}
    settings = only(popularity=1, freshness=1)
    found = Ranker(crowd(400, a=12) + crowd(100, b=12), articles, settings).listed("u")
    assert found["article_id"] == ["b", "a"]
    assert found["score"] == pytest.approx([1 + 100 / 400 / 4, 0.5 + 1 / 4])


def reasons(ranker):
    found = ranker.listed("u")
    return dict(zip(found["article_id"], found["reason"], strict=True))


def test_a_reason_names_the_signal_and_the_article_that_led_there():
    settings = only(popularity=0.9, covisits=1, freshness=0.1)
    assert reasons(site(reading("u", old=None, b=None), settings=settings)) == {
        "a": "Widely read now",
        "c": "Often read after “Ferry {returns}”",
        "d": "Among the newest",
    }


@pytest.mark.parametrize("hidden", [{"status": "withheld"}, {"rule": "blocked_ids"}])
def test_a_reason_never_names_a_hidden_article(hidden):
    reason = reasons(site(READER, changed(old=hidden), only(covisits=1)))["c"]
    assert (reason.startswith("Often read after"), "Ferry" in reason) == (True, False)


def test_a_reason_names_the_shared_entity_that_says_most():
    found = site(settings=only(entities=1)).listed("u")
    assert (found["article_id"][0], found["reason"][0]) == ("c", "More on Kiel {Canal}")


def told(stories, events=(), **settings):
    """Candidates from the most read down. Each letter is one's story, and a dash is none."""
    articles = {str(n): {"story_id": story.strip("-")} for n, story in enumerate(stories)}
    clicks = [row for name in articles for row in crowd(9 - int(name), **{name: 0})]
    chosen = {f"lists.{key}": value for key, value in settings.items()}
    return Ranker([*clicks, *events], articles, only(popularity=1) | chosen)


@pytest.mark.parametrize(
    ("stories", "cap", "expected"),
    [
        ("xxxxyy", 2, "014523"),
        ("xxxxyy", 1, "041235"),
        ("xxxxyy", 0, "012345"),
        ("xyxyxyz", 2, "0123645"),
        ("---xxx-", 2, "0123465"),
    ],
)
def test_articles_beyond_a_storys_cap_only_fill_the_list(stories, cap, expected):
    found = told(stories, max_per_story=cap).listed("u")
    assert "".join(found["article_id"]) == expected
    assert found["score"] == sorted(found["score"], reverse=True)


def test_each_reader_has_a_cap_of_their_own_and_what_they_read_does_not_count():
    ranker = told("xxxyyyz", reading("v", **{"0": None, "3": None}), length=5)
    assert "".join(ranker.lists("u", "v")["article_id"].to_pylist()) == "01346" + "12456"


def test_rankers_that_take_turns_share_a_storys_cap():
    scores = np.array([[5, 4, 3, 2, 1], [3, 4, 5, 1, 2]], float)
    scorer, _ = told("xxx--").scorer(["u"])
    assert scorer.picker.pick(scores, 5, [0, 1, 1, 0, 0]).tolist() == [[0, 2, 4, 3, 1]] * 2


TWINS = changed(a={"canonical_id": "a"}, c={"canonical_id": "a"}, old={"canonical_id": "a"})


def test_a_near_duplicate_of_a_higher_article_is_left_out():
    assert order(site([], TWINS)) == "abd"


@pytest.mark.parametrize("read", ["a", "c", "old"])
def test_a_near_duplicate_of_a_read_article_is_left_out(read):
    assert order(site(reading("u", **{read: None}), TWINS)) == "bd"


def test_a_read_that_the_models_no_longer_see_still_counts_as_read():
    settings = only(popularity=1) | {"histories.length": 1}
    assert order(site(reading("u", a=None, old=None), settings=settings)) == "bcd"


@pytest.mark.parametrize("others", [0, 20])
def test_an_article_close_to_a_higher_one_only_fills_the_list(others):
    settings = only(popularity=1) | {"lists.max_cosine": 0.7}
    assert order(site(settings=settings | {"lists.length": 3})) == "abd"
    full = site(settings=settings).lists("u", *map(str, range(others)))[:4].to_pydict()
    assert full["article_id"] == ["a", "b", "d", "c"]
    assert full["score"] == pytest.approx([1, 0.5, 0, 0])


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, "abcd"),
        ({"max_per_category": 1}, "acd"),
        ({"max_per_category": 2}, "abcd"),
        ({"category_caps": {"tv": 1}}, "abd"),
        ({"max_per_category": 1, "category_caps": {"SPORT": 3}}, "abd"),
    ],
)
def test_a_category_never_passes_its_cap(rules, expected):
    articles = changed(b={"categories": ["sport", "TV"]}, c={"categories": ["TV"]})
    settings = only(popularity=1) | {f"rules.{key}": value for key, value in rules.items()}
    assert order(site(READER, articles, settings)) == expected


def test_a_cap_on_categories_is_harmless_where_there_are_none():
    assert order(Ranker(crowd(2, a=1) + crowd(1, b=1), None, {"rules.max_per_category": 1})) == "ab"


def test_the_learned_blend_orders_the_shortlist_and_the_rest_follow():
    assert order(site(blend=trees_that_like_the_least_read())) == "dcba"
    assert order(site(blend=trees_that_like_the_least_read(2))) == "bacd"


def test_after_a_silence_unlike_any_in_training_the_fixed_weights_rank():
    assert order(site(blend=trees_that_like_the_least_read(), now=ago(-4))) == "abcd"


def test_a_blend_with_a_feature_that_is_unknown_says_to_train_again():
    with pytest.raises(NewsmillError, match="newsmill run"):
        site(blend=to_arrays({"lists": Trees("", ["moon phase"], 30, 0)})).lists("u")


def test_features_of_a_shown_list_match_a_hand_calculation():
    # These are too old to be counted at the half-life of an hour.
    events = reading("u", b=800, old=50) + showing("u", "ca", 90)
    events += showing("u", "c", 40) + showing("u", "a", 30)
    found = site(events).features(ago(-1), u="cb")
    expected = {
        "idle hours": [51, 51],
        "already read": [0, 1],
        "hours since own read": [np.nan, 801],
        "times seen": [2, 0],
        "times seen within list": [1, -1],
        "times seen rank": [0.75, 0.25],
        "depth 1h": [math.log(10), math.log(2.1 / 1.01)],
        "hours since seen": [41, np.nan],
        "hours since last list": [31, 31],
        "mean covisit lift": [math.log(lift(2, 2)) / 1.97, 0],
        "best cosine": [0.8, 1],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-5, err_msg=name)


def test_related_articles_take_turns_between_the_closest_and_those_read_next():
    found = site(READER, changed(a={"vector": [1, 1]})).related("old")
    assert [(name, reason) for name, _, reason in found] == [
        ("c", "Often read after “Ferry {returns}”"),
        ("b", "Similar to “Ferry {returns}”"),
        ("a", "Often read after “Ferry {returns}”"),
    ]
    assert [score for _, score, _ in found] == pytest.approx([2 / 4, 1, 1 / 4])


def test_related_articles_are_public_and_no_copies():
    articles = changed(b={"status": "withheld"}, a={"canonical_id": "old"})
    assert [name for name, _, _ in site(READER, articles).related("old")] == ["c"]
