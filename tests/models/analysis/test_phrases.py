import pytest

from newsmill.models.analysis.phrases import WORD, phrase, phrases


def keys(text):
    return set(phrases(WORD.findall(text)).keys.tolist())


@pytest.mark.parametrize(
    ("anchor", "text"),
    [
        ("New York", "In NEW-YORK's port"),
        ("Große Straße", "die GROSSE STRASSE"),
        ("Café", "ein Cafe\u0301"),
        ("Bundestag", "im Bundes\u00adtag"),
        ("東京", "彼は東京に行く"),
        ("भारत", "यह भारत है"),
    ],
)
def test_an_anchor_is_found_however_it_is_set(anchor, text):
    assert phrase(anchor)[0] in keys(text)


@pytest.mark.parametrize("text", ["York New", "New\nYork", "New Yorker", "Renew York"])
def test_an_anchor_is_whole_words_in_order_and_on_one_line(text):
    assert phrase("New York")[0] not in keys(text)


@pytest.mark.parametrize("text", ["", "1999", "a", "?!", "one word " * 5])
def test_numbers_letters_and_sentences_are_no_anchors(text):
    assert phrase(text) is None
