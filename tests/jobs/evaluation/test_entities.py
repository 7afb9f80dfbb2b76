"""Entities in a replay, and in `rank`."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from newsmill.jobs.evaluation.log import REPLAY_READS, REPLAY_STORIES, Log
from newsmill.jobs.evaluation.moments import Moment
from newsmill.jobs.evaluation.replay import Replay
from newsmill.ranking.row_scorer import RowScorer
from newsmill.ranking.scorer import Scoring
from newsmill.ranking.signals import SIGNALS
from newsmill.sections import SECTIONS
from small_site import NOW, analysis, command, copy_of, planted, publish_again, write

START = datetime(2025, 3, 1, tzinfo=UTC)


def signals_at(hours, stories):
    """Replay one reader, who has read the first of articles that come out hourly."""
    read = {"user_id": "u", "article_id": "0", "read_at": START, "order": 0, "weight": 1}
    log = Log(pa.Table.from_pylist([read], REPLAY_READS.schema), None, stories, None)
    now = int((START + timedelta(hours=hours)).timestamp() * 1e6)
    sections = {kind.section: kind() for kind in SECTIONS}
    names = "histories", "covisits", "cluster_counts", "candidates", "rules"
    replay = Replay(log, now, 8, None, *(sections[name] for name in names))
    [(_, snapshot, rows)] = replay.walk([Moment("lists", now, np.arange(1), np.full(1, now))])
    signals = RowScorer(snapshot, Scoring()).first_pass(rows).signals
    ids = snapshot.candidates["article_id"].to_pylist()
    return {name: dict(zip(ids, scores[0], strict=True)) for name, scores in signals.items()}


def hourly(*entities):
    rows = [
        {"article_id": str(n), "available_at": START + timedelta(hours=n), "entities": own}
        for n, own in enumerate(entities)
    ]
    return pa.Table.from_pylist([row | {"listable": True} for row in rows], REPLAY_STORIES.schema)


def test_an_entity_is_as_rare_as_it_was_at_the_moment():
    stories = hourly(["Kiel"], ["Kiel"], ["Tax"], None, ["Tax"], *[["Kiel"]] * 5)
    assert signals_at(4.5, stories)["entities"]["1"] == pytest.approx(math.log(4 / 2))
    assert signals_at(9.5, stories)["entities"]["1"] == pytest.approx(math.log(9 / 7))


def test_a_replay_table_from_before_entities_is_replayed():
    assert "entities" not in signals_at(2, hourly(None, None).drop_columns("entities"))


def test_rank_puts_first_what_shares_one_of_its_best_entities(released, tmp_path, capsys):
    warehouse = copy_of(released, tmp_path)
    others = {f"Place {number}": 0.5 for number in range(10)}
    entities = {"a1": {"Kiel": 1}, "a2": others | {"Kiel": 0.1}, "a3": {"Kiel": 0.1}}
    tables = planted(warehouse, *analysis(entities, {}))
    release = warehouse.releases.last()
    off = {name: why for name, why in release.off.items() if name not in tables}
    publish_again(warehouse, tables=release.tables | tables, off=off)
    lists = {"first": (1, ["a1"]), "second": (2, ["a2", "a3", "a4"])}
    shown = [
        {"impression_id": name, "user_id": "ann", "article_id": id, "clicked": id == "a1"}
        | {"shown_at": NOW + timedelta(hours=hours)}
        for name, (hours, ids) in lists.items()
        for id in ids
    ]
    words = "--impressions", write(tmp_path / "shown.jsonl", shown), "--out", tmp_path / "out.csv"
    only = (f"--set=weights.{name}={int(name == 'entities')}" for name in SIGNALS)
    assert command(capsys, "rank", *words, *only, "-w", tmp_path / "w")[0] == 0
    scores = pd.read_csv(tmp_path / "out.csv")
    assert scores["article_id"][scores["score"] > 0].tolist() == ["a3"]
