"""From staged rows to an input commit."""

from datetime import datetime
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from newsmill.ingest.parse import COPIED
from newsmill.ingest.restrictions import of_restricted, restricts
from newsmill.pipeline.frames import collect, read_parquet, read_version, write_frame
from newsmill.warehouse.records import Addition, Commit, Hour
from newsmill.warehouse.schemas import (
    ARTICLE_VERSIONS,
    ARTICLES,
    CLICKS,
    IMPRESSIONS,
    PUBLISHED,
    REJECTS,
    SOURCES,
    Table,
)
from newsmill.warehouse.store import Warehouse


def new_rows(
    spark: SparkSession,
    warehouse: Warehouse,
    number: int,
    staged: dict[str, list[str]],
    received_at: datetime,
) -> dict[Table, DataFrame]:
    """Give the staged rows as commit `number` holds them, less the events that are stored."""

    def articles(name: str) -> DataFrame:
        return read_parquet(spark, staged.get(name, []), ARTICLE_VERSIONS.schema)

    frames: dict[Table, DataFrame] = {}
    for name, table in [(ARTICLES.name, ARTICLE_VERSIONS), (PUBLISHED.name, PUBLISHED)]:
        if name in staged:
            frames[table] = versions(articles(name), number, received_at)
    if COPIED.name in staged:
        again = versions(of_restricted(articles(COPIED.name)), number, received_at)
        given = frames.get(ARTICLE_VERSIONS)
        frames[ARTICLE_VERSIONS] = again if given is None else given.unionByName(again)
    if REJECTS.name in staged:
        frames[REJECTS] = read_parquet(spark, staged[REJECTS.name], REJECTS.schema)
    for log in (CLICKS, IMPRESSIONS):
        if log.name in staged:
            frames[log] = read_parquet(spark, staged[log.name], log.schema).distinct()
            stored = warehouse.input_version(log.name, number - 1)
            if stored.rows:
                frames[log] = _lacking(frames[log], read_version(spark, warehouse, stored), log)
    return frames


def commit(
    spark: SparkSession,
    warehouse: Warehouse,
    number: int,
    frames: dict[Table, DataFrame],
    ledger_rows: list[dict],
) -> Commit | None:
    """Store the rows as commit `number`, or give None if that is taken."""
    tables = {table.name: _add(spark, warehouse, table, frame) for table, frame in frames.items()}
    ledger = pa.Table.from_pylist(ledger_rows, SOURCES.schema)
    tables[SOURCES.name] = Addition(**dict(warehouse.write_table(SOURCES, ledger)))
    record = Commit(number=number, tables=tables)
    if warehouse.commits.create(record):
        return record
    for addition in tables.values():
        warehouse.discard(addition)
    return None


def versions(staged: DataFrame, number: int, received_at: datetime) -> DataFrame:
    """Record how articles arrived. One with any time gets an `updated_at`, which cutoffs go by."""
    return staged.withColumns(
        {
            "input_number": F.lit(number),
            "received_at": F.coalesce("received_at", F.lit(received_at)),
            "update_implied": F.col("updated_at").isNull(),
        }
    ).withColumn("updated_at", F.coalesce("updated_at", "published_at", "sent_at"))


def _lacking(given: DataFrame, stored: DataFrame, log: Table) -> DataFrame:
    """Leave out the events that an overlapping export has already brought."""
    time = F.col(str(log.time_column))
    first, last = collect(given.agg(F.min(time), F.max(time))).columns
    in_span = time.between(F.lit(first[0].as_py()), F.lit(last[0].as_py()))
    nearby = stored.where(time.isNull() | in_span)
    same = [given[name].eqNullSafe(nearby[name]) for name in log.schema.names]
    return given.join(nearby, reduce(Column.__and__, same), "left_anti")


def _add(spark: SparkSession, warehouse: Warehouse, table: Table, frame: DataFrame) -> Addition:
    files = write_frame(warehouse, table, frame)
    if table.time_column is None or not files.rows:
        return Addition(**dict(files))
    time = F.col(table.time_column)
    written = read_parquet(spark, list(map(warehouse.root.url, files.paths)), table.schema)
    edited = draft = restricted = F.lit(False)
    if table.name == ARTICLE_VERSIONS.name:
        edited = ~time.eqNullSafe(F.col("published_at"))
        draft = ~edited & F.col("status").eqNullSafe("withheld")
        restricted = restricts()
    by_hour = written.groupBy(
        F.date_trunc("hour", time), edited.alias("edited"), draft.alias("draft")
    ).agg(
        F.count("*").alias("rows"),
        F.min(time).alias("first"),
        F.max(time).alias("last"),
        F.max(restricted).alias("restricted"),
    )
    hours = collect(by_hour).to_pylist()
    dated = sorted((hour for hour in hours if hour["last"]), key=lambda hour: hour["last"])
    # A restriction counts from its arrival, whatever its date, so no cutoff may hide its commit.
    is_timeless = len(dated) < len(hours) or any(hour["restricted"] for hour in hours)
    return Addition(
        **dict(files),
        earliest=None if is_timeless else min(hour["first"] for hour in dated),
        # A draft's date is a plan, and says nothing of what time it is.
        hours=[Hour.model_validate(hour) for hour in dated if not hour["draft"]],
    )
