"""Cuts the log down to what one process can replay."""

from datetime import datetime, timedelta
from typing import ClassVar

import pyarrow as pa
from pydantic import Field
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from newsmill.jobs.evaluation.log import (
    REPLAY_CLUSTERS,
    REPLAY_IMPRESSIONS,
    REPLAY_READS,
    REPLAY_STORIES,
)
from newsmill.jobs.lists.snapshot_job import by_rank, ranked_entities, topics
from newsmill.jobs.synthetic.desks import DeskSettings
from newsmill.pipeline.frames import or_empty, with_missing
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.pipeline.visibility import is_public
from newsmill.settings import Section
from newsmill.warehouse.schemas import IMPRESSIONS, READER_CLUSTERS

# Of the events before this lead-in, only the ends of histories are replayed.
LEAD_IN = timedelta(days=28)
OLDER_READS = 200
# A crawler's other reads are left out.
MAX_READS = 20_000
# Articles from before the holdout that may be candidates, though no replayed reader names them.
UNNAMED_ARTICLES = 10_000
THIN_SHARE = 0.25
READ = ("user_id", "article_id")


class ReplaySettings(Section):
    """The part of the log from which the blend learns, and on which it is judged."""

    section: ClassVar[str] = "replay"

    max_events: int = Field(3_000_000, ge=1000)
    """Reads and shown articles. Beyond this a share of the readers stands for all."""
    max_vectors: int = Field(100_000, ge=0)
    """The articles that keep their vectors: those that were last named or published."""


@job(REPLAY_READS, REPLAY_IMPRESSIONS, REPLAY_STORIES, REPLAY_CLUSTERS, clock="until")
def replay(
    holdout: pa.Table,
    reads: DataFrame,
    clicks: DataFrame,
    impressions: DataFrame | None,
    articles: DataFrame | None,
    duplicates: DataFrame | None,
    article_vectors: DataFrame | None,
    story_classes: DataFrame | None,
    reader_clusters: DataFrame | None,
    blocked: DataFrame | None,
    entities: DataFrame | None,
    settings: ReplaySettings,
    desks: DeskSettings,
    context: Context,
) -> tuple[DataFrame, DataFrame, DataFrame, DataFrame]:
    """Gather a bounded sample of the log, with what the models know of its articles."""
    if desks.count and not desks.delay_hours:
        raise NothingToDo("desks.delay_hours is 0, so no list comes before a desk's read")
    fit_until = holdout["fit_until"][0].as_py()
    since = F.lit(fit_until - LEAD_IN)
    is_needed = (F.col("read_at") >= since) | (F.col("recency") <= OLDER_READS)
    is_kept = F.col("read_at").isNotNull() & is_needed & (F.col("recency") <= MAX_READS)
    reads = reads.where(is_kept).select(*READ, "read_at", (-F.col("recency")).alias("order"))
    reads = reads.union(_undated(clicks))
    shown = or_empty(context.spark, impressions, IMPRESSIONS).where(F.col("shown_at") >= since)
    share = min(settings.max_events / max(reads.count() + shown.count(), 1), 1)
    context.counters["share of readers"] = round(share, 4)
    if share < THIN_SHARE:
        context.notes.append(
            f"The blend learns from {share:.0%} of the readers, whose counts are coarser than the "
            "live ones. If the driver has the memory, raise replay.max_events."
        )
    is_drawn = F.pmod(F.xxhash64("user_id", F.lit(context.seed)), F.lit(2**30)) < share * 2**30
    weight = F.lit(1 / share)
    reads = reads.where(is_drawn).withColumn("weight", weight)
    shown = shown.where(is_drawn).withColumn("weight", weight)

    named = reads.select("article_id", F.col("read_at").alias("at"))
    named = named.union(shown.select("article_id", "shown_at"))
    stories = _stories(named, articles, fit_until, context)
    if entities is not None:
        # Before the rules have their say, `listable` means public.
        public = entities.join(stories.where("listable"), "article_id", "semi")
        best = ranked_entities(public).groupBy("article_id")
        stories = stories.join(best.agg(by_rank("entity").alias("entities")), "article_id", "left")
    if blocked is not None:
        # An article's age is judged at each moment.
        barred = blocked.where(F.col("rule") != "max_age_hours")
        stories = stories.join(barred, "article_id", "left")
        stories = stories.withColumn("listable", F.col("listable") & F.col("rule").isNull())
    if duplicates is not None:
        groups = duplicates.select("article_id", F.col("canonical_id").alias("group_id"))
        stories = stories.join(groups, "article_id", "left")
    if article_vectors is not None:
        latest = stories.orderBy(F.desc_nulls_last("at"), "article_id").limit(settings.max_vectors)
        vectors = article_vectors.join(latest, "article_id", "semi")
        stories = stories.join(vectors, "article_id", "left")
    if story_classes is not None:
        stories = stories.join(story_classes, "article_id", "left")
    clusters = or_empty(context.spark, reader_clusters, READER_CLUSTERS).where(is_drawn)
    return reads, shown, with_missing(stories, REPLAY_STORIES.schema), clusters


def _undated(clicks: DataFrame) -> DataFrame:
    """Give the ends of undated histories. `reads` dates an article that was clicked again."""
    latest_first = Window.partitionBy("user_id").orderBy(F.desc("position"), "article_id")
    undated = clicks.where(F.col("clicked_at").isNull())
    ends = undated.withColumn("recency", F.row_number().over(latest_first))
    order = F.coalesce("position", F.lit(0))
    return ends.where(F.col("recency") <= OLDER_READS).select(*READ, "clicked_at", order)


def _stories(
    named: DataFrame, articles: DataFrame | None, fit_until: datetime, context: Context
) -> DataFrame:
    """Give the articles that the events name, and those that could be listed unread."""
    if articles is None:
        stories = named.groupBy("article_id").agg(F.max("at").alias("at"))
        return stories.withColumn("listable", F.lit(True))
    public = articles.where(is_public(context.cutoff)).select(
        "article_id",
        F.greatest("published_at", "embargoed_until").alias("available_at"),
        "categories",
        topics(),
        F.lit(True).alias("listable"),
    )
    dated = public.select("article_id", "available_at")
    before = dated.where(F.col("available_at") < F.lit(fit_until))
    before = before.orderBy(F.desc("available_at"), "article_id").limit(UNNAMED_ARTICLES)
    named = named.union(before).union(dated.where(F.col("available_at") >= F.lit(fit_until)))
    stories = named.groupBy("article_id").agg(F.max("at").alias("at"))
    return context.cache(stories.join(public, "article_id", "left").fillna({"listable": False}))
