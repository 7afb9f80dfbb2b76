"""The Spark session: ours on this machine, or the one that spark-submit or a notebook made."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import gettempdir
from typing import Any, ClassVar

import psutil
from py4j.protocol import Py4JError
from pydantic import Field, field_validator
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from newsmill.errors import NewsmillError
from newsmill.pipeline.spark import interrupts, java, reach, tracebacks
from newsmill.settings import Section
from newsmill.warehouse.folder import Folder

# Results depend on these, so they hold in any session.
REQUIRED = {
    # On in Spark 4. Our jobs take a null from a division by zero, or from a place beyond an array.
    "spark.sql.ansi.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}
# The driver's memory limits what it collects. Spark's own limit is 1 GB, whatever the memory.
DEFAULTS = {"spark.driver.maxResultSize": "0"}
LOOPBACK_ONLY = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}
# The throughput collector leaves more of a few cores to the work than G1 does. With less room for
# classes, loading Spark's would cause several full collections.
COLLECTOR = "-XX:+UseParallelGC -XX:MetaspaceSize=256m"
# Java shares the machine with Python. Left alone, it would fill its heap with garbage and keep it,
# and glibc would keep what is freed outside the heap. In older Javas the last option is missing or
# experimental.
FRUGAL = (
    "-XX:GCTimeRatio=9 -XX:MaxHeapFreeRatio=50 -XX:+UseAdaptiveSizePolicyWithSystemGC "
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockExperimentalVMOptions "
    "-XX:TrimNativeHeapInterval=2000"
)
# Else only one thread would die, and a task would wait for it for ever. YARN's executors end too.
END_WHEN_FULL = "-XX:+ExitOnOutOfMemoryError"
# Java's optimising compiler waits until code has run 10 to 20 times as often as usual. The loops
# over rows get there at once. Spark's planning does not, and is not worth optimising.
PATIENT = (
    "-XX:Tier4InvocationThreshold=100000 -XX:Tier4MinInvocationThreshold=12000 "
    "-XX:Tier4CompileThreshold=300000 -XX:Tier4BackEdgeThreshold=400000"
)
# In work of a few seconds, Java's optimising compiler takes a third of the time and saves none.
SHORT_WORK = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
# Inputs below this size are short work: about 500 articles, or 50,000 clicks.
SMALL_BYTES = 1_000_000

_starting: list[Future[None]] = []


class SparkSettings(Section):
    """The Spark session. Under spark-submit, its own flags set the master and the memory."""

    section: ClassVar[str] = "spark"

    cores: int = Field(0, ge=0)
    """Cores of a local run. 0 takes all."""
    memory_gb: int = Field(0, ge=0)
    """Java heap of a local run. 0 takes a quarter of the machine's memory, from 1 to 16 GB."""
    jobs_at_once: int = Field(3, ge=1)
    """Jobs that may run side by side, where neither needs the other. They share the driver."""
    conf: dict[str, Any] = Field(default_factory=dict)
    """Spark properties, such as `"spark.sql.shuffle.partitions" = 400`."""

    @field_validator("conf")
    @classmethod
    def _flat(cls, conf: dict[str, Any]) -> dict[str, str]:
        """Give properties as Spark takes them. TOML nests a dotted name that has no quotes."""
        flat: dict[str, str] = {}
        for key, value in conf.items():
            if isinstance(value, dict):
                flat |= {f"{key}.{rest}": text for rest, text in cls._flat(value).items()}
            else:
                flat[key] = str(value).lower() if isinstance(value, bool) else str(value)
        return flat


def machine_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def machine_memory() -> int:
    """Give the bytes at hand, which in a container are fewer than the host's."""
    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        path = Path("/sys/fs/cgroup", name)
        if path.exists() and path.read_text().strip().isdigit():
            limits.append(int(path.read_text()))
    return min(limits)


def new_log(logs: Folder) -> Path:
    """Name a command's log file. It is local, as the JVM requires."""
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.getpid()}.log"
    return Path(logs.address if logs.is_local else gettempdir(), name)


def start(
    settings: SparkSettings, log: Path, warehouse: Folder | None = None, is_short: bool = False
) -> SparkSession:
    """Give a session whose SQL settings are its own, and which reaches the warehouse.

    A JVM that we launch writes to `log`, and is tuned for work that `is_short` or for long work.
    """
    if _starting:
        _starting.pop().result()
    elif SparkContext._active_spark_context is not None:
        java.check_running()
    elif "PYSPARK_GATEWAY_PORT" in os.environ:
        java.check_running()
        _start_submitted(settings)
    else:
        _start_local(settings, log, warehouse, is_short)
    spark = SparkSession(SparkContext.getOrCreate()).newSession()
    for key, value in {**settings.conf, **REQUIRED}.items():
        if spark.conf.isModifiable(key):
            spark.conf.set(key, value)
    reach.configure_s3(spark.sparkContext)
    if warehouse:
        reach.check(spark.sparkContext, warehouse)
    return spark


def found_context() -> SparkContext | None:
    """Give the context that is running, unless it is the one that `started_early` is making."""
    return None if _starting else SparkContext._active_spark_context


@contextmanager
def stopped_after() -> Iterator[None]:
    """Stop a Spark that the block starts and leaves running."""
    java.forget_if_ended()
    found = found_context()
    try:
        yield
    finally:
        if found is None and (context := found_context()):
            stop(context)


def stop(spark: SparkSession | SparkContext) -> None:
    with suppress(ConnectionError, Py4JError):  # Java may have ended.
        spark.stop()


@contextmanager
def started_early(settings: SparkSettings, log: Path, warehouse: Folder) -> Iterator[None]:
    """Start a local Spark for short work in the background, unless one is running already.

    `start` waits for it, and only `start` raises its failure, since the block may do without Spark.
    It is stopped after the block.
    """
    java.forget_if_ended()
    if SparkContext._active_spark_context is not None or "PYSPARK_GATEWAY_PORT" in os.environ:
        yield
        return
    with ThreadPoolExecutor() as threads:
        started = threads.submit(_start_local, settings, log, warehouse, is_short=True)
        _starting.append(started)
        workers = threads.submit(_start_workers, started)
        try:
            yield
        finally:
            _starting.clear()
            # A job that is submitted just as Spark stops may wait for ever.
            wait([workers])
            if started.exception() is None and (context := SparkContext._active_spark_context):
                stop(context)


def _start_workers(started: Future[None]) -> None:
    started.result()
    if context := SparkContext._active_spark_context:
        context.parallelize([0], 1).map(abs).collect()


def _start_submitted(settings: SparkSettings) -> None:
    SparkContext._ensure_initialized()
    conf = SparkConf().setAll(list(settings.conf.items()))
    defaults = {**DEFAULTS, "spark.log.level": "WARN"}
    if str(conf.get("spark.master", "local")).startswith("local"):
        defaults |= _local_properties(machine_cores())
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    _adopt(SparkContext(conf=conf))


def _start_local(
    settings: SparkSettings, log: Path, warehouse: Folder | None, is_short: bool
) -> None:
    java.check_installed()
    cores = settings.cores or machine_cores()
    memory_gb = settings.memory_gb or min(max(machine_memory() // 4 // 2**30, 1), 16)
    options = [COLLECTOR, FRUGAL, END_WHEN_FULL, SHORT_WORK if is_short else PATIENT]
    properties = {
        "spark.app.name": "newsmill",
        "spark.master": f"local[{cores}]",
        "spark.driver.memory": f"{memory_gb}g",
        "spark.driver.defaultJavaOptions": " ".join(options),
        "spark.python.daemon.module": "newsmill.pipeline.spark.daemon",
        **DEFAULTS,
        **_local_properties(cores),
        **settings.conf,
    }
    if warehouse and warehouse.is_local:
        # From 32 files on, Spark would start a job with a task for each, only to get their sizes.
        properties.setdefault("spark.sql.sources.parallelPartitionDiscovery.threshold", "100000")
    fetched = reach.missing_package(warehouse, properties) if warehouse else None
    if fetched:
        packages = filter(None, [properties.get("spark.jars.packages"), fetched])
        properties["spark.jars.packages"] = ",".join(packages)
    conf = SparkConf().setAll(list(properties.items()))
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    log.parent.mkdir(parents=True, exist_ok=True)
    try:
        with log.open("ab") as noise:
            gateway = SparkContext._gateway or launch_gateway(
                conf, {"stdout": noise, "stderr": noise}
            )
    except PySparkRuntimeError:
        hint = f" For S3 it must download {fetched} once, from Maven Central." if fetched else ""
        raise NewsmillError(
            f"Spark did not start.{hint} See {log}, or run newsmill doctor."
        ) from None
    _adopt(SparkContext(conf=conf, gateway=gateway))


def _adopt(context: SparkContext) -> None:
    interrupts.handle(context)
    tracebacks.silence(context)


def _local_properties(cores: int) -> dict[str, str]:
    # Workers must run in the driver's environment, whatever `python3` is on the PATH.
    os.environ["PYSPARK_PYTHON"] = sys.executable
    return {
        **LOOPBACK_ONLY,
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(4 * cores),
    }
