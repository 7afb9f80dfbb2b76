from datetime import UTC, datetime

import numpy as np
import pytest

from newsmill.jobs.neural.readers.positions import position_bias
from newsmill.warehouse.schemas import IMPRESSIONS

NOW = datetime(2025, 3, 1, tzinfo=UTC)


@pytest.fixture
def shown(frame):
    def make(lists, position=lambda place: place):
        """Each list is its length and the place of its click."""
        rows = [
            {"impression_id": str(n), "user_id": "u", "shown_at": NOW, "article_id": str(place)}
            | {"position": position(place), "clicked": bool(place == click)}
            for n, (length, click) in enumerate(lists)
            for place in range(length)
        ]
        return frame(IMPRESSIONS, rows)

    return make


def test_the_bias_is_a_positions_clicks_over_its_fair_share(shown):
    lists = [(3, 0)] * 175 + [(3, 1)] * 85 + [(3, 2)] * 25
    bias, found = position_bias(shown(lists, lambda place: place + 1))
    assert found == "real"
    # Each is due 95 clicks, and the prior adds 5 to both sides.
    np.testing.assert_allclose(np.exp(bias), [1, 1.8, 0.9, 0.3])


def test_shuffled_lists_have_no_bias_though_short_ones_favour_the_top(shown):
    random = np.random.default_rng(1)
    lists = [(length, random.integers(length)) for length in random.choice([2, 5, 30], 600)]
    bias, found = position_bias(shown(lists))
    assert (bias.tolist(), found) == ([0], "no effect on clicks")


@pytest.mark.parametrize("click", [0, 3])
def test_an_export_that_sorts_by_click_has_no_positions(shown, click):
    bias, found = position_bias(shown([(4, click)] * 100))
    assert (bias.tolist(), found) == ([0], "sorted by click")


def test_a_log_without_positions_has_no_bias(shown):
    for impressions in (None, shown([(4, 0), (4, 1)], lambda place: None)):
        bias, found = position_bias(impressions)
        assert (bias.tolist(), found) == ([0], "not given")
