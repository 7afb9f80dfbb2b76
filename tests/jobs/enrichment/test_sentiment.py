import json

import pytest

from newsmill.errors import InputError
from newsmill.inputs.files import sources
from newsmill.inputs.ingest import thesauri
from newsmill.jobs.enrichment.sentiment import lexicon, sentiment
from newsmill.models.analysis.lexicon import LexiconSettings
from newsmill.models.text.words import VocabularySettings
from newsmill.pipeline.job import NothingToDo
from newsmill.warehouse.schemas import ARTICLES, THESAURUS

ENTRY = {"word": "good", "lang_code": "en", "pos": "adj", "synonyms": [{"word": "fine"}]}


@pytest.fixture
def read(spark, context, tmp_path):
    def read(*texts):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.txt").write_text(text, "utf-8")
        return thesauri.read(sources.find(f"{tmp_path}/*.txt"), spark, context.staging)

    return read


def test_thesauri_give_articles_a_tone_where_their_language_has_poles(read, frame, context):
    thesaurus = read("# OpenThesaurus\ngut;prächtig\nschlecht;lausig\n", json.dumps(ENTRY))
    words = lexicon(thesaurus, LexiconSettings(), context)
    assert "'en' get no sentiment" in context.notes[0]
    rows = [
        {"article_id": "glad", "language": "de", "body": "Ein prächtiger Tag, gar nicht lausig."},
        {"article_id": "sad", "language": "de", "headline": "Lausige Zahlen"},
        {"article_id": "plain", "language": "de", "body": "Es regnet."},
        {"article_id": "english", "body": "A fine day."},
        {"article_id": "canceled", "language": "de", "status": "canceled"},
    ]
    tones = sentiment(frame(ARTICLES, rows), words, VocabularySettings(), context).collect()
    assert set(map(tuple, tones)) == {("glad", 1, 2), ("sad", -1, 1), ("plain", 0, 0)}


def test_the_lexicon_is_off_without_poles(frame, context):
    row = {"language": "fr", "word": "bon", "related": "doux", "relation": "synonym"}
    with pytest.raises(NothingToDo, match=r"lexicon\.poles"):
        lexicon(frame(THESAURUS, [row]), LexiconSettings(), context)


@pytest.mark.parametrize(
    ("text", "message"),
    [(json.dumps(ENTRY) + "\n{", "line 2"), (json.dumps(ENTRY | {"pos": "noun"}), "no adjectives")],
    ids=["damaged", "nouns"],
)
def test_a_fault_on_an_executor_is_an_input_error(read, text, message):
    with pytest.raises(InputError, match=rf"0\.txt: .*{message}"):
        read(text)
