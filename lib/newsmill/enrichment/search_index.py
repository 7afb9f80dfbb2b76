from pyspark.sql import DataFrame

from newsmill.pipeline.job import NothingToDo, job
from newsmill.warehouse.schemas import (
    SEARCH_INDEX,
)


@job(SEARCH_INDEX)
def search_index(articles: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")
