from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from newsmill.jobs.evaluation.baselines import Neighbours
from newsmill.jobs.evaluation.log import (
    HOUR,
    REPLAY_IMPRESSIONS,
    REPLAY_READS,
    REPLAY_STORIES,
    UNDATED,
    Log,
)
from newsmill.jobs.evaluation.moments import Moment, Period


def at(hours):
    return None if hours is None else datetime.fromtimestamp(hours * 3600, UTC)


def log_of(reads, shown=()):
    """Readers and articles are letters, so that their numbers follow the alphabet."""
    reads = [
        {"user_id": user, "article_id": id, "read_at": at(hours), "order": 0, "weight": 1}
        for user, history in reads.items()
        for id, hours in history.items()
    ]
    shown = [
        {"user_id": "a", "article_id": id.lower(), "clicked": id.isupper(), "weight": 1}
        | {"impression_id": ids, "shown_at": at(hours)}
        for ids, hours in shown
        for id in ids
    ]
    return Log(
        pa.Table.from_pylist(reads, REPLAY_READS.schema),
        pa.Table.from_pylist(shown, REPLAY_IMPRESSIONS.schema),
        pa.Table.from_pylist([{"article_id": id} for id in "wxyz"], REPLAY_STORIES.schema),
        None,
    )


def test_lists_are_for_active_readers_and_are_judged_by_the_hours_that_follow():
    log = log_of(
        {
            "a": {"w": 90, "x": 100, "y": 102, "z": 104},
            "b, who is new": {"x": 101},
            "c, who was away": {"w": 1, "x": 101},
            "d": {"w": None, "z": 101},
        }
    )
    [moment] = Period(log, 100 * HOUR, 110 * HOUR, 1).lists(1, 9, hours=3, active_days=1)
    assert (moment.now, moment.readers.tolist()) == (100 * HOUR, [0, 3])
    request, article = moment.wanted(log)
    assert (request.tolist(), log.ids(article).to_pylist()) == ([0, 0, 1], ["x", "y", "z"])


def test_no_list_is_judged_by_reads_after_its_period():
    log = log_of({"a": {"w": 1, "x": 10, "y": 11.5, "z": 12}})
    moments = Period(log, 10 * HOUR, 12 * HOUR, 1).lists(5, 9, hours=3, active_days=1)
    assert [log.ids(moment.wanted(log)[1]).to_pylist() for moment in moments] == [["x"]]


def test_only_impressions_with_a_click_and_a_skip_are_judged_and_never_on_later_counts():
    log = log_of({"a": {"w": 1}}, [("wx", 2), ("WX", 3), ("Wx", 4.1), ("wXy", 9)])
    [moment] = Period(log, 0, 9 * HOUR, 1).impressions(9, 9)
    assert log.impressions.ids.take(moment.impressions).to_pylist() == ["Wx"]
    assert moment.now == 4 * HOUR + HOUR // 12


def test_neighbours_vote_by_their_cosine_to_the_reader():
    log = log_of({"a": {"w": 1}, "b": {"w": 1, "x": 9}, "c": {"y": 9}, "d": {"w": 1, "z": 10}})
    moment = Moment("lists", 10 * HOUR, np.array([0]), np.array([10 * HOUR]))
    scores = Neighbours(log, half_life=5).score(moment, np.arange(4))
    assert scores[0] == pytest.approx([0, 2**-0.5 / 4, 0, 0])


def test_an_evaluation_counts_no_read_twice():
    rng = np.random.default_rng(1)
    times = 10 + 10 * rng.random((200, 3))
    log = log_of(
        {f"{n:03}": {"w": 1, **dict(zip("xyz", times[n], strict=True))} for n in range(200)}
    )
    moments = Period(log, 10 * HOUR, 20 * HOUR, 1).lists(24, 99, 3, 1, once=True)
    wanted = [(moment.readers, *moment.wanted(log)) for moment in moments]
    reads = [pair for readers, at, what in wanted for pair in zip(readers[at], what, strict=True)]
    assert len(reads) == len(set(reads)) > 200


def test_a_next_click_is_ranked_on_counts_of_minutes_ago():
    log = log_of({"a": {"w": 1, "x": 1.05, "y": 3}})
    [moment] = Period(log, HOUR, 9 * HOUR, 1).next_clicks(1, 9, within=HOUR // 12)
    assert len(moment.readers) == 2


def test_a_click_neither_hides_nor_is_hidden_by_an_undated_history():
    rows = [{"user_id": "a", "article_id": "w", "order": 0, "weight": 1}] * 2
    rows += [{**rows[0], "read_at": at(hours)} for hours in (5, 6)]
    stories = pa.Table.from_pylist([{"article_id": "w"}], REPLAY_STORIES.schema)
    log = Log(pa.Table.from_pylist(rows, REPLAY_READS.schema), None, stories, None)
    assert log.reads.at.tolist() == [UNDATED, 5 * HOUR]
