"""Each article's most central sentences."""

from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from newsmill.models.analysis.textrank import Summariser, SummarySettings
from newsmill.models.text.words import VocabularySettings
from newsmill.pipeline.frames import map_batches
from newsmill.pipeline.job import job
from newsmill.warehouse.schemas import ARTICLE_SUMMARIES


@job(ARTICLE_SUMMARIES, per_article=True, optional=True)
def article_summaries(
    articles: DataFrame, settings: SummarySettings, words: VocabularySettings
) -> DataFrame:
    """Summarise each article by the sentences that TextRank puts first."""

    def summarise(batch: pa.RecordBatch) -> dict[str, Any]:
        summariser = Summariser(settings, words.default_language)
        summaries = [summariser.summary(article) for article in batch.to_pylist()]
        return {"article_id": batch["article_id"], "summary": summaries}

    texts = articles.select("article_id", "language", "description", "body")
    return map_batches(texts, summarise, ARTICLE_SUMMARIES.schema).dropna(subset="summary")
