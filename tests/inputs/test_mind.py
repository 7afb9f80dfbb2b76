from datetime import UTC, datetime

from newsmill.warehouse.schemas import QUOTED

NEWS = (
    'N1\tnews\tnewsus\t"We won\tAn abstract.\thttps://example.org/1\t[{"Label": "A"}]\t[]\n'
    'N2\tsports\t\t"Quoted whole"\t\t\t\t\n'
)
BEHAVIOURS = (
    "1\tU1\t11/12/2019 12:05:58 AM\tN9 N8\tN1-1 N2-0\n"
    "2\tU1\t11/12/2019 12:30:00 PM\tN9 N8\tN2-0\n"
    "3\tU2\t11/10/2019 6:00:00 PM\t\tN2-1\n"
)


def values(rows):
    unused = {"dwell_seconds", "weight", *QUOTED.names}
    return [tuple(row[name] for name in row if name not in unused) for row in rows]


def test_news_fills_its_fields_and_keeps_its_quotes(read):
    first, second = read(NEWS).articles
    assert {field: value for field, value in first.items() if value and field != "source"} == {
        "article_id": "N1",
        "categories": ["news"],
        "subjects": ["newsus"],
        "headline": '"We won',
        "description": "An abstract.",
        "url": "https://example.org/1",
    }
    assert (second["headline"], second["subjects"], second["url"]) == ('"Quoted whole"', [], None)


def test_behaviours_give_impressions_clicks_and_each_history_once(read):
    night = datetime(2019, 11, 12, 0, 5, 58, tzinfo=UTC)
    noon, evening = (datetime(2019, 11, *t, tzinfo=UTC) for t in [(12, 12, 30), (10, 18)])
    found = read(BEHAVIOURS, "impressions")
    assert values(found.impressions) == [
        ("1", "U1", night, "N1", None, True),
        ("1", "U1", night, "N2", None, False),
        ("2", "U1", noon, "N2", None, False),
        ("3", "U2", evening, "N2", None, True),
    ]
    assert values(found.clicks) == [
        ("U1", "N1", night, None),
        ("U2", "N2", evening, None),
        ("U1", "N9", None, 0),
        ("U1", "N8", None, 1),
    ]


def test_the_flag_a_title_or_a_header_changes_nothing(read):
    header = "Impression ID\tUser ID\tTime\tHistory\tImpressions\n"
    assert read(BEHAVIOURS, "clicks") == read(BEHAVIOURS, "impressions")
    assert read(f"Export\t\t\t\t\n\n{header}{BEHAVIOURS}", "clicks") == read(BEHAVIOURS, "clicks")


def test_a_test_file_has_no_labels_and_so_no_clicks(read):
    found = read("1\tU1\t11/19/2019 9:05:58 AM\t\tN1 N10\n", "impressions")
    assert [row[3:] for row in values(found.impressions)] == [
        ("N1", None, None),
        ("N10", None, None),
    ]
    assert found.clicks == []


def test_bad_lines_cost_only_themselves(read):
    found = read(
        f"0\tU1\tsoon\t\tN1-1\n{BEHAVIOURS}4\tU3\t11/10/2019 6:00:00 PM\t\tN2-1 N", "clicks"
    )
    assert list(found.reasons) == ["line 1", "line 5"]
    assert len(found.impressions) == 4
