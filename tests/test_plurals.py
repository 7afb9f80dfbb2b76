from types import SimpleNamespace

import numpy as np
import pytest

from newsmill.plurals import counted
from newsmill.releases import terminal


@pytest.mark.parametrize(
    ("count", "words"),
    [
        (0, "0 hours"),
        (1, "1 hour"),
        (1.0, "1 hour"),
        (0.1, "0.1 hours"),
        (np.int64(1), "1 hour"),
        (12_345_678_901, "12,345,678,901 hours"),
    ],
)
def test_only_one_takes_the_singular(count, words):
    assert counted(count, "hour") == words


def test_a_plural_may_be_irregular():
    assert [counted(n, "story", "stories") for n in (1, 2)] == ["1 story", "2 stories"]


def test_a_jobs_line_has_the_singular_of_a_table_with_one_row():
    rows = dict.fromkeys(["stories", "click_matches", "aliases", "articles", "trending"], 1)
    outcome = SimpleNamespace(job="toy", counters={}, rows=rows)
    expected = "1 story, 1 click match, 1 alias, 1 article, 1 row of trending"
    assert terminal._details(outcome) == expected
