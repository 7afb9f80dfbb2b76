"""Gathers the scorer's snapshot: a table whose size the settings bound."""

from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from newsmill.pipeline.frames import collect, with_missing
from newsmill.pipeline.job import Context, job
from newsmill.pipeline.visibility import is_public
from newsmill.ranking.entities import BEST_ENTITIES
from newsmill.ranking.readers import RECENT_READS
from newsmill.ranking.snapshot import TOPIC_FIELDS, fresh_hours
from newsmill.ranking.stored_snapshot import SITE, SNAPSHOT
from newsmill.settings import Section
from newsmill.warehouse.columns import to_hours, to_matrix
from newsmill.warehouse.decisions.reasons import HEADLINE_LENGTH
from newsmill.warehouse.decisions.rules import BANS
from newsmill.warehouse.schemas import COUNTS


class SnapshotSettings(Section):
    """The scorer's snapshot."""

    section: ClassVar[str] = "snapshot"

    from_histories: int = Field(20_000, ge=0, le=1_000_000)
    """Stories that covisits and similarity can start from: the commonest of the latest reads."""


@job(SNAPSHOT, SITE, clock="until")
def snapshot(
    candidates: DataFrame,
    histories: DataFrame | None,
    articles: DataFrame | None,
    duplicates: DataFrame | None,
    article_vectors: DataFrame | None,
    article_counts: DataFrame | None,
    class_counts: DataFrame | None,
    covisits: DataFrame | None,
    blocked: DataFrame | None,
    entities: DataFrame | None,
    stories: DataFrame | None,
    settings: SnapshotSettings,
    context: Context,
) -> tuple[DataFrame, pa.Table]:
    """Gather all that the scorer knows of the candidates, and of the stories in histories."""
    known = candidates
    if histories is not None:
        known = known.join(_commonest(histories, settings.from_histories), "article_id", "full")
    ages = context.cutoff.timestamp() / 3600 - to_hours(collect(candidates)["available_at"])
    site: dict[str, Any] = {"counted_at": context.cutoff, "fresh_hours": fresh_hours(ages)}
    facts = []
    if articles is not None:
        # A reason must not quote a story that has been withdrawn or blocked since it was read.
        long = F.length("headline") > HEADLINE_LENGTH
        cut = F.concat(F.substring("headline", 1, HEADLINE_LENGTH - 1), F.lit("…"))
        headline = F.when(long, cut).otherwise(F.col("headline")).alias("headline")
        public = articles.where(is_public(context.cutoff))
        facts.append(public.select("article_id", "categories", topics()))
        if entities is not None:
            facts.append(_entities(entities, public.join(known, "article_id", "semi"), context))
        if blocked is not None:
            banned = blocked.where(F.col("rule").isin(*BANS))
            public = public.join(banned, "article_id", "left_anti")
        facts.append(public.select("article_id", headline))
    if duplicates is not None:
        facts.append(duplicates.select("article_id", F.col("canonical_id").alias("group_id")))
    if stories is not None:
        facts.append(stories.select("article_id", "story_id"))
    if article_vectors is not None:
        facts.append(article_vectors)
    if article_counts is not None:
        facts.append(article_counts.select("article_id", "last_read_at", *COUNTS))
        counts = collect(article_counts.select("clicks", "views", "last_read_at"))
        site |= {name: _total(counts[name]) for name in ("clicks", "views")}
        site["last_read_at"] = pc.max(counts["last_read_at"]).as_py()
    if class_counts is not None:
        facts.append(class_counts.select("article_id", F.col("clicks").alias("class_clicks")))
        site["class_clicks"] = _total(collect(class_counts.select("clicks"))["clicks"])
    if covisits is not None:
        facts += _edges(covisits, candidates)
        [(site["covisits"],)] = covisits.agg(F.sum("weight")).collect()
    for fact in facts:
        known = known.join(fact, "article_id", "left")
    return with_missing(known, SNAPSHOT.schema), pa.Table.from_pylist([site], SITE.schema)


def topics() -> Column:
    """Join the subjects and media topics of rows of `articles`."""
    return F.flatten(F.array_compact(F.array(*TOPIC_FIELDS))).alias("topics")


def ranked_entities(entities: DataFrame) -> DataFrame:
    """Keep each article's best entities, with their `rank` from 1."""
    best_first = Window.partitionBy("article_id").orderBy(F.desc("score"), "entity")
    ranked = entities.select("article_id", "entity", F.row_number().over(best_first).alias("rank"))
    return ranked.where(F.col("rank") <= BEST_ENTITIES)


def by_rank(column: str) -> Column:
    """Collect a column of an article's `ranked_entities`, the best first."""
    return F.sort_array(F.collect_list(F.struct("rank", column)))[column]


def _entities(entities: DataFrame, wanted: DataFrame, context: Context) -> DataFrame:
    best = context.cache(ranked_entities(entities))
    articles = best.where(F.col("rank") == 1).count()
    shares = best.groupBy("entity").agg((F.count("*") / articles).alias("share"))
    own = best.join(wanted, "article_id", "semi").join(shares, "entity", "inner")
    return own.groupBy("article_id").agg(
        by_rank("entity").alias("entities"), by_rank("share").alias("entity_shares")
    )


def _total(vectors: pa.ChunkedArray) -> np.ndarray:
    return to_matrix(vectors).sum(0, dtype=np.float64)


def _edges(covisits: DataFrame, candidates: DataFrame) -> list[DataFrame]:
    places = F.broadcast(candidates.select(F.col("article_id").alias("to_id"), "place"))
    edges = covisits.join(places, "to_id", "left")
    listed = F.when(F.col("place").isNotNull(), F.struct("to_id", "weight"))
    departing = edges.groupBy(F.col("from_id").alias("article_id")).agg(
        F.sort_array(F.collect_list(listed)).alias("next"), F.sum("weight").alias("departures")
    )
    arriving = covisits.groupBy(F.col("to_id").alias("article_id"))
    lists = {"next_ids": F.col("next.to_id"), "next_weights": F.col("next.weight")}
    return [departing.withColumns(lists), arriving.agg(F.sum("weight").alias("arrivals"))]


def _commonest(histories: DataFrame, limit: int) -> DataFrame:
    latest = F.slice(F.reverse("article_ids"), 1, RECENT_READS)
    reads = histories.where("active").select(F.explode(latest).alias("article_id"))
    counted = reads.groupBy("article_id").count()
    return counted.orderBy(F.desc("count"), "article_id").limit(limit).select("article_id")
