"""The figures by placement: by the driver, by Spark, and as a refresh adds to them."""

import random
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pyarrow as pa
import pytest

from drafts import NOW, Draft
from newsmill.jobs.readers import performance as module
from newsmill.jobs.readers.performance import performance
from newsmill.pipeline.frames import collect
from newsmill.pipeline.job import Context, Continuation
from newsmill.warehouse.records import Manifest
from newsmill.warehouse.schemas import CLICKS, IMPRESSIONS, LAST_SHOWINGS, PLACEMENT_COUNTS
from newsmill.warehouse.view import View

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
WINDOW = 30 * MINUTE


def random_events(seed, number=600):
    """Few readers, articles and moments, so that events repeat and compete. No two share a time."""
    draw, events = random.Random(seed), []
    for place in range(number):
        at = NOW - timedelta(hours=draw.choice([2, 3, 26, 27, 60]), minutes=-draw.uniform(0, 60))
        row = {"user_id": f"u{draw.randrange(8)}", "article_id": f"a{draw.randrange(5)}"}
        row |= draw.choice([{}, {}, {"placement": draw.choice(["home", "mail"])}])
        if "placement" in row and draw.random() < 0.6:
            row |= draw.choice(
                [{"pinned": True}, {"pinned": False}, {"pinned": False, "chance": 1}]
            )
        if place % 3:
            own = {"impression_id": str(draw.randrange(4)), "clicked": draw.choice([None, False])}
            events.append(row | own | {"shown_at": at})
        else:
            events.append(row | {"clicked_at": at, "weight": draw.choice([None, None, 2, -1])})
    return events


def brute_force(events):
    def alike(row, rows, *fields):
        keys = "user_id", "article_id", *fields
        return [other for other in rows if all(other.get(key) == row.get(key) for key in keys)]

    def firsts(rows, time, *fields):
        def is_repeat(row):
            return any(row[time] - DAY <= o[time] < row[time] for o in alike(row, rows, *fields))

        return [row for row in rows if not is_repeat(row)]

    shown = firsts([e for e in events if "shown_at" in e], "shown_at", "impression_id", "placement")
    clicks = [e for e in events if "clicked_at" in e and e["weight"] != -1]
    named, credited = [click for click in clicks if "placement" in click], []
    for click in clicks:
        at, is_named = click["clicked_at"], "placement" in click
        if not is_named and any(abs(o["clicked_at"] - at) <= WINDOW for o in alike(click, named)):
            continue
        lists = alike(click, shown, *["placement"] * is_named)
        lists = [s for s in lists if s["clicked"] is None and at - WINDOW <= s["shown_at"] <= at]
        if lists and "pinned" not in click:
            click = max(lists, key=lambda s: s["shown_at"]) | {"clicked_at": at}
        credited += [click] * ("placement" in click)
    counts = Counter()
    for rows, time in [(shown, "shown_at"), (firsts(credited, "clicked_at"), "clicked_at")]:
        for row in (row for row in rows if "placement" in row):
            kind = "pinned" if row.get("pinned") else "explored" if "chance" in row else "ranked"
            hour = row[time].replace(minute=0, second=0, microsecond=0)
            pin = row["article_id"] if kind == "pinned" else None
            counts[hour, row["placement"], kind, pin, time] += 1
    return counts


class Counted:
    def __init__(self, folder, context):
        self.draft, self.context, self.events = Draft(folder), context, []

    def add(self, events):
        """Run the job. After the first time, it is offered its earlier result."""
        warehouse, tables = self.draft.warehouse, self.draft.tables
        is_first, self.events = not self.events, self.events + events
        added = {}
        for log in (CLICKS, IMPRESSIONS):
            self.draft.add(log, [row for row in self.events if log.time_column in row])
            own = [row for row in events if log.time_column in row]
            added[log.name] = pa.Table.from_pylist(own, log.schema)
        view = View.of(warehouse, tables)
        earlier = None if is_first else Continuation(view, NOW, added)
        context = replace(self.context, continuation=lambda: earlier)
        results = performance(*map(view.version, added), view, context)
        counts, last = (r if isinstance(r, pa.Table) else collect(r) for r in results)
        outputs = {
            table.name: warehouse.write_table(table, rows)
            for table, rows in [(PLACEMENT_COUNTS, counts), (LAST_SHOWINGS, last)]
        }
        key, inputs = str(len(self.events)), {name: tables[name] for name in added}
        blank = {"settings": {}, "code": "", "seconds": 0, "peak_bytes": 0}
        warehouse.finish(
            Manifest(job="own", key=key, inputs=inputs, cutoff=NOW, outputs=outputs, **blank)
        )
        tables |= dict.fromkeys(outputs, f"own/{key}")
        self.counts, self.last = Counter(), {(p, a): at for p, a, at in _tuples(last)}
        for *keys, showings, clicks in _tuples(counts):
            self.counts += {(*keys, "shown_at"): showings, (*keys, "clicked_at"): clicks}

    def assert_holds(self, events):
        assert self.counts == brute_force(events)
        shown = sorted((e for e in events if "shown_at" in e), key=lambda e: e["shown_at"])
        assert self.last == {(e.get("placement"), e["article_id"]): e["shown_at"] for e in shown}


def _tuples(rows):
    return [tuple(row.values()) for row in rows.to_pylist()]


@pytest.fixture
def counted(tmp_path):
    return Counted(tmp_path, Context(None, 1, None, None, NOW))


@pytest.mark.parametrize("seed", range(3))
def test_events_that_come_in_parts_and_in_any_order_count_as_they_do_together(counted, seed):
    events = random_events(seed)
    for start, end in [(0, 300), (300, 590), (590, 598), (598, 600)]:
        counted.add(events[start:end])
        counted.assert_holds(events[:end])
    counted.add(events[::7])
    counted.assert_holds(events)


def test_a_click_is_credited_to_a_list_that_an_earlier_release_counted(counted):
    row = {"user_id": "ann", "article_id": "a"}
    counted.add([row | {"shown_at": NOW - 50 * MINUTE, "placement": "home", "pinned": True}])
    counted.add([row | {"clicked_at": NOW - 25 * MINUTE}])
    keys = NOW - 60 * MINUTE, "home", "pinned", "a"
    assert counted.counts == {(*keys, "shown_at"): 1, (*keys, "clicked_at"): 1}


@pytest.mark.parametrize("by_spark", [False, True])
def test_a_full_build_leaves_out_what_is_later_or_too_old(context, tmp_path, monkeypatch, by_spark):
    monkeypatch.setattr(module, "DRIVER_ROWS", 0 if by_spark else 1000)
    counted, events = Counted(tmp_path, context), random_events(9)
    row = {"user_id": "ann", "article_id": "z", "placement": "home"}
    counted.add([*events, row | {"shown_at": NOW}, row | {"shown_at": NOW - 91 * DAY}])
    counted.assert_holds(events)
