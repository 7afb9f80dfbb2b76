"""Each reader's latest reads, in one row."""

from datetime import timedelta
from typing import ClassVar

from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.pipeline.frames import or_empty
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.settings import Section
from newsmill.warehouse.schemas import HISTORIES, READS


class HistorySettings(Section):
    """What the models know of a reader."""

    section: ClassVar[str] = "histories"

    length: int = Field(200, ge=1, le=100_000)
    """Latest reads kept for each reader. Older ones still count as read."""
    active_days: float = Field(7, gt=0, le=36_500)
    """A reader who clicked or was shown something within this many days gets a list."""


@job(HISTORIES, clock="until")
def histories(
    reads: DataFrame | None,
    impressions: DataFrame | None,
    settings: HistorySettings,
    context: Context,
) -> DataFrame:
    """Gather each reader's latest reads, and mark the readers who are active."""
    if reads is None and impressions is None:
        raise NothingToDo("no clicks")
    events = or_empty(context.spark, reads, READS).withColumnRenamed("last_read_at", "seen_at")
    if impressions is not None:
        shown = impressions.groupBy("user_id").agg(F.max("shown_at").alias("seen_at"))
        events = events.unionByName(shown, allowMissingColumns=True)
    kept = F.when(F.col("recency") <= settings.length, F.struct("recency", "article_id", "read_at"))
    readers = events.groupBy("user_id").agg(
        F.sort_array(F.collect_list(kept), asc=False).alias("latest"),
        F.count("recency").alias("clicks"),
        F.max("seen_at").alias("seen_at"),
    )
    since = context.cutoff - timedelta(days=settings.active_days)
    # A reader with only undated history may be active for all we know.
    active = F.col("seen_at").isNull() | (F.col("seen_at") >= F.lit(since))
    return readers.select(
        "user_id",
        F.col("latest.article_id").alias("article_ids"),
        F.col("latest.read_at").alias("clicked_at"),
        "clicks",
        active.alias("active"),
    )
