from pyspark.sql import DataFrame

from newsmill.pipeline.job import NothingToDo, job
from newsmill.warehouse.schemas import (
    ARTICLE_SUMMARIES,
)


@job(ARTICLE_SUMMARIES)
def article_summaries(articles: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")
