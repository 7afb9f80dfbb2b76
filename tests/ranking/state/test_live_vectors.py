"""Vectors that learn at each click."""

import numpy as np
import pytest

from newsmill.ranking.state import live_vector_loops, live_vectors
from newsmill.ranking.state.live_vectors import LiveVectors
from newsmill.warehouse.columns import to_matrix
from states import Ranker, ago, reading

TOPICS = {"sport": ["s0", "s1", "s2", "s3"], "arts": ["a0", "a1", "a2", "a3"]}


def two_audiences(readers=300, start=5, hours=4):
    """Every article is read as often as any other, but nobody reads both topics."""
    rng, events = np.random.default_rng(0), []
    for n, age in enumerate(np.linspace(start, start - hours, readers)):
        names = rng.permutation(TOPICS["sport" if n % 2 else "arts"])[:3].tolist()
        events += reading(f"u{n}-{start}", **{a: age - k / 97 for k, a in enumerate(names)})
    return sorted(events, key=lambda row: row["clicked_at"])


def saved(ranker):
    rows = ranker.state.save([LiveVectors])["live_vectors"]
    rows = rows.slice(1 + live_vector_loops.CONTEXTS).sort_by("article_id")
    return rows["article_id"].to_pylist(), to_matrix(rows["vectors"])


def test_the_vectors_learn_what_popularity_cannot_tell():
    ranker = Ranker(two_audiences() + reading("fan", s0=0.1) + reading("critic", a0=0.1))
    for user, topic in [("fan", "sport"), ("critic", "arts")]:
        scores = ranker.signals(user)["live_vectors"]
        assert {name for name in scores if scores[name] > 0.05} == set(TOPICS[topic][1:])


def test_the_first_step_is_adagrads_by_hand():
    """b is the only rival when c is read, so the error is b's chance."""
    ranker = Ranker(reading("one", b=1) + reading("other", a=2))
    model, (b,) = ranker.state[LiveVectors], ranker.ids.add("b")
    reader = reading("u", a=0.5)
    ranker.apply(reader)
    now = ago(0.5).timestamp() / 3600 + 0.1
    u = model.readers(ranker.state.readers.get(["u"]), np.array([now]))[0]
    c = ranker.ids.add("c")
    before = model.vectors(np.array([b]))[0].copy()
    odds = model.shares(np.array([b]), now)[0] * np.exp(u @ before)
    error = 0.1 * odds / (odds + 1e-4)  # An article that was no rival takes a tenth of a step.
    ranker.apply(reading("u", c=0.4))
    step = live_vector_loops.RATE * error / np.sqrt(0.1 + error**2 * np.mean(u**2))
    assert model.vectors(c)[0] == pytest.approx(step * u, rel=1e-3)
    assert (model.vectors(np.array([b]))[0] - before) @ u < 0


@pytest.mark.parametrize("batch", [1, 7, 400])
def test_processes_that_batch_one_log_differently_stay_in_step(batch):
    events = two_audiences(120)
    whole, stepwise = Ranker(events), Ranker(reading("numbered otherwise", a3=None, s2=None))
    for start in range(0, len(events), batch):
        stepwise.apply(events[max(start - 2, 0) : start + batch])
    assert saved(stepwise)[0] == saved(whole)[0]
    assert saved(stepwise)[1] == pytest.approx(saved(whole)[1], abs=1e-5)


def test_saved_vectors_carry_on_as_if_they_had_never_stopped():
    events = two_audiences(120)
    first = Ranker(events[:200], now=events[199]["clicked_at"])
    second = Ranker(now=events[199]["clicked_at"], **first.state.save())
    second.state.readers.restore(first.state.readers.save())
    second.apply(events[200:])
    assert saved(second)[1] == pytest.approx(saved(Ranker(events))[1], abs=1e-5)


def test_a_click_that_is_days_late_teaches_nothing():
    ranker = Ranker(two_audiences(60))
    before = saved(ranker)
    ranker.apply(reading("late", s0=3000, a0=2999.9))
    assert np.array_equal(saved(ranker)[1], before[1])


def test_over_months_the_vectors_stay_bounded_and_only_live_articles_have_one():
    """The same article always follows, which pushes its vectors ever further."""
    days, ranker = 120, Ranker(now=ago(24 * 121))
    for day in range(days, 0, -1):
        ages = day * 24 - np.arange(60) / 6
        visits = ({"home": age, "always": age - 0.01, f"day{day}": age - 0.02} for age in ages)
        ranker.apply([row for n, v in enumerate(visits) for row in reading(f"{day} {n}", **v)])
    names, vectors = saved(ranker)
    assert np.abs(vectors).max() <= live_vector_loops.MOST_VALUE
    assert (
        {"home", "always", "day1"}
        <= set(names)
        <= {"home", "always", *(f"day{n}" for n in range(5))}
    )


def test_only_the_most_used_articles_keep_their_vectors(monkeypatch):
    monkeypatch.setattr(live_vectors, "MOST_ARTICLES", 10)
    ranker = Ranker(two_audiences(60))
    for batch in range(5):
        ranker.apply([row for n in range(20) for row in reading(f"j{n}", **{f"{batch}-{n}": 0.5})])
    names = saved(ranker)[0]
    assert len(names) <= 30
    assert {*TOPICS["sport"], *TOPICS["arts"]} <= set(names)
