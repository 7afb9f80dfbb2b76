"""Paired intervals, on simulated logs whose true difference is known."""

import numpy as np
import pytest

from newsmill.jobs.evaluation import pairing
from newsmill.ranking.replay.moments import Requests

MOMENTS, EACH, READERS = 24, 60, 150


def sums(readers, scores):
    """Give each log's rows of `group_metrics`. `scores` is logs by moments by requests."""
    groups = pairing.GroupSums()
    for now, own in enumerate(readers):
        by_log = {str(log): values for log, values in enumerate(scores[:, now])}
        groups.add(Requests("next click", now, own, np.full(len(own), now)), "blend", by_log)
    return [rows for _, rows in pairing.merged([groups.table()]).groupby("metric", sort=True)]


def simulated(logs, by_moment, by_reader):
    """Give the difference and its margins in each log. The sides are equally good."""
    rng = np.random.default_rng(1)
    readers = rng.integers(READERS, size=(MOMENTS, EACH))
    shared = rng.normal(0, 10, (logs, MOMENTS, EACH)) + rng.normal(0, 10, (logs, MOMENTS, 1))
    own = rng.normal(0, 1, shared.shape) + rng.normal(0, by_moment, (logs, MOMENTS, 1))
    own += rng.normal(0, by_reader, (logs, READERS))[:, readers]
    pairs = list(zip(sums(readers, shared), sums(readers, shared + own), strict=True))
    gains = [own[int(a["metric"].iloc[0])].mean() for a, _ in pairs]
    return np.array(gains), [pairing.margins(a, b) for a, b in pairs]


@pytest.mark.parametrize(("by_moment", "by_reader"), [(0, 0), (0.4, 0), (0, 1), (0.4, 1)])
def test_the_interval_covers_and_the_detectable_gain_is_found(by_moment, by_reader):
    gains, margins = simulated(300, by_moment, by_reader)
    half = np.array([own.interval for own in margins])
    assert 0.92 <= np.mean(abs(gains) <= half) <= 0.995
    planted = np.mean([own.detectable for own in margins])
    assert 0.72 <= np.mean(gains + planted > half) <= 0.92


def test_one_moment_gives_no_interval():
    (rows,) = sums(np.arange(50)[None], np.arange(50.0)[None, None])
    assert pairing.margins(rows, rows) is None
