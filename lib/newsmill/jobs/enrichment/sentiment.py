"""The polarity of a thesaurus's adjectives, and of each article."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.models.analysis.lexicon import LexiconSettings, polarities
from newsmill.models.analysis.tone import ToneScorer
from newsmill.models.text.words import TEXT_FIELDS, VocabularySettings
from newsmill.pipeline.frames import collect, map_batches
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.warehouse.schemas import REAL, SENTIMENT, TEXT, Table, columns

# A row for each form of an adjective that is not neutral.
LEXICON = Table("lexicon", columns(language=TEXT, word=TEXT, polarity=REAL))


@job(LEXICON, trains=True, optional=True)
def lexicon(thesaurus: DataFrame, settings: LexiconSettings, context: Context) -> pa.Table:
    """Give adjectives a polarity, by their distances to two poles in the graph of synonyms."""
    # Wiktionary has thousands of languages, but the adjectives of a few fit in the driver.
    links = collect(thesaurus.where(F.col("language").isin(*settings.poles)))
    rows, unplaced = [], []
    for language in sorted(pc.unique(links["language"]).to_pylist()):
        own = links.filter(pc.equal(links["language"], language))
        triples = zip(
            *own.select(["word", "related", "relation"]).to_pydict().values(), strict=True
        )
        scores = polarities(triples, language, settings)
        rows += [{"language": language, "word": w, "polarity": p} for w, p in scores.items()]
        context.counters[f"words_{language}"] = len(scores)
        if not scores:
            unplaced.append(language)
    if not rows:
        raise NothingToDo("the thesaurus has no language with a word at each of lexicon.poles")
    context.notes += [
        f"Articles in '{language}' get no sentiment: the thesaurus lacks one of its lexicon.poles."
        for language in unplaced
    ]
    return pa.Table.from_pylist(rows, LEXICON.schema)


@job(SENTIMENT, per_article=True, optional=True)
def sentiment(
    articles: DataFrame, lexicon: pa.Table, words: VocabularySettings, context: Context
) -> DataFrame:
    """Give each article the mean polarity of its adjectives."""
    shared = context.broadcast(ToneScorer(lexicon, words.default_language))

    def score(batch: pa.RecordBatch) -> dict[str, Any]:
        tones = [shared.value.tone(article) for article in batch.to_pylist()]
        return {
            "article_id": batch["article_id"],
            "polarity": [tone and tone.polarity for tone in tones],
            "words": [tone and tone.words for tone in tones],
        }

    texts = articles.select("article_id", "language", *TEXT_FIELDS)
    return map_batches(texts, score, SENTIMENT.schema).dropna(subset="polarity")
