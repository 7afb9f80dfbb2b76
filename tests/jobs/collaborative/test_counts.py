"""The counts by MapReduce, and as a refresh adds to them. tests/ranking holds the counters."""

from dataclasses import replace

import pytest

import brute_force
from drafts import Draft
from newsmill.jobs.collaborative import map_reduce
from newsmill.jobs.collaborative.counts import TABLES, counts
from newsmill.jobs.collaborative.pace import PaceSettings, pace
from newsmill.pipeline.job import Continuation
from newsmill.warehouse.records import Files
from newsmill.warehouse.schemas import ALIASES, CLICKS, IMPRESSIONS, PACE, READS, STORY_CLASSES
from newsmill.warehouse.view import View
from states import (
    CLASSED,
    NOW,
    Ranker,
    ago,
    assert_same_counts,
    flat,
    joining,
    logs,
    pairs,
    random_aliases,
    random_events,
    reading,
    settings_with,
    showing,
    with_interest,
)

HALF_LIFE = 6


class Counted:
    def __init__(self, folder, context):
        self.draft, self.context, self.events = Draft(folder), context, []
        self.draft.add(PACE, [{"half_life_hours": HALF_LIFE, "newcomer_ratio": 99}])
        self.draft.add(STORY_CLASSES, [{"article_id": name, **r} for name, r in CLASSED.items()])

    @property
    def view(self):
        return View.of(self.draft.warehouse, self.draft.tables)

    def add(self, events, until=NOW):
        """Run the job, and tell whether it could add to its earlier result."""
        is_first, self.events = not self.events, self.events + events
        given = inputs(self.events)
        for log in filter(given.get, given):
            self.draft.add(log, given[log].to_pylist())
        added = {log.name: rows for log, rows in inputs(events).items() if log.name in self.view}
        earlier = None if is_first else Continuation(self.view, self.context.cutoff, added)
        self.context = replace(self.context, declared_cutoff=until, continuation=lambda: earlier)
        versions = (self.view.version(log.name) if rows else None for log, rows in given.items())
        results = counts(*versions, self.view, settings_with(), self.context)
        for table, result in zip(TABLES, results, strict=True):
            if isinstance(result, Files):
                self.draft.add_files(table, result)
            else:
                self.draft.add(table, result.to_pylist())
        return results[0].patch_files > 0

    def assert_holds(self, events):
        tables = {table.name: self.view.read(table.name) for table in TABLES}
        assert_same_counts(flat(tables), brute_force.counts(events, HALF_LIFE, CLASSED))
        rows = sorted(tables["histories"].to_pylist(), key=lambda row: row["user_id"])
        assert rows == [row for _, row in sorted(Ranker(events).rows().items())]


def inputs(events):
    return dict(zip((CLICKS, IMPRESSIONS, ALIASES), [*logs(events), pairs(events)], strict=True))


def older(events, hours):
    shift = NOW - ago(hours)
    times = "clicked_at", "shown_at", "joined_at"
    return [row | {name: row[name] - shift for name in times if row.get(name)} for row in events]


def test_map_reduce_agrees_with_brute_force_and_leaves_out_what_is_later(
    context, tmp_path, monkeypatch
):
    monkeypatch.setattr(map_reduce, "TASK_EVENTS", 100)
    monkeypatch.setattr(map_reduce, "MAP_TASKS_PER_REDUCE", 2)
    counted, events = Counted(tmp_path, context), random_events(1, readers=25)
    counted.add(events + reading("u1", later=0) + showing("u2", "Ab", -1))
    assert len(counted.view.version("covisits").paths) > 1
    counted.assert_holds(events)


def test_a_refresh_adds_new_late_and_undated_events_unless_rows_have_forgotten_them(
    context, tmp_path
):
    counted = Counted(tmp_path, context)
    counted.add(older(random_events(2), 2), until=ago(2))
    assert counted.add(random_events(3, hours=20) + reading("new", a1=None, a2=1))
    counted.assert_holds(counted.events)
    assert counted.add([])
    assert not counted.add(reading("u1", a3=29))
    counted.assert_holds(counted.events)


def test_a_refresh_that_adds_aliases_and_interest_equals_a_full_build(context, tmp_path):
    """The first aliases come in a refresh, and the others after a full build that had some."""
    first = with_interest(older(random_events(6), 4), 1)
    steps = [
        older(random_aliases(seed, hours=1) + random_events(seed, hours=1), hours)
        for seed, hours in [(7, 3), (8, 1.5)]
    ]
    counted, whole = Counted(tmp_path / "a", context), Counted(tmp_path / "b", context)
    counted.add(first, until=ago(4))
    whole.add(first + steps[0], until=ago(3))
    assert counted.add(steps[0], until=ago(3))
    found = []
    for each in (counted, whole):
        assert each.add(with_interest(steps[1], 2))
        tables = {table.name: each.view.read(table.name) for table in TABLES}
        expected = Ranker(each.events, CLASSED, half_life=HALF_LIFE)
        assert_same_counts(flat(tables), expected.counts())
        rows = {row["user_id"]: row for row in tables["histories"].to_pylist() if row["seen_at"]}
        assert rows == {user: row for user, row in expected.rows().items() if row["seen_at"]}
        found.append(tables["identities"].sort_by("user_id").to_pylist())
    assert found[0] == found[1] != []
    late = next(row for row in found[0] if row["reader_id"] != row["user_id"])
    assert not counted.add(joining("earlier owner", late["user_id"], 20))


@pytest.mark.parametrize("log", [CLICKS, IMPRESSIONS], ids=lambda log: log.name)
def test_one_log_is_enough(context, tmp_path, log):
    counted = Counted(tmp_path, context)
    first, second = ([e for e in random_events(n) if log.time_column in e] for n in (4, 5))
    counted.add(first)
    # Without lists, no click is too late.
    assert counted.add(second) == (log is CLICKS)
    counted.assert_holds(first + second)


@pytest.mark.parametrize(("reads", "hours"), [(40, 20), (1, 1), (10_000, 720)])
def test_the_pace_is_the_time_that_so_many_reads_take(frame, context, reads, hours):
    rows = [{"read_at": ago(n)} for n in range(1, 11) for _ in range(2)]
    found = pace(frame(READS, [*rows, {}]), PaceSettings(reads=reads), context)
    assert found["half_life_hours"].to_pylist() == [hours]


def test_a_day_with_a_flood_does_not_move_the_usual_share_of_newcomers(frame, context):
    """Each day has four reads of regulars and one of a newcomer."""
    rows = [{"user_id": f"regular {n}"} for n in range(4)]
    for day in range(3):
        users = [*(f"regular {n}" for n in range(4)), f"new {day}"]
        users += [f"flood {n}" for n in range(50 * (day == 1))]
        rows += [{"user_id": user, "read_at": ago(24 * day + 1)} for user in users]
    found = pace(frame(READS, rows), PaceSettings(), context)
    assert found["newcomer_ratio"].to_pylist() == [pytest.approx(1 / 4)]
