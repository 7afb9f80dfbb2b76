from itertools import permutations
from math import log2

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from newsmill.jobs.neural.readers.negatives import Negatives
from newsmill.jobs.neural.readers.sessions import Sessions, intervals, measure


def test_the_metrics_of_a_list_with_clicks_in_second_and_sixth_place():
    scores = np.array([6, 2, 7, 5, 4, 3, 1.0])
    best = 1 + 1 / log2(3)
    assert measure(scores, 2) == pytest.approx(
        [5 / 10, 1 / 2, 1 / log2(3) / best, (1 / log2(3) + 1 / log2(7)) / best]
    )


@pytest.mark.parametrize("scores", [[1, 0, 1, 1, 0, 2], [1, 1, 1, 1, 0, 2]])
def test_ties_score_as_the_mean_of_all_the_ways_to_break_them(scores):
    scores = np.array(scores)
    broken = [measure(scores + np.array(order) / 10, 2) for order in permutations(range(6))]
    assert measure(scores, 2) == pytest.approx(np.mean(broken, axis=0))


def test_an_interval_is_as_wide_as_the_readers_and_not_their_sessions_make_it():
    values = np.random.default_rng(1).normal(3, 2, 400)
    figures = intervals(np.repeat(values, 10)[:, None], np.repeat(np.arange(400), 10), seed=1)
    margin = 1.96 * values.std() / 20
    assert figures[0] == pytest.approx(values.mean() + np.array([0, -margin, margin]), abs=0.025)


def test_a_rare_word_in_common_counts_for_more_than_a_common_one_however_often_read():
    bags = csr_array(np.array([[1, 1, 0], [0, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1.0]]))
    sessions = Sessions(np.array(["u"]), [np.array([0, 1, 1])], [np.array([3])], [np.array([2, 4])])
    auc, mrr, *_ = sessions.by_words(bags)[0]
    assert (auc, mrr) == (0.5, 0.5)


def test_live_articles_stand_in_for_skipped_ones_unless_they_were_read():
    rows = {
        "user_id": ["shown", "not shown", "has read all", "reloads"],
        "minute": [0, 0, 0, 0],
        "history": [[0], [0], [0, 2, 3], [1]],
        "clicked": [[1], [1], [1], [1]],
        "skipped": [[3], [], [], []],
    }
    live = Negatives(np.zeros(4, int), np.zeros(4, int), live_hours=1)
    sessions = Sessions.of(pa.table(rows), live, np.random.default_rng(1))
    assert sessions.readers.tolist() == ["shown", "not shown"]
    assert [passed.tolist() for passed in sessions.passed] == [[3], [2, 3]]
