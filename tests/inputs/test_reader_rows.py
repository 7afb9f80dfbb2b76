"""Tables of readers' attributes."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ANN = {"edition": ["North"], "newsletter": ["true"], "interests": ["sport", "art"]}


def stated(found):
    readers = {}
    for row in found.reader_statements:
        readers.setdefault(row["user_id"], {})[row["field"]] = row["values"]
    return readers


def test_every_column_but_the_id_is_an_attribute(read, saved):
    ann = {"User ID": "ann", "Edition": "North", "newsletter": True, "interests": ["sport", "art"]}
    bob = {"User ID": "bob", "Edition": None, "newsletter": False, "interests": []}
    assert stated(read(saved([ann, bob]), "readers")) == {
        "ann": ANN,
        "bob": {"edition": [], "newsletter": ["false"], "interests": []},
    }


@pytest.mark.parametrize(
    "content",
    [
        "Readers, 01.03.2025\n\nid;Edition;Newsletter;Interests\r\nann;North;WAHR;sport, art\r\n",
        ",user_id,edition,newsletter,interests\n0, ann ,North ,True,\"['sport', 'art']\"\n",
        "uid\tedition\tnewsletter\tinterests\nann\tNorth\tTRUE\tsport|art\n".encode("utf-16"),
        json.dumps({"total": 1, "users": [{"id": "ann", **ANN}]}, indent=1),
        json.dumps({"userId": "ann", "traits": ANN}),
        'user_id,attributes\nann,"[""edition:North"",""newsletter:true"",'
        '""interests:sport"",""interests:art""]"\n',
    ],
)
def test_files_as_people_save_them_say_the_same(read, content):
    assert stated(read(content, "readers")) == {"ann": ANN}


def test_a_column_that_is_named_like_an_id_may_be_an_attribute(read):
    found = read("visitor_id,subscriber\nc1,yes\nc2,no\n", "readers")
    assert stated(found) == {"c1": {"subscriber": ["yes"]}, "c2": {"subscriber": ["no"]}}


def test_partition_folders_and_maps_are_attributes(read, tmp_path):
    (folder := tmp_path / "readers/edition=North").mkdir(parents=True)
    plan = pa.array([[("tier", "gold")]], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table({"user_id": [17], "plan": plan}), folder / "0.parquet")
    expected = {"17": {"edition": ["North"], "plan_tier": ["gold"]}}
    assert stated(read(folder.parent, "readers")) == expected


CRM = (
    "user_id,First Name,E-Mail,Billing Address,reach_at,email_opt_in,phone,plan_name,updated_at\n"
    "ann,Ann,ann@example.com,1 High St,ann@example.org,true,false,gold,2025-03-01T12:00Z\n"
)


def test_what_identifies_a_person_is_left_out_and_named(read):
    found = read(CRM, "readers")
    kept = {"email_opt_in": ["true"], "phone": ["false"], "plan_name": ["gold"]}
    assert stated(found) == {"ann": kept}
    assert "left out: billing_address, e-mail, first_name, reach_at," in found.reasons[None]
    assert found.reader_statements[0]["stated_at"] == datetime(2025, 3, 1, 12, tzinfo=UTC)


def test_settings_name_the_id_and_the_only_attributes(read):
    own = {"reader_columns": {"user_id": "E-Mail"}, "reader_attributes": ["first name"]}
    assert stated(read(CRM, "readers", **own)) == {"ann@example.com": {"first_name": ["Ann"]}}


@pytest.mark.parametrize(
    ("content", "cure"),
    [
        ("user_id,article_id,time\nann,a1,2025-03-01\n", "give it with --clicks"),
        ("id,headline\na1,Bridge shut\n", "give it with --articles"),
        ("login,edition\nann,north\n", "inputs.reader_columns.user_id"),
        ('{"login": "ann", "edition": "north"}\n', "inputs.reader_columns.user_id"),
        ('{"user_id": "ann"}\n', "no reader has an attribute"),
        ("user_id,edition,Edition\nann,north,south\n", "two columns"),
        ("user_id,edition\nNULL,north\n", "user_id is empty"),
    ],
)
def test_a_refusal_names_the_cure(read, content, cure):
    found = read(content, "readers")
    assert any(cure in reject["reason"] for reject in found.rejects)
    assert not hasattr(found, "reader_statements")
