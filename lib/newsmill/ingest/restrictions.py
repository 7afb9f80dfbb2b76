"""The versions of articles that may keep one from readers."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F


def restricts() -> Column:
    """Tell whether a version is withheld or cancelled, or has an embargo or an expiry."""
    is_down = F.coalesce(F.col("status").isin("withheld", "canceled"), F.lit(False))
    return is_down | F.col("embargoed_until").isNotNull() | F.col("expires_at").isNotNull()


def of_restricted(versions: DataFrame) -> DataFrame:
    """Keep all versions of the restricted articles, so that a takedown comes with its lifting."""
    restricted = versions.where(restricts()).select("article_id")
    return versions.join(restricted, "article_id", "left_semi")
