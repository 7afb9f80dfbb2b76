"""The job's tables and messages. tests/ranking/test_candidates.py holds the choice itself."""

import pytest

from newsmill.errors import InputError
from newsmill.jobs.lists.candidates import candidates
from newsmill.pipeline.job import Context, NothingToDo
from states import NOW, Ranker, Tables, ago, crowd


def built(events=(), articles=None, settings=None):
    ranker = Ranker(events, articles, settings)
    view = Tables(ranker.view.contents | (ranker.state.save() if events else {}))
    context = Context(None, 1, None, None, declared_cutoff=NOW)
    return [table.to_pylist() for table in candidates(view, ranker.settings, context)]


def test_the_tables_have_the_most_read_first_and_the_sites_totals():
    chosen, wanted, [site] = built(crowd(1, a=2) + crowd(4, b=1))
    assert chosen == [
        {"article_id": "b", "place": 1, "available_at": ago(1)},
        {"article_id": "a", "place": 2, "available_at": ago(2)},
    ]
    assert sorted(row["article_id"] for row in wanted) == ["a", "b"]
    assert (site["counted_at"], site["last_read_at"], site["fresh_hours"]) == (NOW, ago(1), 12)
    assert site["clicks"][2] == pytest.approx(1 / 4 + 4 / 2)


def test_an_undated_candidate_has_no_date():
    assert built(articles={"a": {}})[0] == [{"article_id": "a", "place": 1, "available_at": None}]


@pytest.mark.parametrize(
    ("articles", "reason"),
    [
        ({"a": {"status": "withheld"}}, "is cancelled, withheld"),
        ({"a": {"rule": "blocked_ids"}}, r"barred by \[rules\]"),
        (None, "no articles and no dated clicks"),
    ],
)
def test_a_site_with_nothing_to_list_says_why(articles, reason):
    with pytest.raises(NothingToDo, match=reason):
        built(articles=articles)


def test_a_placement_may_name_only_fields_that_are_stored_or_declared():
    articles, box = {"a": {"attributes": ["paid:true"]}}, {"placements.box.without": ["payd:true"]}
    with pytest.raises(InputError, match=r"\[placements.box\]: .* 'payd'. Did you mean paid"):
        built(articles=articles, settings=box)
    assert built(articles=articles, settings=box | {"inputs.article_attributes": ["payd"]})[0]
