import pyarrow as pa
import pytest

from newsmill.models.analysis.tone import ToneScorer

WORDS = {
    "en": {"good": 1.0, "poor": -0.5, "right": 0.5, "frank": 0.5},
    "de": {"gut": 1.0, "gute": 1.0, "ernst": -0.5, "übel": -0.5},
}
ROWS = [
    {"language": language, "word": word, "polarity": polarity}
    for language, own in WORDS.items()
    for word, polarity in own.items()
]
SCORER = ToneScorer(pa.Table.from_pylist(ROWS), "en")


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "It is not a very good year", [-1]),
        ("en", "It isn’t good", [-1]),
        ("en", "It was not\ngood", [-1]),
        ("en", "It did not rain. A good year", [1]),
        ("en", "It is not poor but good", [0.5, 1]),
        ("en", "It is not only good", [1]),
        ("en", "It is at least good", [1]),
        ("en", "No one who saw the play called it good", [1]),
        ("en", "Poor sales hit Standard and Poor", [-0.5]),
        ("en", "Frank said so", []),
        ("en", "They have the right to the right answer", [0.5]),
        ("en", "A POOR YEAR", [-0.5]),
        ("en", "A right-wing party", []),
        ("de-AT", "Das ist keine gute Idee", [-1]),
        ("de", "Gute Zahlen für das Gut", [1]),
        ("de", "Ernst ist er. Übel gibt es viele", []),
        ("de", "Es kamen gut 300 Gäste und gut zwei Drittel blieben", []),
        ("de", "Das ist nicht u\u0308bel", [0.5]),
    ],
)
def test_adjectives_count_as_their_clause_uses_them(language, text, expected):
    scored = SCORER.scored_words({"language": language, "body": text})
    assert [polarity for _, polarity in scored] == expected


def test_the_tone_is_the_mean_over_every_field():
    article = {"headline": "A good year, or not", "description": "good", "body": "A poor one"}
    assert SCORER.tone(article) == (0.5, 3)


def test_plain_text_is_neutral_and_what_cannot_be_read_has_no_tone():
    assert SCORER.tone({"body": "It rained"}) == (0, 0)
    assert SCORER.tone({"body": " "}) is None
    assert SCORER.tone({"body": "good", "language": "fr"}) is None
