from pyspark.sql import DataFrame

from newsmill.pipeline.job import NothingToDo, job
from newsmill.warehouse.schemas import (
    TOPICS,
    Model,
)


@job(Model("topic_classifier"), trains=True)
def topic_classifier(articles: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")


@job(TOPICS)
def topics(articles: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")
