"""The versions of articles that may keep one from readers."""

from pyspark.sql import DataFrame

from newsmill.pipeline.visibility import may_restrict


def of_restricted(versions: DataFrame) -> DataFrame:
    """Keep all versions of the restricted articles, so that a takedown comes with its lifting."""
    restricted = versions.where(may_restrict()).select("article_id")
    return versions.join(restricted, "article_id", "left_semi")
