import pytest

from newsmill.models.text import languages
from newsmill.models.text.words import VocabularySettings, WordSplitter


@pytest.mark.parametrize(
    ("text", "code", "word"),
    [
        ("Die Brücken über den Fluss bleiben wegen des Hochwassers gesperrt", "de", "bruck"),
        ("The bridges over the river\x03 will stay closed during the flood", "en", "bridg"),
        ("由于洪水，河上的大桥今天继续关闭，市民需要绕行", "zh", "大桥"),
    ],
)
def test_a_sentence_gets_its_language_and_with_it_usable_words(text, code, word):
    assert languages.detect([text]) == code
    words = WordSplitter(VocabularySettings()).words({"body": text, "language": code})
    assert word in words
    assert not words & {"die", "the"}


@pytest.mark.parametrize("text", ["", "Papst tot", "Real Madrid 3:1", "12.5 13.5 " * 30])
def test_too_little_text_has_no_language(text):
    assert languages.detect([text]) is None


@pytest.mark.parametrize(
    ("given", "code"),
    {
        **dict.fromkeys(["DE", " ger", "deu", "German", "Deutsch"], "de"),
        "en_gb": "en-GB",
        "en-UK": "en-GB",
        "zh-hant": "zh-Hant",
        "iw": "he",
        "nb": "nb",
        **dict.fromkeys([None, "", "und", "mul", "unknown", "n/a", "1", "x-default", "xx"]),
    }.items(),
)
def test_a_given_language_gets_its_standard_code(given, code):
    assert languages.standard(given) == code
