"""Releases, restarts and `forget`, while the server runs."""

import itertools
import re
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from unittest.mock import ANY

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from integration.servers import wait_for
from live_site import article, click, shown
from newsmill.serving import following
from newsmill.warehouse.event_log.log_reader import LogReader
from newsmill.warehouse.integrity.checksums import DataFile
from newsmill.warehouse.view import View
from small_site import NOW, command, publish_again, table


def logged(warehouse):
    return LogReader(warehouse, warehouse.releases.last(), None).read()


def metrics(server):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def test_releases_and_a_rollback_drop_no_request_and_forget_no_click(site, server):
    first, ended = site.warehouse.releases.last(), threading.Event()

    def visit(thread):
        for number in itertools.count(1):
            user = f"{thread}-{number}"
            server.post("clicks", click(user, "a20", 0))
            answer = server.answer(user)
            assert "degraded" not in answer
            assert "a20" not in [item["article_id"] for item in answer["items"]]
            if ended.is_set():
                break
        return number

    server.post("articles", article(20))
    with ThreadPoolExecutor(3) as threads:
        visits = [threads.submit(visit, thread) for thread in range(3)]
        try:
            site.release_with(rules={"max_per_category": 1})
            server.wait_until(release=first.number + 1)
            assert len(server.ids()) == 2
            publish_again(site.warehouse, first)
            server.wait_until(release=first.number + 2)
            assert len(server.ids()) == 11
        finally:
            ended.set()
    clicks = sum(visit.result() for visit in visits)
    assert server.count("a20", "clicks", 0) == pytest.approx([clicks] * 6)


def test_a_release_that_cannot_be_loaded_leaves_the_last_in_service(site, server, monkeypatch):
    monkeypatch.setattr(following, "REMOTE_SECONDS", 0.1)
    good, before = site.warehouse.releases.last(), server.ids("u0")
    publish_again(site.warehouse, tables=good.tables | {"histories": "histories/gone"})
    server.wait_until(status="degraded", faults=["release"], release=good.number)
    assert (server.ids("u0"), metrics(server)["newsmill_warehouse_up",]) == (before, 0)
    publish_again(site.warehouse, good)
    server.wait_until(status="ok", release=good.number + 2)


def test_a_release_with_a_damaged_history_is_refused_at_once(site, capsys):
    [file, *_] = site.warehouse.data_files(View(site.warehouse, None).version("histories"))
    with open(f"{site.warehouse.root.address}/{file.path}", "r+b") as stored:
        stored.seek(10)
        stored.write(b"damage")
    status, said = command(capsys, *site.words)
    assert (status, file.path in said) == (1, True)


def test_readers_are_looked_up_after_their_files_were_removed(site, server):
    expected = set(table(site.warehouse, "reads").query("user_id == 'u7'")["article_id"])
    site.warehouse.root.remove("data/histories")
    assert set(server.reads("u7")) == expected


def test_a_new_release_reuses_the_open_files_that_it_shares(site, server, monkeypatch):
    monkeypatch.delattr(DataFile, "verify")
    publish_again(site.warehouse)
    server.wait_until(release=site.warehouse.releases.last_number())
    assert len(server.reads("u7")) == 4


def test_what_another_server_was_sent_arrives_and_counts_once(site, server):
    other = site.serve()
    other.post("articles", article(20))
    other.post("clicks", click("ann", "a1", 1))
    wait_for(lambda: {"a1", "a20"} & set(server.ids("ann")) == {"a20"}, seconds=60)
    assert server.count("a1", "clicks", 1) == pytest.approx(other.count("a1", "clicks", 1))


def test_after_kill_9_every_acknowledged_event_is_there_once(site):
    acknowledged = []

    def send(server, thread):
        with suppress(httpx.TransportError):
            for number in itertools.count():
                server.post("clicks", click(f"{thread}-{number}", "a20", 0))
                acknowledged.append(f"{thread}-{number}")

    with site.process() as (server, process), ThreadPoolExecutor(4) as threads:
        try:
            server.post("articles", article(20), {"article_id": "a1", "status": "canceled"})
            server.post("impressions", shown("ann", ["a20"], 0))
            assert "a20" in server.ids("u0")
            senders = [threads.submit(send, server, thread) for thread in range(4)]
            wait_for(lambda: len(acknowledged) > 50, process)
        finally:
            process.send_signal(signal.SIGKILL)
    assert [sender.result() for sender in senders] == [None] * 4

    users = Counter(event["user_id"] for event in logged(site.warehouse)["clicks"])
    assert (set(users.values()), set(acknowledged) - set(users)) == ({1}, set())
    server = site.serve()
    assert server.count("a20", "clicks", 0) == pytest.approx([len(users)] * 6)
    assert server.count("a20", "views", 0) == pytest.approx([1] * 6)
    assert {"a1", "a20"} & set(server.ids()) == {"a20"}


def test_an_event_that_cannot_be_logged_is_neither_acknowledged_nor_counted(site, server):
    (site.folder / "w/live").write_text("a file where the log's folder belongs")
    answer = server.send("clicks", click("ann", "a1", 1))
    assert (answer.status_code, "a1" in server.ids("ann")) == (503, True)
    assert "log" in server.get("/health")["faults"]
    (site.folder / "w/live").unlink()
    server.post("clicks", click("ann", "a1", 1))
    assert "log" not in server.get("/health")["faults"]


def test_forget_reaches_the_tables_the_counts_and_the_log(site, server, capsys):
    server.post("clicks", click("u0", "x", 1), click("u1", "x", 1))
    server.post("impressions", shown("u0", "x", 1))
    assert server.items("u0") != server.items("stranger")
    assert command(capsys, "forget", "u0", "-w", site.warehouse.root.address)[0] == 0
    wait_for(lambda: not server.reads("u0"), seconds=60)
    server.post("clicks", click("u0", "a1", 2))
    assert server.items("u0") == server.items("stranger")
    wait_for(lambda: server.server_state.published.erased, seconds=60)
    assert server.count("x", "clicks", 1) == pytest.approx([1] * 6)
    events = logged(site.warehouse)
    assert ([event["user_id"] for event in events["clicks"]], events["impressions"]) == (["u1"], [])


def test_a_reader_is_a_stranger_as_soon_as_forget_has_begun(site, server):
    server.post("clicks", click("u0", "x", 1))
    site.warehouse.forgotten.add("u0")
    wait_for(lambda: not logged(site.warehouse)["clicks"], seconds=60)
    assert server.items("u0") == server.items("stranger")


def test_the_front_page_stops_offering_a_reader_as_soon_as_forget_has_begun(site, server):
    def offered():
        return re.findall(r'href="\?reader=(u\d+)"', server.client.get("/").text)

    user = offered()[0]
    site.warehouse.forgotten.add(user)
    wait_for(lambda: server.client.app.state.service.forgotten, seconds=60)
    assert user not in offered()


def test_health_gives_the_release_and_its_age(site, server):
    assert server.client.head("/health").status_code == 200
    health, age = server.get("/health"), (datetime.now(UTC) - NOW).total_seconds()
    assert health == {
        "status": "ok",
        "faults": [],
        "stale": [ANY],
        "release": site.warehouse.releases.last_number(),
        "until": "2025-03-10T12:00:00Z",
        "age_seconds": pytest.approx(age, abs=600),
        "clock": "2025-03-10T12:00:00Z",
    }


def test_metrics_count_events_and_requests_by_route_without_ids(site, server):
    server.post("clicks", click("ann", "a1", 1), click("bob", "a1", 1))
    server.send("clicks", {})
    server.ids("ann")
    server.client.get("/nothing/here")
    found, requests = metrics(server), "newsmill_request_seconds_count"
    assert {key[1:]: value for key, value in found.items() if key[0] == requests} == {
        ("clicks", "200"): 1,
        ("clicks", "422"): 1,
        ("recommendations", "200"): 1,
        ("other", "404"): 1,
    }
    assert found["newsmill_events_total", "clicks"] == 2
    assert found["newsmill_release",] == site.warehouse.releases.last_number()
    assert found["newsmill_clock_seconds",] == pytest.approx(NOW.timestamp() + 60, abs=0.01)
    assert found["newsmill_store_up",] == 1
