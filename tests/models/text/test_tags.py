from newsmill.models.text.tags import is_same_language


def test_tags_match_across_regions_and_the_two_codes_of_bokmaal():
    assert is_same_language("de-AT", "de")
    assert is_same_language("no", "nb-NO")
    assert not is_same_language("nn", "nb")
    assert not is_same_language("en", "de")
