"""Near-duplicate articles: MinHash over shingles, banded LSH, exact verification, then groups."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from newsmill.models.similarity.copies import HOURS_BY_SHINGLES, band_rows, bucket_keys
from newsmill.models.text.shingles import shingles
from newsmill.pipeline.frames import collect, map_batches, or_empty
from newsmill.pipeline.job import Context, job
from newsmill.settings import Section
from newsmill.warehouse.columns import from_matrix, to_lists
from newsmill.warehouse.schemas import (
    DUPLICATES,
    FOREVER,
    INTEGER,
    LONG,
    TEXT,
    TIME,
    Table,
    columns,
)

# An article is compared with only this many of a bucket's earliest members. So a footer that
# thousands of articles share costs a linear number of pairs, not a quadratic one.
MAX_BUCKET = 10
# A bucket of more than CROWD articles comes from boilerplate, such as a footer. Two articles with
# over CROWDED_SHARE of their buckets that crowded are duplicates only if their headlines agree.
CROWD = 100
CROWDED_SHARE = 0.25
# A task holds one range of the keys at a time: 55 MB for ten million articles.
KEY_RANGES = 32

# `size` counts an article's shingles. The shingles are as large as the text, so they aren't stored.
ARTICLE_SIGNATURES = Table(
    "article_signatures",
    columns(article_id=TEXT, published_at=TIME, title=LONG, size=INTEGER, keys=pa.list_(LONG)),
)


class DuplicateSettings(Section):
    """Near-duplicate articles. A list holds at most one of each group."""

    section: ClassVar[str] = "duplicates"

    threshold: float = Field(0.8, ge=0.3, le=1)
    """The least Jaccard index of five-word shingles between an article and its canonical one."""


@job(ARTICLE_SIGNATURES, per_article=True)
def article_signatures(
    articles: DataFrame, settings: DuplicateSettings, context: Context
) -> DataFrame:
    """Hash each article's text into the buckets where its near-duplicates are found."""
    rows, seed = band_rows(settings.threshold), context.seed

    def sign(batch: pa.RecordBatch) -> dict[str, Any]:
        hashes, offsets = _shingles(batch)
        return {
            "article_id": batch["article_id"],
            "published_at": batch["published_at"],
            "title": batch["title"],
            "size": np.diff(offsets),
            "keys": from_matrix(bucket_keys(hashes, offsets, rows, seed)),
        }

    texts = articles.select(
        "article_id",
        _published_at(),
        F.xxhash64(F.regexp_replace(F.lower("headline"), r"[^\p{L}\p{N}]", "")).alias("title"),
        _text(),
    )
    return map_batches(texts, sign, ARTICLE_SIGNATURES.schema).where(F.col("size") > 0)


@job(DUPLICATES)
def duplicates(
    articles: DataFrame,
    article_signatures: DataFrame | None,
    settings: DuplicateSettings,
    context: Context,
) -> pa.Table:
    """Group articles of nearly the same text under the earliest of them."""
    signed = or_empty(context.spark, article_signatures, ARTICLE_SIGNATURES)
    # Most buckets hold one article. Drop those first, before the rows are widened or sorted.
    shared = context.cache(_shared_keys(signed))
    shared.count()  # Once Spark knows that they are few, it joins them without a shuffle.
    pairs = context.cache(_candidates(_buckets(signed, shared)))
    compared = context.cache(_shingled(articles, pairs))
    table = _group(collect(_verify(pairs, compared).where(F.col("jaccard") >= settings.threshold)))
    context.counters["groups"] = len(table["canonical_id"].unique())
    return table


def _published_at() -> Column:
    return F.coalesce("published_at", F.lit(FOREVER)).alias("published_at")


def _text() -> Column:
    return F.concat_ws("\n", "headline", F.coalesce(_filled("body"), "description")).alias("text")


def _shingles(batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
    sets = [shingles(text) for text in batch["text"].to_pylist()]
    return np.concatenate(sets), np.cumsum([0, *map(len, sets)])


def _shingled(articles: DataFrame, pairs: DataFrame) -> DataFrame:
    """Return the shingles of the articles that are in a pair."""

    def shingle(batch: pa.RecordBatch) -> dict[str, Any]:
        hashes, offsets = _shingles(batch)
        sets = pa.ListArray.from_arrays(offsets, hashes.view(np.int64))
        return {
            "article_id": batch["article_id"],
            "published_at": batch["published_at"],
            "size": np.diff(offsets),
            "shingles": sets,
        }

    paired = pairs.select(F.explode(F.array("article_id", "earlier_id")).alias("article_id"))
    # Broadcast, so that no text is shuffled.
    texts = articles.join(F.broadcast(paired.distinct()), "article_id", "left_semi")
    schema = columns(article_id=TEXT, published_at=TIME, size=INTEGER, shingles=pa.list_(LONG))
    return map_batches(texts.select("article_id", _published_at(), _text()), shingle, schema)


def _filled(name: str) -> Column:
    return F.when(F.col(name).rlike(r"\S"), F.col(name))


def _lifetime() -> Column:
    """Return the seconds within which a copy must be published. Null for long or undated texts."""
    limits = sorted(HOURS_BY_SHINGLES.items())
    hours = F.coalesce(*(F.when(F.col("size") < size, hours) for size, hours in limits))
    return F.when(F.col("published_at") < F.lit(FOREVER), hours * 3600)


def _shared_keys(signed: DataFrame) -> DataFrame:
    """Return the keys that several articles have, with their `count`.

    They are shuffled in sorted runs, which is several times faster than one by one.
    """

    def deal(batch: pa.RecordBatch) -> dict[str, Any]:
        keys = np.sort(batch["keys"].flatten().to_numpy().view(np.uint64))
        starts = keys.searchsorted(np.arange(KEY_RANGES, dtype=np.uint64) * (2**64 // KEY_RANGES))
        runs = to_lists(keys.view(np.int64), np.append(starts, len(keys)))
        return {"range": np.arange(KEY_RANGES), "keys": runs}

    def count(runs: pd.DataFrame) -> pd.DataFrame:
        keys, counts = np.unique(np.concatenate(runs["keys"].tolist()), return_counts=True)
        return pd.DataFrame({"key": keys[counts > 1], "count": counts[counts > 1]})

    runs = map_batches(signed.select("keys"), deal, columns(range=INTEGER, keys=pa.list_(LONG)))
    return runs.groupBy("range").applyInPandas(count, "key long, count long")


def _buckets(signed: DataFrame, shared: DataFrame) -> DataFrame:
    """Return each article's shared buckets, with its title hash if it is mostly boilerplate."""
    period = F.floor(F.col("published_at").cast("long") / _lifetime()).alias("period")
    key = F.explode("keys").alias("key")
    bands = F.size("keys").alias("bands")
    members = signed.select("article_id", "published_at", "title", period, bands, key)
    members = members.join(shared, "key", "inner").withColumn("crowded", F.col("count") > CROWD)
    crowded = F.sum(F.col("crowded").cast("int")).over(Window.partitionBy("article_id"))
    # For a short recurring item, a bucket's earliest members are too old to be its duplicates. So
    # it also joins buckets for this time period and the next: any two copies within `_lifetime`
    # share one of them. The null period covers all time.
    periods = F.array_distinct(F.array(F.lit(None), "period", F.col("period") + 1))
    return (
        members.withColumn("share", crowded / F.col("bands"))
        .withColumn("period", F.explode(periods))
        .select(
            "article_id",
            "published_at",
            F.xxhash64("key", "period", F.when(F.col("crowded"), F.col("title"))).alias("key"),
            F.when(F.col("share") > CROWDED_SHARE, F.col("title")).alias("title"),
        )
    )


def _candidates(buckets: DataFrame) -> DataFrame:
    """Pair each article with the earliest ones of each of its buckets."""
    bucket = Window.partitionBy("key").orderBy("published_at", "article_id")
    bucket = bucket.rowsBetween(Window.unboundedPreceding, Window.currentRow)
    member = F.struct("article_id", "title")
    earliest = F.array(*(F.nth_value(member, n + 1).over(bucket) for n in range(MAX_BUCKET)))
    earlier = F.slice(earliest, 1, F.row_number().over(bucket) - 1)
    titles_differ = (F.col("title") != F.col("earlier.title")).eqNullSafe(True)
    return (
        buckets.withColumn("earlier", earlier)
        .withColumn("earlier", F.explode("earlier"))
        .where(~titles_differ)
        .select("article_id", F.col("earlier.article_id").alias("earlier_id"))
        .distinct()
    )


def _verify(pairs: DataFrame, signed: DataFrame) -> DataFrame:
    signed = signed.select("article_id", "published_at", "shingles", _lifetime().alias("lifetime"))
    earlier = signed.toDF("earlier_id", "earlier_at", "its", "its_lifetime")
    apart = F.col("published_at").cast("long") - F.col("earlier_at").cast("long")
    recurs = (apart > F.col("lifetime")) & (apart > F.col("its_lifetime"))
    # Without `explode`, Spark would intersect again wherever the result is named.
    shared = F.explode(F.array(F.size(F.array_intersect("shingles", "its"))))
    jaccard = F.col("shared") / (F.col("sizes") - F.col("shared"))
    return (
        pairs.join(signed, "article_id", "inner")
        .join(earlier, "earlier_id", "inner")
        .where(~recurs.eqNullSafe(True))
        .withColumn("sizes", F.size("shingles") + F.size("its"))
        .withColumn("shared", shared)
        .select("article_id", "published_at", "earlier_id", jaccard.alias("jaccard"))
    )


def _group(pairs: pa.Table) -> pa.Table:
    """In order of publication, put each article under the most similar earlier canonical one.

    An article that has joined a group takes no members of its own, so groups never chain.
    """
    by_time = [("published_at", "ascending"), ("article_id", "ascending")]
    pairs = pairs.sort_by([*by_time, ("jaccard", "descending"), ("earlier_id", "ascending")])
    members: dict[str, tuple[str, float]] = {}
    for batch in pairs.select(["article_id", "earlier_id", "jaccard"]).to_batches(10_000):
        for article, earlier, jaccard in zip(*batch.to_pydict().values(), strict=True):
            if article not in members and earlier not in members:
                members[article] = earlier, jaccard
    members |= {canonical: (canonical, 1.0) for canonical, _ in members.values()}
    rows = [
        {"article_id": article, "canonical_id": canonical, "jaccard": jaccard}
        for article, (canonical, jaccard) in members.items()
    ]
    return pa.Table.from_pylist(rows, DUPLICATES.schema)
