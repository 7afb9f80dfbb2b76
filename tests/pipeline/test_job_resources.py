"""What a job takes of Java's memory, and gives back."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from pyspark import SparkConf

from newsmill.pipeline.spark import job_session
from newsmill.pipeline.spark.job_session import LONG_SECONDS, JobSession
from newsmill.pipeline.spark.session import SMALL_BYTES


def test_a_cached_frame_is_computed_once_and_lies_on_disk_until_the_job_ends(context, spark):
    def stored():
        return {own.id(): own for own in spark.sparkContext._jsc.sc().getRDDStorageInfo()}

    computed, before = spark.sparkContext.accumulator(0), stored()
    rows = spark.sparkContext.parallelize(range(10), 1).map(lambda n: computed.add(1) or (n,))
    frame = context.cache(spark.createDataFrame(rows, "value long"))
    assert (frame.count(), len(frame.collect()), computed.value) == (10, 10, 10)
    [cached] = [own for number, own in stored().items() if number not in before]
    assert cached.memSize() == 0 < cached.diskSize()

    context.release()
    assert (frame.select("value").count(), computed.value) == (10, 20)


@pytest.mark.parametrize(
    ("seconds", "is_ours", "is_collected"),
    [(LONG_SECONDS + 1, True, True), (LONG_SECONDS - 1, True, False), (3600, False, False)],
)
def test_only_our_own_java_collects_its_garbage_and_only_after_a_long_job(
    spark, monkeypatch, seconds, is_ours, is_collected
):
    now, collections = [0], []
    monkeypatch.setattr(job_session, "time", SimpleNamespace(monotonic=lambda: now[0]))
    session = JobSession(lambda: spark, "toy", SMALL_BYTES, {})
    with ThreadPoolExecutor(1) as thread:
        own = thread.submit(session.start).result()
    # Java also collects by itself, so its own count would prove nothing.
    system = SimpleNamespace(gc=lambda: collections.append(now[0]))
    own._jvm = SimpleNamespace(java=SimpleNamespace(lang=SimpleNamespace(System=system)))
    if not is_ours:
        monkeypatch.setattr(own.sparkContext, "getConf", lambda: SparkConf(loadDefaults=False))
    now[0] = seconds
    session.shrink_heap()
    assert len(collections) == is_collected


def test_shrinking_the_heap_starts_no_spark_for_a_job_that_did_without(monkeypatch):
    monkeypatch.setattr(job_session, "LONG_SECONDS", -1)
    JobSession(lambda: pytest.fail("Spark was started"), "toy", SMALL_BYTES, {}).shrink_heap()
