"""Releases, restarts, expiry and `forget`, while the server runs."""

import itertools
import re
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from integration.servers import wait_for
from live_site import DAY, article, click, shown
from newsmill.serving import following
from newsmill.warehouse import storage
from newsmill.warehouse.event_log.log_reader import LogReader
from small_site import NOW, command, publish_again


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
    publish_again(site.warehouse, tables=good.tables | {"reads": "reads/gone"})
    server.wait_until(status="degraded", faults=["release"], release=good.number)
    assert (server.ids("u0"), metrics(server)["newsmill_warehouse_up",]) == (before, 0)
    publish_again(site.warehouse, good)
    server.wait_until(status="ok", release=good.number + 2)


def test_the_tables_are_kept_from_expiring_while_the_warehouse_is_out_of_reach(
    site, server, monkeypatch
):
    def out_of_reach(*_):
        raise OSError("The connection was refused")

    monkeypatch.setattr(following, "REMOTE_SECONDS", 0.1)
    monkeypatch.setattr(type(storage.of(site.warehouse.root.address)), "children", out_of_reach)
    wait_for(lambda: {"release", "forgotten"} <= {*server.get("/health")["faults"]}, seconds=60)
    kept = threading.Event()
    monkeypatch.setattr(server.server_state.tables, "keep", lambda _: kept.set())
    assert kept.wait(10)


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


def test_without_a_release_old_views_expire_but_no_read_is_forgotten(site):
    server = site.serve("--set", "serve.keep_days=1")
    server.post("clicks", click("ann", "a1", 1))
    server.post("impressions", shown("ann", ["a2", "a3", "only-shown"], 2, clicked=["a2"]))
    for day in range(1, 6):
        reads = [click(f"{day}-{n}", f"day-{day}", day * 24 * 60) for n in range(25)]
        server.post("clicks", *reads)
    since = (NOW + 4 * DAY).replace(hour=0).timestamp() / 3600
    wait_for(lambda: server.server_state.since == since, seconds=60)
    for each in (server, site.serve("--set", "serve.keep_days=1")):
        assert set(each.ids()) - set(each.ids("ann")) == {"a1", "a2"}
        assert [len(each.reader(f"{day}-24").articles) for day in range(1, 6)] == [1] * 5
        assert "only-shown" not in each.server_state.article_index.ids


def test_forget_reaches_the_tables_the_counts_and_the_log(site, server, capsys):
    server.post("clicks", click("u0", "x", 1), click("u1", "x", 1))
    server.post("impressions", shown("u0", "x", 1))
    assert server.answer("u0") != server.answer("stranger")
    assert command(capsys, "forget", "u0", "-w", site.warehouse.root.address)[0] == 0
    wait_for(lambda: not len(server.reader("u0").articles), seconds=60)
    server.post("clicks", click("u0", "a1", 2))
    assert server.answer("u0") == server.answer("stranger")
    assert server.count("x", "clicks", 1) == pytest.approx([1] * 6)
    events = logged(site.warehouse)
    assert ([event["user_id"] for event in events["clicks"]], events["impressions"]) == (["u1"], [])


def test_a_reader_is_a_stranger_as_soon_as_forget_has_begun(site, server):
    server.post("clicks", click("u0", "x", 1))
    site.warehouse.forgotten.add("u0")
    wait_for(lambda: not logged(site.warehouse)["clicks"], seconds=60)
    assert server.answer("u0") == server.answer("stranger")


def test_the_front_page_stops_offering_a_reader_as_soon_as_forget_has_begun(site, server):
    def offered():
        return re.findall(r'href="\?reader=(u\d+)"', server.client.get("/").text)

    user = offered()[0]
    site.warehouse.forgotten.add(user)
    wait_for(lambda: server.client.app.state.service.forgotten, seconds=60)
    assert user not in offered()


def test_the_front_page_bears_counts_that_change_while_it_is_made(server, monkeypatch):
    """With a shared store, another process may count a click between any two lists."""
    lists, calls = server.client.app.state.service.lists, itertools.count()
    recommend = lists.recommend
    monkeypatch.setattr(lists, "recommend", lambda *given: recommend(*given)[next(calls) :])
    assert server.client.get("/").status_code == 200


def test_health_gives_the_release_and_its_age(site, server):
    assert server.client.head("/health").status_code == 200
    health, age = server.get("/health"), (datetime.now(UTC) - NOW).total_seconds()
    assert health == {
        "status": "ok",
        "faults": [],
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
