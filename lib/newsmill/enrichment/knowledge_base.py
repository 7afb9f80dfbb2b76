from pyspark.sql import DataFrame

from newsmill.pipeline.job import NothingToDo, job
from newsmill.warehouse.schemas import (
    KNOWLEDGE_BASE,
)


@job(KNOWLEDGE_BASE, trains=True)
def knowledge_base(wiki_pages: DataFrame) -> None:
    """Placeholder."""
    raise NothingToDo("not written yet")
