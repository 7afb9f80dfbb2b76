"""Leaves out the fetched versions of articles that someone else supplied."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from newsmill.pipeline.frames import map_batches
from newsmill.pipeline.job import Context
from newsmill.warehouse.decisions.senders import FETCHED, Claim, left_out
from newsmill.warehouse.decisions.versions import GIVEN
from newsmill.warehouse.schemas import TEXT, columns

LEFT_OUT = columns(article_id=TEXT, source=TEXT)
NAMED_FEEDS, SHOWN_LENGTH = 5, 200


def counted_versions(versions: DataFrame, has_text: Column, context: Context) -> DataFrame:
    """Give the versions that count, and report the rest."""
    fetched = versions.where(F.col("source").startswith(FETCHED)).select("article_id")
    if fetched.isEmpty():
        return versions
    version = F.struct("received_at", *GIVEN, "source", has_text.alias("has_text"), "url")
    by_article = versions.join(fetched, "article_id", "left_semi").groupBy("article_id")
    histories = by_article.agg(F.sort_array(F.collect_list(version)).alias("versions"))
    shared = histories.where(F.size(F.array_distinct("versions.source")) > 1)
    claims = shared.select("article_id", *(f"versions.{name}" for name in Claim._fields))
    found = context.cache(map_batches(claims, _left_out, LEFT_OUT))
    _report(found, context)
    return versions.join(found, LEFT_OUT.names, "left_anti")


def _left_out(batch: pa.RecordBatch) -> dict[str, list[str]]:
    pairs = [
        (name, source)
        for name, *fields in zip(*batch.to_pydict().values(), strict=True)
        for source in left_out(name, list(map(Claim, *fields)))
    ]
    return {"article_id": [pair[0] for pair in pairs], "source": [pair[1] for pair in pairs]}


def _report(found: DataFrame, context: Context) -> None:
    address = F.regexp_extract("source", f"^{FETCHED}([^ ?]*)", 1).alias("address")
    by_address = found.groupBy(address).agg(
        F.count_distinct("article_id").alias("ids"), F.min("article_id")
    )
    if not (feeds := by_address.orderBy(F.desc("ids"), "address").collect()):
        return
    context.counters["fetched_left_out"] = sum(feed["ids"] for feed in feeds)
    named = [
        f"{ids:,} from {address[:SHOWN_LENGTH]}, such as {example[:SHOWN_LENGTH]!r}"
        for address, ids, example in feeds[:NAMED_FEEDS]
    ]
    context.notes.append(
        "Fetched entries are left out, with any takedown, since their ids are those of articles "
        f"that someone else supplied: {'; '.join(named)}. If such a feed is your own, name it in "
        "fetch.own_feeds and fetch it again."
    )
