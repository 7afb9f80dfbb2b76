from newsmill.jobs.enrichment.summaries import article_summaries
from newsmill.models.analysis.textrank import SummarySettings
from newsmill.models.text.words import VocabularySettings
from newsmill.warehouse.schemas import ARTICLES


def test_articles_with_prose_are_summarised_in_their_language(frame):
    rows = [
        {"article_id": "de", "body": "Bonn (dpa) - Das Fest ist am 3. Oktober. Es regnet."},
        {"article_id": "en", "language": "en-GB", "body": "Ships wait. A ship met ice. Ice melts."},
        {"article_id": "canceled", "status": "canceled"},
    ]
    words = VocabularySettings(default_language="de")
    assert dict(article_summaries(frame(ARTICLES, rows), SummarySettings(), words).collect()) == {
        "de": "Das Fest ist am 3. Oktober.",
        "en": "A ship met ice.",
    }
