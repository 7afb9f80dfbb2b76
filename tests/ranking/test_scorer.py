import math
from datetime import UTC, datetime, timedelta

import lightgbm
import numpy as np
import pyarrow as pa
import pytest

from newsmill.errors import NewsmillError
from newsmill.ranking import features
from newsmill.ranking import snapshot as constants
from newsmill.ranking.blend import Trees, from_arrays, to_arrays
from newsmill.ranking.reader_rows import READER_ROWS, ReaderRows
from newsmill.ranking.row_scorer import RowScorer
from newsmill.ranking.rules import ListSettings, RuleSettings
from newsmill.ranking.scorer import Scoring
from newsmill.ranking.signals import SIGNALS
from newsmill.ranking.stored_snapshot import SITE, SNAPSHOT, StoredSnapshot
from newsmill.ranking.weights import WeightSettings

NOW = datetime(2025, 3, 10, 12, tzinfo=UTC)
PRIOR = constants.PRIOR_CLICKS


def steady(clicks):
    """Counts that give a popularity of a thousandth for each, where the site's totals are 800."""
    return [clicks * share for share in (0.5, 1.5, 0, 0, 0, 0)]


SHOWN = {"views": [30] * 6, "taken": [8] * 6, "expected": [2] * 6}
SPORT = {"categories": ["Sport"]}
CANDIDATES = [
    {"article_id": "a", "clicks": steady(80), "vector": [1, 0], "class_clicks": [15, 0], **SPORT}
    | {"entities": ["Earth"], "entity_shares": [1]},
    {"article_id": "b", "clicks": steady(40), "vector": [0, 2], "class_clicks": [5, 10], **SHOWN},
    {
        "article_id": "c",
        "clicks": steady(20),
        "vector": [0.6, 0.8],
        "available_at": NOW,
        "arrivals": 40,
        "entities": ["Tax", "Europe", "Kiel {Canal}", "Earth"],
        "entity_shares": [0.001, 0.5, 0.01, 1],
    },
    {"article_id": "d", "available_at": NOW - timedelta(hours=12), "topics": ["sea", "tax"]},
]
EARLIER = {
    "article_id": "old",
    "headline": "Ferry {returns}",
    "vector": [0, 1],
    "next_ids": ["c", "gone", "a"],
    "next_weights": [30, 20, 10],
    "departures": 70,
    "topics": ["sea"],
    "entities": ["Earth", "Ferry", "Europe", "Kiel {Canal}"],
    **SPORT,
}
READER = {
    "user_id": "u",
    "article_ids": ["old"],
    "vector": [1, 3],
    "classes": [0.25, 0.75],
    "cluster_ids": ["b", "gone", "b", "d"],
    "cluster_clicks": [4, 3, 10, 5],
    "cluster_totals": [7, 7, 20, 20],
}


def snapshot(candidates=CANDIDATES, others=(EARLIER,), **site):
    placed = [{**story, "place": place} for place, story in enumerate(candidates, 1)]
    site = {
        "counted_at": NOW,
        "class_clicks": [20, 10],
        "covisits": 200,
        "clicks": [800] * 6,
        **site,
    }
    stories = pa.Table.from_pylist([*others, *placed], SNAPSHOT.schema)
    return StoredSnapshot(stories, pa.Table.from_pylist([site], SITE.schema))


def trees_that_like_the_least_read(shortlist=30):
    rates = np.arange(100.0)
    data = lightgbm.Dataset(rates[:, None] / 1000, -rates / 100)
    booster = lightgbm.train({"min_data_in_leaf": 2, "verbose": -1}, data, 30)
    trees = Trees(booster.model_to_string(), ["popularity"], shortlist, longest_silence=1)
    return from_arrays(to_arrays({"lists": trees, "impressions": trees}))


def rows(*readers):
    return pa.Table.from_pylist(list(readers), READER_ROWS)


def only(**weights):
    return WeightSettings(**{**dict.fromkeys(SIGNALS, 0), **weights})


def listed(reader, stories=None, weights=None, rules=None, blend=None, **lists):
    weights, rules = weights or only(popularity=1), RuleSettings(**rules or {})
    scorer = RowScorer(
        stories or snapshot(), Scoring(weights, ListSettings(**lists), rules, blend or {})
    )
    return scorer.recommend(rows(reader)).to_pydict()


@pytest.mark.parametrize("name", [*SIGNALS, "fixed", "learned"])
class TestEveryScorer:
    @pytest.fixture
    def scorer(self, name):
        scoring = Scoring(
            only(**{name: 1}) if name in SIGNALS else WeightSettings(),
            blend=trees_that_like_the_least_read() if name == "learned" else {},
        )
        return lambda stories=None: RowScorer(snapshot() if stories is None else stories, scoring)

    def test_an_unknown_reader_gets_what_is_trending(self, scorer):
        own, trending = scorer().recommend(rows({"user_id": "stranger"})), scorer().trending()
        assert sorted(own["article_id"].to_pylist()) == ["a", "b", "c", "d"]
        assert own.drop_columns("user_id") == trending.drop_columns("user_id")
        assert all(map(math.isfinite, own["score"].to_pylist()))
        assert all(own["reason"].to_pylist())

    def test_an_empty_history_is_like_none(self, scorer):
        empty = {"user_id": "u", "article_ids": [], "read_groups": [], "cluster_ids": []}
        assert scorer().recommend(rows(empty)) == scorer().recommend(rows({"user_id": "u"}))

    def test_an_unknown_article_in_a_history_changes_nothing(self, scorer):
        odd = {**READER, "article_ids": ["unheard of", "old"], "read_groups": ["unheard of"]}
        assert scorer().recommend(rows(odd)) == scorer().recommend(rows(READER))

    def test_a_candidate_of_which_nothing_is_known_is_listed(self, scorer):
        found = scorer(snapshot([{"article_id": "bare"}], ())).recommend(rows(READER))
        [row] = found.to_pylist()
        assert row["article_id"] == "bare"
        assert 0 <= row["score"] < 2

    def test_no_readers_or_no_candidates_give_no_rows(self, scorer):
        assert len(scorer().recommend(rows())) == 0
        assert len(scorer(snapshot([])).recommend(rows(READER))) == 0

    def test_a_list_does_not_depend_on_the_rest_of_the_batch(self, scorer):
        other = {
            **READER,
            "user_id": "v",
            "article_ids": ["a"],
            "vector": [90, -4],
            "classes": [1, 0],
        }
        together = scorer().recommend(rows({"user_id": "w"}, other, READER)).slice(7).to_pydict()
        alone = scorer().recommend(rows(READER)).to_pydict()
        assert together.pop("score") == pytest.approx(alone.pop("score"))
        assert together == alone

    def test_a_shown_list_does_not_depend_on_what_others_were_shown(self, scorer):
        def scores(stories, *readers):
            own = scorer(stories)
            return own.blended_shown(own.first_pass(rows(*readers), shown=True))

        asked = {**READER, "clicked_at": [NOW], "shown_ids": ["c", "b"]}
        together = scores(snapshot(), {"shown_ids": ["a", "d"]}, asked)[2:]
        assert together == pytest.approx(scores(snapshot(CANDIDATES[1:3]), asked))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("popularity", [0.08, 0.04, 0.02, 0]),
        ("covisit_lift", [0.08 * (13 / 3 - 1), 0, 0.02 * (33 / (70 * 40 / 200 + 3) - 1), 0]),
        ("freshness", [0, 0, 1, 0.5]),
        ("minhash", [0, 4 / (7 + PRIOR) + 10 / (20 + PRIOR), 0, 5 / (20 + PRIOR)]),
        (
            "plsi",
            [0.25 * 15 / (20 + PRIOR), 0.25 * 5 / (20 + PRIOR) + 0.75 * 10 / (10 + PRIOR), 0, 0],
        ),
        ("covisits", [10 / (70 + PRIOR), 0, 30 / (70 + PRIOR), 0]),
        ("similarity", [0, 1, 0.8**4, 0]),
        ("user_model", [*(1 / (1 + math.exp(-x)) for x in (1, 6, 3)), 0]),
        ("click_rate", [0, (8 + 1) / (2 + 1), 0, 0]),
        ("categories", [1, 0, 0, 0]),
        ("topics", [0, 0, 0, 0.5]),
        ("entities", [0, 0, (math.log(2) + math.log(100)) / math.sqrt(4), 0]),
    ],
)
def test_signals_match_a_hand_calculation(name, expected):
    stories = snapshot()
    scores = SIGNALS[name].score(stories, ReaderRows(rows(READER), stories))
    np.testing.assert_allclose(scores, [expected], atol=1e-6)


def test_the_blend_sums_signals_scaled_by_the_best_unread_candidate():
    found = listed({**READER, "read_groups": ["a"]}, weights=only(popularity=2, freshness=3))
    assert found["article_id"] == ["c", "b", "d"]
    assert found["score"] == pytest.approx([2 * 20 / 40 + 3, 2, 3 * 0.5])
    assert found["rank"] == [1, 2, 3]


def test_text_signals_fade_with_age_and_more_slowly_on_a_slow_site():
    def scores(*days):
        ages = [{"article_id": str(n), "available_at": NOW - timedelta(n)} for n in days]
        half_life = constants.fresh_hours(np.array(days) * 24.0)
        stories = snapshot([{**story, "vector": [0, 1]} for story in ages], fresh_hours=half_life)
        return listed(READER, stories, only(similarity=1), max_cosine=1)["score"]

    assert scores(0, 0.25, 0.5) == pytest.approx([1, 0.5**0.5, 0.5])
    assert scores(0, 5, 10) == pytest.approx([1, 0.5**0.5, 0.5])


def test_clicks_count_less_once_the_log_has_fallen_silent():
    stale = snapshot(last_read_at=NOW - timedelta(hours=12))
    found = listed(READER, stale, only(popularity=1, freshness=1))
    assert found["article_id"] == ["c", "d", "a", "b"]
    assert found["score"] == pytest.approx([1 + 20 / 80 / 4, 0.5, 1 / 4, 40 / 80 / 4])


def test_a_reason_names_the_signal_and_the_story_that_led_there():
    reader = {**READER, "article_ids": ["old", "b"]}
    found = listed(reader, weights=only(popularity=0.9, covisits=1, freshness=0.1))
    assert dict(zip(found["article_id"], found["reason"], strict=True)) == {
        "a": "Widely read now",
        "c": "Often read after “Ferry {returns}”",
        "d": "Among the newest",
    }


def test_a_reason_names_the_shared_entity_that_says_most():
    found = listed(READER, weights=only(entities=1))
    assert (found["article_id"][0], found["reason"][0]) == ("c", "More on Kiel {Canal}")


def test_a_snapshot_from_before_entities_and_stories_gives_lists():
    older = snapshot().stories.drop_columns(["entities", "entity_shares", "story_id"])
    site = pa.Table.from_pylist([{"counted_at": NOW, "clicks": [800] * 6}], SITE.schema)
    found = listed(READER, StoredSnapshot(older, site), only(popularity=1, entities=9))
    assert found["article_id"] == list("abcd")


def told(stories):
    """Candidates from the most read down. Each letter is one's story, and a dash is none."""
    return snapshot(
        [
            {"article_id": str(n), "clicks": steady(50 - n), "story_id": story.strip("-") or None}
            for n, story in enumerate(stories)
        ]
    )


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
    found = listed({}, told(stories), max_per_story=cap)
    assert "".join(found["article_id"]) == expected
    assert found["score"] == sorted(found["score"], reverse=True)


def test_each_reader_has_a_cap_of_their_own_and_what_they_read_does_not_count():
    readers = rows({"user_id": "u"}, {"user_id": "v", "read_groups": ["0", "3"]})
    scorer = RowScorer(told("xxxyyyz"), Scoring(only(popularity=1)))
    assert "".join(scorer.recommend(readers, 5)["article_id"].to_pylist()) == "01346" + "12456"


def test_rankers_that_take_turns_share_a_storys_cap():
    scores = np.array([[5, 4, 3, 2, 1], [3, 4, 5, 1, 2]], float)
    picks = RowScorer(told("xxx--"), Scoring()).picker.pick(scores, 5, [0, 1, 1, 0, 0])
    assert picks.tolist() == [[0, 2, 4, 3, 1]] * 2


def twins():
    groups = {"a": "g", "c": "g"}
    return snapshot(
        [{**story, "group_id": groups.get(story["article_id"])} for story in CANDIDATES]
    )


def test_a_near_duplicate_of_a_higher_article_is_left_out():
    assert listed(READER, twins())["article_id"] == ["a", "b", "d"]


@pytest.mark.parametrize("read", [{"read_groups": ["g"]}, {"article_ids": ["c"]}])
def test_a_near_duplicate_of_a_read_article_is_left_out(read):
    assert listed(read, twins())["article_id"] == ["b", "d"]


def test_an_article_close_to_a_higher_one_only_fills_the_list():
    assert listed(READER, max_cosine=0.7, length=3)["article_id"] == ["a", "b", "d"]
    full = listed(READER, max_cosine=0.7)
    assert full["article_id"] == ["a", "b", "d", "c"]
    assert full["score"] == pytest.approx([1, 0.5, 0, 0])


def test_a_reader_who_has_read_everything_gets_no_rows():
    assert listed({"read_groups": list("abcd")})["article_id"] == []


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
    categories = {"a": ["Sport"], "b": ["sport", "TV"], "c": ["TV"], "d": None}
    stories = [{**story, "categories": categories[story["article_id"]]} for story in CANDIDATES]
    assert listed(READER, snapshot(stories), rules=rules)["article_id"] == list(expected)


def test_the_learned_blend_orders_the_shortlist_and_the_rest_follow():
    assert listed(READER, blend=trees_that_like_the_least_read())["article_id"] == list("dcba")
    assert listed(READER, blend=trees_that_like_the_least_read(2))["article_id"] == list("bacd")


def test_after_a_silence_unlike_any_in_training_the_fixed_weights_rank():
    stale = snapshot(last_read_at=NOW - timedelta(hours=4))
    found = listed(READER, stale, blend=trees_that_like_the_least_read())
    assert found["article_id"] == list("abcd")


def test_a_blend_with_a_feature_that_is_unknown_says_to_train_again():
    with pytest.raises(NewsmillError, match="newsmill run"):
        listed(READER, blend={"lists": Trees("", ["moon phase"], 30, 0)})


def test_features_of_a_shown_list_match_a_hand_calculation():
    def ago(hours):
        return NOW - timedelta(hours=hours)

    asked = {
        "at": ago(-1),
        "article_ids": ["b", "old"],
        "clicked_at": [ago(5), ago(2)],
        "shown_ids": ["c", "b"],
        "seen_ids": ["c", "a", "c", "a"],
        "seen_at": [ago(9), ago(9), ago(4), ago(3)],
    }
    stories = snapshot()
    first = RowScorer(stories, Scoring()).first_pass(rows(asked), shown=True)
    found = features.of_shown(stories, first.readers, first.signals)
    lift = math.log((30 + 3) / (70 * 40 / 200 + 3))
    expected = {
        "idle hours": [3, 3],
        "already read": [0, 1],
        "hours since own read": [np.nan, 6],
        "times seen": [2, 0],
        "times seen within list": [1, -1],
        "times seen rank": [0.75, 0.25],
        "depth 1h": [math.log(10), math.log(30.1 / 2.01)],
        "hours since seen": [5, np.nan],
        "hours since last list": [4, 4],
        "mean covisit lift": [lift / 1.97, 0],
        "best cosine": [0.8, 1],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-5, err_msg=name)
