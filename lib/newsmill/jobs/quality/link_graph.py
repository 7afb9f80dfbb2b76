"""What only all articles together can tell: links, PageRank, farms, boilerplate and copies.

A refresh keeps these tables, as it keeps the models, so its cost doesn't grow with them.
"""

from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from newsmill.jobs.quality import links
from newsmill.jobs.quality.fetched import for_each, has_fetched, is_fetched, own_sites
from newsmill.models.quality import marks, site_graph, tiers
from newsmill.models.quality.origins import (
    SITE_COLUMNS,
    UNKNOWN_SITE,
    QualitySettings,
    domain_of,
    site_of,
)
from newsmill.models.quality.site_graph import Ranked
from newsmill.pipeline.frames import or_empty
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.warehouse.decisions.rules import CANCELED
from newsmill.warehouse.decisions.senders import sender_of
from newsmill.warehouse.schemas import (
    ARTICLE_EVIDENCE,
    DUPLICATES,
    LONG,
    SITES,
    SPAM,
    TEXT,
    columns,
)
from newsmill.warehouse.view import View

# A paragraph is boilerplate under this many headlines of a site, and this share of its articles.
REPEATS, REPEATED_SHARE = 3, 0.1
MAX_BOILERPLATE = 200
# With fewer articles, a site as a whole is never spam.
SPAM_ARTICLES = 5
NO_OWN_SITE = (
    "Any site that you fetch may be yours, so only those that are nearly all spam lose articles. "
    "Name your sites and wires in quality.own_sites, and each article of the others is judged."
)


@job(links.LINKS, SITES, ARTICLE_EVIDENCE, clock="until", trains=True, optional=True)
def link_graph(
    articles: DataFrame,
    article_versions: DataFrame,
    duplicates: DataFrame | None,
    view: View,
    settings: QualitySettings,
    context: Context,
) -> tuple[DataFrame, pa.Table, DataFrame]:
    """Build the graph of links among articles and sites, and rank and judge the sites."""
    if not has_fetched(view, settings):
        raise NothingToDo("no fetched articles")
    articles = articles.where(F.col("status") != CANCELED)
    articles = articles.withColumn("is_fetched", is_fetched(settings))
    placed, fetched = context.cache(links.places(articles)), articles.where("is_fetched")
    sizes = context.cache(placed.where("is_fetched").groupBy("site").count())
    counts: dict[str, int] = dict(sizes.collect())
    own = own_sites(article_versions, counts, settings)
    own_domains = set(map(domain_of, own))
    others = {site: n for site, n in counts.items() if domain_of(site) not in own_domains}

    found = context.cache(links.links(articles, placed, own_domains))
    ranked = site_graph.rank(others, links.edges(found, sizes))
    votes = [(site, node.vote) for site, node in ranked.items() if not node.is_in_farm]
    ranks = links.article_ranks(
        found, context.spark.createDataFrame(votes, "voter string, vote double")
    )
    members = or_empty(context.spark, duplicates, DUPLICATES).join(placed, "article_id", "inner")
    farms = [site for site, node in ranked.items() if node.is_in_farm]
    copies = context.cache(_copies(members, counts.keys() - others.keys(), farms))

    repeated = _boilerplate(fetched, sizes)
    sites = [
        _site(site, counts.get(site, 0), ranked, repeated.get(site, []))
        for site in sorted({*counts, *own})
    ]
    shares = _spam_shares(fetched.join(copies, "article_id", "left"), sites, context)
    sites = [row | _spam_verdict(row, shares.get(row["site"], 0)) for row in sites]
    spam = sum(row["tier"] == SPAM for row in sites)
    context.counters |= {"sites": len(sites), "spam_sites": spam}
    context.notes += [NO_OWN_SITE] if others and not settings.own_sites else []
    return (
        found,
        pa.Table.from_pylist(sites, SITES.schema),
        ranks.join(copies, "article_id", "full"),
    )


def _copies(members: DataFrame, own: Collection[str], farms: Collection[str]) -> DataFrame:
    """Find the fetched articles whose text is another site's, among placed near-duplicates.

    A copy can be dated back, so what was given comes first, then the own sites, and farms last.
    """
    members = members.withColumn("in_farm", F.col("site").isin(list(farms)))
    is_foreign = (~F.col("site").isin(list(own))).alias("is_foreign")
    is_later = (F.col("article_id") != F.col("canonical_id")).alias("is_later")
    order = F.struct("is_fetched", is_foreign, "in_farm", is_later, "article_id", "site")
    originals = members.groupBy("canonical_id").agg(F.min(order).alias("original"))
    copies = members.where("is_fetched").join(originals, "canonical_id", "inner")
    # Sister papers look like a farm, and share texts that nobody else has.
    is_shared = F.col("original.in_farm") & F.col("original.is_fetched")
    return copies.where((F.col("site") != F.col("original.site")) & ~is_shared).select(
        "article_id", F.col("original.article_id").alias("copy_of")
    )


def _boilerplate(fetched: DataFrame, sizes: DataFrame) -> dict[str, list[int]]:
    """Give the hashes of the paragraphs that each site repeats most."""

    def paragraphs(row: Mapping[str, Any]) -> list[tuple[str, int, int]]:
        site = site_of(row)
        return [(site, key, row["title"]) for key in marks.paragraphs(row["body"])]

    texts = fetched.select(*SITE_COLUMNS, "body", F.xxhash64("headline").alias("title"))
    uses = for_each(texts, paragraphs, columns(site=TEXT, key=LONG, title=LONG))
    counted = uses.groupBy("site", "key").agg(F.count_distinct("title").alias("titles"))
    repeated = counted.where(F.col("titles") >= REPEATS).join(F.broadcast(sizes), "site", "inner")
    repeated = repeated.where(F.col("titles") >= REPEATED_SHARE * F.col("count"))
    place = F.row_number().over(Window.partitionBy("site").orderBy(F.desc("titles"), "key"))
    kept = repeated.withColumn("place", place).where(F.col("place") <= MAX_BOILERPLATE)
    return dict(kept.groupBy("site").agg(F.sort_array(F.collect_list("key"))).collect())


def _site(
    site: str, articles: int, ranked: Mapping[str, Ranked], boilerplate: list[int]
) -> dict[str, Any]:
    node = ranked.get(site) or ranked[site_graph.OWN]
    if site not in ranked:
        tier, reason = tiers.OWN, "It is one of your own sites."
    elif node.is_in_farm:
        tier, reason = tiers.LOW, "It is in a link farm."
    else:
        tier, reason = tiers.STANDARD, "Few or no links lead to it from your own articles."
    if site in ranked and node.is_trusted:
        tier, reason = tiers.HIGH, "Links lead to it from your own articles."
    return {
        "site": site,
        "tier": tier,
        "reason": reason,
        "articles": articles,
        "pagerank": node.pagerank,
        "linking_sites": node.linking_sites,
        "in_farm": node.is_in_farm,
        "boilerplate": boilerplate,
    }


def _spam_shares(
    fetched: DataFrame, sites: list[dict[str, Any]], context: Context
) -> dict[str, float]:
    """Give the share of each site's articles that count against it.

    It is the lowest of any sender, so that one blog's feed can't frame another on its host.
    """
    judge = context.broadcast(tiers.Judge(sites))

    def against(row: Mapping[str, Any]) -> list[tuple[str, str | None, int]]:
        found = judge.value.marks(row, row["copy_of"] is not None)
        name, folder = sender_of(row["source"]) or (None, None)
        return [(site_of(row), name or folder, int(tiers.counts_against_site(found)))]

    judged = fetched.select(*tiers.COLUMNS, "copy_of")
    rows = for_each(judged, against, columns(site=TEXT, sender=TEXT, against=LONG))
    shares = rows.groupBy("site", "sender").agg(F.avg("against").alias("share"))
    return dict(shares.groupBy("site").min("share").collect())


def _spam_verdict(site: Mapping[str, Any], share: float) -> dict[str, Any]:
    is_exempt = site["tier"] in (tiers.OWN, tiers.HIGH) or site["site"] == UNKNOWN_SITE
    if is_exempt or site["articles"] < SPAM_ARTICLES or share < tiers.SPAM_SHARE:
        return {"spam_share": share}
    reason = "Nearly all of its articles are spam, or copies under clickbait headlines."
    return {"spam_share": share, "tier": SPAM, "reason": reason}
