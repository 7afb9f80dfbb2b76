"""Spark as one job sees it, while others run beside it."""

import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress

from pyspark.sql import SparkSession

from newsmill.pipeline.meter import Step, spark_step
from newsmill.pipeline.spark.session import FRUGAL, SMALL_BYTES, found_context

# On few rows, compiling a query to Java takes much longer than running it.
INTERPRETED = {
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}
# Spark keeps these for each thread, and a new thread starts without them.
THREAD_PROPERTIES = ("spark.scheduler.pool", "spark.job.tags")
# After a longer job, a full collection in Java adds only a percent or two.
LONG_SECONDS = 15


def thread_properties() -> dict[str, str]:
    """Give those that a user has set for the calling thread."""
    context = found_context()
    found = {key: context.getLocalProperty(key) for key in THREAD_PROPERTIES} if context else {}
    return {key: value for key, value in found.items() if value}


class JobSession:
    """Marks a job's work in Spark, so that it can be watched and cancelled apart from the rest."""

    def __init__(
        self,
        start_spark: Callable[[], SparkSession],
        job: str,
        size: float,
        properties: Mapping[str, str],
    ) -> None:
        """`size` is the bytes of the job's input tables. `properties` are for the job's thread."""
        self._start_spark, self._job, self._size = start_spark, job, size
        self._properties = properties
        self._group = f"{job}-{uuid.uuid4().hex}"
        self._spark: SparkSession | None = None
        self._started = time.monotonic()

    def start(self) -> SparkSession:
        """Give the session. The first call must come from the job's own thread."""
        if self._spark is None:
            shared = self._start_spark()
            # A copy, so that no other job meets this one's temporary views or settings.
            spark = SparkSession(shared.sparkContext, shared._jsparkSession.cloneSession())
            if self._size < SMALL_BYTES:
                for key, value in INTERPRETED.items():
                    spark.conf.set(key, value)
            # These hold for the calling thread.
            for key, value in self._properties.items():
                spark.sparkContext.setLocalProperty(key, value)
            spark._jsparkSession.setActiveSession(spark._jsparkSession)
            spark.sparkContext.setJobGroup(self._group, self._job)
            self._spark = spark
        return self._spark

    def step(self) -> Step | None:
        return spark_step(self._group) if self._spark else None

    def shrink_heap(self) -> None:
        """Have our own Java give back what a long job took, which the next may need in Python."""
        if self._spark and self._spark._jvm and time.monotonic() - self._started > LONG_SECONDS:
            options = self._spark.sparkContext.getConf().get("spark.driver.defaultJavaOptions")
            if FRUGAL in (options or ""):
                self._spark._jvm.java.lang.System.gc()

    def cancel(self) -> None:
        if self._spark:
            with suppress(Exception):  # Spark may have stopped.
                self._spark.sparkContext.cancelJobGroup(self._group)
