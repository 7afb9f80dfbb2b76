import pytest

from newsmill.jobs.readers.attribution import impression_clicks
from newsmill.pipeline.frames import collect
from newsmill.pipeline.job import NothingToDo
from newsmill.warehouse.schemas import CLICKS, IMPRESSIONS
from served import at

# For each article: when ann was shown it and what the site said, her clicks, and the answer.
CASES = {
    "the latest is credited": ([(0, None), (5, None), (9, None)], [6], [False, True, False]),
    "each click counts": ([(0, None), (5, None)], [1, 6, 7], [True, True]),
    "at once": ([(0, None)], [0], [True]),
    "just in time": ([(0, None)], [30], [True]),
    "too late": ([(0, None)], [30.01], [False]),
    "before": ([(0, None)], [-1], [False]),
    "by another reader": ([(0, None)], [], [False]),
    "a known click is spent": ([(0, None), (5, True)], [5], [False, True]),
    "a known skip stays": ([(0, None), (5, False)], [6], [True, False]),
}


def test_a_click_marks_the_latest_list_that_showed_it_within_half_an_hour(frame):
    shown = [
        {"user_id": "ann", "article_id": name, "shown_at": at(m), "position": 0, "clicked": said}
        for name, (lists, _, _) in CASES.items()
        for m, said in lists
    ]
    clicks = [
        {"user_id": "ann", "article_id": name, "clicked_at": at(minutes)}
        for name, (_, times, _) in CASES.items()
        for minutes in times
    ]
    clicks.append({"user_id": "bob", "article_id": "by another reader", "clicked_at": at(1)})
    clicks.append({"user_id": "ann", "article_id": "before", "position": 0})
    marked = collect(impression_clicks(frame(IMPRESSIONS, shown), frame(CLICKS, clicks)))
    found = {}
    for row in marked.sort_by("shown_at").to_pylist():
        found.setdefault(row["article_id"], []).append(row["clicked"])
    assert found == {name: answer for name, (_, _, answer) in CASES.items()}


def test_labelled_lists_and_the_shuffled_ones_of_a_test_file_are_left_alone(frame):
    shown = [{"position": 0, "clicked": False}, {"position": None, "clicked": None}]
    with pytest.raises(NothingToDo):
        impression_clicks(frame(IMPRESSIONS, shown), frame(CLICKS, []))
