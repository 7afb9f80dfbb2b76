from pyspark.sql import DataFrame

from newsmill.pipeline.job import NothingToDo, job
from newsmill.warehouse.schemas import (
    STORIES,
    Model,
)


@job(Model("story_centres"), trains=True)
def story_centres(articles: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")


@job(STORIES)
def stories(articles: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")
