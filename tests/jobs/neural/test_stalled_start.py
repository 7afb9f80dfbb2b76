"""Training that shares Spark's slots with other jobs. Sleeping tasks stand in for its workers."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from newsmill.errors import NewsmillError
from newsmill.jobs.neural.articles.autoencoder import NETWORK, AutoencoderSettings
from newsmill.jobs.neural.training import trainer
from newsmill.jobs.neural.training.plan import Plan, TrainingSettings

STALL_SECONDS, PATIENCE = 2, 120


class Ended(Exception):
    pass


@pytest.fixture
def train(context, monkeypatch):
    monkeypatch.setattr(trainer, "find_stalled", lambda *_: "worker 0 sleeps")
    folder, settings = context.staging, AutoencoderSettings()
    plan = Plan(NETWORK, settings, 1, folder, folder, context.logs, {"0.parquet": 40}, "")

    def with_workers(run):
        monkeypatch.setattr(trainer, "run_workers", lambda *_: run())
        trainer.train(plan, TrainingSettings(stall_minutes=STALL_SECONDS / 60), context)

    return with_workers


@pytest.fixture
def slots(spark):
    count = spark.sparkContext.defaultParallelism
    return spark.sparkContext.parallelize(range(count), count)


def test_workers_that_hang_at_the_start_are_stopped_though_a_job_waits_for_them(
    train, slots, tmp_path
):
    began = tmp_path / "began"

    def other_job():
        while not began.exists():
            time.sleep(0.01)
        return slots.count()

    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(other_job)
        with pytest.raises(NewsmillError, match="stood still at step 0"):
            train(lambda: slots.foreach(lambda _: (began.touch(), time.sleep(PATIENCE))))
        assert waiting.result() == slots.getNumPartitions()


def test_the_wait_for_other_jobs_is_no_part_of_a_stall(train, monkeypatch):
    # On this clock the workers wait for nearly all the time allowed, and take as long to start.
    seconds, queue = [0.0], [True] * 3 + [False] * 3

    def is_queued(*_):
        seconds[0] += 0.3 * STALL_SECONDS * bool(queue)
        return bool(queue) and queue.pop(0)

    def workers():
        deadline = time.monotonic() + 10
        while queue and time.monotonic() < deadline:
            time.sleep(0.01)
        raise Ended(len(queue))

    monkeypatch.setattr(trainer, "_is_queued", is_queued)
    monkeypatch.setattr(trainer, "time", SimpleNamespace(monotonic=lambda: seconds[0]))
    with pytest.raises(Ended, match="0"):
        train(workers)


def test_training_has_the_callers_scheduler_pool_group_and_tags(train, spark):
    own = spark.sparkContext

    def properties():
        names = "spark.scheduler.pool", "spark.jobGroup.id"
        return [*map(own.getLocalProperty, names)], set(own.getJobTags())

    def workers():
        raise Ended(*properties())

    def call():
        own.setLocalProperty("spark.scheduler.pool", "nightly")
        own.setJobGroup("night", "the caller's")
        own.addJobTag("mine")
        with pytest.raises(Ended) as ended:
            train(workers)
        return ended.value.args, properties()

    with ThreadPoolExecutor(1) as thread:
        (names, tags), afterwards = thread.submit(call).result()
    assert (names, "mine" in tags) == (["nightly", "night"], True)
    assert afterwards == (["nightly", "night"], {"mine"})
