"""How a job is declared. Order, skipping, help and lineage all derive from this.

A job is a function under `@job`. Its name is the job's, its docstring's first line is the help, and
its parameters say what it needs:

    clicks: DataFrame         the table of that name; without it the job is switched off
    clicks: DataFrame | None  the same, but the job runs without it
    pace: pa.Table            a table of bounded size, read on the driver
    histories: Version        a table that the job needs, and reads through its `view`
    autoencoder: Arrays       a model
    search_index: Shards      a database
    settings: PlsiSettings    a section of the settings, under any name
    view: View                all its tables, to be read without Spark, with those of `reads=`
    settings: Settings        the sections of `sections=`, for code that chooses its own
    context: Context          the cutoff, the seed, counters, a staging folder

It returns what `writes` names, as a tuple if that is several. A table is a DataFrame or a small
`pa.Table`, or the `Files` that its tasks wrote. A model is `Arrays`, and a database is
the names of SQLite files in `context.staging`, among which may be its predecessor's `DataFile`s.

A job that writes a table which it also reads amends it. It gets the version of the jobs before it
in the registry, and where it is switched off that version stands.

A job can build on its own output in the current release, in one of three ways. All need the same
code, settings, seed and trained tables as then. Otherwise, or if that output is damaged, the job
does everything. Its key is the same either way, so its result must be too, within rounding.

By event: `context.continuation()` gives that output and the rows that the logs have gained since,
however they are dated. It gives None if that cutoff is later than the job's, if a log has lost or
changed a row, or if any other input differs.

By article: `@job(TABLE, per_article=True)` promises that an article's rows depend only on that
article's rows in the job's DataFrames, and on its other arguments, but not on the time. The job is
then given only the articles that are new or changed, late and undated ones too, and the runner adds
the earlier rows of the rest. So it returns DataFrames, its counters cover only those articles, and
it never raises `NothingToDo` for what they lack. Its tables must be unchanged, or per-article too.

By time: `@job(LOG, looks_ahead=SPAN)` amends a log, and promises that its rows of one moment depend
only on the dated rows from that moment until SPAN later. In a refresh it is then given only the
rows around those that came or went, and the runner keeps its earlier rows of other times. Its
counters cover only those rows, and `NothingToDo` leaves them as they are. If a table without a time
column has changed in a way that bears on other times, the job raises `StartOver`.

A job that trains may set out from its published model, by `warm_start.predecessor`. That does
change its result, so it is recorded in a counter, though it is no part of the key.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, get_args, get_type_hints

import pyarrow as pa
from pyspark import Broadcast, StorageLevel
from pyspark.sql import DataFrame, SparkSession

from newsmill.settings import Section, Settings
from newsmill.warehouse.databases import Shards
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.records import Counters, Version
from newsmill.warehouse.schemas import HOLDOUT, Arrays, Database, Model, Table
from newsmill.warehouse.steering.order import Boost
from newsmill.warehouse.view import View

Clock = Literal["until", "fit_until"]
T = TypeVar("T")


class NothingToDo(Exception):
    """Raised by a job whose inputs give it no work. What depends on it is switched off."""


class StartOver(Exception):
    """Raised by a job that was given part of a log, and finds that it needs all of it."""


@dataclass(frozen=True)
class Continuation:
    """A job's own output in the current release, and what has happened since."""

    view: View
    """That output, with the job's present inputs."""
    cutoff: datetime
    added: dict[str, pa.Table]
    """For each log that the job reads, the rows that the output lacks."""


@dataclass(frozen=True)
class Predecessor:
    """A job's published result, from the same code and settings and from no later cutoff."""

    release: int
    counters: Counters
    model: Callable[[Model], Arrays]
    table: Callable[[Table], DataFrame]
    database: Callable[[Database], Shards]
    """They give the release's version, so what the job read then is at hand too."""


@dataclass
class Context:
    """What a job may know and do beyond its tables and settings."""

    start_spark: Callable[[], SparkSession]
    seed: int
    staging: Folder
    """Scratch space that executors share. It survives a retry, and is removed on success."""
    logs: Folder
    """Kept after the job, for TensorBoard and the like."""
    declared_cutoff: datetime | None = None
    previous: Callable[[Table], pa.Table | None] = lambda table: None
    """Gives a small table as it was last published. That is no part of the job's key."""
    continuation: Callable[[], Continuation | None] = lambda: None
    """Gives the job's earlier output to add to, where that is sound."""
    earlier: Callable[[Table], DataFrame | None] = lambda table: None
    """Gives a job that has only part of a log the tables that it wrote for the rest."""
    predecessor: Callable[[], Predecessor | None] = lambda: None
    """Gives what training may set out from."""
    boosts: tuple[Boost, ...] = ()
    """The editors' boosts, for a job that `takes_boosts`."""
    counters: Counters = field(default_factory=dict)
    """Figures for the manifest and the terminal. Count whatever is dropped. The terminal shows
    a "summary" in place of the row counts."""
    notes: list[str] = field(default_factory=list)
    """Sentences that the user should read."""
    step: tuple[int, int, str] | None = None
    """Progress as (done, total, label). While it is None, Spark's tasks are shown instead."""
    _kept: list[DataFrame | Broadcast] = field(default_factory=list)

    @property
    def spark(self) -> SparkSession:
        return self.start_spark()

    @property
    def cutoff(self) -> datetime:
        """The job's "now", exclusive. Its tables are already cut there."""
        if self.declared_cutoff is None:
            raise TypeError("a job that reads the time must declare its clock")
        return self.declared_cutoff

    def cache(self, frame: DataFrame) -> DataFrame:
        """Cache a frame until the job's tables are written.

        It goes to local disk. In memory, a large one would take half of what the job's sorts have.
        """
        self._kept.append(frame.persist(StorageLevel.DISK_ONLY))
        return frame

    def broadcast(self, value: T) -> Broadcast[T]:
        """Share a value with the tasks until the job's tables are written."""
        shared = self.spark.sparkContext.broadcast(value)
        self._kept.append(shared)
        return shared

    def map(self, task: Callable[[Any], T], parts: list) -> list[T]:
        """Run a Spark task for each part, and give their results, which must be small."""
        if not parts:
            return []
        return self.spark.sparkContext.parallelize(parts, len(parts)).map(task).collect()

    def release(self) -> None:
        while self._kept:
            kept = self._kept.pop()
            kept.unpersist() if isinstance(kept, DataFrame) else kept.destroy()


@dataclass(frozen=True)
class Read:
    table: str
    form: object
    optional: bool


@dataclass(frozen=True)
class Job:
    function: Callable[..., Any]
    writes: tuple[Table | Model | Database, ...]
    reads: tuple[Read, ...]
    sections: dict[str, type[Section]]
    clock: Clock | None
    trains: bool
    per_article: bool
    looks_ahead: timedelta | None
    optional: bool
    sees_later_rows: bool
    takes_boosts: bool
    ignores: tuple[str, ...]
    when: Callable[[Settings], bool]
    plugin_code: str = ""
    """The digest of a plugin's job. That of one of ours is found from its module."""
    plugin_texts: list[str] | None = None
    """See `Files.plugin_texts`."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @property
    def tables(self) -> set[str]:
        """Name what it writes."""
        return {output.name for output in self.writes}

    @property
    def needs(self) -> set[str]:
        """Name the tables that must be settled first."""
        cut_by = {HOLDOUT.name} if self.clock == "fit_until" else set()
        return {read.table for read in self.reads} | cut_by

    @property
    def amends(self) -> bool:
        return any(read.table in self.tables for read in self.reads)

    @property
    def parameters(self) -> dict[str, object]:
        return {k: hint for k, hint in get_type_hints(self.function).items() if k != "return"}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def job(
    *writes: Table | Model | Database,
    clock: Clock | None = None,
    trains: bool = False,
    per_article: bool = False,
    looks_ahead: timedelta | None = None,
    optional: bool = False,
    sees_later_rows: bool = False,
    takes_boosts: bool = False,
    reads: Iterable[str] = (),
    sections: Iterable[type[Section]] = (),
    ignores: tuple[str, ...] = (),
    when: Callable[[Settings], bool] = lambda settings: True,
) -> Callable[[Callable[..., Any]], Job]:
    """Declare a job.

    `clock` names the cutoff of a job that reads the time or a table with a time column:
    `fit_until` is where the holdout starts, or `until` if there is none. `trains` marks a job that
    fits a model, which a refresh keeps. A job for which `when` is false is left out of the run.
    `optional` marks analysis that the lists can do without: if it fails, it is switched off and
    reported, and the run goes on. A job that `sees_later_rows` gets its tables uncut, and applies
    the cutoff itself. `reads` names further tables, which it can do without, for its `view`.
    `ignores` names jobs whose amendments it doesn't want: it gets their tables as they got them.
    A job that `takes_boosts` finds the run's in its context, and runs again when they change.
    """

    def declare(function: Callable[..., Any]) -> Job:
        tables = {name: Read(name, View, optional=True) for name in reads}
        kinds = {f"[{kind.section}]": kind for kind in sections}
        for name, hint in get_type_hints(function).items():
            if name == "return" or hint in (Context, View, Settings):
                continue
            forms = get_args(hint) if isinstance(hint, UnionType) else (hint,)
            if forms[0] in (DataFrame, pa.Table, Arrays, Shards, Version):
                tables[name] = Read(name, forms[0], optional=NoneType in forms)
            elif issubclass(hint, Section):
                kinds[name] = hint
            else:
                raise TypeError(f"{function.__name__}: {name} is no table, model or settings")
        return Job(
            function,
            writes,
            tuple(tables.values()),
            kinds,
            clock,
            trains,
            per_article,
            looks_ahead,
            optional,
            sees_later_rows,
            takes_boosts,
            ignores,
            when,
        )

    return declare
