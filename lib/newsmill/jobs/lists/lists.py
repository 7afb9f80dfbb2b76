"""The published lists: Spark brings each reader's row together, and the scorer does the rest."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.pipeline.frames import map_batches, with_missing
from newsmill.pipeline.job import Context, job
from newsmill.ranking.blend import from_arrays
from newsmill.ranking.reader_rows import READER_ROWS
from newsmill.ranking.readers import RECENT_READS
from newsmill.ranking.row_scorer import RowScorer
from newsmill.ranking.rules import ListSettings, RuleSettings
from newsmill.ranking.scorer import Scoring
from newsmill.ranking.stored_snapshot import StoredSnapshot
from newsmill.ranking.weights import WeightSettings
from newsmill.warehouse.schemas import RECOMMENDATIONS, TRENDING, Arrays


@job(TRENDING)
def trending(
    snapshot: pa.Table,
    site: pa.Table,
    blend: Arrays | None,
    weights: WeightSettings,
    lists: ListSettings,
    rules: RuleSettings,
    context: Context,
) -> pa.Table:
    """Rank the candidates for readers who have no list of their own."""
    learned = from_arrays(blend)
    scorer = RowScorer(StoredSnapshot(snapshot, site), Scoring(weights, lists, rules, learned))
    if "lists" in learned and not scorer.trees("lists"):
        context.notes.append(
            f"The log ends {scorer.snapshot.silence:,.1f} hours before --until. The blend has "
            "learned from no such gap, so the lists use the fixed weights."
        )
    return scorer.trending()


@job(RECOMMENDATIONS, clock="until")
def recommendations(
    histories: DataFrame,
    reads: DataFrame | None,
    snapshot: pa.Table,
    site: pa.Table,
    blend: Arrays | None,
    duplicates: DataFrame | None,
    reader_vectors: DataFrame | None,
    reader_classes: DataFrame | None,
    reader_clusters: DataFrame | None,
    cluster_counts: DataFrame | None,
    weights: WeightSettings,
    lists: ListSettings,
    rules: RuleSettings,
    context: Context,
) -> DataFrame:
    """Rank the candidates for every active reader, with a reason for each."""
    stories = StoredSnapshot(snapshot, site)
    scorer = context.broadcast(
        RowScorer(stories, Scoring(weights, lists, rules, from_arrays(blend)))
    )
    facts = [reader_vectors, reader_classes]
    if reads is not None:
        facts.append(_read_groups(reads, duplicates, stories))
    if reader_clusters is not None and cluster_counts is not None:
        facts.append(_cluster_stories(reader_clusters, cluster_counts))
    latest = [
        F.reverse(F.slice(F.reverse(name), 1, RECENT_READS)).alias(name)
        for name in ("article_ids", "clicked_at")
    ]
    readers = histories.where("active").select("user_id", *latest)
    # A stated number of partitions, since Spark would size them by bytes and leave cores idle.
    partitions = int(str(context.spark.conf.get("spark.sql.shuffle.partitions")))
    readers = readers.repartition(partitions, "user_id")
    for fact in facts:
        if fact is not None:
            readers = readers.join(fact, "user_id", "left")
    rows = with_missing(readers, READER_ROWS)
    return map_batches(rows, lambda batch: scorer.value.recommend(batch), RECOMMENDATIONS.schema)


def _read_groups(
    reads: DataFrame, duplicates: DataFrame | None, snapshot: StoredSnapshot
) -> DataFrame:
    """Give each reader's read candidates. They are never capped, but no more than there are."""
    groups = reads.select("user_id", F.col("article_id").alias("group_id"))
    if duplicates is not None:
        group_id = F.coalesce("canonical_id", "article_id").alias("group_id")
        groups = reads.join(duplicates, "article_id", "left").select("user_id", group_id)
    listed = groups.where(F.col("group_id").isin(snapshot.group_ids.to_pylist()))
    return listed.groupBy("user_id").agg(F.collect_set("group_id").alias("read_groups"))


def _cluster_stories(reader_clusters: DataFrame, cluster_counts: DataFrame) -> DataFrame:
    totals = F.array_repeat(F.col("total").cast("float"), F.size("clicks")).alias("totals")
    counts = cluster_counts.select(
        "cluster", F.struct("article_ids", "clicks", totals).alias("top")
    )
    joined = reader_clusters.join(counts, "cluster", "inner")
    readers = joined.groupBy("user_id").agg(F.collect_list("top").alias("tops"))
    return readers.select(
        "user_id",
        F.flatten("tops.article_ids").alias("cluster_ids"),
        F.flatten("tops.clicks").alias("cluster_clicks"),
        F.flatten("tops.totals").alias("cluster_totals"),
    )
