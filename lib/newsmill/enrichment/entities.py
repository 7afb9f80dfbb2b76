from pyspark.sql import DataFrame

from newsmill.pipeline.job import NothingToDo, job
from newsmill.warehouse.databases import Shards
from newsmill.warehouse.schemas import (
    ENTITIES,
    RELEVANCE,
)


@job(ENTITIES)
def entities(articles: DataFrame, knowledge_base: Shards) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")


@job(RELEVANCE)
def relevance(entities: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")
