import random
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from newsmill.warehouse.decisions import rules
from newsmill.warehouse.decisions.rules import EDITOR, Statement, standing

TEXT = {"headline": "Flood"}
FIX = {"headline": "Floods"}
DOWN, UP = {"status": "withheld"}, {"status": "usable"}
WITHDRAW, RESTORE = DOWN | {"source": EDITOR}, UP | {"source": EDITOR}


def at(hour):
    return datetime(2025, 3, 3, tzinfo=UTC) + timedelta(hours=hour)


def on(hour):
    return {"updated_at": at(hour)}


def after(*arrivals):
    """The first arrives at ten, and each other an hour later. A list arrives together."""
    statements = [
        Statement.of({"received_at": at(hour), "input_order": order, "source": "a.csv", **row})
        for hour, rows in enumerate(arrivals, 10)
        for order, row in enumerate(rows if isinstance(rows, list) else [rows])
    ]
    result = standing(statements)
    random.Random(1).shuffle(statements)
    assert standing(statements) == result
    return result


STAYS_DOWN = {
    "dated ahead": [TEXT | UP | on(9), DOWN | on(50)],
    "dated before the text": [TEXT | UP | on(9), DOWN | on(2)],
    "with a lower number": [TEXT | UP | {"version": 3}, DOWN | {"version": 2}],
    "ahead of its article": [DOWN, TEXT | UP | on(9)],
    "a typo fix": [TEXT, DOWN, FIX | on(11.5)],
    "an edit from before its arrival": [TEXT, DOWN, FIX | UP | on(10.5)],
    "an edit of the same date": [TEXT, DOWN | on(9), FIX | UP | on(9)],
    "an older number": [DOWN | {"version": 2}, TEXT | UP | {"version": 1}],
    "the same undated version": [TEXT | UP, DOWN, TEXT | UP],
    "the same dated version": [TEXT | UP | on(9), DOWN | on(2), TEXT | UP | on(9)],
    "the same version without its date": [TEXT | UP | on(9), DOWN, TEXT | UP],
    "a dump beside it": [[DOWN | {"source": "b.csv"}, TEXT | UP | on(9)]],
    "a second time": [TEXT, DOWN, UP, DOWN],
    "an editor's, after a new version": [TEXT, WITHDRAW, FIX | UP | on(11.5)],
    "after a restore": [TEXT, WITHDRAW, RESTORE, DOWN],
    "beside a copy of an old lifting": [[DOWN, TEXT | UP], DOWN | on(10.5), [DOWN, TEXT | UP]],
}
COMES_BACK = {
    "a bare status": [TEXT, DOWN, UP],
    "a bare status, twice": [TEXT, DOWN, UP, DOWN, UP],
    "a later edit": [TEXT | UP | on(8), DOWN | on(9), TEXT | UP | on(9.5)],
    "an edit after the arrival of one dated ahead": [TEXT, DOWN | on(50), TEXT | UP | on(11.5)],
    "a draft that is published": [TEXT | DOWN, TEXT | UP],
    "a wire's history": [[TEXT | UP | {"version": 10}, DOWN | {"version": 9}]],
    "a copied folder": [[DOWN | on(8), TEXT | UP | on(9)]] * 2,
    "a restore": [TEXT, WITHDRAW, RESTORE],
    "a restore of a file's takedown": [TEXT, DOWN | on(50), RESTORE],
}


@pytest.mark.parametrize("case", STAYS_DOWN)
def test_a_takedown_holds(case):
    assert after(*STAYS_DOWN[case]).status == "withheld"


@pytest.mark.parametrize("case", COMES_BACK)
def test_only_a_newer_explicit_word_lifts_a_takedown(case):
    assert after(*COMES_BACK[case]).status == "usable"


def test_a_cancellation_is_final():
    assert after(TEXT, {"status": "canceled"}, FIX | UP | on(11.5), RESTORE).status == "canceled"


@pytest.mark.parametrize("field", ["embargoed_until", "expires_at"])
@pytest.mark.parametrize(
    ("later", "left"),
    [([FIX], 30), ([UP], 30), ([RESTORE], 30), ([FIX | UP], None), ([{"limit": 20}], 20)],
)
def test_a_time_limit_holds_until_a_public_version_or_another_limit(field, later, left):
    later = [{field: at(row["limit"])} if "limit" in row else row for row in later]
    assert getattr(after(TEXT | UP | {field: at(30)}, *later), field) == (left and at(left))


def test_a_version_that_was_seen_before_lifts_no_embargo():
    embargoed = FIX | UP | {"embargoed_until": at(30)}
    assert after(TEXT | UP, embargoed, TEXT | UP).embargoed_until == at(30)


def test_an_embargo_that_came_on_its_own_outlasts_the_versions():
    assert after({"embargoed_until": at(30)}, TEXT | UP).embargoed_until == at(30)


def test_the_higher_number_decides_an_embargo_in_any_order():
    first, second = TEXT | {"version": 1, "embargoed_until": at(30)}, TEXT | UP | {"version": 2}
    assert after(first, second).embargoed_until is after(second, first).embargoed_until is None


@pytest.mark.parametrize("first", [TEXT | DOWN, TEXT | UP])
def test_an_article_that_gets_a_future_date_waits_for_it(first):
    early = first | {"published_at": at(1)}
    result = after(early, TEXT | UP | {"published_at": at(30)}, FIX, early | UP | on(1))
    assert (result.status, result.published_at) == ("usable", at(30))


def test_a_scheduled_article_can_be_brought_forward():
    result = after(TEXT | {"published_at": at(30)}, TEXT | {"published_at": at(10.5)})
    assert result.published_at == at(10.5)


def test_a_version_whose_text_is_not_in_use_restricts_but_lifts_nothing():
    row = {"received_at": at(12), **FIX, **UP}
    assert Statement.of(row).uncounted() is None
    later = Statement.of(row | {"expires_at": at(40)}).uncounted()
    result = standing([Statement.of({"received_at": at(11), **DOWN}), later])
    assert (result.status, result.expires_at) == ("withheld", at(40))


@pytest.mark.parametrize("restriction", [DOWN, UP | {"expires_at": at(10**6)}], ids=str)
@pytest.mark.parametrize("is_lifted", [False, True])
def test_a_long_history_takes_few_comparisons(monkeypatch, restriction, is_lifted):
    """A CMS may send each draft that it saves, or its whole archive every few minutes."""
    history = [TEXT | restriction] * 300 + [FIX | UP] * 300 * is_lifted
    compare = Mock(wraps=rules._has_higher_number)
    monkeypatch.setattr(rules, "_has_higher_number", compare)
    result = after(*history)
    assert (result.status == "usable" and result.expires_at is None) == is_lifted
    assert compare.call_count < 10 * len(history)
