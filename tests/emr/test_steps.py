import json
import runpy
from datetime import datetime
from pathlib import Path

from newsmill_tasks.config import Config
from newsmill_tasks.steps import nightly_steps, taking_inputs
from pyspark.sql import DataFrame

from newsmill.jobs import registry
from newsmill.jobs.neural.training.plan import TrainingSettings
from newsmill.pipeline.job import job
from newsmill.warehouse import schemas

PROJECT = Path(__file__).parents[2]
SCRIPT = runpy.run_path(str(PROJECT / "emr/steps.py"))


def test_the_committed_steps_are_those_of_the_declarations():
    committed = json.loads(SCRIPT["FILE"].read_text())
    assert committed == SCRIPT["steps"](registry.RELEASED), "Run python emr/steps.py"


def test_networks_and_the_last_trained_job_get_steps_and_the_rest_ride_along():
    @job(schemas.VOCABULARY, trains=True)
    def words(): ...

    @job(schemas.TRIPLETS, trains=True)
    def network(vocabulary: DataFrame, training: TrainingSettings): ...

    @job(schemas.READS)
    def plain(triplets: DataFrame): ...

    @job(schemas.HOLDOUT, trains=True)
    def last(reads: DataFrame): ...

    @job(schemas.TRENDING)
    def lists(holdout: DataFrame): ...

    assert SCRIPT["steps"]([lists, last, plain, network, words], "last") == [
        {"job": "network", "network": True, "builds": ["words", "network"]},
        {"job": "last", "network": False, "builds": ["plain", "last"]},
    ]


def test_the_steps_are_those_that_the_guide_names():
    chain = " ─ ".join(step.job for step in nightly_steps())
    assert chain in (PROJECT / "docs/guides/airflow.md").read_text("utf-8")


def test_every_step_has_its_script():
    assert [s.job for s in nightly_steps() if not (PROJECT / f"jobs/{s.job}.py").is_file()] == []


def test_ingest_names_the_run_after_its_time_and_the_others_take_it_up():
    config = Config(warehouse="/my w", inputs={"clicks": ["/it's {{ ds }}", "s3://b/$x"]})
    ingest, *others = nightly_steps()
    until = datetime.fromisoformat("2025-03-10T02:00+01:00")
    assert ingest.arguments(config, until) == [
        "--warehouse=/my w",
        "--name=nightly-20250310T010000Z",
        "--until=2025-03-10T02:00:00+01:00",
        "--clicks=/it's {{ ds }}",
        "--clicks=s3://b/$x",
    ]
    assert {tuple(step.arguments(config, until)) for step in others} == {
        ("--warehouse=/my w", "--run=nightly-20250310T010000Z")
    }


def test_only_the_night_is_given_the_resources():
    config = Config(warehouse="/w", inputs={"clicks": ["/c"], "wikipedia": ["/dump"]})
    until = datetime.fromisoformat("2025-03-10T02:00+01:00")
    assert taking_inputs(config, "nightly", until)[3:] == ["--clicks=/c", "--wikipedia=/dump"]
    assert taking_inputs(config, "refresh", until)[3:] == ["--clicks=/c"]
