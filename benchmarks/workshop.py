"""Runs the product's own jobs for a benchmark, and keeps their times."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
from pyspark.sql import DataFrame

from newsmill.jobs import registry
from newsmill.pipeline.frames import read_version
from newsmill.pipeline.meter import Step
from newsmill.pipeline.runner import Outcome, Watcher
from newsmill.releases.run_session import Inputs, RunSession
from newsmill.sections import SECTIONS
from newsmill.settings import Settings
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View


class Site(Watcher):
    """A warehouse and its Spark session, which rivals use too."""

    def __init__(self, folder: Path, changes: Mapping[str, Any]) -> None:
        settings = Settings(SECTIONS)
        # A job is timed with the cores to itself, as its rival is.
        for name, value in {"spark.jobs_at_once": 1, **changes}.items():
            settings.set(name, value, "the benchmark")
        self.run_session = RunSession(Warehouse(folder, create=True), settings, self)
        self.outcomes: dict[str, Outcome] = {}
        self.steps: list[tuple[float, Step]] = []

    def advanced(self, job: str, step: Step | None) -> None:
        if step:
            self.steps.append((time.monotonic(), step))

    def finished(self, outcome: Outcome) -> None:
        if outcome.state == "built":
            self.outcomes[outcome.job] = outcome
            print(f"  {outcome.job}: {outcome.seconds:.1f} s", file=sys.stderr, flush=True)

    def build(self, table: str, inputs: Inputs = ()) -> None:
        self.run_session.build(self.run_session.ingest(inputs), registry.writers(table))

    def seconds(self, *jobs: str) -> float:
        """Give the jobs' time, from opening their tables to having written their own."""
        return sum(self.outcomes[job].seconds for job in jobs)

    def table(self, name: str, *columns: str) -> pa.Table:
        return View(self.run_session.warehouse, None).read(name, list(columns) or None)

    def frame(self, name: str) -> DataFrame:
        version = View(self.run_session.warehouse, None).version(name)
        return read_version(self.run_session.spark, self.run_session.warehouse, version)


@contextmanager
def site(folder: Path, changes: Mapping[str, Any] | None = None) -> Iterator[Site]:
    opened = Site(folder, changes or {})
    with opened.run_session:
        # Starting Spark is part of no job's time, nor of a rival's.
        opened.run_session.spark.range(1).count()
        yield opened


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    """Of all its processes, Java's included."""
    driver_gb: float
    """The peak of the command's own process and its Java together."""
    training_gb: float
    """The peak of the processes that hold TensorFlow."""


def command(*words: object) -> Cost:
    """Run newsmill as a user would. A run that the gate holds back has still done its work."""
    used: dict[int, float] = {}
    started, driver, training = time.monotonic(), 0, 0
    given = [sys.executable, "-m", "newsmill", *map(str, words)]
    process = psutil.Popen(given, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            # Spark's launcher may leave a zombie, whose command line can't be read.
            children = process.children(recursive=True)
            family = [process, *(p for p in children if p.status() != psutil.STATUS_ZOMBIE)]
            used |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            driver = max(driver, _resident(p for p in family if process.pid in (p.pid, p.ppid())))
            workers = (p for p in family if "newsmill.jobs.neural.training.worker" in p.cmdline())
            training = max(training, _resident(workers))
        time.sleep(0.5)
    if process.returncode not in (0, 3):
        sys.exit(process.returncode)
    return Cost(time.monotonic() - started, sum(used.values()), driver / 2**30, training / 2**30)


def started_in(checkout: Path | None, *words: object, **options: Any) -> psutil.Popen:
    """Run a module of this checkout, or of another with the libraries of its own `.venv`."""
    python = checkout.resolve() / ".venv/bin/python" if checkout else sys.executable
    if checkout:
        own = {"PYTHONPATH": "", "PYSPARK_PYTHON": str(python)}
        options |= {"cwd": checkout, "env": os.environ | own}
    return psutil.Popen([python, "-m", *map(str, words)], **options)


def _resident(processes: Iterable[psutil.Process]) -> int:
    return sum(process.memory_info().rss for process in processes)
