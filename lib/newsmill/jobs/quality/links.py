"""The links among articles, and the votes that they make among sites."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.jobs.quality.fetched import for_each
from newsmill.models.quality.links import links_of
from newsmill.models.quality.origins import SITE_COLUMNS, claimed_site, domain_of, page_of, site_of
from newsmill.models.quality.site_graph import ELSEWHERE, OWN, Edge
from newsmill.pipeline.frames import collect
from newsmill.warehouse.decisions.rules import USABLE
from newsmill.warehouse.schemas import FLAG, TEXT, Table, columns

_LINK = columns(
    article_id=TEXT, site=TEXT, target=TEXT, target_site=TEXT, anchor=TEXT, nofollow=FLAG
)
LINKS = Table("links", columns(**{f.name: f.type for f in _LINK}, target_id=TEXT))
# `voter` and `voted` are nodes of the graph of sites, and null for a link that is no vote.
_FOUND = columns(**{f.name: f.type for f in _LINK}, page=TEXT, voter=TEXT, voted=TEXT)
_PLACE = columns(article_id=TEXT, site=TEXT, page=TEXT, is_fetched=FLAG)


def places(articles: DataFrame) -> DataFrame:
    """Give each article's site and page. `articles` has the further column `is_fetched`."""

    def place(row: Mapping[str, Any]) -> list[tuple[Any, ...]]:
        site = site_of(row)
        # Links to a page are no votes for what another sender says is there.
        page = page_of(row["url"]) if site == claimed_site(site) else None
        return [(row["article_id"], site, page, row["is_fetched"])]

    return for_each(articles.select(*SITE_COLUMNS, "is_fetched"), place, _PLACE)


def links(articles: DataFrame, placed: DataFrame, own_domains: Collection[str]) -> DataFrame:
    """Give the columns of LINKS, with `voter` and `voted`."""
    may_link = F.col("is_fetched") | F.col("body_html").contains("href")
    read = (*SITE_COLUMNS, "body", "body_html", "status", "is_fetched")
    found = for_each(articles.where(may_link).select(*read), partial(_links, own_domains), _FOUND)
    # One article for each page, so that no join multiplies a much-linked address.
    targets = placed.groupBy("page").agg(F.min("article_id").alias("target_id"))
    return found.join(targets, "page", "left")


def edges(found: DataFrame, fetched_sites: DataFrame) -> list[Edge]:
    """Reduce the votes to at most one row for each pair of nodes."""
    pairs = found.where(F.col("voter").isNotNull()).groupBy("voter", "voted").count()
    known = F.broadcast(fetched_sites.select(F.col("site").alias("voted"), "site"))
    node = F.coalesce(F.when(F.col("voted") == OWN, OWN), "site", F.lit(ELSEWHERE))
    merged = pairs.join(known, "voted", "left").groupBy("voter", node.alias("node"))
    rows = collect(merged.agg(F.count("*").alias("sites"), F.sum("count").alias("links")))
    return sorted(map(Edge, *rows.to_pydict().values()))


def article_ranks(found: DataFrame, votes: DataFrame) -> DataFrame:
    """Split each site's vote for another site among the pages there that it links to.

    `votes` has each `voter`'s `vote`, and lacks the sites of farms.
    """
    pages = found.join(F.broadcast(votes), "voter", "inner")
    pages = pages.select("voter", "voted", "vote", "page", "target_id").distinct()
    shares = pages.groupBy("voter", "voted").count()
    received = pages.where(F.col("target_id").isNotNull()).join(shares, ["voter", "voted"], "inner")
    # Decimals add up to the same in any order.
    share = (F.col("vote") / F.col("count")).cast("decimal(20,18)")
    return received.groupBy(F.col("target_id").alias("article_id")).agg(
        F.sum(share).cast("double").alias("pagerank"), F.count("*").alias("linking_sites")
    )


def _links(own_domains: Collection[str], row: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
    site = site_of(row)
    voter = OWN if not row["is_fetched"] or domain_of(site) in own_domains else site
    for link in links_of(row):
        domain = domain_of(link.target_site)
        voted = OWN if domain in own_domains else link.target_site
        is_internal = voted == voter or domain == domain_of(claimed_site(site))
        is_vote = row["status"] == USABLE and not (link.nofollow or is_internal)
        nodes = (voter, voted) if is_vote else (None, None)
        yield row["article_id"], site, *link, page_of(link.target), *nodes
