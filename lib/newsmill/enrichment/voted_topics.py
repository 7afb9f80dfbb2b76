from pyspark.sql import DataFrame

from newsmill.pipeline.job import NothingToDo, job
from newsmill.warehouse.schemas import (
    VOTED_TOPICS,
    Model,
)


@job(Model("topic_entities"), trains=True)
def topic_entities(topic_tree: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")


@job(VOTED_TOPICS)
def voted_topics(entities: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")
