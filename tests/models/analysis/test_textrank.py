import math
import random
from itertools import combinations

import networkx
import pytest

from newsmill.models.analysis import textrank
from newsmill.models.analysis.textrank import (
    Summariser,
    SummarySettings,
    pagerank,
    ranking,
    similarities,
)

STORY = "Ships wait. Cranes stand idle. A storm closed the port, its ships and cranes. Storms pass."
TABLE = "Tolls\nCars 2.50 3.00\nLorries 7.00 8.50.\nFrom May"


def summary(count=1, **article):
    return Summariser(SummarySettings(sentences=count), "en").summary(article)


@pytest.mark.parametrize("seed", range(20))
def test_scores_and_ranking_are_those_of_networkx(seed):
    draw = random.Random(seed)
    bags = [set(draw.sample(range(60), draw.randrange(9))) for _ in range(1 + 2 * seed)]
    graph = networkx.empty_graph(len(bags))
    for (i, left), (j, right) in combinations(enumerate(bags), 2):
        if shared := len(left & right):
            graph.add_edge(i, j, weight=shared / math.log((1 + len(left)) * (1 + len(right))))
    expected = networkx.pagerank(graph, tol=1e-15, max_iter=1000)
    scores = pagerank(similarities(bags))
    assert scores == pytest.approx(list(expected.values()), abs=1e-12)
    assert ranking(scores) == sorted(expected, key=lambda place: -round(expected[place], 10))


def test_the_sentence_that_joins_the_others_wins():
    assert summary(body=STORY) == "A storm closed the port, its ships and cranes."


def test_several_sentences_keep_their_order():
    assert summary(9, body=STORY) == STORY


def test_of_equals_the_first_wins_and_repeats_do_not_vote():
    assert summary(body="Rain fell. Sun shone. Sun shone.") == "Rain fell."


def test_tables_headings_and_credits_are_no_summary():
    assert summary(5, body=f"{TABLE}\nTolls rise.\nBy our staff") == "Tolls rise."
    assert summary(body=TABLE, description="Tolls rise.") == "Tolls rise."
    assert summary(body=TABLE) is None
    assert summary(headline="Only a headline") is None


def test_a_long_sentence_needs_no_full_stop():
    text = "The harbour board closed the port on Monday after a night of storms"
    assert summary(description=text) == text


@pytest.mark.parametrize("piece", ["Ship {} sank. ", "{} 2 3\n", "word{} ", '"({}. ', "A. "])
def test_the_work_on_a_huge_text_is_bounded(piece):
    body = "".join(piece.format(number) for number in range(100_000))
    found, _ = Summariser(SummarySettings(), "de").candidates({"body": body})
    assert len(found) <= textrank.MAX_SENTENCES
    assert all(len(sentence) <= textrank.LONGEST_SENTENCE for sentence in found)
