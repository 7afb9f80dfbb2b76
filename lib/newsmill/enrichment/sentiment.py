from pyspark.sql import DataFrame

from newsmill.pipeline.job import NothingToDo, job
from newsmill.warehouse.schemas import (
    SENTIMENT,
    Model,
)


@job(Model("lexicon"), trains=True)
def lexicon(thesaurus: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")


@job(SENTIMENT)
def sentiment(articles: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")
