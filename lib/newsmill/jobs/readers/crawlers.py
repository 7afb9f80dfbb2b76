"""Readers who click more than a person could."""

from typing import ClassVar

from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.pipeline.job import Context, job
from newsmill.pipeline.window import WindowSettings, latest_clicks
from newsmill.plurals import counted
from newsmill.settings import Section
from newsmill.warehouse.schemas import LONG, TEXT, Table, columns

CRAWLERS = Table("crawlers", columns(user_id=TEXT, clicks=LONG, busiest_day=LONG))

# A crawler must also exceed this multiple of the median reader's busiest day. An agency's readers
# are whole desks, for whom hundreds of clicks a day are normal.
TIMES_USUAL = 20


class CrawlerSettings(Section):
    """Readers who are reported as crawlers. The models cap every reader, reported or not."""

    section: ClassVar[str] = "crawlers"

    clicks_per_day: int = Field(200, ge=1)
    """A crawler's busiest UTC day exceeds both this and 20 times the median reader's busiest."""


@job(CRAWLERS, clock="until", optional=True)
def crawlers(
    clicks: DataFrame, settings: CrawlerSettings, window: WindowSettings, context: Context
) -> DataFrame:
    """Report the readers who click far more in a day than the others."""
    clicks = latest_clicks(clicks, "clicked_at", window)
    days = clicks.where(F.col("clicked_at").isNotNull()).groupBy("user_id", F.to_date("clicked_at"))
    readers = context.cache(
        days.count()
        .groupBy("user_id")
        .agg(F.sum("count").alias("clicks"), F.max("count").alias("busiest_day"))
    )
    [(usual, total)] = readers.agg(F.median("busiest_day"), F.sum("clicks")).collect()
    limit = max(settings.clicks_per_day, round(TIMES_USUAL * (usual or 0)))
    found = readers.where(F.col("busiest_day") > limit)
    [(count, theirs)] = found.agg(F.count("*"), F.sum("clicks")).collect()
    if count:
        context.notes.append(
            f"Likely crawlers, with over {counted(limit, 'click')} in a day: {count:,}, who made "
            f"{theirs / total:.1%} of the clicks. Models cap them; see the table crawlers."
        )
    return found
