from datetime import timedelta

import pytest

from newsmill.jobs.readers.holdout import HoldoutSettings, holdout
from newsmill.pipeline.job import NothingToDo
from newsmill.warehouse.schemas import IMPRESSIONS, READS


@pytest.fixture
def minutes_held(frame, context):
    """Of a log with one read a minute, give the length of the holdout and of its test."""

    def split(reads=2000, shown=0, **settings):
        times = [context.cutoff - timedelta(minutes=n + 1) for n in range(reads)]
        log = frame(READS, [{"read_at": at} for at in [*times, None]])
        lists = [{"shown_at": at, "clicked": True} for at in times[:shown]]
        chosen = HoldoutSettings(**{"hours": 5, "reads": 0, "test_share": 0.1, **settings})
        found = holdout(log, frame(IMPRESSIONS, lists) if shown else None, chosen, context)
        return [
            (context.cutoff - at) / timedelta(minutes=1) for at in found.to_pylist()[0].values()
        ]

    return split


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [300, 30]),
        ({"hours": 99}, [1000, 100]),
        ({"shown": 50}, [300, 5]),
    ],
)
def test_the_holdout_has_its_hours_but_leaves_enough_to_learn_from(minutes_held, given, expected):
    assert minutes_held(**given) == expected


def test_a_short_log_has_no_holdout(minutes_held):
    with pytest.raises(NothingToDo, match="fewer than 1,000"):
        minutes_held(999)
