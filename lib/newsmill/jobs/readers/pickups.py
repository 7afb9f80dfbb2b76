"""Pickups: each client's published article, matched to the wire article that it came from."""

from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from newsmill.jobs.readers.clients import article_text, client_articles
from newsmill.models.text.shingles import shingles
from newsmill.pipeline.frames import map_batches, or_empty
from newsmill.pipeline.job import Context, job
from newsmill.plurals import counted
from newsmill.settings import Section
from newsmill.warehouse.schemas import DUPLICATES, LONG, REAL, TEXT, TIME, Table, columns

PICKUPS = Table(
    "pickups",
    columns(user_id=TEXT, article_id=TEXT, clicked_at=TIME, published_id=TEXT, containment=REAL),
    time_column="clicked_at",
)

# A shingle in more wire articles than this, or in more texts of one client, is boilerplate and is
# ignored. So a client's shingle is joined to at most this many articles.
MAX_SHARERS = 50
# Four shingles are eight consecutive words. Less overlap is a common phrase, even in short texts.
MIN_SHARED = 4
# A client's article may seem this much older than its source, since clients often give a date
# without a time, or a time without a zone.
MAX_SECONDS_EARLY = 24 * 3600
# Weights are whole numbers, so that their sums and ties don't depend on the order of rows.
FULL_WEIGHT = 1_000_000

CLIENT_ARTICLE = ["user_id", "published_id"]


class PickupSettings(Section):
    """Matching what clients have published to the wire."""

    section: ClassVar[str] = "pickups"

    threshold: float = Field(0.15, gt=0, le=1)
    """The least share of the shorter text's shingles, boilerplate aside, found in the other."""


@job(PICKUPS, clock="until")
def pickups(
    published: DataFrame,
    articles: DataFrame,
    duplicates: DataFrame | None,
    settings: PickupSettings,
    context: Context,
) -> DataFrame:
    """Match clients' published articles to the wire articles that they came from."""
    taken = context.cache(client_articles(published, articles))
    groups = or_empty(context.spark, duplicates, DUPLICATES)
    index = context.cache(_index(articles.join(groups, "article_id", "left")))
    best = _best(_overlaps(taken, index), taken, _sources(index, articles))
    found = context.cache(best.where(F.col("containment") >= settings.threshold))
    _report(taken, found, context)
    return found


def _shingled(texts: DataFrame, **kept: pa.DataType) -> DataFrame:
    """Return a row for each text and shingle, with the kept columns."""

    def split(batch: pa.RecordBatch) -> dict[str, Any]:
        sets = [shingles(text).view(np.int64) for text in batch["text"].to_pylist()]
        return {name: batch[name] for name in kept} | {"shingles": pa.array(sets, pa.list_(LONG))}

    sets = map_batches(texts.select(*kept, "text"), split, columns(**kept, shingles=pa.list_(LONG)))
    return sets.select(*kept, F.explode("shingles").alias("shingle"))


def _index(articles: DataFrame) -> DataFrame:
    """Return each shingle's articles, and its weight: 1 / the near-duplicate groups with it."""
    group_id = F.coalesce("canonical_id", "article_id")
    texts = articles.withColumns({"group_id": group_id, "text": article_text()})
    place = F.row_number().over(Window.partitionBy("shingle").orderBy("article_id"))
    holders = _shingled(texts, article_id=TEXT, group_id=TEXT).withColumn("place", place)
    is_distinctive = F.count("*") <= MAX_SHARERS
    weight = F.floor(FULL_WEIGHT / F.size(F.collect_set("group_id")))
    return (
        holders.where(F.col("place") <= MAX_SHARERS + 1)
        .groupBy("shingle")
        .agg(
            F.when(is_distinctive, F.collect_list("article_id")).alias("sources"),
            F.when(is_distinctive, weight).otherwise(0).alias("weight"),
        )
    )


def _sources(index: DataFrame, articles: DataFrame) -> DataFrame:
    held = index.select(F.explode("sources").alias("article_id"), "weight")
    weights = held.groupBy("article_id").agg(F.sum("weight").alias("source_weight"))
    return weights.join(articles.select("article_id", "published_at"), "article_id", "inner")


def _overlaps(taken: DataFrame, index: DataFrame) -> DataFrame:
    """Return the weight that each client article shares with each wire article, and its total."""
    # Editions that print the same text count once, or that text would be taken for boilerplate.
    texts = taken.withColumn("digest", F.xxhash64("text"))
    own = _shingled(texts, user_id=TEXT, published_id=TEXT, digest=LONG)
    client = Window.partitionBy("user_id", "shingle")
    own = own.withColumn("nth", F.dense_rank().over(client.orderBy("digest")))
    own = own.withColumn("texts", F.max("nth").over(client)).where(F.col("texts") <= MAX_SHARERS)
    own_weight = F.sum(F.coalesce("weight", F.lit(FULL_WEIGHT)))
    return (
        own.join(index, "shingle", "left")
        .withColumn("own_weight", own_weight.over(Window.partitionBy(CLIENT_ARTICLE)))
        .withColumn("article_id", F.explode("sources"))
        .groupBy(*CLIENT_ARTICLE, "own_weight", "article_id")
        .agg(F.sum("weight").alias("shared_weight"), F.count("*").alias("shared"))
        .where(F.col("shared") >= MIN_SHARED)
    )


def _best(overlaps: DataFrame, taken: DataFrame, sources: DataFrame) -> DataFrame:
    """Pick the wire article with the most overlap, then the shortest, then the latest earlier."""
    early = F.col("published_at").cast("long") - F.col("client_time").cast("long")
    best_first = Window.partitionBy(CLIENT_ARTICLE).orderBy(
        F.desc("shared_weight"),
        "source_weight",
        (early > 0).asc_nulls_last(),
        F.abs(early),
        "published_at",
        "article_id",
    )
    containment = F.col("shared_weight") / F.least("own_weight", "source_weight")
    return (
        overlaps.join(taken.drop("text"), CLIENT_ARTICLE, "inner")
        .join(sources, "article_id", "inner")
        .where(early.isNull() | (early <= MAX_SECONDS_EARLY))
        .withColumn("place", F.row_number().over(best_first))
        .where(F.col("place") == 1)
        .select(
            "user_id",
            "article_id",
            F.coalesce("client_time", "published_at").alias("clicked_at"),
            "published_id",
            containment.alias("containment"),
        )
    )


def _report(taken: DataFrame, found: DataFrame, context: Context) -> None:
    given, clients = taken.agg(F.count("*"), F.count_distinct("user_id")).collect()[0]
    matched = found.count()
    rate = matched / max(given, 1)
    context.counters |= {
        "clients": clients,
        "published": given,
        "matched": matched,
        "match_rate": round(rate, 4),
    }
    context.notes.append(
        f"Matched {matched:,} of {counted(given, 'published article')} ({rate:.0%}) "
        "to wire stories."
    )
