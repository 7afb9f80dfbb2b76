"""The articles that may be listed."""

from typing import ClassVar

import pyarrow as pa
from pydantic import Field
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from newsmill.jobs.lists.blocked import available_at
from newsmill.models.inference.decay import TO_HOURLY
from newsmill.pipeline.frames import collect, or_empty
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.pipeline.visibility import is_public
from newsmill.settings import Section
from newsmill.warehouse.schemas import ARTICLE_COUNTS, INTEGER, TEXT, TIME, Table, columns

# `place` counts from the most read, and settles ties between equal scores.
CANDIDATES = Table("candidates", columns(article_id=TEXT, place=INTEGER, available_at=TIME))


class CandidateSettings(Section):
    """The articles that are scored for every reader."""

    section: ClassVar[str] = "candidates"

    most_read: int = Field(500, ge=0, le=10_000)
    """How many of the most read articles."""
    newest: int = Field(500, ge=1, le=10_000)
    """How many of the newest articles, read or not."""


def clicks_per_hour() -> Column:
    return sum((F.col("clicks")[n] * float(w) for n, w in enumerate(TO_HOURLY)), F.lit(0.0))


@job(CANDIDATES, clock="until")
def candidates(
    articles: DataFrame | None,
    article_counts: DataFrame | None,
    restrictions: DataFrame | None,
    blocked: DataFrame | None,
    settings: CandidateSettings,
    context: Context,
) -> pa.Table:
    """Choose the most read and the newest of the articles that may be shown."""
    if articles is None and article_counts is None:
        raise NothingToDo("no articles and no dated clicks")
    rate = clicks_per_hour().cast("float").alias("clicks_per_hour")
    counts = or_empty(context.spark, article_counts, ARTICLE_COUNTS)
    counts = counts.select("article_id", "first_seen_at", rate)
    if articles is None:
        pool = counts.withColumnRenamed("first_seen_at", "available_at")
        if restrictions is not None:
            hidden = restrictions.where(~is_public(context.cutoff))
            pool = pool.join(hidden, "article_id", "left_anti")
    else:
        public = articles.where(is_public(context.cutoff)).join(counts, "article_id", "left")
        pool = public.withColumn("available_at", available_at())
        if article_counts is not None:
            _report_unknown(counts, articles, context)
    if blocked is not None:
        pool = pool.join(blocked, "article_id", "left_anti")
    pool = pool.select("article_id", "available_at", "clicks_per_hour")
    pool = pool.fillna({"clicks_per_hour": 0.0})

    # The hash spreads an undated corpus's candidates over all of it.
    newest_first = [F.desc_nulls_last("available_at"), F.xxhash64("article_id")]
    most_read_first = [F.desc("clicks_per_hour"), *newest_first]
    most_read = pool.where(F.col("clicks_per_hour") > 0).orderBy(*most_read_first)
    chosen = most_read.limit(settings.most_read).union(
        pool.orderBy(*newest_first).limit(settings.newest)
    )
    rows = collect(chosen.distinct().orderBy(*most_read_first))
    if not len(rows):
        barred = "" if blocked is None else "barred by [rules], "
        raise NothingToDo(
            f"every article is {barred}cancelled, withheld, expired, embargoed or not yet published"
        )
    if rows["available_at"].null_count < len(rows):
        rows = rows.filter(rows["available_at"].is_valid())
    return rows.append_column("place", [range(1, len(rows) + 1)])


def _report_unknown(counts: DataFrame, articles: DataFrame, context: Context) -> None:
    """Say when the logs name articles that the catalogue lacks, as when one uses URLs for ids."""
    known = articles.select("article_id", F.lit(True).alias("known"))
    unknown = F.when(F.col("known").isNull(), F.col("article_id"))
    figures = counts.join(known, "article_id", "left").agg(
        F.count("*"),
        F.count(unknown),
        F.max_by(unknown, F.when(unknown.isNotNull(), F.struct("clicks_per_hour", "article_id"))),
    )
    [(named, missing, example)] = figures.collect()
    context.counters["articles in the logs but not the catalogue"] = missing
    if missing:
        [(usual,)] = articles.agg(F.min("article_id")).collect()
        context.notes.append(
            f"{missing:,} of the {named:,} articles that the logs name are not among the articles, "
            f"and are never listed. The most read is {example!r}, "
            f"and an article's id looks like {usual!r}."
        )
