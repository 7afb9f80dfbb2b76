"""Records a command's progress and outcome in its run summary."""

import os
import re
from datetime import UTC, datetime

from newsmill.errors import InputError
from newsmill.releases.upkeep.freshness import FreshnessSettings, stale
from newsmill.warehouse.records import JobSummary, Release, Run, Status, Summary, Version
from newsmill.warehouse.store import Warehouse

FAILURES: dict[int, Status] = {2: "bad_input", 3: "held_back"}


def checked_name(name: str) -> str:
    """Check that a run's name is a valid file name, and can't be mistaken for a run number."""
    if not re.fullmatch(r"(?!(run-)?\d+$)[A-Za-z0-9][A-Za-z0-9_.-]{0,199}", name):
        raise InputError(
            f"--name {name}: use letters, digits and _.- as in nightly-2025-03-01. A number, "
            "or run- and a number, is not a name."
        )
    return name


def note_refusal(warehouse: Warehouse, name: str, message: str) -> None:
    summary = warehouse.summaries.get(checked_name(name)) or Summary(name=name)
    summary.status, summary.exit_status, summary.message = "bad_input", 2, message
    warehouse.summaries.write(summary)


class SummaryWriter:
    def __init__(self, warehouse: Warehouse, name: str | None = None) -> None:
        self.stamp = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.getpid()}"
        self.summary = Summary(name="" if name is None else checked_name(name))
        self._warehouse = warehouse

    def start(self) -> None:
        """Replace an earlier attempt's summary, which would mislead if this one is killed."""
        if self.summary.name:
            self._warehouse.summaries.write(self.summary)

    def name_for(self, number: int) -> str:
        return self.summary.name or f"run-{number}"

    def take_up(self, run: Run) -> None:
        """Attach the summary to a run, keeping the jobs that the run's earlier steps recorded."""
        before = self._warehouse.summaries.get(run.name)
        self.summary.jobs = before.jobs if before and before.run == run.number else {}
        self.summary.versions = before.versions if before and before.run == run.number else {}
        self.summary.name, self.summary.run, self.summary.until = run.name, run.number, run.until
        self.start()

    def built(self, run: Run, tables: dict[str, Version]) -> None:
        versions = self.summary.versions.setdefault(run.number, {})
        versions |= {name: version.id for name, version in tables.items()}

    def released(self, release: Release, is_new: bool, settings: FreshnessSettings) -> None:
        self.summary.status = "published" if is_new else "unchanged"
        self.summary.checks = release.checks
        self.summary.stale = stale(self._warehouse, release, settings)

    def close(self, jobs: dict[str, JobSummary], exit_status: int, message: str) -> None:
        summary = self.summary
        summary.name = summary.name or self.stamp
        # Merge with the stored summary, since steps may run in parallel. A job that an earlier step
        # built stays "built", though this step skipped it.
        stored = self._warehouse.summaries.get(summary.name)
        known = summary.jobs | (stored.jobs if stored and stored.run == summary.run else {})
        done = {name for name, job in known.items() if not job.failure}
        summary.jobs = known | {
            name: job for name, job in jobs.items() if job.state != "skipped" or name not in done
        }
        for run, tables in stored.versions.items() if stored and stored.run == summary.run else ():
            summary.versions[run] = tables | summary.versions.get(run, {})
        summary.failures = [job.failure for job in summary.jobs.values() if job.failure]
        summary.exit_status, summary.message = exit_status, message or summary.message
        summary.release = self._warehouse.releases.last_number() or None
        if exit_status:
            summary.status = FAILURES.get(exit_status, "failed")
        elif summary.status == "running":
            summary.status = "built"
        self._warehouse.summaries.write(summary)
