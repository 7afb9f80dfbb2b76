"""`export-reader`."""

import json

import pyarrow as pa
import pytest

from newsmill.warehouse.event_log.log_reader import LogWriter
from newsmill.warehouse.schemas import RECOMMENDATIONS, TEXT, Table, columns
from served import at, click
from small_site import command, copy_of, planted, publish_again, table


@pytest.fixture
def warehouse(refreshed, tmp_path):
    return copy_of(refreshed, tmp_path)


@pytest.fixture
def export(warehouse, tmp_path, capsys):
    def export(user):
        path = tmp_path / "reader.json"
        assert command(capsys, "export-reader", user, path, "-w", warehouse.root.address)[0] == 0
        return json.loads(path.read_text())

    return export


def log(warehouse, **events):
    writer = LogWriter(warehouse, None)
    for kind, own in events.items():
        writer.append(kind, own)
    writer.sync()
    writer.close()


def test_it_has_the_readers_rows_of_every_table_and_of_the_log(warehouse, export):
    new = Table("moods", columns(user_id=TEXT, mood=TEXT))
    versions = planted(warehouse, (new, pa.table({"user_id": ["u1", "u2"], "mood": ["a", "b"]})))
    publish_again(warehouse, tables=warehouse.releases.last().tables | versions)
    stated = {"user_id": "u1", "attributes": {"plan": ["gold"]}, "at": at(1)}
    log(warehouse, clicks=[click("u1", "a9", 1), click("u2", "a8", 1)], readers=[stated])
    found = export("u1")
    for name in ("clicks", "recommendations"):
        stored = table(warehouse, name).query("user_id == 'u1'")["article_id"]
        assert set(stored) <= {row["article_id"] for row in found["tables"][name]}
    assert found["tables"]["moods"] == [{"user_id": "u1", "mood": "a"}]
    assert [event["article_id"] for event in found["not_yet_ingested"]["clicks"]] == ["a9"]
    assert found["attributes"] == ["plan:gold"]
    assert {"histories", "recommendations"} <= found["other_versions"].keys()
    assert '"u2"' not in json.dumps(found)
    assert not any(export("stranger")[part] for part in ("tables", "other_versions", "articles"))


def test_nobody_gets_another_persons_reads_from_a_shared_computer(warehouse, export):
    pairs = [("ann", "phone", 1), ("ann", "pc", 2), ("bob", "pc", 5)]
    reads = [("phone", "a2", 0), ("pc", "a3", 1), ("ann", "a4", 3), ("bob", "a5", 5)]
    log(
        warehouse,
        aliases=[{"user_id": user, "alias": alias, "at": at(n)} for user, alias, n in pairs],
        clicks=[click(*read) for read in [*reads, ("pc", "a6", 6)]],
    )
    expected = {"ann": ["a2", "a3", "a4"], "bob": ["a5"], "pc": ["a6"], "phone": ["a2"]}
    for user, own in expected.items():
        found = export(user)
        assert [event["article_id"] for event in found["not_yet_ingested"]["clicks"]] == own
        assert not any(f'"{other}"' in json.dumps(found) for other in {"ann", "bob"} - {user})


def test_an_old_list_quotes_no_headline_that_is_not_public(warehouse, export, capsys):
    row = {"user_id": "u1", "rank": 1, "article_id": "a2", "reason": "Similar to “Secret”"}
    planted(warehouse, (RECOMMENDATIONS, pa.Table.from_pylist([row], RECOMMENDATIONS.schema)))
    assert "a2" in [article["article_id"] for article in export("u1")["articles"]]
    command(capsys, "withdraw", "a2", "-w", warehouse.root.address)
    found = export("u1")
    assert "Secret" not in json.dumps(found)
    assert "Similar to an article you read" in json.dumps(found)
    assert "a2" not in [article["article_id"] for article in found["articles"]]


def test_an_anonymous_ids_list_names_none_of_its_accounts_reads(warehouse, export):
    row = {"user_id": "pc", "rank": 1, "article_id": "a2", "reason": "Because you read about Oslo"}
    planted(warehouse, (RECOMMENDATIONS, pa.Table.from_pylist([row], RECOMMENDATIONS.schema)))
    assert "Oslo" in json.dumps(export("pc"))
    log(warehouse, aliases=[{"user_id": "ann", "alias": "pc", "at": at(1)}])
    assert "Oslo" not in json.dumps(export("pc"))
