"""The first two steps of a run: ingest and build. Commands and scripts all come here."""

import json
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Literal, Self, cast

from pyspark.sql import SparkSession

from newsmill.errors import InputError, NewsmillError
from newsmill.inputs.ingest import resources
from newsmill.inputs.ingest.ledger import Flag
from newsmill.inputs.ingest.resources import Resource
from newsmill.inputs.ingest.store import store
from newsmill.inputs.ingest.takedowns import store_takedowns
from newsmill.inputs.ingest.until import choose_until
from newsmill.inputs.settings import InputSettings
from newsmill.inputs.tables.from_plugins import formats_of, reading_settings
from newsmill.jobs import registry
from newsmill.jobs.neural.training.horovod_build import require_horovod
from newsmill.jobs.neural.training.plan import TrainingSettings
from newsmill.jobs.synthetic.desks import DeskSettings
from newsmill.models.inference.encoders import EncoderSettings, uses
from newsmill.pipeline.job import Job
from newsmill.pipeline.runner import Runner, Watcher
from newsmill.pipeline.spark import borrowing, java, session
from newsmill.plugins.loading import record_signals
from newsmill.plurals import counted
from newsmill.releases.delivery import deliver_takedowns
from newsmill.releases.search_cluster import mirror
from newsmill.releases.upkeep import stored_settings
from newsmill.releases.upkeep.summary_writer import SummaryWriter
from newsmill.settings import Settings, differences
from newsmill.warehouse.decisions.log import DecisionLog, copy_to_inputs
from newsmill.warehouse.records import Release, Run, Trial
from newsmill.warehouse.schemas import INPUTS, SUPPLIED_VECTORS
from newsmill.warehouse.store import Warehouse

# Each flag with its value: a text or, from Python, a frame.
Inputs = Sequence[tuple[Flag | Resource | Literal["reread"], Any]]
NOT_OF_CLICKS = {"articles", "article-vectors", "readers", "reread"}


class RunSession:
    """Works on one warehouse with one set of settings. Spark starts when a job first needs it."""

    def __init__(
        self,
        warehouse: Warehouse,
        settings: Settings,
        watcher: Watcher,
        name: str | None = None,
        log: Path | None = None,
    ) -> None:
        self.warehouse = warehouse
        self.settings = settings
        self.watcher = watcher
        self.summary_writer = SummaryWriter(warehouse, name)
        self.keeps_spark = False
        """Whether to leave a Spark that it starts running, for the next session."""
        self.ends_process = False
        """Whether no other work will follow in this process, and so in its Java."""
        self._first_release = warehouse.releases.last_number()
        self._base: Release | None = None
        self._spark: SparkSession | None = None
        self._starting_spark = threading.Lock()
        self._is_small = False
        self.log = log or session.new_log(warehouse.logs)
        """For a remote warehouse it is uploaded at the end."""
        self.summary_writer.summary.log = f"{warehouse.logs.address}/{self.log.name}"

    def __enter__(self) -> Self:
        java.forget_if_ended()
        self._found_spark = session.found_context()
        self._ending = ExitStack()
        work = self.summary_writer.summary.name or "a run"
        self._ending.enter_context(self.warehouse.shared(work, self.watcher.note))
        if self._found_spark:
            self._ending.enter_context(borrowing.borrowed(self._found_spark))
        return self

    def __exit__(self, *error: object) -> None:
        with self._ending:
            if self._spark and self._found_spark is None and not self.keeps_spark:
                session.stop(self._spark)
            if not self.warehouse.logs.is_local and self.log.exists():
                with self.log.open("rb") as log, self.warehouse.logs.writing(self.log.name) as copy:
                    shutil.copyfileobj(log, copy)
                self.log.unlink()

    @property
    def spark(self) -> SparkSession:
        with self._starting_spark:
            if self._spark is None:
                settings = self.settings[session.SparkSettings]
                is_short = self._is_small and self.ends_process
                self._spark = session.start(settings, self.log, self.warehouse.root, is_short)
            return self._spark

    def ingest(
        self, inputs: Inputs, until: date | str | None = None, after: Release | None = None
    ) -> Run:
        """Store the inputs, and record a new run, whose `until` is no earlier than `after`'s."""
        with self.saving_takedowns(inputs):
            moment = None if until is None else self._moment(until)
            if after and moment and moment < after.until <= datetime.now(UTC):
                raise InputError(
                    f"--until {until} is before the current release, which is as of "
                    f"{after.until.isoformat()}. Give a later time, or go back with run --force."
                )
            if after is None:
                require_horovod(self.settings[TrainingSettings].workers)
            commit = self._store(inputs)
        self._deliver_takedowns()
        self.jobs()  # A fault in a signal or a job shows only now, so that it delays no takedown.
        for table in INPUTS:
            self.warehouse.mark_latest(self.warehouse.input_version(table, commit))
        until, note = choose_until(self.warehouse, commit, moment, after, datetime.now(UTC))
        if note:
            self.watcher.note(note)
        trains = after is None
        run = self.pin(commit, until, trains=trains, has_own_until=trains and moment is None)
        if "article-vectors" in dict(inputs) and not uses("supplied")(self.settings):
            self.watcher.note(
                "The vectors of --article-vectors are stored, but the models use others. A run "
                "uses them unless encoder.kind or sentences.model chooses another encoder."
            )
        return run

    def resume(self, run: Run) -> bool:
        """Go on with the training of a recorded run, unless the session has other settings."""
        self._choose_encoder(run.commit)
        if differences(stored_settings.of_run(run), self.settings.recorded()):
            return False
        self.summary_writer.take_up(run)
        return True

    @contextmanager
    def saving_takedowns(self, inputs: Inputs) -> Iterator[None]:
        """If the block fails, still store and deliver the takedowns among the input articles."""
        try:
            yield
        except Exception:
            paths = [path for kind, path in inputs if kind == "articles"]
            # A failure here must not hide the original error.
            with suppress(Exception):
                if paths and (n := self._store_takedowns(paths)):
                    articles = counted(n, "article")
                    self.watcher.note(
                        f"The takedowns and embargoes of {articles} are stored anyway."
                    )
                self._deliver_takedowns()
            raise

    def pin(
        self,
        commit: int,
        until: datetime,
        *,
        trains: bool,
        has_own_until: bool = False,
        trial: Trial | None = None,
        contest: int = 0,
    ) -> Run:
        """Record a new run with this input commit, this `until` and the session's settings.

        One that `trains` chooses its encoder. Any other keeps that of the models it goes on from.
        """
        if trains:
            self._choose_encoder(commit)
        record_signals(self.settings)
        # Spark's properties may hold credentials, and change no result.
        values = self.settings.recorded()
        del values[session.SparkSettings.section]
        decisions = DecisionLog(self.warehouse)
        decisions.follow()
        boosts = [(str(b.label), b.factor, b.placement) for b in decisions.steering.boosts]
        while True:
            number = self.warehouse.runs.last_number() + 1
            run = Run(
                number=number,
                commit=commit,
                until=until,
                settings=values,
                name=f"contest-{contest}" if contest else self.summary_writer.name_for(number),
                contest=contest,
                kept_from=self._first_release,
                has_own_until=has_own_until,
                boosts=boosts,
                trial=trial,
            )
            if self.warehouse.runs.create(run):
                break
        if self.summary_writer.summary.run is None and not contest:
            self.summary_writer.take_up(run)
            self._note_kept_settings()
        return run

    def build(
        self, run: Run, wanted: Iterable[Job], kept: Mapping[str, str | None] | None = None
    ) -> Runner:
        """Bring the wanted jobs, and all that they need, up to date.

        The tables in `kept` are not built. Each has the version given there, or is off if None.
        """
        self._keep_desks_apart(run.commit)
        runner = Runner(
            self.warehouse, run, self.settings, lambda: self.spark, self.watcher, self._base
        )
        jobs = self.jobs()
        at_once = self.settings[session.SparkSettings].jobs_at_once
        runner.build(jobs, registry.among(jobs, wanted), kept or {}, at_once)
        self.summary_writer.built(run, runner.built)
        return runner

    @contextmanager
    def aside(self, settings: Settings, base: Release) -> Iterator[None]:
        """Build quietly with other settings, going on from another release's results."""
        before = self.settings, self.watcher, self._base
        self.settings, self.watcher, self._base = settings, Watcher(), base
        try:
            yield
        finally:
            self.settings, self.watcher, self._base = before

    def jobs(self) -> tuple[Job, ...]:
        """Give our jobs, and those of the plugins that the settings choose."""
        record_signals(self.settings)
        return registry.jobs(self.settings)

    def _choose_encoder(self, commit: int) -> None:
        """Let `auto` mean the supplied vectors, if there are any. The run records that choice."""
        is_auto = self.settings[EncoderSettings].kind == "auto"
        is_open = is_auto and uses("autoencoder")(self.settings)
        if is_open and self.warehouse.input_version(SUPPLIED_VECTORS.name, commit).rows:
            self.settings.set("encoder.kind", "supplied", "--article-vectors")

    def _store(self, inputs: Inputs) -> int:
        last = self.warehouse.commits.last_number()
        if not (inputs or last or self.warehouse.live.names()):
            raise InputError(
                f"{self.warehouse.root.address} holds nothing yet. "
                "Give --articles, --clicks or --impressions, or try newsmill demo."
            )
        files = [(cast(Flag, kind), path) for kind, path in inputs if kind not in resources.READERS]
        self._keep_desks_apart(last, real_given=not {kind for kind, _ in files} <= NOT_OF_CLICKS)
        resources.store(self.warehouse, inputs, lambda: self.spark, self.watcher)
        copy_to_inputs(self.warehouse)
        reading = reading_settings(self.settings)
        synthetic = self.settings[DeskSettings].count > 0

        def measured(new: int) -> None:
            commit = self.warehouse.commits.last_number()
            stored = sum(self.warehouse.input_version(table, commit).size for table in INPUTS)
            self._is_small = new + stored < session.SMALL_BYTES and not synthetic

        return store(
            self.warehouse, files, reading, lambda: self.spark, self.watcher, synthetic, measured
        )

    def _store_takedowns(self, paths: Sequence[Any]) -> int:
        """A plugin's format that fails, as where executors lack it, must not hide other files'."""
        reading = reading_settings(self.settings, skips_broken=True)
        if formats_of(reading):
            with suppress(Exception):
                return store_takedowns(self.warehouse, paths, reading, lambda: self.spark)
        reading = self.settings[InputSettings]
        return store_takedowns(self.warehouse, paths, reading, lambda: self.spark)

    def _deliver_takedowns(self) -> None:
        """Deliver takedowns before any job runs. Only warn on failure: publishing tries again."""
        try:
            try:
                deliver_takedowns(self.warehouse, self.watcher.note)
            finally:
                mirror.delete_canceled(self.warehouse)
        except NewsmillError as error:
            self.watcher.note(str(error))

    def _note_kept_settings(self) -> None:
        if kept := self.settings.kept():
            texts = {name: json.dumps(value, ensure_ascii=False) for name, value in kept.items()}
            values = (
                f"{name} = {text[:200]}{'…' * (len(text) > 200)}" for name, text in texts.items()
            )
            self.watcher.note(f"Kept from the current release: {'; '.join(values)}.")

    def _keep_desks_apart(self, commit: int, real_given: bool = False) -> None:
        if not self.settings[DeskSettings].count:
            return
        logs = (
            self.warehouse.input_version(name, commit)
            for name in ("clicks", "impressions", "published")
        )
        if real_given or any(log.rows for log in logs):
            raise InputError(
                "Synthetic readers are never mixed with real ones. Leave out --synthetic-users "
                "(desks.count), or use a warehouse that holds only articles."
            )

    def _moment(self, until: date | str) -> datetime:
        try:
            moment = datetime.fromisoformat(str(until))
        except ValueError:
            raise InputError(
                f"--until {until} is not a time. Write it as 2025-03-01 or 2025-03-01T06:00+01:00."
            ) from None
        if not 1900 <= moment.year <= 2199:
            raise InputError(f"--until {until}: give a year from 1900 to 2199.")
        zone = moment.tzinfo or self.settings[InputSettings].zone
        return moment.replace(tzinfo=zone).astimezone(UTC)
