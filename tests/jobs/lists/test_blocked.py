from datetime import timedelta

import pytest

from newsmill.jobs.lists.blocked import blocked
from newsmill.ranking.rules import RuleSettings
from newsmill.warehouse.schemas import ARTICLE_COUNTS, ARTICLES, DUPLICATES

CATALOGUE = [
    {"article_id": "7", "language": "de-AT", "countries": ["AT"]},
    {"article_id": "copy of 7", "language": "de", "countries": ["DE"], "areas": ["Bavaria"]},
    {"article_id": "advert", "language": "den", "keywords": ["Sponsored"]},
    {"article_id": "bare"},
]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"blocked_ids": [7]}, {"7", "copy of 7"}),
        ({"blocked_labels": ["SPONSORED", "bavaria"]}, {"advert", "copy of 7"}),
        ({"languages": ["DE"]}, {"advert"}),
        ({"regions": ["Bavaria"]}, {"7"}),
    ],
)
def test_a_rule_bars_what_it_names_and_spares_the_unlabelled(frame, context, rules, expected):
    twins = frame(
        DUPLICATES, [{"article_id": id, "canonical_id": "7"} for id in ("7", "copy of 7")]
    )
    rows = blocked(
        frame(ARTICLES, CATALOGUE), None, twins, RuleSettings(**rules), context
    ).collect()
    assert {row.article_id for row in rows} == expected
    assert {row.rule for row in rows} == set(rules)


def test_without_a_catalogue_the_logs_give_the_age_and_an_idle_rule_is_reported(frame, context):
    seen = [
        {"article_id": str(hours), "first_seen_at": context.cutoff - timedelta(hours=hours)}
        for hours in (1, 30)
    ]
    rules = RuleSettings(max_age_hours=24, blocked_labels=["sport"])
    rows = blocked(None, frame(ARTICLE_COUNTS, seen), None, rules, context).collect()
    assert [tuple(row) for row in rows] == [("30", "max_age_hours")]
    assert context.notes == ["In rules.blocked_labels, no article has sport. Check the spelling."]
