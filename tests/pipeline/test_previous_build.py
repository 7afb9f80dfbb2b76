"""When a job may build on its published output."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.pipeline.job import Context, job
from newsmill.pipeline.runner import Runner, RunSettings, Watcher
from newsmill.settings import Settings
from newsmill.warehouse.records import Addition, Commit, Release, Run
from newsmill.warehouse.schemas import CLICKS, LONG, TEXT, TIME, Arrays, Model, Table, columns
from newsmill.warehouse.store import Warehouse

SINCE = Table("since", columns(cutoff=TIME, before=LONG))
START = Table("start", columns(release=LONG, hour=LONG))
SUMS = Table("sums", columns(article_id=TEXT, clicks=LONG, run=LONG))


def at(hour):
    return None if hour is None else datetime(2025, 3, 1, tzinfo=UTC) + timedelta(hours=hour)


@job(Model("weights"), clock="until", trains=True)
def fit(context: Context) -> Arrays:
    return {"hour": np.array(context.cutoff.hour)}


@job(START, trains=True)
def start(weights: Arrays, context: Context) -> pa.Table:
    earlier = context.predecessor()
    hour = earlier and int(earlier.model(Model("weights"))["hour"])
    return pa.table({"release": [earlier and earlier.release], "hour": [hour]})


@job(CLICKS, clock="until")
def amend(clicks: DataFrame) -> DataFrame:
    return clicks


@job(Table("copy", CLICKS.schema, "clicked_at"), clock="until")
def copy(clicks: pa.Table) -> pa.Table:
    return clicks


@job(SINCE, clock="until")
def since(copy: pa.Table, weights: Arrays | None, context: Context) -> pa.Table:
    earlier = context.earlier(SINCE)
    row = {"cutoff": earlier.cutoff, "before": earlier.rows.count()} if earlier else {}
    return pa.Table.from_pylist([row], SINCE.schema)


@job(SUMS, clock="until", per_article=True)
def sums(clicks: DataFrame, context: Context) -> DataFrame:
    # Against the promise, so that a row shows which run made it.
    run = F.lit(int(context.logs.address.rpartition("-")[2])).alias("run")
    return clicks.groupBy("article_id").agg(F.count("*").alias("clicks"), run)


@job(Table("doubled", SUMS.schema), per_article=True)
def doubled(sums: DataFrame, weights: Arrays | None, context: Context) -> DataFrame:
    run = F.lit(int(context.logs.address.rpartition("-")[2]))
    return sums.withColumns({"clicks": F.col("clicks") * 2, "run": run})


@pytest.fixture
def publish(tmp_path, spark):
    """Store (article, hour) clicks, run jobs, publish, and give the last job's rows."""
    warehouse = Warehouse(tmp_path, create=True)

    def publish(jobs, until, clicks=(), seed=1, keep=()):
        if clicks:
            rows = [{"article_id": article, "clicked_at": at(hour)} for article, hour in clicks]
            files = warehouse.write_table(CLICKS, pa.Table.from_pylist(rows, CLICKS.schema))
            hours = [hour for _, hour in clicks]
            added = Addition(**dict(files), earliest=None if None in hours else at(min(hours)))
            number = warehouse.commits.last_number() + 1
            warehouse.commits.create(Commit(number=number, tables={"clicks": added}))
        number, commit = warehouse.releases.last_number() + 1, warehouse.commits.last_number()
        settings = Settings([RunSettings])
        settings.set("run.seed", seed, "the test")
        run = Run(number=number, commit=commit, until=at(until), settings={})
        runner = Runner(warehouse, run, settings, lambda: spark, Watcher())
        runner.keep({table: warehouse.releases.last().tables[table] for table in keep})
        for step in jobs:
            runner.run(step)
        tables = {table: version.id for table, version in runner.built.items()}
        warehouse.releases.create(
            Release(
                number=number, run=number, until=run.until, synthetic=False, tables=tables, off={}
            )
        )
        rows = warehouse.read_table(runner.built[jobs[-1].writes[0].name]).to_pylist()
        return sorted(tuple(row.values()) for row in rows)

    return publish


@pytest.mark.parametrize(
    ("second", "is_sound"),
    [
        ({"until": 8}, True),
        ({"until": 8, "clicks": [("a", 5), ("b", 9)]}, True),
        ({"until": 8, "clicks": [("a", 4.9), ("b", 6)]}, False),
        ({"until": 8, "clicks": [("a", None)]}, False),
        ({"until": 4}, False),
        ({"until": 8, "seed": 2}, False),
    ],
)
def test_a_job_gets_its_earlier_output_only_if_the_past_is_the_same(publish, second, is_sound):
    assert publish([copy, since], 5, [("a", 1), ("a", None), ("a", 6)]) == [(None, None)]
    assert publish([copy, since], **second) == [(at(5), 1) if is_sound else (None, None)]


def test_clicks_stored_ahead_of_their_time_are_not_late(publish):
    publish([copy, since], 2, [("a", 1)])
    publish([copy, since], 3, [("a", 6)])
    publish([copy, since], 5, [("a", 4)])
    assert publish([copy, since], 7) == [(at(5), 1)]


def test_other_models_other_code_or_an_amended_log_start_afresh(publish, monkeypatch):
    afresh = [(None, None)]
    publish([fit, copy, since], 2, [("a", 1)])
    assert publish([copy, since], 3, keep=["weights"]) == [(at(2), 1)]
    assert publish([fit, copy, since], 4) == afresh
    assert publish([copy, since], 5) == afresh
    assert publish([amend, copy, since], 6) == afresh
    assert publish([amend, copy, since], 7) == afresh
    assert publish([copy, since], 8) == afresh
    monkeypatch.setattr("newsmill.pipeline.runner.source_digest", lambda module: "other")
    assert publish([copy, since], 9) == afresh


def test_per_article_jobs_redo_only_the_articles_that_changed(publish):
    publish([fit, sums, doubled], 5, [("same", 1), ("late", 1), ("due", 2), ("due", 5), ("x", 9)])
    more = [("late", 2), ("new", 6), ("undated", None), ("y", 8)]
    second = [("due", 4, 2), ("late", 4, 2), ("new", 2, 2), ("same", 2, 1), ("undated", 2, 2)]
    assert publish([sums, doubled], 7, more, keep=["weights"]) == second
    assert publish([sums, doubled], 8, keep=["weights"]) == second
    assert publish([fit, sums, doubled], 8) == [(name, n, 4) for name, n, _ in second]


def test_a_run_behind_the_release_redoes_only_the_articles_that_differ(publish):
    publish([sums, doubled], 3, [("same", 1), ("both", 1), ("both", 4)])
    publish([sums, doubled], 7, [("later", 6)])
    assert publish([sums, doubled], 4, [("new", 3)]) == [
        ("both", 2, 3),
        ("new", 2, 3),
        ("same", 2, 1),
    ]


def test_training_starts_only_from_an_earlier_cutoff_with_the_same_settings(publish):
    cold = [(None, None)]
    assert publish([fit, start], 2) == cold
    assert publish([fit, start], 4) == [(1, 2)]
    # A refresh moves the release on, but not what its models have seen.
    publish([copy], 9, [("a", 1)], keep=["weights", "start"])
    assert publish([fit, start], 6) == [(3, 4)]
    assert publish([fit, start], 5) == cold
    assert publish([fit, start], 7, seed=2) == cold
