"""What a replay knows at each moment."""

import math
from datetime import timedelta

import numpy as np
import pytest

from newsmill.jobs.evaluation.learning import Collector, restored, staged
from newsmill.ranking.blend import PURPOSES
from newsmill.ranking.replay import replay as replay_module
from newsmill.ranking.replay.judging import Judge
from newsmill.ranking.replay.moments import Period, Requests
from newsmill.ranking.replay.own_scorers import ask
from newsmill.ranking.scorer import Scorer
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.forgotten import microseconds
from states import CLASSED, NOW, Ranker, ago, random_events, reading, signals_of

START = 24
ARTICLES = {
    name: row | {"vector": [1, n % 3], "categories": [f"c{n % 4}"], "entities": {f"e{n % 5}": 1}}
    for n, (name, row) in enumerate(CLASSED.items())
}


def at(hours_ago):
    return microseconds(ago(hours_ago))


def time_of(row):
    return row.get("clicked_at") or row.get("shown_at")


def split(events, hours_ago):
    """Give the events before a time, and the others."""
    is_before = [not time_of(row) or time_of(row) < ago(hours_ago) for row in events]
    pairs = list(zip(events, is_before, strict=True))
    return [row for row, before in pairs if before], [row for row, before in pairs if not before]


def replay_of(events, articles=ARTICLES):
    before, coming = split(events, START)
    ranker = Ranker(before, articles, half_life=9, now=ago(START))
    return ranker, ranker.replay(coming)


def signals_at(events, times, users, articles=ARTICLES):
    ranker, replay = replay_of(events, articles)
    readers = np.array([replay.log.users.to_pylist().index(user) for user in users])
    moments = [Requests("lists", at(t), readers, np.full(len(users), at(t))) for t in times]
    return [
        signals_of(Scorer(step.readers.snapshot, ranker.scoring, "next click"), step.readers)
        for step in replay.walk(moments)
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("articles", [ARTICLES, None], ids=["catalogue", "clicks alone"])
def test_each_moment_has_the_signals_of_a_state_made_of_the_events_before_it(seed, articles):
    events, times = random_events(seed, readers=30), [START, 20.25, 20, 7.1, 0]
    users = sorted({row["user_id"] for row in events})[::4]
    for hours, replayed in zip(times, signals_at(events, times, users, articles), strict=True):
        whole = Ranker(split(events, hours)[0], articles, half_life=9, now=ago(hours))
        for user, found in zip(users, replayed, strict=True):
            expected = whole.signals(user)
            nothing = dict.fromkeys(whole.candidates(), 0)
            assert found.keys() >= expected.keys()
            for name, scores in found.items():
                assert scores == pytest.approx(expected.get(name, nothing), rel=1e-4, abs=1e-6)


def scrambled(events, hours_ago):
    """From a time on, shift the articles and turn each list's clicks round."""
    before, later = split(events, hours_ago)
    return before + [
        row
        | {"article_id": f"a{int(row['article_id'][1:]) + 3}"}
        | ({"clicked": not row["clicked"]} if row.get("clicked") is not None else {})
        for row in later
    ]


def moments_of(replay, until):
    period = Period(replay.log, at(START), at(until), 1)
    moments = [*period.lists(6, 50, 1, 7), *period.next_clicks(6, 3), *period.impressions(9, 50)]
    return sorted(moments, key=lambda moment: moment.now)


def examples(events, until):
    """Give the features of every protocol, for requests up to a time."""
    ranker, replay = replay_of(events)
    return Collector(replay, ranker.scoring, 10)(moments_of(replay, until))


def asked(events, until, articles=ARTICLES):
    """Give what a user's own scorer sees, call by call."""
    (ranker, replay), seen = replay_of(events, articles), []
    scorers = {"mine": lambda request: seen.append(request) or [0] * len(request.article_ids)}
    ask(scorers, replay, ranker.scoring, moments_of(replay, until))
    return seen


@pytest.mark.parametrize("articles", [ARTICLES, None], ids=["catalogue", "clicks alone"])
def test_scrambling_later_events_changes_nothing_that_an_own_scorer_sees(articles):
    events = random_events(1, readers=40)
    first, second = (asked(own, 12, articles) for own in (events, scrambled(events, 11.4)))
    assert len(first) > 20
    for ours, theirs in zip(first, second, strict=True):
        for name in ("user_id", "time", "article_ids", "history"):
            assert getattr(ours, name) == getattr(theirs, name)
        assert ours.history_times.equals(theirs.history_times)
        for name, scores in ours.signals.items():
            np.testing.assert_allclose(scores, theirs.signals[name], rtol=1e-5, atol=1e-6)


def test_an_own_scorer_is_called_in_order_of_time_so_that_its_memory_holds_no_future():
    times = [request.time for request in asked(random_events(1, readers=40), 0)]
    assert len(set(times)) > 10
    assert times == sorted(times)


@pytest.mark.parametrize("seed", range(2))
def test_scrambling_later_events_changes_no_feature(seed):
    events = random_events(seed, readers=40)
    # A list is still credited with clicks for half an hour.
    first, second = (examples(own, 12) for own in (events, scrambled(events, 11.4)))
    assert {part.purpose for part in first if len(part.matrix)} == {*PURPOSES}
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_allclose(ours.matrix, theirs.matrix, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("hours", [20, 12.25])
def test_scrambling_the_events_from_a_moment_on_changes_no_score_at_it(hours):
    events, users = random_events(5, readers=40), ["u1", "u2", "u3"]
    assert any(time_of(row) == ago(hours) for row in events)
    first, second = (
        signals_at(own, [hours, 0], users) for own in (events, scrambled(events, hours))
    )
    assert first[0] == second[0]
    assert first[1] != second[1]


def test_a_replay_can_be_judged_in_slices_and_again():
    ranker, replay = replay_of(random_events(1, readers=40))
    period = Period(replay.log, at(START), at(0), 1)
    moments = [*period.lists(4, 50, 1, 7), *period.next_clicks(4, 3), *period.impressions(4, 50)]
    moments.sort(key=lambda moment: moment.now)
    judge = Judge(replay, ranker.scoring, new_hours=6, seed=1)
    whole = judge(moments).to_pydict()
    parts = [judge(part).to_pydict() for part in (moments[5:], moments[:5])][::-1]
    assert set(whole["protocol"]) == {"lists", "next click", "impressions"}
    assert parts[0]["total"] + parts[1]["total"] == pytest.approx(whole["total"], abs=1e-4)


def test_a_task_hands_its_features_over_in_a_file_and_not_in_its_result(tmp_path):
    ranker, replay = replay_of(random_events(1, readers=40))
    collector, moments = Collector(replay, ranker.scoring, 10), moments_of(replay, 0)
    name, result = staged(collector, Folder.at(tmp_path), moments)
    assert not any(part.matrix.size for part in result)
    direct = collector(moments)
    assert any(part.matrix.size for part in direct)
    for ours, theirs in zip(restored(Folder.at(tmp_path), name, result), direct, strict=True):
        np.testing.assert_equal(vars(ours), vars(theirs))


def test_an_entity_is_as_rare_as_it_was_at_the_moment():
    named = ["Kiel", "Kiel", "Tax", None, "Tax", *["Kiel"] * 5]
    articles = {
        f"a{n}": {"published_at": NOW - timedelta(hours=10 - n), "entities": {entity: 1}}
        for n, entity in enumerate(named)
    }
    articles["a3"]["entities"] = {}
    [early], [late] = signals_at(reading("u", a0=10), [5.5, 0.5], ["u"], articles)
    assert early["entities"]["a1"] == pytest.approx(math.log(4 / 2))
    assert late["entities"]["a1"] == pytest.approx(math.log(9 / 7))


def test_requests_of_readers_with_long_histories_are_copied_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(replay_module, "BATCH", 40)
    monkeypatch.setattr(replay_module, "REQUEST_EVENTS", 5)
    _, replay = replay_of(reading("desk", **{f"a{n}": START + 1 + n / 10 for n in range(50)}), None)
    times = [at(START - n / 100) for n in range(30)]
    moments = [Requests("lists", time, np.array([0]), np.array([time])) for time in times]
    held = [step.readers.histories.events.base.size for step in replay.walk(moments)]
    assert len(held) == 30
    assert max(held) <= 40 * 5
