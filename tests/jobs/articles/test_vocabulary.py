from datetime import UTC, datetime

import pyarrow as pa
import pytest

from newsmill.jobs.articles.vocabulary import MetadataSettings, article_words, vocabulary
from newsmill.models.text.words import VocabularySettings
from newsmill.pipeline.job import NothingToDo
from newsmill.pipeline.window import WindowSettings
from newsmill.warehouse.schemas import ARTICLES, VOCABULARY

METADATA, WINDOW = MetadataSettings(), WindowSettings()
ROWS = [
    {"article_id": "a", "headline": "Port port port", "description": "The ships", "body": "Storm"},
    {"article_id": "b", "headline": "A ship in a storm", "body": "Zinc"},
    {"article_id": "c", "body": "Ship of coal"},
    {"article_id": "unknown", "headline": "Zebra"},
    {"article_id": "blank", "headline": " ", "body": "\n"},
    {"article_id": "canceled", "status": "canceled"},
]
COMMONEST = [
    {"word": "ship", "word_index": 0, "articles": 3},
    {"word": "storm", "word_index": 1, "articles": 2},
    {"word": "coal", "word_index": 2, "articles": 1},
]


def test_words_are_ranked_by_their_articles_and_then_by_spelling(frame):
    articles = frame(ARTICLES, ROWS).repartition(2)
    assert (
        vocabulary(articles, VocabularySettings(size=3), METADATA, WINDOW).to_pylist() == COMMONEST
    )


def test_only_the_newest_articles_and_the_undated_choose_the_words(frame):
    days = {"zinc": 1, "coal": 2, "ship": 3, "port": None}
    rows = [
        {
            "article_id": word,
            "body": word,
            "published_at": day and datetime(2025, 3, day, tzinfo=UTC),
        }
        for word, day in days.items()
    ]
    window = WindowSettings(articles=2)
    known = vocabulary(frame(ARTICLES, rows), VocabularySettings(), METADATA, window)
    assert known["word"].to_pylist() == ["coal", "port", "ship"]


def test_every_article_with_text_gets_its_known_words_in_order(frame, context):
    known = pa.Table.from_pylist(COMMONEST, VOCABULARY.schema)
    rows = article_words(frame(ARTICLES, ROWS), known, VocabularySettings(), METADATA, context)
    assert dict(rows.collect()) == {"a": [0, 1], "b": [0, 1], "c": [0, 2], "unknown": []}


def test_the_job_is_off_when_no_article_has_words(frame):
    articles = frame(ARTICLES, [*ROWS[-2:], {"article_id": "number", "headline": "42"}])
    with pytest.raises(NothingToDo, match="no article has text"):
        vocabulary(articles, VocabularySettings(), METADATA, WINDOW)


def test_a_required_field_that_no_article_has_is_named(frame):
    window = WindowSettings(required=("subjects",))
    with pytest.raises(NothingToDo, match=r"text and subjects, as training_window\.required"):
        vocabulary(frame(ARTICLES, ROWS), VocabularySettings(), METADATA, window)


def test_the_commonest_shared_labels_of_the_chosen_fields_follow_the_words(frame, context):
    rows = [
        {"article_id": "a", "body": "ship", "categories": ["ship", "ship"], "genres": ["brief"]},
        {"article_id": "b", "body": "ship", "categories": ["ship"], "keywords": ["ship", "own"]},
        {"article_id": "c", "body": "zinc", "categories": ["ship", " "], "keywords": ["ship"]},
        {"article_id": "bare", "body": "ship", "categories": [" ", None], "genres": ["brief"]},
        {"article_id": "canceled", "keywords": ["own"]},
    ]
    articles, words = frame(ARTICLES, rows), VocabularySettings(size=1)
    both = MetadataSettings(label_fields=["categories", "keywords"])
    known = vocabulary(articles, words, both, WINDOW)
    assert known.to_pydict() == {
        "word": ["ship", "categories:ship", "keywords:ship"],
        "word_index": [0, 1, 2],
        "articles": [3, 3, 2],
    }
    bags = article_words(articles, known, words, both, context).collect()
    assert dict(bags) == {"a": [0, 1], "b": [0, 1, 2], "c": [1, 2], "bare": [0]}
    assert vocabulary(articles, words, both.model_copy(update={"size": 1}), WINDOW) == known[:2]
    assert vocabulary(articles, words, MetadataSettings(label_fields=[]), WINDOW) == known[:1]
