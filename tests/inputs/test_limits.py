import json

import pytest

from newsmill.inputs.files import limits, sources
from newsmill.inputs.tables import json_rows


def test_a_file_over_the_size_limit_is_refused_unread(read, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10)
    assert "over the limit" in read("id,title\n1,A\n").reasons[None]
    before = sources.digest(sources.find(str(tmp_path))[0])
    read("id,title\n2,B\n")
    assert sources.digest(sources.find(str(tmp_path))[0]) == before


@pytest.mark.parametrize("depth", [100, 50_000])
@pytest.mark.parametrize("kind", ["articles", "clicks"])
def test_json_that_nests_too_deeply_costs_only_its_line(read, kind, depth):
    line = '{"user": 1, "item_id": 2, "ts": 1741000000, "title": "%s", "x": %s}\n'
    nested = ["[" * n + "]" * n for n in (99, depth)]
    found = read(line % ("[{" * 200, nested[0]) + line % ("", nested[1]), kind)
    assert len(getattr(found, kind)) == 1
    assert found.reasons == {"line 2": limits.TOO_DEEP}


@pytest.mark.parametrize("depth", [100, 50_000])
def test_a_json_list_keeps_what_comes_before_too_deep_an_item(read, depth):
    found = read('[{"id": 1, "title": "A"}, {"id": 2, "x": ' + "[" * depth + "]" * depth + "}]")
    assert len(found.articles) == 1
    assert "limit of 100 levels" in found.rejects[0]["reason"]


def test_an_overlong_article_is_rejected_but_an_overlong_takedown_holds(read):
    statuses = ["usable", "canceled", "withheld"]
    rows = [{"id": s, "status": s, "version": 2, "body": "a" * 1_000_001} for s in statuses]
    found = read(json.dumps([*rows, {"id": "long", "body": "a" * 1_000_000}]))
    kept = [(a["article_id"], a["status"], a["version"], bool(a["body"])) for a in found.articles]
    assert kept == [(s, s, 2, False) for s in statuses[1:]] + [("long", None, None, True)]
    assert "limit of 1,000,000 characters" in found.reasons["article usable"]


def test_an_unforeseen_failure_is_a_reject_that_names_only_its_type(read, monkeypatch):
    monkeypatch.setattr(json_rows, "read", lambda _: {}["SECRET"])
    found = read('{"id": 1, "title": "A"}')
    assert found.unforeseen == ["the rest of the file can't be read (KeyError): export it again"]
