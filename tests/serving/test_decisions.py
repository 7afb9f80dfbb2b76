"""Editors' decisions over HTTP."""

from datetime import UTC, datetime

import pytest

from integration.servers import wait_for
from live_site import DAY, article
from newsmill.serving import following
from newsmill.warehouse.folder import Folder

END = (datetime.now(UTC) + DAY).isoformat()


def ask(server, method, path, status=200, **body):
    answer = server.client.request(method, path, json=body or None)
    assert answer.status_code == status, answer.text
    return answer.json()


@pytest.fixture
def slow_server(site, monkeypatch):
    """It learns of nothing by looking at the warehouse."""
    monkeypatch.setattr(following, "LOCAL_SECONDS", 600)
    return site.serve()


def test_the_very_next_list_reflects_a_decision(slow_server):
    server = slow_server
    server.post("articles", article(20, -600))
    plain = server.ids("u0")
    ask(server, "PUT", "/pins/a20", position=2, until=END)
    assert server.ids("u0")[1] == "a20" != plain[1]
    ask(server, "PUT", "/takedowns/a20")
    assert "a20" not in server.ids("u0")
    ask(server, "DELETE", "/takedowns/a20")
    assert server.ids("u0")[1] == "a20"
    ask(server, "DELETE", "/pins/a20")
    assert server.ids("u0") == plain
    boost = ask(server, "PUT", f"/boosts/id:{plain[-1]}", factor=100)["decision"]
    assert server.ids("u0")[0] == plain[-1]
    ask(server, "POST", f"/decisions/{boost['number']}/undo")
    assert server.ids("u0") == plain


def test_other_servers_and_later_releases_keep_a_pin(site):
    server, other = site.serve(), site.serve()
    last = other.ids()[-1]
    ask(server, "PUT", f"/pins/{last}", position=1, until=END)
    wait_for(lambda: other.ids()[0] == last)
    site.release_with()
    other.wait_until(release=site.warehouse.releases.last_number())
    assert other.ids()[0] == last


def test_the_log_says_who_decided_what_and_why(server):
    ask(server, "PUT", "/pins/a2", position=1, until=END, why="Storm", who="night editor")
    ask(server, "PUT", "/boosts/category:Section-1", factor=2)
    ask(server, "DELETE", "/boosts/category:section-1?why=Enough")
    ask(server, "PUT", "/takedowns/a3", final=True, why="Libel")

    def listed(path, **query):
        return [(d["action"], d["who"], d["why"]) for d in server.get(path, **query)["decisions"]]

    pin, cancel = ("pin", "night editor", "Storm"), ("cancel", "localhost", "Libel")
    assert listed("/decisions") == [cancel, pin]
    assert listed("/decisions/history", article="a2") == [pin]
    assert listed("/decisions/history", before=4, limit=1) == [("unboost", "localhost", "Enough")]


def test_a_time_without_a_zone_is_in_the_sites_zone(site):
    site.release_with(inputs={"timezone": "Asia/Tokyo"})
    answer = ask(site.serve(), "PUT", "/pins/a2", position=1, until="2090-03-01T18:00")
    assert answer["decision"]["until"] == "2090-03-01T09:00:00Z"


def test_a_refusal_names_its_field_and_records_nothing(server):
    good = {"position": 1, "until": END}
    ask(server, "PUT", "/pins/a2", **good)
    for method, path, body, status, field in [
        ("PUT", "/pins/a3", {}, 422, "position"),
        ("PUT", "/pins/a3", {"position": 2}, 422, "until"),
        ("PUT", "/pins/a3", good | {"position": True}, 422, "position"),
        ("PUT", "/pins/a3", good | {"until": "0001-01-01T00:00+01:00"}, 422, "until"),
        ("PUT", "/pins/a3", good | {"placement": "box"}, 422, "placement"),
        ("PUT", "/pins/a3", good | {"placment": "box"}, 422, "placment"),
        ("PUT", "/pins/a3", good | {"why": "x" * 3000}, 422, "why"),
        ("PUT", "/pins/a3", good, 409, "position"),
        ("PUT", "/pins/a99", good, 404, "article_id"),
        ("PUT", "/takedowns/", {}, 404, "article_id"),
        ("PUT", "/takedowns/a3", {"final": "no"}, 422, "final"),
        ("PUT", "/boosts/categroy:x", {"factor": 2}, 422, "label"),
        ("DELETE", "/boosts/category:x", {}, 404, "label"),
        ("POST", "/decisions/7/undo", {}, 404, "number"),
        ("POST", "/decisions/last/undo", {}, 422, "number"),
    ]:
        assert ask(server, method, path, status, **body)["field"] == field, (path, body)
    assert len(server.get("/decisions/history")["decisions"]) == 1


def test_a_decision_that_can_not_be_written_is_not_acknowledged(server, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Folder, "create", full_disk)
    assert "No space" in ask(server, "PUT", "/takedowns/a3", 503)["detail"]
    assert "a3" in server.ids()
