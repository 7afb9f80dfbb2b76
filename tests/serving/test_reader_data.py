"""Readers' attributes, their export and their erasure in the server."""

import pyarrow as pa

from integration.servers import wait_for
from newsmill.warehouse.schemas import READERS
from small_site import table


def put(server, user, **attributes):
    return server.client.put(f"/users/{user}", json={"attributes": attributes})


def held(server, user):
    return sorted(server.service.reader_attributes(user))


def test_a_put_changes_only_its_fields_on_every_server_and_outlasts_a_restart(site):
    stored = {"user_id": ["ann"], "attributes": [["edition:north", "plan:free", "tags:a"]]}
    site.plant((READERS, pa.table(stored)))
    server, other = site.serve(), site.serve()
    answer = put(server, "ann", Plan="Gold", tags=None, newsletter=True, email="ann@example.com")
    expected = ["edition:north", "newsletter:true", "plan:Gold"]
    assert sorted(answer.json()["attributes"]) == expected
    assert answer.json()["left_out"] == ["email"]
    wait_for(lambda: held(other, "ann") == expected)
    server.save()
    assert held(site.serve(), "ann") == expected
    known = [server.service.knows_reader(user) for user in ("ann", "u1", "stranger")]
    assert known == [True, True, False]


def test_an_alias_has_its_accounts_attributes_until_the_computer_is_shared(server):
    put(server, "pc", edition="south", theme="dark")
    put(server, "ann", edition="north", plan="gold")
    server.post("users/ann/aliases", {"alias": "pc"})
    assert held(server, "pc") == ["edition:north", "plan:gold", "theme:dark"]
    assert held(server, "ann") == ["edition:north", "plan:gold"]
    server.post("users/bob/aliases", {"alias": "pc"})
    assert held(server, "pc") == ["edition:south", "theme:dark"]


def test_a_faulty_put_is_refused(server):
    for user, body, field in [
        ("ann", {"edition": "north"}, "attributes"),
        ("ann", {"attributes": ["edition:north"]}, "attributes"),
        ("ann", {"attributes": {"about": "x" * 40_000}}, "body"),
        ("undefined", {"attributes": {"plan": "gold"}}, "user_id"),
    ]:
        assert server.client.put(f"/users/{user}", json=body).json()["field"] == field
    assert put(server, "ann/attributes", plan="gold").status_code == 404
    assert put(server, "a%2Fb", plan="gold").status_code == 200
    assert (held(server, "ann"), held(server, "a/b")) == ([], ["plan:gold"])


def test_a_deleted_reader_is_a_stranger_at_once_and_is_erased_when_the_jobs_end(site, server):
    put(server, "u1", plan="gold")
    server.post("users/u1/aliases", {"alias": "pc"})
    found = server.get("/users/u1")
    assert (found["attributes"], found["aliases"]) == (["plan:gold"], ["pc"])
    with site.warehouse.shared("a run", print):
        assert server.client.delete("/users/u1").json() == {"forgotten_ids": 2}
        assert server.reads("u1") == held(server, "u1") == held(server, "pc") == []
        assert {"u1", "u2"} & set(table(site.warehouse, "recommendations")["user_id"]) == {"u2"}
        assert server.get("/users/u1")["is_being_erased"]
        assert put(server, "u1", plan="free").status_code == 409
    wait_for(lambda: not site.warehouse.forgotten.requests(), seconds=120)
    found = server.get("/users/u1")
    assert not any(found[part] for part in found.keys() - {"user_id", "exported_at"})
    assert server.get("/users/u2")["tables"]["clicks"]
    wait_for(lambda: put(server, "u1", edition="north").status_code == 200)
    assert held(server, "u1") == ["edition:north"]


def test_health_says_when_the_release_is_stale(site, server):
    assert "freshness.list_hours is 2" in server.get("/health")["stale"][0]
    site.release_with(freshness={"list_hours": 0})
    server.wait_until(stale=[])
