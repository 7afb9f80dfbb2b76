"""Ingest: add the files that are new, and what the server has logged, in one commit."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from pyspark.sql import SparkSession

from newsmill.formats.settings import InputSettings
from newsmill.ingest import ledger, served
from newsmill.ingest.commit import commit, new_rows
from newsmill.ingest.ledger import Argument, Flag
from newsmill.ingest.parse import parse
from newsmill.ingest.takedowns import store_takedowns
from newsmill.ingest.tally import Tally
from newsmill.pipeline.meter import Meter, spark_step
from newsmill.pipeline.runner import Outcome, Watcher
from newsmill.warehouse.records import Commit
from newsmill.warehouse.schemas import ARTICLES, PUBLISHED, SOURCES
from newsmill.warehouse.store import Warehouse

__all__ = ["store", "store_takedowns"]

NAME = "ingest"
LEFT_IN_LOG = (
    "The server's clicks and impressions stay in its log, since synthetic readers are never mixed "
    "with real ones. A run without --synthetic-users (desks.count) takes them in."
)


def store(
    warehouse: Warehouse,
    given: list[tuple[Flag, str]],
    settings: InputSettings,
    start_spark: Callable[[], SparkSession],
    watcher: Watcher,
    synthetic: bool = False,
) -> int:
    """Store the inputs, and give the number of the newest commit.

    Beside `synthetic` readers, only the articles of the server's log are taken.
    """
    watcher.started(NAME)
    received_at = datetime.now(UTC)
    with Meter(lambda: watcher.advanced(spark_step())) as meter:
        added = None
        while added is None:
            last = warehouse.commits.last_number()
            arguments = ledger.sort_out(warehouse, last, given, settings)
            logged = served.untaken(warehouse, last)
            parts = [part for part in logged if part.file.kind == "articles" or not synthetic]
            remarks = _kept_as_stored(arguments) + [LEFT_IN_LOG] * (parts != logged)
            files = sum(len(argument.new) + len(argument.copies) for argument in arguments)
            if not files and not parts:
                watcher.finished(Outcome(NAME, "skipped", notes=remarks))
                return last
            added, notes = _attempt(
                start_spark(), warehouse, last + 1, arguments, parts, settings, received_at
            )
    rows = {name: addition.rows or 0 for name, addition in added.tables.items()}
    read = {"files": files, "log_streams": rows.pop(SOURCES.name) - files}
    rows = {name: count for name, count in read.items() if count} | rows
    notes += remarks
    watcher.finished(
        Outcome(
            NAME, "built", rows, notes=notes, seconds=meter.seconds, peak_bytes=meter.peak_bytes
        )
    )
    return added.number


def _attempt(
    spark: SparkSession,
    warehouse: Warehouse,
    number: int,
    arguments: list[Argument],
    parts: list[served.Part],
    settings: InputSettings,
    received_at: datetime,
) -> tuple[Commit | None, list[str]]:
    """Give the commit, or None if another ingest took its number, and notes for the user."""
    staging = warehouse.staging(NAME, uuid.uuid4().hex)
    try:
        results = parse(spark, arguments, settings, staging)
        staged, files, whole = defaultdict(list), [], Tally()
        for index, argument in enumerate(arguments):
            tally, copied = Tally(), Counter[str]()
            for result in (result for result in results if result.argument == index):
                tally.add(result.tally)
                copied.update(result.copied)
                for table, name in result.files.items():
                    is_clients = table == ARTICLES.name and argument.kind == "published"
                    staged[PUBLISHED.name if is_clients else table].append(staging.url(name))
            tally.check(argument, settings.max_reject_share)
            files += _ledger_rows(argument, tally.paths + copied, settings)
            whole.add(tally)
        # No share of damaged lines stops the run, since nobody could mend them.
        stretches = served.stage(spark, warehouse.live, parts, staging, first_task=len(results))
        for stretch in stretches:
            whole.add(stretch.parsed.tally)
            for table, name in stretch.parsed.files.items():
                staged[table].append(staging.url(name))
        files += served.ledger_rows(stretches)
        frames = new_rows(spark, warehouse, number, staged, received_at)
        added = commit(spark, warehouse, number, frames, files)
    finally:
        staging.remove()
    if not whole.reasons:
        return added, []
    return added, [
        f"{whole.reasons.total():,} not stored, such as {whole.commonest_reject()}. "
        "The table rejects has them all (newsmill export rejects rejects.csv --latest)."
    ]


def _ledger_rows(argument: Argument, rows: Counter[str], settings: InputSettings) -> list[dict]:
    return [
        ledger.row(source, argument.kind, digest, rows[source.path], settings)
        for source, digest in (argument.new | argument.copies).items()
    ]


def _kept_as_stored(arguments: list[Argument]) -> list[str]:
    return [
        f"{argument.text} was first read with other [inputs] settings, and stays as it was stored. "
        "To read it afresh, use a new warehouse."
        for argument in arguments
        if argument.stored_otherwise
    ]
