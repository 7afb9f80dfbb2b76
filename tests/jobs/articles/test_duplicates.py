from datetime import UTC, datetime

import pytest

from newsmill.jobs.articles.duplicates import (
    MAX_BUCKET,
    DuplicateSettings,
    _buckets,
    _candidates,
    _shared_keys,
    article_signatures,
    duplicates,
)
from newsmill.warehouse.schemas import ARTICLES


def text(stem, start, stop):
    return " ".join(f"{stem}{n}" for n in range(start, stop))


def article(name, body, day=None, **more):
    published_at = day and datetime(2025, 3, day, tzinfo=UTC)
    return {"article_id": name, "body": body, "published_at": published_at, **more}


def grouped(articles, context):
    signed = context.cache(article_signatures(articles, DuplicateSettings(), context))
    return duplicates(articles, signed, DuplicateSettings(), context)


def compared(articles, context):
    signed = context.cache(article_signatures(articles, DuplicateSettings(), context))
    return _candidates(_buckets(signed, _shared_keys(signed))).count()


def test_groups_form_under_the_earliest_article_and_never_chain(frame, context):
    rows = [
        # Each has 100 shingles. A shift of 8 words shares 92 of 108; one of 16 shares 84 of 116.
        article("first", text("w", 0, 104), 1),
        article("edited", text("w", 8, 112).upper(), 2),
        article("drifted", text("w", 16, 120), 3),
        article("a-undated", text("w", 0, 104)),
        *(article(f"flash{n}", None, headline=f"Goal {n}") for n in range(10)),
        article("flash-again", None, 1, headline="GOAL 3!"),
        *(article(f"market{n}", f"Gold closed at {n} dollars, up {n} on the day") for n in (1, 2)),
        *(article(f"teaser{n}", "", headline="Live", description=text(n, 0, 9)) for n in "xy"),
        *(article(f"empty{n}", body) for n, body in enumerate([None, None, "...", "!"])),
    ]
    table = grouped(frame(ARTICLES, rows).repartition(2), context)
    assert {name: tuple(rest) for name, *rest in map(dict.values, table.to_pylist())} == {
        "first": ("first", 1),
        "edited": ("first", pytest.approx(92 / 108)),
        "a-undated": ("first", 1),
        "flash-again": ("flash-again", 1),
        "flash3": ("flash-again", 1),
    }


def test_a_shared_footer_neither_merges_articles_nor_hides_copies(frame, context):
    footer = text("footer", 0, 40)
    rows = [article(f"a{n}", f"{text(f's{n}x', 0, 10)} {footer}", 1) for n in range(600)]
    rows += [article(f"copy{n}", rows[599]["body"], 2) for n in range(3 * MAX_BUCKET)]
    articles = frame(ARTICLES, rows)
    table = grouped(articles, context)
    assert table["canonical_id"].to_pylist() == ["a599"] * (3 * MAX_BUCKET + 1)
    # Without the cap, four in five of the 198,135 pairs would share a band.
    assert compared(articles, context) < 40_000


def test_a_corpus_without_text_has_no_duplicates(frame, context):
    articles = frame(ARTICLES, [article("a", None), article("b", None)])
    assert grouped(articles, context).num_rows == 0


def test_thousands_of_briefs_under_a_long_footer_stay_apart(frame, context):
    # Any two share 196 of 216 shingles, well over the threshold.
    footer = text("footer", 0, 200)
    rows = [
        article(f"a{n}", f"{text(f's{n}x', 0, 8)} {footer}", 1, headline=f"Brief{n} news{n}")
        for n in range(5000)
    ]
    rows.append(rows[4999] | {"article_id": "copy", "body": rows[4999]["body"] + " Ends"})
    articles = frame(ARTICLES, rows)
    table = grouped(articles, context)
    assert sorted(table["article_id"].to_pylist()) == ["a4999", "copy"]
    assert compared(articles, context) < 5000


def test_a_short_recurring_item_is_new_each_time_but_a_long_text_is_not(frame, context):
    rows = [
        article(f"photos{day}", None, day, headline="Photos of the Day") for day in range(1, 29)
    ]
    resent_at = datetime(2025, 3, 25, 11, tzinfo=UTC)
    rows.append(article("resent", None, headline="Photos of the day", published_at=resent_at))
    rows += [article(f"blurb{day}", text("b", 0, 40), day) for day in (1, 3, 8)]
    rows += [article(f"feature{day}", text("f", 0, 100), day) for day in (1, 28)]
    table = grouped(frame(ARTICLES, rows), context)
    pairs = {(row["article_id"], row["canonical_id"]) for row in table.to_pylist()}
    assert {(copy, first) for copy, first in pairs if copy != first} == {
        ("resent", "photos25"),
        ("blurb3", "blurb1"),
        ("feature28", "feature1"),
    }
