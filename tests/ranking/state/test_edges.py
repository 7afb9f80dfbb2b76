from collections import defaultdict
from copy import deepcopy

import numpy as np
import pytest

from newsmill.ranking.state.decayed import DecayedCounts
from newsmill.ranking.state.edges import Edges
from newsmill.ranking.state.numbering import Numbering

HALF_LIFE = 2
# Lighter edges are dropped whenever the table is rebuilt, so a weight may lack that much.
FAINT = 0.5**10


def as_dict(edges, now):
    owners, articles, weights = edges.all(now)
    assert len(set(owners.tolist())) == np.count_nonzero(np.diff(owners)) + bool(len(owners))
    found = dict(zip(zip(owners.tolist(), articles.tolist(), strict=True), weights, strict=True))
    assert len(found) == len(weights)
    return found


def grown(seed, hours):
    """Add edges of a few busy owners and many rare ones, and yield after each batch."""
    rng, edges, expected = np.random.default_rng(seed), Edges(HALF_LIFE, 0), defaultdict(float)
    keys = np.append([0, -1, 2**63 - 1, -(2**63)], rng.integers(-(2**63), 2**63, 2000))
    for now in np.linspace(0, hours, 30):
        size = rng.choice([1, 10, 1500])
        owners, articles = keys[rng.zipf(1.3, size) % len(keys)], rng.integers(400, size=size)
        edges.add(owners, articles, np.full(size, now), 1)
        for edge in zip(owners.tolist(), articles.tolist(), strict=True):
            expected[edge] += 2 ** (now / HALF_LIFE)
        yield edges, now, {edge: n * 0.5 ** (now / HALF_LIFE) for edge, n in expected.items()}


@pytest.mark.parametrize("seed", range(3))
def test_edges_equal_a_dict_as_they_grow(seed):
    for edges, now, expected in grown(seed, hours=9 * HALF_LIFE):
        assert as_dict(edges, now) == pytest.approx(expected)


def test_rebuilds_lose_only_what_has_faded():
    for edges, now, expected in grown(3, hours=60 * HALF_LIFE):
        found = as_dict(edges, now)
        assert found.keys() <= expected.keys()
        assert max(abs(found.get(edge, 0) - n) for edge, n in expected.items()) <= FAINT * 1.001
    assert len(found) < len(expected) / 2


def test_loaded_edges_add_up_and_can_be_taken_back():
    *_, (edges, now, expected) = grown(4, hours=HALF_LIFE)
    twice = Edges(HALF_LIFE, now + HALF_LIFE)
    owners, articles, weights = edges.all(now)
    for _ in range(2):
        twice.load(owners, articles, now, weights)
    assert as_dict(twice, now + HALF_LIFE) == pytest.approx(expected)
    twice.add(owners, articles, now, -2 * weights)
    assert as_dict(twice, now + HALF_LIFE) == {}


def test_shares_are_summed_over_a_rows_owners():
    edges = Edges(HALF_LIFE, 0)
    edges.add(np.array([7, 7, 7, 8]), np.array([0, 1, 2, 0]), 0.0, np.array([2, 4, 8, 6]))
    # Article 2 has no column, and the owner 9 has no edges.
    sums, totals = edges.shares(np.array([[7, 8], [9, 9]]), np.array([1, 0, 2]), 2, 3, HALF_LIFE)
    np.testing.assert_allclose(sums, [[2 / 10, 1 / 10 + 3 / 6], [0, 0]], rtol=1e-6)
    assert totals.tolist() == [[7, 3], [0, 0]]


def test_decayed_counts_stay_exact_over_thousands_of_half_lives():
    ids = Numbering()
    counts, times = DecayedCounts(ids, [0.1, 1000], 0), np.arange(0, 900, 7.0)
    for hours in times:
        counts.add(ids.add(["a", f"new {hours}"]), hours, np.ones((2, 1)))
    expected = [sum(0.5 ** ((times[-1] - times) / half_life)) for half_life in (0.1, 1000)]
    assert counts.of(ids.add(["a"]), times[-1])[0] == pytest.approx(expected)
    assert counts.totals(times[-1]) == pytest.approx(2 * np.array(expected))


def test_a_copy_of_counts_keeps_what_it_is_given_before_more_ids_are_numbered():
    ids = Numbering()
    counts = DecayedCounts(ids, [HALF_LIFE], 0)
    counts.add(ids.add(["a"]), 0, np.ones((1, 1)))
    ids, counts = deepcopy((ids, counts))
    counts.add(ids.add(["a"]), 0, np.ones((1, 1)))
    assert counts.of(ids.add(["a", "b"]), 0).tolist() == [[2], [0]]


def test_a_moment_long_before_the_edges_gives_their_shares_and_reads_no_empty_slot():
    edges = Edges(HALF_LIFE, 0)
    # Five edges leave three of eight slots empty.
    edges.add(np.full(5, 7), np.arange(5), 0.0, np.array([1, 1, 2, 2, 4]))
    sums, _ = edges.shares(np.array([[7]]), np.arange(5), 5, 3, -2000 * HALF_LIFE)
    np.testing.assert_allclose(sums, [[0.1, 0.1, 0.2, 0.2, 0.4]], rtol=1e-6)
