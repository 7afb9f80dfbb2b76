from collections import defaultdict
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from newsmill.jobs.collaborative.article_counts import article_counts
from newsmill.jobs.collaborative.classes import class_counts, reader_classes
from newsmill.jobs.collaborative.clusters import (
    ClusterCountSettings,
    MinHashSettings,
    cluster_counts,
    reader_clusters,
)
from newsmill.jobs.collaborative.covisits import CovisitSettings, covisits
from newsmill.jobs.collaborative.pace import PaceSettings, pace
from newsmill.jobs.collaborative.plsi import STORY_CLASSES
from newsmill.pipeline.frames import collect
from newsmill.pipeline.job import Earlier
from newsmill.pipeline.window import WindowSettings
from newsmill.warehouse.schemas import (
    HISTORIES,
    IMPRESSIONS,
    READER_CLASSES,
    READER_CLUSTERS,
    READS,
)

HOUR = timedelta(hours=1)


def by(key, rows):
    return {row[key]: row for row in collect(rows).to_pylist()}


def pace_of(hours):
    return pa.table({"half_life_hours": [hours]})


def history(user, now, **hours_ago):
    times = [None if hours is None else now - hours * HOUR for hours in hours_ago.values()]
    return {
        "user_id": user,
        "article_ids": list(hours_ago),
        "clicked_at": times,
        "clicks": len(times),
        "active": True,
    }


def test_article_counts_halve_with_each_half_life_and_ignore_undated_history(frame, context):
    now = context.cutoff
    reads = [("a", now - HOUR), ("a", now - 2 * HOUR), ("a", None), ("old", None)]
    shown = [
        {"article_id": id, "shown_at": now - 5 * HOUR, "clicked": id == "a"}
        for id in ("a", "skipped")
    ]
    counts = by(
        "article_id",
        article_counts(
            frame(READS, [{"article_id": id, "read_at": at} for id, at in reads]),
            frame(IMPRESSIONS, shown),
            context,
        ),
    )
    assert set(counts) == {"a", "skipped"}
    assert counts["a"]["clicks"][1:3] == pytest.approx([1 / 16 + 1 / 256, 1 / 2 + 1 / 4])
    hourly = [
        counts[id][name][2] * 32
        for id in ("a", "skipped")
        for name in ("views", "taken", "expected")
    ]
    assert hourly == pytest.approx([1, 1, 0.5, 1, 0, 0.5])
    assert counts["a"]["first_seen_at"] == now - 5 * HOUR
    assert not any(counts["skipped"]["clicks"])


def test_covisits_agree_with_brute_force(frame, context):
    rng, histories, edges = np.random.default_rng(1), [], defaultdict(float)
    for user in range(40):
        stories, ages = rng.choice(12, 7, replace=False), np.sort(rng.uniform(0, 26, 7))[::-1]
        reads = {f"s{story}": age for story, age in zip(stories, ages, strict=True)}
        histories.append(history(f"u{user}", context.cutoff, undated=None, **reads))
        for i in range(7):
            for j in range(max(i - 3, 0), i):
                if ages[j] - ages[i] <= 5 and ages[i] <= 20:
                    edges[f"s{stories[j]}", f"s{stories[i]}"] += 0.5 ** (ages[i] / 2)

    settings = CovisitSettings(window_hours=5, max_lookback=3)
    found = covisits(frame(HISTORIES, histories).repartition(3), pace_of(2), settings, context)
    weights = {(row.from_id, row.to_id): row.weight for row in found.collect()}
    assert weights == pytest.approx(dict(edges))


def test_counts_add_only_what_is_new_to_the_earlier_ones(frame, context):
    now, then = context.cutoff, context.cutoff - 2 * HOUR

    def counted(context, **reads):
        rows = [{"article_id": id, "read_at": now - ago * HOUR} for id, ago in reads.items()]
        histories = frame(HISTORIES, [history("u", now, **reads)])
        return {
            "article_counts": article_counts(frame(READS, rows), None, context),
            "covisits": covisits(histories, pace_of(1), CovisitSettings(), context),
        }

    before = counted(replace(context, declared_cutoff=then), a=4, b=3)
    adding = replace(context, earlier=lambda table: Earlier(before[table.name], then))
    # The reads before the earlier cutoff are moved, to show that they aren't counted again.
    after = counted(adding, a=9, b=8, c=2)
    hourly = {row.article_id: row.clicks[2] for row in after["article_counts"].collect()}
    assert hourly == pytest.approx({"a": 1 / 16, "b": 1 / 8, "c": 1 / 4})
    edges = {row.from_id + row.to_id: row.weight for row in after["covisits"].collect()}
    assert edges == pytest.approx({"ab": 1 / 8, "ac": 1 / 4, "bc": 1 / 4})


@pytest.mark.parametrize(("reads", "hours"), [(40, 20), (1, 1), (10_000, 720)])
def test_the_pace_is_the_time_that_so_many_reads_take(frame, context, reads, hours):
    rows = [{"read_at": context.cutoff - n * HOUR} for n in range(1, 11) for _ in range(2)]
    found = pace(frame(READS, [*rows, {}]), PaceSettings(reads=reads), context)
    assert found.to_pylist() == [{"half_life_hours": hours}]


def test_readers_share_clusters_at_their_jaccard_index_to_the_power_p(frame, context):
    # Each pair has 6 of its 10 articles in common, and no pair has any in common with another.
    rows = [
        {"user_id": f"{pair}{side}", "article_id": f"{pair}-{n}", "recency": n}
        for pair in range(200)
        for side, articles in [("a", range(8)), ("b", range(2, 10))]
        for n in articles
    ]
    settings = MinHashSettings(hashes=2, groups=10, min_readers=2)
    members = collect(
        reader_clusters(frame(READS, rows), settings, WindowSettings(), context)
    ).to_pandas()
    assert members["cluster"].nunique() / 2000 == pytest.approx(0.6**2, abs=0.035)
    readers = members.groupby("cluster")["user_id"].agg(sorted)
    assert all(len(pair) == 2 and pair[0][:-1] == pair[1][:-1] for pair in readers)


def test_a_cluster_counts_its_members_recent_clicks(frame, context):
    now = context.cutoff
    histories = [
        history("u", now, undated=None, stale=11, a=2, b=1),
        history("v", now, a=1, c=3),
        history("outsider", now, c=0.1),
    ]
    members = [{"user_id": user, "cluster": 7} for user in "uv"]
    settings = ClusterCountSettings(stories=2)
    counts = cluster_counts(
        frame(HISTORIES, histories), frame(READER_CLUSTERS, members), pace_of(1), settings, context
    )
    [row] = collect(counts).to_pylist()
    assert (row["article_ids"], row["clicks"], row["total"]) == (["a", "b"], [0.75, 0.5], 1.375)


def test_a_click_is_shared_among_its_readers_classes(frame, context):
    now = context.cutoff
    histories = [history("u", now, undated=None, a=1), history("v", now, a=2, b=1)]
    classes = [{"user_id": "u", "classes": [1, 0]}, {"user_id": "v", "classes": [0.5, 0.5]}]
    counts = class_counts(
        frame(HISTORIES, histories).repartition(2),
        frame(READER_CLASSES, classes),
        pace_of(1),
        context,
    )
    clicks = {id: row["clicks"] for id, row in by("article_id", counts).items()}
    assert clicks == {"a": [0.625, 0.125], "b": [0.25, 0.25]}


def test_only_readers_of_known_stories_get_classes(frame, context):
    stories = pa.table([["a", "b"], [[1, 0], [0, 1]]], schema=STORY_CLASSES.schema)
    now = context.cutoff
    rows = [history("u", now, new=2, b=1), history("v", now, new=1), history("w", now)]
    found = by("user_id", reader_classes(frame(HISTORIES, rows), stories, context))
    assert list(found) == ["u"]
    assert found["u"]["classes"] == pytest.approx([0, 1], abs=1e-6)
