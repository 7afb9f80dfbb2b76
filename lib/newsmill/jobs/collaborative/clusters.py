"""MinHash clusters of readers, and what each cluster is reading (Das et al. 2007)."""

from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from newsmill.jobs.collaborative.decay import decayed, horizon
from newsmill.jobs.collaborative.strongest import strongest
from newsmill.models.similarity.lsh import band_keys
from newsmill.models.similarity.minhash import hash_tokens, signatures
from newsmill.pipeline.frames import map_batches
from newsmill.pipeline.job import Context, job
from newsmill.pipeline.window import WindowSettings, latest_clicks
from newsmill.settings import Section
from newsmill.warehouse.columns import flatten
from newsmill.warehouse.schemas import CLUSTER_COUNTS, READER_CLUSTERS


class MinHashSettings(Section):
    """Clusters of readers whose histories overlap."""

    section: ClassVar[str] = "minhash"

    hashes: int = Field(2, ge=1, le=16)
    """Das's p. Readers with Jaccard index J share a given cluster with probability J^p."""
    groups: int = Field(10, ge=1, le=100)
    """Das's q: the clusters that each reader is put in."""
    min_readers: int = Field(5, ge=2)
    """Smaller clusters are dropped."""
    max_reads: int = Field(200, ge=1)
    """A reader's latest reads that are hashed."""


class ClusterCountSettings(Section):
    """Clicks within MinHash clusters."""

    section: ClassVar[str] = "cluster_counts"

    stories: int = Field(10, ge=1, le=1000)
    """Stories kept for each MinHash cluster, which caps what a large cluster adds to a join."""


@job(READER_CLUSTERS, clock="fit_until", trains=True)
def reader_clusters(
    reads: DataFrame, settings: MinHashSettings, window: WindowSettings, context: Context
) -> DataFrame:
    """Put readers into clusters by MinHash over the articles that they read."""
    seed, reads = context.seed, latest_clicks(reads, "read_at", window)

    def assign(batch: pa.RecordBatch) -> dict[str, Any]:
        articles, offsets = flatten(batch["article_ids"])
        minima = signatures(hash_tokens(articles), offsets, settings.hashes * settings.groups, seed)
        readers = np.repeat(np.arange(len(batch)), settings.groups)
        clusters = band_keys(minima, settings.hashes).ravel()
        return {"user_id": batch["user_id"].take(readers), "cluster": clusters}

    place = F.row_number().over(Window.partitionBy("user_id").orderBy("recency"))
    latest = reads.withColumn("place", place).where(F.col("place") <= settings.max_reads)
    readers = latest.groupBy("user_id").agg(F.collect_list("article_id").alias("article_ids"))
    members = context.cache(map_batches(readers, assign, READER_CLUSTERS.schema))
    large = members.groupBy("cluster").count().where(F.col("count") >= settings.min_readers)
    return members.join(large, "cluster", "left_semi")


@job(CLUSTER_COUNTS, clock="until")
def cluster_counts(
    histories: DataFrame,
    reader_clusters: DataFrame,
    pace: pa.Table,
    settings: ClusterCountSettings,
    context: Context,
) -> DataFrame:
    """Count each MinHash cluster's clicks, with decay."""
    half_life = pace["half_life_hours"][0].as_py()
    since = horizon(context.cutoff, half_life)
    reads = histories.select("user_id", F.inline(F.arrays_zip("article_ids", "clicked_at")))
    recent = reads.where(F.col("clicked_at") >= F.lit(since))
    clicks = recent.join(reader_clusters, "user_id", "inner").select(
        F.col("cluster").alias("owner"),
        F.col("article_ids").alias("member"),
        decayed(F.col("clicked_at"), context.cutoff, half_life).alias("weight"),
    )
    return strongest(clicks, settings.stories).select(
        F.col("owner").alias("cluster"),
        F.col("members").alias("article_ids"),
        F.col("weights").alias("clicks"),
        "total",
        F.lit(context.cutoff).alias("counted_at"),
    )
