"""Readers with planted appeal, in a small form of `benchmarks/simulation.py`."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks.simulation import Scenario, Simulation

SMALL = Scenario("most read 1h", hours=6)


@pytest.fixture(scope="module")
def by_default():
    return Simulation(SMALL).run()


def test_good_new_articles_are_found_sooner_with_a_small_share_of_showings(by_default):
    without = Simulation(replace(SMALL, explores=False)).run()
    assert np.isfinite(by_default.minutes_to_find).all()
    assert (
        np.mean(by_default.minutes_to_find) < 0.8 * np.minimum(without.minutes_to_find, 120).mean()
    )
    assert without.explored_share == 0 < by_default.explored_share < 0.05


def test_readers_click_more_when_what_they_ignore_sinks(by_default):
    without = Simulation(replace(SMALL, has_fatigue=False)).run()
    assert by_default.clicks_per_list > 1.05 * without.clicks_per_list
