import io
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from newsmill.warehouse.schemas import QUOTED

NINE, TEN = (datetime(2023, 5, 21, hour, tzinfo=UTC) for hour in (9, 10))
IDS = pa.large_list(pa.int32())
BEHAVIOURS = {
    "impression_id": [1, 2, 3],
    "article_id": [99, None, None],
    "impression_time": pa.array([NINE, TEN, TEN]).cast(pa.timestamp("us")),
    "article_ids_inview": pa.array([[5, 6], [], [6, 5]], IDS),
    "article_ids_clicked": pa.array([[6], [], [5]], IDS),
    "user_id": [7, 7, 8],
    "next_read_time": [1.0, 2.0, 3.0],
}


def parquet(columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def values(rows):
    unused = {"dwell_seconds", "weight", *QUOTED.names}
    return [tuple(row[name] for name in row if name not in unused) for row in rows]


@pytest.mark.parametrize("kind", ["clicks", "impressions"])
def test_behaviours_give_impressions_without_positions_and_their_clicks(read, kind):
    found = read(parquet(BEHAVIOURS), kind)
    assert values(found.impressions) == [
        ("1", "7", NINE, "5", None, False),
        ("1", "7", NINE, "6", None, True),
        ("3", "8", TEN, "6", None, False),
        ("3", "8", TEN, "5", None, True),
    ]
    assert values(found.clicks) == [("7", "6", NINE, None), ("8", "5", TEN, None)]
    assert found.reasons == {"row 2": "the impression shows no articles"}


def test_behaviours_without_labels_leave_clicked_unknown(read):
    unlabelled = {name: column for name, column in BEHAVIOURS.items() if "clicked" not in name}
    found = read(parquet(unlabelled), "impressions")
    assert ({row["clicked"] for row in found.impressions}, found.clicks) == ({None}, [])


@pytest.mark.parametrize("kind", ["clicks", "impressions"])
def test_histories_give_dated_clicks_and_a_faulty_one_shifts_no_other(read, kind):
    histories = {
        "user_id": [1, 2, 3, 4],
        "impression_time_fixed": [[NINE], [None], None, [NINE, TEN]],
        "article_id_fixed": [[5, 6], [5], None, [7, 8]],
    }
    found = read(parquet(histories), kind)
    assert values(found.clicks) == [("4", "7", NINE, None), ("4", "8", TEN, None)]
    assert list(found.reasons) == ["row 1", "row 2"]


def test_logs_given_as_articles_are_told_the_right_flag(read):
    assert "--impressions" in read(parquet(BEHAVIOURS)).reasons[None]


def test_the_articles_columns_are_known(read):
    row = {"article_id": 5, "title": "A", "subtitle": "B", "body": "C", "published_time": NINE}
    row |= {"last_modified_time": TEN, "category": 118, "category_str": "nyheder"}
    row |= {"subcategory": [133], "topics": ["Politik"], "article_type": "article_default"}
    (article,) = read(parquet({name: [value] for name, value in row.items()})).articles
    assert {name: value for name, value in article.items() if value and name != "source"} == {
        "article_id": "5",
        "headline": "A",
        "description": "B",
        "body": "C",
        "published_at": NINE,
        "updated_at": TEN,
        "categories": ["nyheder"],
        "subjects": ["Politik"],
        "genres": ["article_default"],
    }
