"""Builds the knowledge base for entity linking from Wikipedia's pages, as SQLite shards."""

import json
import math
import uuid
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from newsmill.jobs.enrichment.anchors import anchors
from newsmill.models.analysis.knowledge import MAX_IN_LINKS, PAGE_ID, SCHEMA
from newsmill.models.analysis.phrases import title_key
from newsmill.pipeline.frames import map_batches
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.plurals import counted
from newsmill.warehouse import databases
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.schemas import KNOWLEDGE_BASE, LONG, TEXT, columns

PAGES_PER_SHARD = 200_000
MAX_REDIRECTS = 4
TITLES = columns(key=LONG, facts=TEXT, pages=pa.list_(LONG))


@job(KNOWLEDGE_BASE, trains=True, optional=True)
def knowledge_base(wiki_pages: DataFrame, context: Context) -> list[str]:
    """Count Wikipedia's anchors, their targets, and the links into each entity."""
    is_article = F.col("redirect").isNull()
    language, pages, redirects, unparsed, links = wiki_pages.agg(
        F.min("language"),
        F.count_if(is_article),
        F.count("redirect"),
        F.count_if(is_article & F.col("text").isNull()),
        F.sum(F.greatest(F.size("targets"), F.lit(0))),
    ).collect()[0]
    if not links:
        raise NothingToDo("no page of the Wikipedia dump has a link")
    context.counters.update(pages=pages, redirects=redirects, links=links, unparsed=unparsed)
    context.counters["summary"] = ", ".join(
        [counted(pages, "page"), counted(redirects, "redirect"), counted(links, "link")]
    )

    articles = wiki_pages.where(is_article)
    ends = context.cache(redirect_ends(wiki_pages)) if redirects else None
    resolved = context.cache(_links(articles, ends))
    titles = context.cache(_titles(articles, resolved, ends))
    shards = math.ceil(pages / PAGES_PER_SHARD)
    about = F.lit(json.dumps({"language": language, "pages": pages})).alias("facts")
    tables = {
        "about": context.spark.range(shards, numPartitions=1).select(
            F.col("id").alias("key"), about
        ),
        "anchors": anchors(articles, resolved, titles, links + pages + redirects, context),
        "titles": _with_in_links(titles, resolved),
    }
    return _write(tables, shards, context.staging)


def redirect_ends(wiki_pages: DataFrame) -> DataFrame:
    """Return each redirect's `title` and `entity`: null for a cycle or too long a chain."""
    steps = wiki_pages.where("redirect IS NOT NULL").select("title", "redirect")
    onward = steps.toDF("entity", "further")
    ends = steps.toDF("title", "entity")
    for _ in range(MAX_REDIRECTS - 1):
        further = F.coalesce("further", "entity").alias("entity")
        ends = ends.join(onward, "entity", "left").select("title", further)
    arrived = F.when(F.col("further").isNull(), F.col("entity")).alias("entity")
    return ends.join(onward, "entity", "left").select("title", arrived)


def _links(articles: DataFrame, ends: DataFrame | None) -> DataFrame:
    """Return each link's `page` id, `anchor` and `entity`."""
    page = F.shiftrightunsigned(F.xxhash64("title"), 1).alias("page")
    links = articles.select(page, F.inline(F.arrays_zip("anchors", "targets")))
    links = links.toDF("page", "anchor", "target")
    if ends is None:
        return links.withColumnRenamed("target", "entity")
    entity = F.when(F.col("title").isNull(), F.col("target")).otherwise(F.col("entity"))
    return (
        links.join(ends, F.col("target") == F.col("title"), "left")
        .select("page", "anchor", entity.alias("entity"))
        .where("entity IS NOT NULL")
    )


def _titles(articles: DataFrame, links: DataFrame, ends: DataFrame | None) -> DataFrame:
    """Return every `title` with its `entity`: the pages, the links' targets and the redirects."""
    named = articles.select("title").union(links.select("entity"))
    if ends is None:
        return named.distinct().select("title", F.col("title").alias("entity"))
    ends = ends.where("entity IS NOT NULL")
    own = named.union(ends.select("entity")).distinct()
    return own.select("title", F.col("title").alias("entity")).union(ends)


def _with_in_links(titles: DataFrame, links: DataFrame) -> DataFrame:
    count = F.count("*").over(Window.partitionBy("entity"))
    is_sampled = F.col("page") / 2.0**63 <= MAX_IN_LINKS / F.col("in_links")
    sample = F.sort_array(F.collect_list(F.when(is_sampled, F.col("page"))))
    pairs = links.select("entity", "page").distinct().withColumn("in_links", count)
    in_links = pairs.groupBy("entity", "in_links").agg(sample.alias("pages"))
    rows = titles.join(in_links, "entity", "left").select(
        "title",
        _facts("title", "entity", F.coalesce("in_links", F.lit(0)).alias("in_links")),
        F.when(F.col("title") == F.col("entity"), F.col("pages")).alias("pages"),
    )

    def with_key(batch: pa.RecordBatch) -> dict[str, Any]:
        keys = [title_key(title) for title in batch["title"].to_pylist()]
        return {"key": keys, "facts": batch["facts"], "pages": batch["pages"]}

    return map_batches(rows, with_key, TITLES)


def _facts(*fields: Column | str) -> Column:
    return F.to_json(F.struct(*fields)).alias("facts")


def _write(tables: dict[str, DataFrame], shards: int, staging: Folder) -> list[str]:
    def write(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = (row for batch in batches for row in _rows(batch))
        for shard, own in groupby(rows, itemgetter(0)):
            # Use a unique name, since Spark may retry a task or run two attempts at once.
            name = f"{shard:05}-{uuid.uuid4().hex}.sqlite"
            with databases.writing(staging, name) as database:
                database.executescript(SCHEMA)
                for table, entries in groupby(own, itemgetter(1)):
                    values = (entry[2:] for entry in entries)
                    database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", values)
            yield pa.RecordBatch.from_pydict({"name": [name]})

    first, *others = (frame.withColumn("table", F.lit(name)) for name, frame in tables.items())
    for other in others:
        first = first.unionByName(other, allowMissingColumns=True)
    rows = first.withColumn("shard", F.pmod("key", F.lit(shards))).repartition(shards, "shard")
    ordered = rows.sortWithinPartitions("shard", "table", "key", "facts")
    written = ordered.mapInArrow(write, "name string")  # type: ignore[arg-type]
    return sorted(row.name for row in written.collect())


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    pages = (
        np.asarray(ids.values, PAGE_ID).tobytes() if ids.is_valid else None
        for ids in batch["pages"]
    )
    plain = (batch[name].to_pylist() for name in ("shard", "table", "key", "facts"))
    return zip(*plain, pages, strict=True)
