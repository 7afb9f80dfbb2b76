"""Runs jobs in order for one run, and skips those whose key exists."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import ClassVar, Literal, Self

from pydantic import Field
from pyspark.sql import SparkSession

from newsmill.pipeline.job import Context, Job, NothingToDo
from newsmill.pipeline.meter import Meter, Step, spark_step
from newsmill.pipeline.order import in_order
from newsmill.pipeline.past import Past
from newsmill.pipeline.recipe import Recipe, source_digest
from newsmill.pipeline.work import Work
from newsmill.settings import Section, Settings, Values
from newsmill.warehouse.records import Counters, Manifest, Run, Version
from newsmill.warehouse.schemas import HOLDOUT, INPUTS
from newsmill.warehouse.store import Warehouse

IN_WORDS = {
    "article_versions": "articles",
    "published": "clients' articles",
    "wiki_pages": "--wikipedia",
    "topic_tree": "--topic-tree",
    "thesaurus": "--thesaurus",
}


class RunSettings(Section):
    """What all jobs share."""

    section: ClassVar[str] = "run"

    seed: int = Field(1, ge=0, lt=2**31)
    """The same inputs, settings and seed give the same tables. Network weights may differ."""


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


class Watcher:
    """Is told how a run is going. This one keeps quiet."""

    def started(self, job: str) -> None: ...

    def advanced(self, step: Step | None) -> None: ...

    def finished(self, outcome: Outcome) -> None: ...

    def note(self, text: str) -> None: ...

    def reported(self, path: str) -> None: ...


class Runner:
    def __init__(
        self,
        warehouse: Warehouse,
        run: Run,
        settings: Settings,
        start_spark: Callable[[], SparkSession],
        watcher: Watcher,
    ) -> None:
        self.built: dict[str, Version] = {}
        self.off: dict[str, str] = {}
        """For each table that could not be built, the reason."""
        self._warehouse = warehouse
        self._run = run
        self._settings = settings
        self._start_spark = start_spark
        self._watcher = watcher
        self._jobs: dict[str, Job] = {}

    def build(
        self, jobs: Sequence[Job], wanted: Iterable[Job], kept: Mapping[str, str | None]
    ) -> Self:
        """Run the wanted jobs and all that they need, but for those that write a kept table."""
        self.keep(kept)
        jobs = [job for job in jobs if job.when(self._settings) and not job.tables & kept.keys()]
        only_given = INPUTS.keys() - {table for job in jobs for table in job.tables}
        commit = self._run.commit
        absent = [t for t in only_given if not self._warehouse.input_version(t, commit).rows]
        for ordered in in_order(jobs, (job for job in wanted if job in jobs), [*absent, *self.off]):
            self.run(ordered)
        return self

    def keep(self, tables: Mapping[str, str | None]) -> None:
        """Take these versions as they are. A table that has None stays switched off."""
        for table, version_id in tables.items():
            if version_id is None:
                self.off[table] = f"the last run trained no {table.replace('_', ' ')}"
            else:
                self.built[table] = self._warehouse.version(table, version_id)

    def run(self, job: Job) -> Outcome:
        """Bring one job's tables up to date. The jobs that it reads from must have run."""
        self._jobs[job.name] = job
        outcome = self._settle(job)
        if outcome.state == "off" and job.amends:
            outcome = replace(outcome, state="needless")
        if outcome.state == "off":
            self.off |= dict.fromkeys(job.tables, outcome.reason)
        self._watcher.finished(outcome)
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
        ids = {table: version.id for table, version in inputs.items()}
        recipe = Recipe(job.name, ids, settings, cutoff, source_digest(job.function.__module__))
        found = self._warehouse.manifest(job.name, recipe.key)
        if (manifest := found) is None:
            # Two runs at once then share neither the work nor its staging folder.
            with self._warehouse.locks.hold(recipe.key, job.name, self._watcher.note):
                found = self._warehouse.manifest(job.name, recipe.key)
                manifest = found or self._build(job, recipe, inputs)
        if manifest.off:
            return Outcome(job.name, "off", reason=manifest.off)
        for table in manifest.outputs:
            self.built[table] = self._warehouse.version(table, f"{job.name}/{recipe.key}")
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

    def _cutoff(self, job: Job) -> datetime | None:
        if job.clock == "fit_until" and HOLDOUT.name in self.built:
            return self._warehouse.read_table(self.built[HOLDOUT.name])["fit_until"][0].as_py()
        return self._run.until if job.clock else None

    def _find(self, job: Job, table: str, cutoff: datetime | None) -> Version | None:
        """Give the version that a job reads, or None if it is missing or empty."""
        version = self.built.get(table)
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

    def _build(self, job: Job, recipe: Recipe, inputs: dict[str, Version]) -> Manifest:
        context = Context(
            start_spark=self._start_spark,
            seed=self._settings[RunSettings].seed,
            staging=self._warehouse.staging(job.name, recipe.key),
            logs=self._warehouse.logs / f"{job.name}/run-{self._run.number}",
            declared_cutoff=recipe.cutoff,
        )
        work = Work(self._warehouse, job, context, Past(self._warehouse, self._jobs, recipe))
        self._watcher.started(job.name)
        outputs, off = {}, None
        with Meter(lambda: self._watcher.advanced(context.step or spark_step())) as meter:
            try:
                outputs = work.do(inputs, self._settings)
            except NothingToDo as reason:
                off = str(reason)
            context.release()
        manifest = Manifest(
            **vars(recipe),
            key=recipe.key,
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
