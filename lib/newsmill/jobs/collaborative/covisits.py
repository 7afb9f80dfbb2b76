"""Covisitation: what the readers of a story went on to read (Das et al. 2007)."""

from datetime import datetime
from typing import ClassVar

import pyarrow as pa
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.jobs.collaborative.decay import decayed, horizon
from newsmill.models.inference.decay import FAINTEST
from newsmill.pipeline.job import Context, job
from newsmill.settings import Section
from newsmill.warehouse.schemas import COVISITS


class CovisitSettings(Section):
    """Stories that are read one after another."""

    section: ClassVar[str] = "covisits"

    window_hours: float = Field(720, gt=0, le=24 * 365)
    """Two reads at most this far apart make a covisit."""
    max_lookback: int = Field(20, ge=1, le=1000)
    """A read pairs with at most this many before it, so a crawler's pairs stay linear."""


@job(COVISITS, clock="until")
def covisits(
    histories: DataFrame, pace: pa.Table, settings: CovisitSettings, context: Context
) -> DataFrame:
    """Link each story to those that its readers read next, by edges that decay."""
    now, half_life = context.cutoff, pace["half_life_hours"][0].as_py()
    since, earlier = horizon(now, half_life), context.earlier(COVISITS)
    pairs = _pairs(histories, max(since, earlier.cutoff) if earlier else since, settings)
    edges = pairs.select("from_id", "to_id", decayed(F.col("at"), now, half_life).alias("weight"))
    if earlier:
        left = F.col("weight") * decayed(F.col("counted_at"), now, half_life)
        edges = edges.union(earlier.rows.select("from_id", "to_id", left))
    summed = edges.groupBy("from_id", "to_id").agg(F.sum("weight").alias("weight"))
    return summed.where(F.col("weight") >= FAINTEST).withColumn("counted_at", F.lit(now))


def _pairs(histories: DataFrame, since: datetime, settings: CovisitSettings) -> DataFrame:
    """Pair each read from `since` on with the same reader's reads before it."""
    readers = histories.where(F.array_max("clicked_at") >= F.lit(since))
    readers = readers.select(F.arrays_zip("article_ids", "clicked_at").alias("reads"))
    reads = readers.select("reads", F.posexplode("reads").alias("place", "read"))
    count = F.least("place", F.lit(settings.max_lookback))
    before = F.explode(F.slice("reads", F.col("place") - count + 1, count)).alias("before")
    pairs = reads.where(F.col("read.clicked_at") >= F.lit(since)).select("read", before)
    apart = F.unix_micros("read.clicked_at") - F.unix_micros("before.clicked_at")
    return pairs.where(apart <= settings.window_hours * 3.6e9).select(
        F.col("before.article_ids").alias("from_id"),
        F.col("read.article_ids").alias("to_id"),
        F.col("read.clicked_at").alias("at"),
    )
