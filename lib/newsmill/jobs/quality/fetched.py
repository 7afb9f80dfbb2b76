"""Which articles were fetched, and which sites are the newsroom's own."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from newsmill.models.quality.origins import (
    SIGNS,
    UNKNOWN_SITE,
    QualitySettings,
    domain_of,
    named_site,
)
from newsmill.pipeline.frames import map_batches
from newsmill.warehouse.hosts import UP_TO_HOST, host_of
from newsmill.warehouse.schemas import ARTICLES
from newsmill.warehouse.view import View

BATCH_ROWS = 500


def has_fetched(view: View, settings: QualitySettings) -> bool:
    """Tell without Spark whether any article was fetched."""
    for rows in view.batches(ARTICLES.name, list(SIGNS)):
        signs = pc.binary_join_element_wise(*rows.columns, "\n", null_handling="replace")
        if pc.any(pc.match_substring_regex(signs, settings.fetched)).as_py():
            return True
    return False


def is_fetched(settings: QualitySettings) -> Column:
    signs = F.concat_ws("\n", *(F.coalesce(name, F.lit("")) for name in SIGNS))
    return signs.rlike(settings.fetched)


def own_sites(versions: DataFrame, fetched: Collection[str], settings: QualitySettings) -> set[str]:
    """Give the named sites, and those of any version that was given rather than fetched.

    Where there are none, and only one owner's pages are fetched, that is the newsroom's own feed.
    """
    given = versions.where(~is_fetched(settings) & F.col("headline").isNotNull())
    starts = given.select(F.regexp_extract("url", UP_TO_HOST, 0)).distinct()
    hosts = (host_of(start) for (start,) in starts.collect())
    own = {*map(named_site, settings.own_sites), *filter(None, hosts)}
    pages = {site for site in fetched if not site.startswith(("@", UNKNOWN_SITE))}
    return pages if not own and len(set(map(domain_of, pages))) == 1 else own


def for_each(
    articles: DataFrame,
    rows_of: Callable[[Mapping[str, Any]], Iterable[Sequence[Any]]],
    schema: pa.Schema,
) -> DataFrame:
    """Turn each article into any number of rows, whose values are in the schema's order."""

    def apply(batch: pa.RecordBatch) -> dict[str, pa.Array]:
        rows = [row for article in batch.to_pylist() for row in rows_of(article)]
        return {
            field.name: pa.array([row[place] for row in rows], field.type)
            for place, field in enumerate(schema)
        }

    return map_batches(articles, apply, schema, BATCH_ROWS)
