"""What a reader's own reads bring into their list."""

import numpy as np
import pyarrow as pa
import pytest

from newsmill.ranking import features, lists
from newsmill.ranking.state.histories import HOUR, Histories
from states import Ranker, Tables, ago, crowd, reading, showing

FEW = {"candidates.most_read": 15, "candidates.newest": 15}


def site():
    """200 articles of general news, newest first, and a few old ones on chess and on sport."""
    rng, articles = np.random.default_rng(0), {}
    for kind, count, axis, age in [("news", 200, 0, 1), ("chess", 8, 1, 900), ("sport", 12, 2, 3)]:
        for n in range(count):
            vector = np.eye(8)[axis] + rng.normal(0, 0.2, 8)
            articles[f"{kind}{n}"] = {
                "published_at": ago(age + n),
                "vector": vector.tolist(),
                "categories": ["sport" if kind == "sport" else "news"],
                "headline": f"{kind.title()} {n}",
            }
    return articles


def traffic():
    return [row for n in range(15) for row in crowd(40 - n, **{f"news{n}": 0.5})]


def test_a_niche_reader_gets_an_article_that_is_neither_new_nor_popular():
    fan = reading("fan", chess0=50, chess1=30, chess2=9, chess3=2)
    ranker = Ranker(traffic() + fan + reading("other", news20=1), site(), FEW)
    assert not {"chess4", "chess5", "chess6", "chess7"} & set(ranker.candidates())
    stored = ranker.listed("fan")
    for listed in (
        ranker.served("fan"),
        dict(zip(stored["article_id"], stored["reason"], strict=True)),
    ):
        [(name, reason)] = [entry for entry in listed.items() if entry[0].startswith("chess")]
        assert (list(listed).index(name), reason) == (7, "Close to “Chess 3”")
    assert not any(name.startswith("chess") for name in ranker.served("other"))


def test_an_ignored_article_loses_the_reserved_place():
    events = traffic() + reading("fan", chess0=50, chess1=30, chess2=9, chess3=2)
    [first] = [name for name in Ranker(events, site(), FEW).served("fan") if "chess" in name]
    events += [row for hours in (0.1, 0.2, 0.3) for row in showing("fan", [first], hours)]
    assert first not in Ranker(events, site(), FEW).served("fan")


@pytest.mark.parametrize(
    "change", [{"status": "withheld"}, {"rule": "blocked_labels"}, {"embargoed_until": ago(-5)}]
)
def test_what_may_not_be_listed_is_no_readers_candidate(change):
    articles = site()
    for n in range(4, 8):
        articles[f"chess{n}"] |= change
    events = traffic() + reading("fan", chess0=50, chess1=30) + crowd(5, chess1=0.3, chess5=0.2)
    listed = Ranker(events, articles, FEW).served("fan", 100)
    assert not {"chess4", "chess5", "chess6", "chess7"} & set(listed)


def test_without_text_a_read_leads_to_what_a_few_others_read_next():
    events = traffic() + crowd(3, rare=0.7, rarer=0.6) + reading("loner", rare=0.7, stray=0.6)
    events += reading("fan", rare=0.1) + [
        r for n in range(15) for r in reading("n", **{f"n{n}": 0.2})
    ]
    ranker = Ranker(events, settings=FEW)
    assert "rarer" not in ranker.candidates()
    listed = ranker.served("fan")
    assert listed["rarer"] == "Often read right after article rare"
    assert "stray" not in ranker.served("fan", 100)
    assert "rarer" not in ranker.served("stranger", 100)


@pytest.mark.parametrize("most_own", [1500, 2])
def test_a_list_does_not_depend_on_the_other_readers_of_its_batch(most_own, monkeypatch):
    monkeypatch.setattr(lists, "MOST_OWN", most_own)
    monkeypatch.setattr(lists, "CELLS", 100)
    tastes = {
        f"u{n}": {f"{kind}{n}": 3, f"{kind}{n + 1}": 2}
        for n, kind in enumerate(["chess", "news", "sport"] * 2)
    }
    events = traffic() + [row for user, own in tastes.items() for row in reading(user, **own)]
    ranker = Ranker(events, site(), FEW)
    together = ranker.lists(*tastes).drop(["score"]).to_pylist()
    assert together == [
        row for user in tastes for row in ranker.lists(user).drop(["score"]).to_pylist()
    ]


@pytest.mark.parametrize("searched", [5000, 0])
def test_the_job_knows_as_much_of_a_readers_own_candidates_as_the_server_does(searched):
    reads = {"chess0": 50, "chess1": 30, "chess2": 9, "chess3": 2}
    events = traffic() + reading("fan", **reads) + crowd(4, chess3=0.6, news150=0.5)
    ranker = Ranker(events, site(), FEW | {"candidates.searched": searched, "lists.length": 50})
    expected = ranker.listed("fan")
    assert "news150" in set(expected["article_id"]) - set(ranker.candidates())
    assert ("chess4" in expected["article_id"]) == bool(searched)

    view = Tables(ranker.view.contents | ranker.state.save())
    wanted = pa.array([*ranker.candidates(), *reads])
    maker = lists.ListMaker.load(view, ranker.settings, ranker.state.now, wanted)
    rows = pa.Table.from_pylist([ranker.rows()["fan"]], ranker.state.readers.save().schema)
    [found] = maker.lists(pa.array(["fan"]), Histories.from_rows(rows, maker.state.ids), 50)
    assert found["article_id"].to_pylist() == expected["article_id"]
    assert found["score"].to_pylist() == pytest.approx(expected["score"], rel=1e-4)


def test_five_clicks_on_sport_bring_sport_to_a_reader_with_a_long_history():
    history = reading("u", **{f"news{n}": 2 + n for n in range(30, 190)})
    ranker = Ranker(traffic() + history, site(), FEW)
    assert not any(name.startswith("sport") for name in ranker.served("u"))
    ranker.apply(reading("u", **{f"sport{n}": 0.1 - n / 100 for n in range(7, 12)}))
    listed = ranker.served("u")
    first = next(name for name in listed if name.startswith("sport"))
    assert list(listed).index(first) <= 3
    assert "“Sport " in listed[first]


def test_a_reader_still_gets_a_list_when_all_covisits_have_faded_to_nothing():
    ranker = Ranker(traffic() + crowd(3, news1=0.7, news2=0.6) + reading("u", news1=1), site())
    ranker.state.now += 2000 * HOUR
    assert len(ranker.served("u")) == 10


def test_a_transition_needs_two_reads_in_a_row_within_half_an_hour():
    others = reading("direct", a=1, b=0.9) + reading("slow", a=1, c=0.4)
    others += reading("detour", a=1, d=0.9, c=0.8)
    ranker = Ranker(others + reading("u", a=0.1), half_life=1e6)
    scores = ranker.signals("u")["transitions"]
    assert scores == pytest.approx({"a": 0, "b": 1 / (2 + 3), "c": 0, "d": 1 / (2 + 3)}, abs=1e-4)


def test_a_skip_is_the_share_that_an_article_had_when_the_reader_was_there():
    """Periods last two hours here, and their counts halve in 72."""
    events = crowd(9, top=11.5) + crowd(4, later=0.2) + reading("u", x=11.5, y=0.2)
    ranker = Ranker(events, half_life=24)
    scorer, readers = ranker.scorer(["u"])
    pairs = np.zeros(2, np.int64), scorer.snapshot.places[ranker.ids.add(["top", "later"])]
    found = features.of_pairs(scorer.weigh(readers), pairs)
    old, new = 2 ** (-11.5 / 72), 2 ** (-0.2 / 72)
    assert found["skipped earlier"] == pytest.approx([9 * old / (10 * old + 5), 0], rel=1e-4)
    assert found["skipped in this visit"] == pytest.approx([0, 4 * new / (5 * new + 5)], rel=1e-4)
