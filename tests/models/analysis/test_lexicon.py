import pytest
from pydantic import ValidationError

from newsmill.models.analysis.inflection import forms
from newsmill.models.analysis.lexicon import DISCOUNT, LexiconSettings, polarities

SETTINGS = LexiconSettings()


def synonyms(*pairs):
    return [(*pair.split(), "synonym") for pair in pairs]


ENGLISH = synonyms("good fine", "fine numb", "bad poor", "poor grim")


def test_polarity_on_a_path_is_that_of_the_walk_solved_by_hand():
    links = synonyms("good fair", "fair plain", "plain poor", "poor bad")
    scores = polarities(links, "en", LexiconSettings(min_polarity=1e-4))
    # Nearness to "good" is the discounted mean of the neighbours. Solve from the far end.
    poor = 1
    plain = 2 * poor / DISCOUNT - DISCOUNT * poor
    fair = 2 * plain / DISCOUNT - poor
    assert scores["fair"] == pytest.approx((fair - poor) / (fair + poor), abs=1e-3)
    assert scores["poor"] == -scores["fair"]
    assert (scores["good"], scores["bad"], "plain" in scores) == (1, -1, False)


def test_an_antonym_takes_the_other_side_and_an_island_none():
    links = [*ENGLISH, ("fine", "coarse", "antonym"), *synonyms("annual yearly")]
    scores = polarities(links, "en", SETTINGS)
    assert scores["coarse"] < 0 < scores["fine"]
    assert "annual" not in scores
    assert polarities(reversed(links), "en", SETTINGS) == scores


def test_forms_are_scored_but_not_homographs_names_or_stop_words():
    extra = [("good", "better", "form"), ("number", None, "homograph")]
    scores = polarities(ENGLISH + extra + synonyms("good Swiss", "good very"), "en", SETTINGS)
    assert (scores["better"], scores["grimmest"]) == (1, scores["grim"])
    assert not {"number", "Swiss", "swiss", "very"} & set(scores)


def test_words_for_people_and_those_that_the_settings_name_are_neutral_in_every_form():
    links = ENGLISH + synonyms("bad black")
    scores = polarities(links, "en", LexiconSettings(neutral=["Grim"]))
    assert not {"black", "blacker", "grim", "grimmer"} & set(scores)


def test_a_language_needs_both_poles():
    assert polarities(synonyms("good fine"), "en", SETTINGS) == {}


def test_poles_are_added_to_the_defaults():
    settings = LexiconSettings(poles={"fr": [["Bon"], ["mauvais"]]})
    assert set(settings.poles) == {"de", "en", "fr"}
    assert polarities(synonyms("bon doux", "mauvais laid"), "fr", settings)["laid"] == -1


@pytest.mark.parametrize(
    "poles", [{"fr": [["a"], []]}, {"fr": [["a"], ["A"]]}, {"French": [["a"], ["b"]]}]
)
def test_unusable_poles_are_refused(poles):
    with pytest.raises(ValidationError):
        LexiconSettings(poles=poles)


@pytest.mark.parametrize(
    ("language", "word", "expected"),
    [
        ("de", "schlecht", "schlechte schlechtem schlechteren schlechtestes"),
        ("de", "gut", "guter besser besseres besten"),
        ("de", "übel", "üble übler übelsten"),
        ("de", "teuer", "teure teurer teuerste"),
        ("de", "böse", "bösen böseste"),
        ("de", "schwach", "schwache schwächer schwächsten"),
        ("en", "happy", "happier happiest"),
        ("en", "sad", "sadder saddest"),
        ("en", "safe", "safer safest"),
        ("en", "weak", "weaker weakest"),
    ],
)
def test_adjectives_are_inflected(language, word, expected):
    assert set(expected.split()) <= forms(word, language)


def test_a_long_english_adjective_has_no_comparative():
    assert forms("foreign", "en") == set()
