import bz2
import gzip
import json
import lzma
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from newsmill.inputs.files import input_file
from newsmill.warehouse.event_log.request_ids import issue
from newsmill.warehouse.schemas import QUOTED

IDS = [("007", "1e5"), ("NA", "-9223372036854775808"), ("Jörg", "nil")]
CLEAN = "user_id,article_id,clicked_at\n" + "".join(f"{u},{a},1741000000\n" for u, a in IDS)
TIME = datetime(2025, 3, 3, 11, 6, 40, tzinfo=UTC)
UNSAID = dict.fromkeys(["position", "dwell_seconds", "weight", *QUOTED.names])
CLICKS = [{"user_id": u, "article_id": a, "clicked_at": TIME, **UNSAID} for u, a in IDS]
RECORDS = [{"userId": u, "item": {"id": a}, "ts": 1741000000} for u, a in IDS]
SHOWN = "impression_id,user_id,shown_at,article_id,position,clicked\n"

SAVED = {
    "clean": CLEAN,
    "semicolons": "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "other letter case": CLEAN.replace("user_id,article_id", "User ID,ARTICLE-ID"),
    "title and empty rows": "Clicks, March\n,,\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "padding": CLEAN.replace(",", " , "),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "trailing delimiters": CLEAN.replace("000\n", "000,\n"),
    "repeated header": CLEAN.replace("NA,", "\ufeffuser_id,article_id,clicked_at\nNA,"),
    "quoted header": CLEAN.replace("NA,", '"user_id","article_id","clicked_at"\nNA,'),
    "reordered header": CLEAN.replace(
        "NA,-9223372036854775808,1741000000\n",
        "clicked_at,user_id,article_id\n1741000000,NA,-9223372036854775808\n"
        "user_id,article_id,clicked_at\n",
    ),
    "title of known words": "Export,CMS,Date,2025-03-10,Site,Kurier,Language,de\n" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "JSON Lines": "\n\n".join(map(json.dumps, RECORDS)),
    "JSON list": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_log_as_people_save_it_gives_the_clean_result(read, form):
    found = read(SAVED[form], "clicks")
    assert (found.clicks, found.rejects) == (CLICKS, [])


def test_globos_columns_are_known_and_its_numbers_become_text(read, tmp_path):
    columns = {"user_id": [7.0], "session_start": [1], "click_article_id": [-(2**63)]}
    pq.write_table(pa.table({**columns, "click_timestamp": [1741000000000]}), tmp_path / "p")
    expected = [{**CLICKS[1], "user_id": "7"}]
    assert read(tmp_path / "p", "clicks").clicks == expected
    assert read(gzip.compress((tmp_path / "p").read_bytes()), "clicks").clicks == expected


def test_a_float_id_that_lost_digits_is_rejected(read, tmp_path):
    pq.write_table(pa.table({"user": [2.0**60], "item": [1], "ts": [1741000000]}), tmp_path / "p")
    assert "lost digits" in read(tmp_path / "p", "clicks").reasons["row 1"]


def test_parquet_without_known_columns_names_the_setting(read, tmp_path):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "p")
    assert "inputs.log_columns.user_id" in read(tmp_path / "p", "clicks").reasons[None]


def test_settings_name_the_columns_and_a_misspelt_one_is_not_replaced(read):
    text = "user,wer,was,wann\nwrong,007,1e5,1741000000\n"
    names = {"user_id": "Wer", "article_id": "was", "time": "wann"}
    assert read(text, "clicks", log_columns=names).clicks == CLICKS[:1]
    found = read(text, "clicks", log_columns={**names, "user_id": "wre"})
    assert found.reasons == {None: "there is no column wre: check inputs.log_columns.user_id"}


def test_bad_rows_are_placed_by_line_across_batches_and_never_quoted(read, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK_BYTES", 1)
    lines = ["user,item,time", *["u,a,1741000000"] * 20000]
    lines[2], lines[9000], lines[15000], lines[19000] = "", "SECRET,a", "SECRET,a,1,2", "u,a,SECRET"
    found = read("\n".join(lines), "clicks")
    assert list(found.reasons) == ["line 9001", "line 15001", "line 19001"]
    assert len(found.clicks) == 19996
    assert "SECRET" not in str(found.rejects)


def test_json_lines_survive_bad_lines_and_changes_of_type(read):
    lines = [f'{{"user_id": {n}, "item": "a", "time": "2025-03-03T12:06:40"}}' for n in range(9000)]
    lines[5], lines[6], lines[7] = '{"user_id": 5, "it', "null", lines[7].replace("7", "[7]")
    lines[8000], lines[8001] = (
        lines[8000].replace("8000", '"007"'),
        lines[8001].replace("8001", "1e5"),
    )
    found = read("\n".join(lines), "clicks", timezone="Europe/Berlin")
    assert sorted(found.reasons) == ["line 6", "line 7", "line 8"]
    users = {str(n) for n in range(9000)} - {"5", "6", "7", "8000", "8001"} | {"007", "1e5"}
    assert {click["user_id"] for click in found.clicks} == users
    assert {click["clicked_at"] for click in found.clicks} == {TIME}


def test_a_compressed_file_that_is_cut_short_keeps_its_whole_rows(read):
    text = "user,item,time\n" + "".join(f"{n},a,1741000000\n" for n in range(50000))
    found = read(gzip.compress(text.encode())[:50000], "clicks")
    assert [int(c["user_id"]) for c in found.clicks] == list(range(len(found.clicks)))
    assert len(found.clicks) > 10000
    assert list(found.reasons.values()) == ["the file is cut short or damaged: copy it again"]


def test_a_log_may_quote_a_request_id_or_name_a_placement(read):
    id = issue(
        7, "home", [{"article_id": "a", "pinned": True}, {"article_id": "b", "chance": 0.05}]
    )
    rows = [
        f"a,1, {id} ,",
        f"b,0,{id},",
        f"c,0,{id},side",
        "d,0,, mail ",
        "e,0,x,NULL",
    ]
    text = "user,time,item,clicked,Request ID,placement\n"
    found = read(text + "".join(f"u,1741000000,{row}\n" for row in rows), "impressions")
    assert [tuple(map(row.get, QUOTED.names)) for row in found.impressions + found.clicks] == [
        (id, "home", True, None),
        (id, "home", False, 0.05),
        (id, "side", False, None),
        (None, "mail", None, None),
        (None, None, None, None),
        (id, "home", True, None),
    ]


def test_a_row_with_a_list_needs_no_request_id(read):
    text = "user,time,shown_ids,item,request_id,placement\nu,1741000000,a|b,b,,mail\n"
    found = read(text, "impressions")
    assert [row["placement"] for row in found.impressions + found.clicks] == ["mail"] * 3


def test_clicked_impressions_are_clicks_too(read):
    rows = "1,007,1741000000,1e5,0,TRUE\n1,007,1741000000,b,1,0\n1,007,1741000000,c,2,maybe\n"
    found = read(SHOWN + rows, "impressions")
    assert [(row["position"], row["clicked"]) for row in found.impressions] == [
        (0, True),
        (1, False),
    ]
    assert found.clicks == CLICKS[:1]
    assert list(found.reasons) == ["line 4"]


def test_beside_the_time_of_showing_a_clicks_time_says_what_was_clicked(read, saved):
    shown = {"user": "u", "shown_at": 1741000000}
    rows = [shown | {"item": "a", "clicked_at": 1741000060}, shown | {"item": "b"}]
    found = read(saved(rows), "impressions")
    assert [(row["shown_at"], row["clicked"]) for row in found.impressions] == [
        (TIME, True),
        (TIME, False),
    ]


def test_a_time_of_showing_gives_clicks_if_the_settings_name_it(read):
    text = "user,item,shown_at\n007,1e5,1741000000"
    assert read(text, "clicks", log_columns={"time": "shown_at"}).clicks == CLICKS[:1]


def test_a_column_called_label_does_not_make_clicks_impressions(read):
    assert read("user,item,ts,label\n007,1e5,1741000000,teaser", "clicks").clicks == CLICKS[:1]


def test_exported_clicks_keep_their_undated_history(read):
    (click,) = read("user_id,article_id,clicked_at,position\nu,a,,3", "clicks").clicks
    assert (click["clicked_at"], click["position"]) == (None, 3)


@pytest.mark.parametrize(
    ("content", "kind", "flag"),
    [
        (CLEAN, "articles", "--clicks"),
        (CLEAN, "impressions", "--clicks"),
        (SHOWN + "1,u,1741000000,a,0,0", "clicks", "--impressions"),
        (SHOWN + "1,u,1741000000,a,0,0", "articles", "--impressions"),
        ("user,item,shown_at\nu,a,1741000000", "clicks", "--impressions"),
        ("user,item,ts,clicked\nu,a,1741000000,1\nu,b,1741000000,", "clicks", "--impressions"),
        ("user,item,ts,clicks\nu,a,1741000000,2\nu,b,1741000000,0", "clicks", "--impressions"),
        ("id,user_id,article_id,title,clicked_at\n1,u,a,A,1741000000", "articles", "--clicks"),
        ("id,anonymous_id,received_at,title,url\n1,c,1741000000,A,/a", "articles", "--clicks"),
        ("id,title\n1,A", "clicks", "--articles"),
        ("<newsMessage/>", "impressions", "--articles"),
        ("N1\tnews\tus\tA\t\t\t\t", "clicks", "--articles"),
        ("1\tU1\t11/11/2019 9:05:58 AM\t\tN1-1", "articles", "--impressions"),
    ],
)
def test_a_file_under_the_wrong_flag_is_told_the_right_one(read, content, kind, flag):
    found = read(content, kind)
    assert flag in found.reasons[None]
    assert found.articles + found.clicks + found.impressions == []


def test_a_dumps_null_and_a_rounded_id_are_no_readers(read):
    users = ["\\N", "1,23457E+15", "1.23457e+15", "NULL", "a+b"]
    found = read("user;item;ts\n" + "".join(f"{u};a;1741000000\n" for u in users), "clicks")
    assert [click["user_id"] for click in found.clicks] == ["a+b"]
    assert found.reasons["line 2"] == "user_id is empty"
    assert "rounded" in found.reasons["line 3"]


@pytest.mark.parametrize("form", ["csv", "lines", "list", "parquet"])
def test_ids_are_trimmed_alike_in_every_format(read, tmp_path, form):
    rows = [{"user": user, "item": "\ta 1\xa0", "ts": 1741000000} for user in (" ann ", " ")]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "log.parquet")
    content = {
        "csv": "user,item,ts\n" + "".join('"{user}","{item}",{ts}\n'.format(**r) for r in rows),
        "lines": "\n".join(map(json.dumps, rows)),
        "list": json.dumps(rows),
        "parquet": tmp_path / "log.parquet",
    }
    found = read(content[form], "clicks")
    assert [(click["user_id"], click["article_id"]) for click in found.clicks] == [("ann", "a 1")]
    assert list(found.reasons.values()) == ["user_id is empty"]


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("timestamp,timestamp_utc", "2025-03-03 03:06:40,2025-03-03 11:06:40"),
        ("date,date_gmt", "2025-03-03 03:06:40,2025-03-03 11:06:40"),
        ("time_utc", "3/3/2025 11:06:40 AM"),
        ("time_utc", "20250303110640"),
        ("date_utc,time_utc", "2025-03-03,11:06:40"),
        ("event_date,event_time", "2025-03-03,20:06:40"),
        ("time", "2025-03-03 12:06:40 (CET)"),
        ("time", "2025-03-03 12:06:40 +0100 (BST)"),
        ("time", "2025-03-03 20:06:40 (Monday)"),
    ],
)
def test_a_time_is_read_in_the_zone_that_its_column_or_cell_names(read, names, cells):
    found = read(f"user,item,{names}\n007,1e5,{cells}\n", "clicks", timezone="Asia/Tokyo")
    assert found.clicks == CLICKS[:1]


def test_a_zone_in_brackets_is_not_passed_over(read):
    found = read("user,item,time\nu,a,2025-03-03 12:06:40[Europe/Berlin]", "clicks")
    assert "write its offset" in found.reasons["line 2"]


def test_beside_decimal_commas_a_point_in_a_dwell_time_groups_thousands(read):
    text = "user;item;ts;dwell\nu;a;1741000000;12,5\nu;b;1741000000;1.200\n"
    assert [click["dwell_seconds"] for click in read(text, "clicks").clicks] == [12.5, 1200]


@pytest.mark.parametrize(
    ("given", "stored"), [(["41.0", "", "7.0"], ["41", "7"]), (["1.0", "1.1"], ["1.0", "1.1"])]
)
def test_articles_ids_that_pandas_wrote_as_floats_are_whole_numbers(read, given, stored):
    text = "user,item,ts\n" + "".join(f"u,{item},1741000000\n" for item in given)
    assert [click["article_id"] for click in read(text, "clicks").clicks] == stored


def test_an_object_after_a_json_list_is_not_lost_silently(read):
    found = read(json.dumps(RECORDS[:2]) + json.dumps(RECORDS[2]), "clicks")
    assert found.clicks == CLICKS[:2]
    assert "an object follows the list" in found.reasons[None]
