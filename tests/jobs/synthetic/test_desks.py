from collections import defaultdict
from datetime import datetime, timedelta
from statistics import mean, median

import pytest

from newsmill.errors import InputError
from newsmill.jobs.synthetic.desks import DeskSettings, desks
from newsmill.pipeline.frames import collect
from newsmill.settings import Settings
from newsmill.warehouse.schemas import ARTICLES


@pytest.fixture
def read(frame, context):
    """Give each desk's clicks. An article's `age` is in hours before the cutoff."""

    def run(articles, **settings):
        rows = [
            {
                "article_id": f"a{number:03}",
                "status": "usable",
                "published_at": context.cutoff - timedelta(hours=a["age"]) if "age" in a else None,
                **a,
            }
            for number, a in enumerate(articles)
        ]
        histories = defaultdict(list)
        clicks = desks(frame(ARTICLES, rows), DeskSettings(**settings), context)
        for click in collect(clicks).to_pylist():
            histories[click["user_id"]].append(click)
        return histories

    return run


def numbers(clicks):
    return [int(click["article_id"][1:]) for click in clicks]


def test_a_delay_spreads_the_same_reads_over_the_hours_after_each_release(read, context):
    articles = [{"age": 500 - n, "keywords": ["k"]} for n in range(100)] + [{"keywords": ["k"]}] * 5
    prompt, late = (read(articles, count=2, delay_hours=hours) for hours in (0, 4))
    for desk, clicks in late.items():
        assert numbers(clicks) == numbers(prompt[desk])
        hours = [
            (click["clicked_at"] - first["clicked_at"]) / timedelta(hours=1)
            for click, first in zip(clicks, prompt[desk], strict=True)
            if first["clicked_at"]
        ]
        assert 0 <= min(hours) < 0.5 < 3.5 < max(hours) < 4


def test_a_desk_reads_every_article_on_its_share_of_the_labels(read, context):
    articles = [{"age": 500 - n, "keywords": [f"k{n * n % 19}"]} for n in range(100)]
    histories = read(articles, count=12, shares={"keywords": 0.2})

    assert sorted(histories) == [f"synthetic-desk-{n:04}" for n in range(1, 13)]
    for clicks in histories.values():
        followed = {n * n % 19 for n in numbers(clicks)}
        assert len(followed) == 2  # Of the ten squares modulo 19.
        assert numbers(clicks) == [n for n in range(100) if n * n % 19 in followed]
    lengths = [len(clicks) for clicks in histories.values()]
    reported = [context.counters[f"history_{name}"] for name in ("least", "median", "mean", "most")]
    assert reported == [min(lengths), median(lengths), round(mean(lengths), 1), max(lengths)]
    assert "synthetic" in context.notes[0]
    assert "no evidence of quality" in context.notes[0]


def test_a_desk_reads_only_what_it_could_have_and_not_the_last_day(read, context):
    def ago(hours):
        return context.cutoff - timedelta(hours=hours)

    articles = [
        {"age": 90, "embargoed_until": ago(40)},
        {"age": 80},
        {"age": 70, "status": "canceled"},
        {"age": 60, "status": "withheld"},
        {"age": 50, "embargoed_until": ago(-1)},
        {"age": 45, "embargoed_until": ago(3)},
        {"age": 24},
    ]
    (clicks,) = read([{**a, "categories": ["sport"]} for a in articles], count=1).values()

    found = [(click["article_id"], click["clicked_at"], click["position"]) for click in clicks]
    assert found == [("a001", ago(80), None), ("a000", ago(40), None)]


def test_an_undated_corpus_gives_undated_history_and_leaves_a_fifth_unread(read):
    histories = read([{"categories": [f"c{n % 2}"]} for n in range(50)], count=10)

    for clicks in histories.values():
        assert [click["position"] for click in clicks] == list(range(len(clicks)))
        assert {click["clicked_at"] for click in clicks} == {None}
    assert len({n for clicks in histories.values() for n in numbers(clicks)}) == 40


def test_undated_articles_come_before_dated_ones(read):
    (clicks,) = read([{"genres": ["g"], "age": 30}, {"genres": ["g"]}], count=1).values()

    assert numbers(clicks) == [1, 0]
    assert clicks[0]["position"] == 0
    assert isinstance(clicks[1]["clicked_at"], datetime)


def test_a_corpus_of_less_than_a_day_keeps_its_newest_fifth_unread(read):
    (clicks,) = read([{"age": 10 - n, "categories": ["c"]} for n in range(10)], count=1).values()

    assert numbers(clicks) == list(range(8))


def test_every_desk_has_a_history_when_most_labels_are_on_unread_articles(read):
    articles = [{"age": 48 if n == 0 else 2, "keywords": [f"k{n}", None]} for n in range(30)]

    assert [numbers(clicks) for clicks in read(articles, count=5).values()] == [[0]] * 5


def test_noise_swaps_articles_for_random_ones(read):
    articles = [{"age": 900 - n, "keywords": [f"k{n % 10}"]} for n in range(800)]
    shares_on_label = []
    for clicks in read(articles, count=20, noise=0.25).values():
        labels = [n % 10 for n in numbers(clicks)]
        assert len(set(numbers(clicks))) == 80
        shares_on_label.append(max(map(labels.count, range(10))) / 80)

    assert mean(shares_on_label) == pytest.approx(0.75, abs=0.04)


def test_histories_do_not_depend_on_the_order_of_rows_or_on_the_tasks(read, monkeypatch):
    articles = [{"article_id": f"a{n}", "categories": [f"c{n % 7}"]} for n in range(40)]
    first = read(articles, count=4, noise=0.2)
    monkeypatch.setattr("newsmill.jobs.synthetic.desks.PAIRS_PER_TASK", 50)

    assert read(articles[::-1], count=4, noise=0.2) == first


def test_a_corpus_without_labels_is_refused(read):
    with pytest.raises(InputError, match="no usable article has any labels"):
        read([{"age": 50, "keywords": []}], count=1)


def test_a_share_must_name_a_label_field():
    with pytest.raises(InputError, match="headline is no label field"):
        Settings([DeskSettings]).assign("desks.shares.headline=0.5")
