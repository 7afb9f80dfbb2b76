"""The showings and clicks of each placement, for the newsroom's performance page."""

from collections.abc import Iterator
from datetime import timedelta
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from newsmill.pipeline.frames import read_version
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.ranking.performance.figures import Figures, first_hour
from newsmill.ranking.performance.tally import COLUMNS, EVENT, KEYS, REACH, Tally
from newsmill.warehouse.file_times import file_times
from newsmill.warehouse.records import Version
from newsmill.warehouse.schemas import CLICKS, IMPRESSIONS, LAST_SHOWINGS, PLACEMENT_COUNTS, Table
from newsmill.warehouse.view import View

# The driver counts logs up to this size sooner than Spark starts its tasks.
DRIVER_ROWS = 200_000
# A task holds its events in memory, at about 150 bytes each while it sorts them.
TASK_ROWS = 2_000_000


# It credits clicks to shown lists itself, as the server must.
@job(PLACEMENT_COUNTS, LAST_SHOWINGS, clock="until", optional=True, ignores=("impression_clicks",))
def performance(
    clicks: Version | None, impressions: Version | None, view: View, context: Context
) -> tuple[pa.Table | DataFrame, ...]:
    """Count the showings and clicks of each placement by the hour."""
    logs = {log: own for log, own in [(CLICKS, clicks), (IMPRESSIONS, impressions)] if own}
    if not logs:
        raise NothingToDo("no clicks")
    for version in logs.values():
        # The server may not save these, and without them it would read every file's footer.
        file_times(view.warehouse, version)
    if earlier := context.continuation():
        figures = Figures(earlier.view)
        figures.add((log, earlier.added[log.name]) for log in logs)
    elif sum(version.rows or 0 for version in logs.values()) <= DRIVER_ROWS:
        figures = Figures(View.of(view.warehouse, {}))
        figures.add((log, _before_cutoff(view, log, context)) for log in logs)
    else:
        return _by_spark(logs, view, context)
    return figures.as_of(context.cutoff)


def _before_cutoff(view: View, log: Table, context: Context) -> pa.Table:
    return view.read(log.name, COLUMNS[log], pc.field(str(log.time_column)) < context.cutoff)


def _by_spark(
    logs: dict[Table, Version], view: View, context: Context
) -> tuple[pa.Table | DataFrame, ...]:
    start = first_hour(context.cutoff)
    frames = {
        log: read_version(context.spark, view.warehouse, version, context.cutoff)
        .where(F.col(str(log.time_column)) >= F.lit(start - timedelta(microseconds=REACH)))
        .select(COLUMNS[log])
        for log, version in logs.items()
    }
    last_showings = LAST_SHOWINGS.schema.empty_table()
    if IMPRESSIONS in frames:
        recent = frames[IMPRESSIONS].where(F.col("shown_at") >= F.lit(start))
        by_article = recent.groupBy("placement", "article_id")
        last_showings = by_article.agg(F.max("shown_at").alias("shown_at"))
    rows = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames.values())
    quoting = rows.where(F.col("placement").isNotNull())
    if quoting.isEmpty():
        return PLACEMENT_COUNTS.schema.empty_table(), last_showings
    kinds = list(logs)

    def count(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        tally = Tally.new()
        # A row of one log has no time in the other's column, so that one leaves it out.
        parts = [tally.events(log, pa.table(batch)) for batch in batches for log in kinds]
        yield from tally.counts(np.concatenate([np.zeros(0, EVENT), *parts])).to_batches()

    tasks = max(rows.count() // TASK_ROWS + 1, context.spark.sparkContext.defaultParallelism)
    by_reader = rows.repartition(tasks, "user_id")
    parts = by_reader.mapInArrow(count, from_arrow_schema(PLACEMENT_COUNTS.schema))  # type: ignore[arg-type]
    sums = (F.sum(name).alias(name) for name in ("showings", "clicks"))
    counts = parts.where(F.col("hour") >= F.lit(start)).groupBy(KEYS).agg(*sums)
    return counts, last_showings
