"""Runs the jobs of one run, and skips those whose key exists."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Literal, Self

from pyspark.sql import SparkSession

from newsmill import memory
from newsmill.pipeline.failures import cause
from newsmill.pipeline.job import Context, Job, NothingToDo
from newsmill.pipeline.job_key import JobKey
from newsmill.pipeline.meter import Meter, Step, spark_step
from newsmill.pipeline.order import in_order
from newsmill.pipeline.previous_build import PreviousBuild
from newsmill.pipeline.reuse import Stored, look_up
from newsmill.pipeline.side_by_side import run_side_by_side
from newsmill.pipeline.source import source_digest
from newsmill.pipeline.spark import java
from newsmill.pipeline.spark.job_session import JobSession, thread_properties
from newsmill.pipeline.work import Work
from newsmill.settings import RunSettings, Settings, Values
from newsmill.warehouse.integrity.damage import DamagedFile
from newsmill.warehouse.records import Counters, Manifest, Release, Run, Version
from newsmill.warehouse.schemas import HOLDOUT, INPUTS
from newsmill.warehouse.steering.labels import parse
from newsmill.warehouse.steering.order import Boost
from newsmill.warehouse.store import Warehouse

IN_WORDS = {
    "article_versions": "articles",
    "published": "clients' articles",
    "reader_statements": "--readers",
    "supplied_vectors": "--article-vectors",
    "wiki_pages": "--wikipedia",
    "topic_tree": "--topic-tree",
    "thesaurus": "--thesaurus",
}


@dataclass(frozen=True)
class Outcome:
    job: str
    state: Literal["built", "skipped", "off", "needless"]
    rows: dict[str, int] = field(default_factory=dict)
    reason: str = ""
    counters: Counters = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0
    peak_bytes: int = 0
    failure: str = ""
    """Set where an optional job is off because it failed."""


class Watcher:
    """Is told how a run is going, from the jobs' threads too. This one keeps quiet."""

    def started(self, job: str) -> None: ...

    def advanced(self, job: str, step: Step | None) -> None: ...

    def failed(self, job: str) -> None: ...

    def finished(self, outcome: Outcome) -> None: ...

    def note(self, text: str) -> None: ...

    def reported(self, path: str) -> None: ...

    def meter(self, job: str, step: Callable[[], Step | None] = spark_step) -> Meter:
        """Announce a job, and give a meter that reports its progress."""
        self.started(job)
        return Meter(lambda: self.advanced(job, step()))


class Runner:
    def __init__(
        self,
        warehouse: Warehouse,
        run: Run,
        settings: Settings,
        start_spark: Callable[[], SparkSession],
        watcher: Watcher,
        base: Release | None = None,
    ) -> None:
        """Jobs go on from their results in `base`, which is by default the current release."""
        self._base = base
        self.built: dict[str, Version] = {}
        self.off: dict[str, str] = {}
        """For each table that could not be built, the reason."""
        self.failed: set[str] = set()
        """The tables that are off because an optional job failed, or its model is damaged."""
        self._warehouse = warehouse
        self._run = run
        self._settings = settings
        self._start_spark = start_spark
        self._thread_properties = thread_properties()
        self._watcher = watcher
        self._jobs: dict[str, Job] = {}
        self._sessions: dict[str, JobSession] = {}
        self._keeps_published_models = False
        self._unamended: dict[tuple[str, str], Version | None] = {}
        """By job and table, what was built before that job ran."""

    def build(
        self,
        jobs: Sequence[Job],
        wanted: Iterable[Job],
        kept: Mapping[str, str | None],
        at_once: int = 1,
    ) -> Self:
        """Run the wanted jobs and all that they need, but for those that write a kept table."""
        makers = {table: job for job in jobs for table in job.tables}
        damaged = self.keep(kept)
        jobs = [job for job in jobs if job.when(self._settings) and not job.tables & kept.keys()]
        only_given = INPUTS.keys() - {table for job in jobs for table in job.tables}
        commit = self._run.commit
        absent = [t for t in only_given if not self._warehouse.input_version(t, commit).rows]
        wanted = [job for job in wanted if job in jobs]
        ordered = in_order(jobs, wanted, [*absent, *self.off])
        for table, damage in damaged.items():
            if makers[table].optional:
                self._watcher.finished(self._do_without(makers[table], damage))
            elif any(table in job.needs for job in ordered):
                raise damage
            else:
                self._watcher.note(str(damage))
        # Whoever asks only for analysis has nothing to go on for.
        goes_on = any(not job.optional for job in wanted)

        def ended(job: Job, result: Future[Outcome]) -> None:
            try:
                outcome = result.result()
            except Exception as error:
                if not (job.optional and goes_on) or java.ran_out_of_memory():
                    self._watcher.failed(job.name)
                    raise
                logging.exception("%s failed", job.name)
                outcome = self._do_without(job, self._warehouse.verifier.explain(error) or error)
            self._watcher.finished(outcome)

        for job in ordered:
            _code(job)  # Python's parser fails if two threads use it at once.
        run_side_by_side(ordered, at_once, self.run, ended, self._cancel)
        return self

    def _cancel(self, job: Job) -> None:
        if session := self._sessions.get(job.name):
            session.cancel()

    def keep(self, tables: Mapping[str, str | None]) -> dict[str, DamagedFile]:
        """Take these versions as they are, and give what is wrong with those that are damaged.

        A table that has None stays switched off.
        """
        damaged = {}
        self._keeps_published_models = bool(tables) and {None, *self._published} >= {
            *tables.values()
        }
        for table, version_id in tables.items():
            if version_id is None:
                self.off[table] = f"the last run trained no {table.replace('_', ' ')}"
                continue
            try:
                version = self._warehouse.version(table, version_id)
                self._warehouse.verify(version)
                self.built[table] = version
            except DamagedFile as damage:
                damaged[table] = damage
        return damaged

    def _do_without(self, job: Job, error: Exception) -> Outcome:
        """Switch an optional job off. It leaves no manifest, so it is tried again."""
        reason = f"{job.name} failed"
        again = "The next run tries again" if job.trains else "The next run or refresh tries again"
        failure = f"{reason}: {cause(error)}. The lists are made without it. {again}."
        for table in job.tables:
            self.built.pop(table, None)
            self.off[table] = reason
        self.failed |= job.tables
        self._watcher.note(failure)
        return Outcome(job.name, "off", reason=reason, failure=failure)

    def run(self, job: Job) -> Outcome:
        """Bring one job's tables up to date. The jobs that it reads from must have run."""
        self._jobs[job.name] = job
        for table in job.tables:
            self._unamended.setdefault((job.name, table), self.built.get(table))
        outcome = self._settle(job)
        if outcome.state == "off" and job.amends:
            outcome = replace(outcome, state="needless")
        if outcome.state == "off":
            self.off |= dict.fromkeys(job.tables, outcome.reason)
        return outcome

    def _settle(self, job: Job) -> Outcome:
        cutoff = self._cutoff(job)
        inputs = {r.table: v for r in job.reads if (v := self._find(job, r.table, cutoff))}
        for read in job.reads:
            if not read.optional and read.table not in inputs:
                return Outcome(job.name, "off", reason=self._why_missing(read.table, cutoff))

        sections = [self._settings[kind] for kind in job.sections.values()]
        settings: Values = {s.section: s.model_dump(mode="json") for s in sections}
        settings["run"] = {"seed": self._settings[RunSettings].seed}
        if files := {s.section: list(map(list, own)) for s in sections if (own := s.files())}:
            settings["files"] = files
        if job.takes_boosts and self._run.boosts:
            settings["decisions"] = {"boosts": list(map(list, self._run.boosts))}
        ids = {table: version.id for table, version in inputs.items()}
        job_key = JobKey(job.name, ids, settings, cutoff, _code(job))
        stored = look_up(self._warehouse, job_key, self._published)
        if (manifest := stored.manifest) is None:
            # Two runs at once then share neither the work nor its staging folder.
            with self._warehouse.locks.hold(job_key.key, job.name, self._watcher.note):
                stored = look_up(self._warehouse, job_key, self._published)
                manifest = stored.manifest or self._build(job, job_key, stored, inputs)
        found = stored.manifest is not None
        if manifest.off:
            return Outcome(job.name, "off", reason=manifest.off)
        for table in manifest.outputs:
            self.built[table] = self._warehouse.version(table, f"{job.name}/{stored.key}")
            # A trial sees an old log, with settings that nobody has chosen.
            if not self._run.is_experiment:
                self._warehouse.mark_latest(self.built[table])
        return Outcome(
            job.name,
            "skipped" if found else "built",
            rows={t: files.rows for t, files in manifest.outputs.items() if files.rows is not None},
            counters=manifest.counters,
            notes=manifest.notes,
            seconds=0 if found else manifest.seconds,
            peak_bytes=0 if found else manifest.peak_bytes,
        )

    @cached_property
    def _published(self) -> set[str]:
        release = self._base or self._warehouse.releases.last()
        return set(release.tables.values()) if release else set()

    def _cutoff(self, job: Job) -> datetime | None:
        if job.clock == "fit_until" and HOLDOUT.name in self.built:
            return self._warehouse.read_table(self.built[HOLDOUT.name])["fit_until"][0].as_py()
        return self._run.until if job.clock else None

    def _find(self, job: Job, table: str, cutoff: datetime | None) -> Version | None:
        """Give the version that a job reads, or None if it is missing or empty."""
        version = self.built.get(table)
        for ignored in job.ignores:
            version = self._unamended.get((ignored, table), version)
        if version is None and table in INPUTS:
            version = self._warehouse.input_version(table, self._run.commit, cutoff)
        if version and version.time_column and cutoff is None:
            raise TypeError(f"{job.name} reads {table}, so it must declare its clock")
        return version if version and version.rows != 0 else None

    def _why_missing(self, table: str, cutoff: datetime | None) -> str:
        if table in self.off:
            return self.off[table]
        name = IN_WORDS.get(table, table.replace("_", " "))
        is_later = table in INPUTS and self._warehouse.input_version(table, self._run.commit).rows
        return f"no {name} before {cutoff:%Y-%m-%d %H:%M} UTC" if is_later else f"no {name}"

    def _build(
        self, job: Job, job_key: JobKey, stored: Stored, inputs: dict[str, Version]
    ) -> Manifest:
        """Build on the published result where that is sound, and otherwise from the inputs."""
        damage = stored.damage
        if damage is None:
            try:
                return self._attempt(job, job_key, stored.key, inputs, afresh=False)
            except DamagedFile as found:
                damage = found
        # Files are verified as they are read. Building afresh is no cure for a damaged input.
        for version in inputs.values():
            self._warehouse.verify(version)
        self._watcher.note(f"{damage.finding} So {job.name} is built afresh.")
        return self._attempt(job, job_key, stored.key, inputs, afresh=True)

    def _attempt(
        self, job: Job, job_key: JobKey, key: str, inputs: dict[str, Version], afresh: bool
    ) -> Manifest:
        size = sum(version.size for version in inputs.values() if version.rows)
        session = JobSession(self._start_spark, job.name, size, self._thread_properties)
        self._sessions[job.name] = session
        context = Context(
            start_spark=session.start,
            seed=self._settings[RunSettings].seed,
            staging=self._warehouse.staging(job.name, key),
            logs=self._warehouse.logs / f"{job.name}/run-{self._run.number}",
            declared_cutoff=job_key.cutoff,
            boosts=tuple(
                Boost(parse(label), factor, placement=placement)
                for label, factor, placement in (self._run.boosts if job.takes_boosts else ())
            ),
        )
        # A log gains files at each refresh, and `clean` may have dropped its old rows. So it is
        # amended whole whenever the models are new.
        afresh |= job.looks_ahead is not None and not self._keeps_published_models
        base = None if afresh else self._base or self._warehouse.releases.last()
        previous_build = PreviousBuild(self._warehouse, self._jobs, job_key, base)
        work = Work(self._warehouse, job, context, previous_build, inputs, self._settings)
        outputs, off = {}, None
        with self._watcher.meter(job.name, lambda: context.step or session.step()) as meter:
            try:
                outputs = work.do()
            except NothingToDo as reason:
                off = str(reason)
            finally:
                # Spark may be gone, which must not hide the cause.
                with suppress(Exception):
                    context.release()
                    session.shrink_heap()
                memory.release_unused()
        for files in outputs.values():
            files.plugin_texts = job.plugin_texts
        manifest = Manifest(
            **vars(job_key),
            key=key,
            run=self._run.number,
            outputs=outputs,
            off=off,
            counters=context.counters,
            notes=context.notes,
            seconds=round(meter.seconds, 2),
            peak_bytes=meter.peak_bytes,
        )
        manifest = self._warehouse.finish(manifest)
        context.staging.remove()
        return manifest


def _code(job: Job) -> str:
    return job.plugin_code or source_digest(job.function.__module__)
