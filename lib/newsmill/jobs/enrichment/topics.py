"""Each article's predicted topic: learned from the editors' labels, or else voted for."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.models.analysis.topic_classifier import Classifier, Inputs
from newsmill.models.analysis.topic_tree import TopicSettings, TopicTree, as_columns
from newsmill.models.inference.autoencoder import Encoder
from newsmill.models.text.words import VocabularySettings
from newsmill.pipeline.frames import collect, map_batches
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.pipeline.window import WindowSettings, newest_articles
from newsmill.plurals import counted
from newsmill.warehouse.columns import flatten, thinned, to_matrix
from newsmill.warehouse.schemas import TOPICS, Arrays, Model

TOPIC_CLASSIFIER = Model("topic_classifier")
LEAST_EXAMPLES = 5
MOST_TOPICS = 200
LACKS = {
    "classifier": "no topic classifier",
    "vote": "no vote by --wikipedia and --topic-tree",
}


@job(
    TOPIC_CLASSIFIER,
    trains=True,
    optional=True,
    when=lambda settings: settings[TopicSettings].method != "vote",
)
def topic_classifier(
    articles: DataFrame,
    article_words: DataFrame,
    article_vectors: DataFrame,
    vocabulary: pa.Table,
    autoencoder: Arrays | None,
    topic_tree: pa.Table | None,
    settings: TopicSettings,
    newsroom: VocabularySettings,
    window: WindowSettings,
    context: Context,
) -> Arrays:
    """Learn the editors' media topics or categories from articles' vectors and words."""
    # With an autoencoder, `_without_labels` recomputes the vectors, so they aren't joined here.
    # An article that `--article-vectors` lacks is judged by its words alone.
    with_vectors = article_words.join(article_vectors, "article_id", "left")
    known = article_words if autoencoder else with_vectors
    sample = _sample(newest_articles(articles, window), known, settings.examples, context.seed)
    tree = TopicTree(topic_tree) if topic_tree else None
    field, labels = _labels(sample, tree, settings.level)
    uses = Counter(label for own in labels for label in own)
    language = newsroom.default_language
    names = {topic: tree.name(topic, language) if tree else topic for topic in sorted(uses)}
    examples = sample.filter([bool(own) for own in labels])
    nouns = ("category", "categories") if field == "categories" else ("media topic",)
    context.counters |= {
        "examples": len(examples),
        "topics": len(names),
        "drawn articles without a usable label": len(sample) - len(examples),
        "summary": f"{counted(len(names), *nouns)} from {counted(len(examples), 'article')}",
    }
    inputs = _without_labels(examples, vocabulary, autoencoder)
    return vars(Classifier.fit(inputs, [own for own in labels if own], names, len(vocabulary)))


@job(TOPICS, per_article=True, optional=True)
def topics(
    article_words: DataFrame | None,
    article_vectors: DataFrame | None,
    topic_classifier: Arrays | None,
    voted_topics: DataFrame | None,
    settings: TopicSettings,
    context: Context,
) -> DataFrame:
    """Predict each article's topic, by the classifier or by the vote of its entities."""
    if topic_classifier is None or article_words is None or article_vectors is None:
        if voted_topics is None or settings.method == "classifier":
            lacks = (what for by, what in LACKS.items() if settings.method in (by, "auto"))
            raise NothingToDo(", and ".join(lacks))
        return voted_topics
    classifier = context.broadcast(Classifier(**topic_classifier))

    def predict(batch: pa.RecordBatch) -> dict[str, Any]:
        words, offsets = flatten(batch["words"])
        width = len(classifier.value.vector_weights)
        inputs = Inputs(to_matrix(batch["vector"], width)[:, :width], words.to_numpy(), offsets)
        return as_columns(batch["article_id"].to_pylist(), classifier.value.predict(inputs))

    with_vectors = article_words.join(article_vectors, "article_id", "left")
    return map_batches(with_vectors, predict, TOPICS.schema)


def _sample(articles: DataFrame, known: DataFrame, size: int, seed: int) -> pa.Table:
    """Draw labelled articles, the same ones in the same order under any partitioning."""
    is_labelled = F.concat_ws("", "media_topics", "categories").rlike(r"\S")
    labelled = articles.where(is_labelled).select("article_id", "media_topics", "categories")
    lot = F.xxhash64("article_id", F.lit(seed))
    drawn = labelled.join(known, "article_id", "inner").orderBy(lot, "article_id").limit(size)
    return collect(drawn)


def _labels(sample: pa.Table, tree: TopicTree | None, level: int) -> tuple[str, list[set[str]]]:
    """Choose the field to learn, and return it with each article's frequent enough topics."""

    def topic(field: str, entry: str) -> str | None:
        return tree.at_level(entry, level) if tree and field == "media_topics" else entry

    # Without the tree, media topics are a thousand codes that have no names.
    fields = ("media_topics", "categories") if tree else ("categories", "media_topics")
    choices = []
    for field in fields:
        entries = (filter(str.strip, filter(None, own or ())) for own in sample[field].to_pylist())
        labels = [set(filter(None, (topic(field, entry) for entry in own))) for own in entries]
        uses = Counter(sorted(label for own in labels for label in own))
        common = {label for label, n in uses.most_common(MOST_TOPICS) if n >= LEAST_EXAMPLES}
        labels = [own & common for own in labels]
        if len({frozenset(own) for own in labels if own}) > 1:
            choices.append((field, labels))
    if not choices:
        raise NothingToDo(f"no two media topics or categories have {LEAST_EXAMPLES} articles each")
    # Keep the preferred field only if it labels at least half as many articles as the other.
    sizes = [sum(map(bool, labels)) for _, labels in choices]
    return choices[0] if 2 * sizes[0] >= sizes[-1] else choices[-1]


def _without_labels(examples: pa.Table, vocabulary: pa.Table, autoencoder: Arrays | None) -> Inputs:
    """Return the examples' features without their labels, which would leak the target."""
    # A label is written `field:entry`, and no word holds a colon.
    labels = vocabulary.filter(pc.match_substring(vocabulary["word"], ":"))["word_index"]
    entries, offsets = flatten(examples["words"])
    is_word = ~np.isin(entries.to_numpy(), labels.to_numpy())
    words, offsets = entries.to_numpy()[is_word], thinned(offsets, is_word)
    if autoencoder:
        return Inputs(Encoder(**autoencoder).encode(words, offsets), words, offsets)
    return Inputs(to_matrix(examples["vector"]), words, offsets)
