"""How much each article is being read, shown and chosen."""

from datetime import datetime
from functools import reduce

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from newsmill.jobs.collaborative.decay import decayed
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.warehouse.schemas import ARTICLE_COUNTS, COUNTS, HALF_LIFE_HOURS

HALF_LIVES = tuple(HALF_LIFE_HOURS.values())


@job(ARTICLE_COUNTS, clock="until")
def article_counts(
    reads: DataFrame | None, impressions: DataFrame | None, context: Context
) -> DataFrame:
    """Count each article's readers and views with decay, and note when a log first named it."""
    if reads is None and impressions is None:
        raise NothingToDo("no clicks")
    now, earlier = context.cutoff, context.earlier(ARTICLE_COUNTS)

    def is_new(time: str) -> Column:
        return F.col(time) >= F.lit(earlier.cutoff) if earlier else F.col(time).isNotNull()

    parts = [earlier.rows] if earlier else []
    if reads is not None:
        parts.append(_of_reads(reads.where(is_new("read_at")), now))
    if impressions is not None:
        parts.append(_of_impressions(impressions.where(is_new("shown_at")), now))
    rows = reduce(lambda some, more: some.unionByName(more, allowMissingColumns=True), parts)
    counts = [
        _sums(name, [F.col(name)[n] for n in range(len(HALF_LIVES))], "counted_at", now)
        if name in rows.columns
        else F.array_repeat(F.lit(0.0), len(HALF_LIVES)).alias(name)
        for name in COUNTS
    ]
    return rows.groupBy("article_id").agg(
        F.min("first_seen_at").alias("first_seen_at"),
        F.max("last_read_at").alias("last_read_at"),
        *counts,
        F.lit(now).alias("counted_at"),
    )


def _of_reads(reads: DataFrame, now: datetime) -> DataFrame:
    return reads.groupBy("article_id").agg(
        F.min("read_at").alias("first_seen_at"),
        F.max("read_at").alias("last_read_at"),
        _sums("clicks", [F.lit(1)] * len(HALF_LIVES), "read_at", now),
        F.lit(now).alias("counted_at"),
    )


def _of_impressions(impressions: DataFrame, now: datetime) -> DataFrame:
    taken = F.coalesce(F.col("clicked").cast("double"), F.lit(0.0))
    together = Window.partitionBy("impression_id", "user_id", "shown_at")
    amounts = {"views": F.lit(1), "taken": taken, "expected": F.avg(taken).over(together)}
    shown = impressions.withColumns(amounts).groupBy("article_id")
    return shown.agg(
        F.min("shown_at").alias("first_seen_at"),
        F.lit(None).cast("timestamp").alias("last_read_at"),
        *(_sums(name, [F.col(name)] * len(HALF_LIVES), "shown_at", now) for name in amounts),
        F.lit(now).alias("counted_at"),
    )


def _sums(name: str, amounts: list[Column], time: str, now: datetime) -> Column:
    """Sum an amount for each half-life, decayed from its time to now."""
    sums = [
        F.coalesce(F.sum(amount * decayed(F.col(time), now, hours)), F.lit(0.0))
        for amount, hours in zip(amounts, HALF_LIVES, strict=True)
    ]
    return F.array(sums).alias(name)
