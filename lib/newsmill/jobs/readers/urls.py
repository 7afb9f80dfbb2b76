"""Resolves URLs in the logs to article ids."""

from datetime import timedelta

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from newsmill.pipeline.frames import or_empty
from newsmill.pipeline.job import Context, NothingToDo, StartOver, job
from newsmill.plurals import counted
from newsmill.warehouse.decisions.senders import FETCHED
from newsmill.warehouse.event_log.request_ids import MILLION
from newsmill.warehouse.schemas import CLICKS, IMPRESSIONS, LONG, TEXT, Table, columns
from newsmill.warehouse.tracking import TRACKING

ADDRESS = r"(?i)^(https?://|/|[\w-]+(\.[\w-]+)+(:\d+)?/)"
PARTS = (
    r"(?i)^(?:https?:)?(?://)?(?:(?:www|m|amp)\.)?([^/?#:]*)(?::\d+)?([^?#]*)\??([^#]*)(#[!/].*)?"
)

# What the logs' URLs were matched to, by which a refresh can tell that the earlier matches stand.
# `keys` are those of `_sought`. `namesakes` counts the articles whose id is a URL with these keys.
MATCHES = columns(keys=pa.list_(LONG), found=TEXT, namesakes=LONG)
CLICK_MATCHES = Table("click_matches", MATCHES)
IMPRESSION_MATCHES = Table("impression_matches", MATCHES)


@job(CLICKS, CLICK_MATCHES, clock="until", looks_ahead=timedelta(0))
def click_urls(clicks: DataFrame, articles: DataFrame, context: Context) -> tuple[DataFrame, ...]:
    """Replace the URLs in the clicks with the ids of their articles."""
    return _matched(clicks, articles, context.earlier(CLICK_MATCHES), "clicks", context)


@job(IMPRESSIONS, IMPRESSION_MATCHES, clock="until", looks_ahead=timedelta(0))
def impression_urls(
    impressions: DataFrame, articles: DataFrame, context: Context
) -> tuple[DataFrame, ...]:
    """Replace the URLs in the impressions with the ids of their articles."""
    earlier = context.earlier(IMPRESSION_MATCHES)
    return _matched(impressions, articles, earlier, "impressions", context)


def _matched(
    log: DataFrame, articles: DataFrame, earlier: DataFrame | None, name: str, context: Context
) -> tuple[DataFrame, DataFrame]:
    """Return the log with ids, and all matches. `earlier` has those of the rows that it lacks."""
    addresses = log.where(F.col("article_id").rlike(ADDRESS))
    if earlier is None and addresses.isEmpty():
        raise NothingToDo("the log names no URLs")
    by_url = addresses.groupBy("article_id").count().join(articles, "article_id", "left_anti")
    match = F.struct("found", "namesakes")
    sought = by_url.withColumn("keys", _sought("article_id")).unionByName(
        or_empty(context.spark, earlier, CLICK_MATCHES).select("keys", match.alias("was")),
        allowMissingColumns=True,
    )
    matches = context.cache(_looked_up(sought, articles))

    missed = F.coalesce(F.sum(F.when(F.col("found").isNull(), F.col("count"))), F.lit(0))
    [(rows, unmatched, has_changed)] = matches.agg(
        F.sum("count"), missed, F.max(F.col("was") != match)
    ).collect()
    if has_changed:
        raise StartOver
    if not rows:
        raise NothingToDo("the log's URLs are the articles' ids")
    context.counters |= {"with a URL": rows, "matched": rows - unmatched}
    naming = counted(rows, f"{name.removesuffix('s')} that names", f"{name} that name")
    context.notes.append(
        f"{rows - unmatched:,} of {naming} a URL ({1 - unmatched / rows:.1%}) "
        "match an article's url."
        + " The rest keep their URL, and are never listed."
        * bool(unmatched)
    )
    known = matches.where(F.col("found").isNotNull()).select("article_id", "found")
    renamed = log.join(known, "article_id", "left").withColumns(_marks_of("found"))
    renamed = renamed.withColumn("article_id", F.coalesce("found", "article_id")).drop("found")
    # Two exports may give one click with different tracking parameters.
    return renamed.distinct(), matches.select(MATCHES.names).distinct()


def _marks_of(article: str) -> dict[str, Column]:
    """Read `pinned` and `chance` again, since the marks of `request_ids.py` name ids, not URLs."""
    checksum = F.format_string("%08x", F.crc32(article))
    is_pinned = F.col("request_id").contains(F.concat(F.lit(".p"), checksum))
    after_mark = F.concat(F.lit(r"(?<=\.e"), checksum, F.lit(r"-)\d+"))
    millionths = F.regexp_substr("request_id", after_mark)
    is_found = F.col(article).isNotNull()
    return {
        "pinned": F.when(is_found, is_pinned).otherwise(F.col("pinned")),
        "chance": F.when(is_found, millionths.cast("int") / MILLION).otherwise(F.col("chance")),
    }


def _looked_up(sought: DataFrame, articles: DataFrame) -> DataFrame:
    """Add to each row the article that is `found` under its best key, and its `namesakes`."""
    best = F.min(F.when(F.col("found").isNotNull(), F.struct("order", "found")))["found"]
    tries = sought.select("*", F.posexplode("keys").alias("order", "key"))
    found = tries.join(_index(articles), "key", "left").groupBy(sought.columns)
    named = articles.where(F.col("article_id").rlike(ADDRESS))
    namesakes = named.groupBy(_sought("article_id").alias("keys")).agg(
        F.count("*").alias("namesakes")
    )
    return found.agg(best.alias("found")).join(namesakes, "keys", "left")


def _index(articles: DataFrame) -> DataFrame:
    """Return (key, found): each article under its address, and under its path if that is unique.

    If several articles have the same address, the newest wins, as on a site that reuses URLs.
    A feed can give any URL, so fetched articles count only under keys that no other has.
    """
    url = F.coalesce("url", F.when(F.col("article_id").rlike(ADDRESS), F.col("article_id")))
    # Add a slash to a relative URL such as "sport/final", whose first part is not a host.
    host, path, query = _parts(F.regexp_replace(url, r"^(?:\./)?(?=[^/.:]+(/|$))", "/"))
    page = F.concat(path, query)
    keys = F.array(F.concat(host, page), F.concat(F.lit("*"), page))
    # An article whose url is a site's front page would otherwise collect that page's clicks.
    located = articles.where(url.isNotNull() & (page != "")).select(
        F.explode(_hashed(keys)).alias("key"),
        host.alias("host"),
        "article_id",
        "published_at",
        F.col("source").startswith(FETCHED).eqNullSafe(True).alias("is_fetched"),
    )
    is_own = ~F.col("is_fetched")
    newest = F.max(F.struct(is_own, "published_at", "article_id"))["article_id"]
    first, last = F.min(F.struct("is_fetched", "host")), F.max(F.struct(is_own, "host"))
    by_key = located.groupBy("key").agg(
        newest.alias("found"), (first["host"] == last["host"]).alias("one_host")
    )
    return by_key.where("one_host").drop("one_host")


def _sought(name: str) -> Column:
    """Return the keys under which a logged address may be found, best first.

    Keys without the query are included, so that unknown tracking parameters don't prevent a match.
    """
    host, path, query = _parts(F.col(name))
    site = F.when(host == "", "*").otherwise(host)
    pages = F.concat(path, query), path
    return _hashed(F.array(*(F.concat(site, page) for page in pages), *pages))


def _hashed(keys: Column) -> Column:
    """Keys are stored, where a query that names a reader would outlast `forget`."""
    return F.transform(keys, lambda key: F.xxhash64(key))


def _parts(url: Column) -> tuple[Column, Column, Column]:
    """Return the host, the path and the query, without what doesn't change the page."""
    host, path, query, route = (F.regexp_extract(url, PARTS, group) for group in (1, 2, 3, 4))
    path = F.regexp_replace(_decoded(path), "(?i)(/amp)?/*(;jsessionid=.*)?$", "")
    kept = F.filter(F.split(query, "&(amp;)?"), lambda part: (part != "") & ~part.rlike(TRACKING))
    query = F.array_join(F.array_sort(F.transform(kept, _decoded)), "&")
    # A fragment that starts with ! or / is a page of a single-page site.
    return F.lower(host), F.concat(path, route), F.regexp_replace(query, "^(?=.)", "?")


def _decoded(text: Column) -> Column:
    # Spark's decoder fails on a stray percent sign, and would turn a plus into a space.
    whole = F.regexp_replace(text, "%(?![0-9A-Fa-f]{2})", "%25")
    return F.url_decode(F.regexp_replace(whole, r"\+", "%2B"))
