"""Words, phrases and filters, on an index that is made without Spark."""

import math
import sqlite3
from datetime import UTC, datetime

import numpy as np
import pytest

from newsmill.models.analysis import indexing
from newsmill.models.analysis.cards import Card
from newsmill.models.analysis.search import Index, Query
from newsmill.models.analysis.search_terms import Stems

NOW = datetime(2025, 3, 10, tzinfo=UTC)


def change(name, body, headline="", language="en", day=1, **card):
    own = Card(article_id=name, published_at=day and NOW.replace(day=day), **card)
    return indexing.change_of(own, {"headline": headline, "body": body}, Stems(language))


def hits(changes, query, length=10):
    connection = sqlite3.connect(":memory:")
    indexing.update(connection, changes)
    return Index(connection).search(query, length, lambda name: name != "copy 0")


def found(changes, *query, length=10, **filters):
    return [card.article_id for card, _ in hits(changes, Query(*query, **filters), length)]


def test_the_score_is_bm25_with_the_headline_counted_four_times():
    changes = [change("body", "ferry ferry runs"), change("head", "it runs", "ferry")]
    changes += [change(f"other {n}", "one two three four five") for n in range(3)]
    # Each article has one more term, for its language.
    idf, norm = math.log(3.5 / 2.5), 1.2 * (0.25 + 0.75 * 4 / 5.2)
    assert [(card.article_id, score) for card, score in hits(changes, Query("ferry"))] == [
        ("head", pytest.approx(idf * 4 * 2.2 / (4 + norm))),
        ("body", pytest.approx(idf * 2 * 2.2 / (2 + norm))),
    ]


@pytest.mark.parametrize("quoted", ['"red cross"', "„red cross“", "red-cross", '"Red Cross'])
def test_all_words_must_occur_and_a_phrase_in_order(quoted):
    changes = [change("aid", "the Red Cross"), change("sign", "cross on red"), change("r", "red")]
    assert sorted(found(changes, "red cross")) == ["aid", "sign"]
    assert found(changes, quoted) == ["aid"]


@pytest.mark.parametrize(
    ("language", "text", "query"),
    [
        ("en", "The bridges closed", "closing BRIDGE"),
        ("en", "the mayor’s plan", '"mayor plan"'),
        ("en", "U.S. exports", "us"),
        ("en", "a café in Łódź", "cafe lodz"),
        ("de", "Die Häuser an der Straße", "haus strasse"),
        ("de", "Köln", "Ko\u0308ln"),
        ("el", "Αθήνα", "ΑΘΗΝΑ"),
        ("zh", "北京大学开学", "大学"),
        ("", "undetected words", "words"),
    ],
)
def test_endings_accents_and_case_do_not_matter(language, text, query):
    changes = [change("it", text, language=language), change("other", "nichts", language="de")]
    assert found(changes, query) == ["it"]


def test_an_article_is_matched_by_the_stems_of_its_own_language():
    changes = [change("en", "kind words"), change("de", "ein Kind", language="de")]
    assert found(changes, "Kinder") == ["de"]


def test_no_query_is_syntax():
    changes = [change("it", "not near or and body"), change("de", "nichts", language="de")]
    for text in ["NOT", "NEAR(or and)", "body: not", "-not*", "^and", "{body}", "or'; --"]:
        assert found(changes, text) == ["it"], text
    pieces = [*"\"'()*:^-+{}_,\\\0\ud800\u0301\u200b ", "AND", "NEAR", "x"]
    for seed in range(300):
        text = "".join(pieces[n] for n in np.random.default_rng(seed).integers(len(pieces), size=6))
        assert found(changes, text, {"entity": text}) == []
    assert found(changes, "?!") == []


def test_filters_take_codes_names_and_labels_in_any_case_and_list_the_newest_first():
    changes = [
        change("old", "x", day=1, entities=["New York"], topic="medtop:15", topic_name="Sport"),
        change("new", "x", day=5, entities=["New York"], categories=["dpacat:sport"]),
        change("undated", "x", day=None, subjects=["medtop:15"], entities=["York"]),
    ]
    assert found(changes, labels={"entity": "new_york"}) == ["new", "old"]
    assert found(changes, "x", {"topic": "SPORT"}) == ["new", "old"]
    assert found(changes, labels={"topic": "medtop:15"}) == ["old", "undated"]
    assert found(changes, labels={"topic": "medtop:15", "entity": "York"}) == ["undated"]
    assert found(changes, "x", since=NOW.replace(day=5)) == ["new"]
    assert found(changes, until=NOW.replace(day=5)) == ["old"]


def test_copies_and_embargoed_articles_take_no_places():
    changes = [change(f"copy {n}", "x", day=9 - n, canonical_id="copy 0") for n in range(1, 5)]
    changes += [change("copy 0", "x", day=9), change("freed", "x")]
    assert found(changes, "x", length=2) == ["copy 1", "freed"]


def test_no_version_of_a_withdrawn_article_stays_in_the_file(tmp_path):
    connection = sqlite3.connect(tmp_path / "index")
    others = [change(f"other {n}", f"word{n} " * 20) for n in range(300)]
    corrected = change("it", "quokka", headline="quokka")
    for changes in [[change("it", "zebra"), *others], [corrected], [corrected | {"card": None}]]:
        indexing.update(connection, changes)
        connection.commit()
    assert not any(word in (tmp_path / "index").read_bytes() for word in (b"ebra", b"uokka"))
