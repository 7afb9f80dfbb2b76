"""The live service with its tables in a real Valkey.

The tests of tests/serving that depend on the store run again here, before what sharing adds.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import valkey

from integration.servers import Valkey, wait_for
from live_site import READERS, Site, article, click
from newsmill.releases.delivery.settings import PASSWORD_VARIABLE
from newsmill.serving import following
from newsmill.serving.stores import counts, valkey_store
from newsmill.warehouse.event_log.log_files import listed
from newsmill.warehouse.event_log.log_reader import LogReader
from newsmill.warehouse.store import Warehouse
from serving.conftest import server, site  # noqa: F401
from serving.test_counting import *  # noqa: F403
from serving.test_following import *  # noqa: F403
from serving.test_interleaving import *  # noqa: F403
from small_site import LATER, command, copy_of, publish_again, table

# ruff: noqa: F811


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    store = Valkey(tmp_path)
    store.start()
    yield store
    store.stop()


@pytest.fixture
def store_words(store):
    return ["--store", store.url]


@pytest.fixture
def unwatched(site, monkeypatch):
    """A server that hears of the store only when a request comes."""

    async def run(follower):
        pass

    with monkeypatch.context() as patch:
        patch.setattr(following.Follower, "run", run)
        return site.serve()


def test_processes_that_count_the_same_readers_and_articles_at_once_lose_no_update(
    site, server, released, tmp_path
):
    names, users = [f"a{number}" for number in range(20, 32)], READERS[:6]
    reads = [click(user, name, n / 2) for n, name in enumerate(names) for user in users]
    reads.sort(key=lambda read: read["user_id"])
    stories = [article(int(name[1:])) for name in names]
    with site.process() as (one, _), site.process() as (other, _), ThreadPoolExecutor(6) as threads:
        servers = [one, other, server]
        list(threads.map(lambda n: servers[n % 3].post("clicks", reads[n]), range(len(reads))))
        list(threads.map(lambda n: servers[n % 3].post("articles", stories[n]), range(12)))
        lists = [each.lists(READERS, LATER) for each in servers]
    assert lists[0] == lists[1] == lists[2]

    with Site(copy_of(released, tmp_path / "alone"), tmp_path) as lone_site:
        alone = lone_site.serve()
        alone.post("clicks", *reads)
        for n, name in enumerate(names):
            assert server.count(name, "clicks", n / 2) == pytest.approx([6] * 6)
            assert server.covisits(name, 6) == pytest.approx(alone.covisits(name, 6))
            assert server.record(name)[counts.ARRIVALS] > 0
        totals = [
            each.server_state.stories.totals(alone.server_state.clock.now)
            for each in (server, alone)
        ]
        for kind, expected in totals[1].items():
            assert totals[0][kind] == pytest.approx(expected, rel=1e-4)
    assert [len(server.reader(user).articles) for user in users] == [4 + 12] * 6


def test_a_commit_that_another_process_overtakes_is_made_again(site, server, monkeypatch):
    other, tables = site.serve(), server.server_state.tables
    commit = tables.commit

    def overtaken(change):
        monkeypatch.setattr(tables, "commit", commit)
        other.post("clicks", click("ann", "x", 1), click("ann", "y", 2))
        return commit(change)

    monkeypatch.setattr(tables, "commit", overtaken)
    server.post("clicks", click("ann", "y", 2), click("ann", "z", 2))
    assert server.covisits("x", 2) == pytest.approx({"y": 1, "z": 1})
    assert server.count("y", "clicks", 2) == pytest.approx([1] * 6)


def test_a_process_that_is_far_behind_reads_all_records(server, unwatched, monkeypatch):
    monkeypatch.setattr(valkey_store, "REMEMBERED_COMMITS", 4)
    for number in range(10):
        server.post("articles", article(20 + number))
        server.post("clicks", click("ann", f"a{20 + number}", number))
    assert unwatched.answer("u0") == server.answer("u0")
    assert unwatched.count("a20", "clicks", 0) == pytest.approx([1] * 6)


def test_while_the_store_is_down_lists_are_trending_and_events_wait_in_the_log(site, server, store):
    other, trending = site.serve(), server.ids()
    read = set(table(site.warehouse, "reads").query("user_id == 'u0'")["article_id"])
    first, second, cancelled, *rest = [name for name in trending if name not in read]
    server.post("clicks", click("u0", first, -600))
    store.stop()
    server.post("clicks", click("u0", second, 0), click("ann", "x", 0))
    server.post("articles", {"article_id": cancelled, "status": "canceled"}, article(20))
    assert server.ids("u0") == rest
    wait_for(lambda: other.ids("u0") == rest, seconds=30)
    for each in (server, other, site.serve()):
        assert ("degraded" in each.answer("u0"), each.ids("u0")) == (True, rest)
        assert "degraded" in each.get(f"/articles/{rest[0]}/related")
        assert each.get("/health")["faults"] == ["store"]
        assert "newsmill_store_up 0.0" in each.client.get("/metrics").text

    store.start()
    for each in (server, other):
        each.wait_until(status="ok")
        assert ("degraded" in each.answer("u0"), set(each.ids("u0"))) == (False, {*rest, "a20"})
        assert each.count("x", "clicks", 0) == pytest.approx([1] * 6)


def test_a_server_starts_and_follows_releases_without_its_store(site, store):
    store.stop()
    server = site.serve("--set", "serve.interleave=blend,popularity")
    server.post("clicks", click("ann", "a1", 1))
    publish_again(site.warehouse)
    server.wait_until(release=site.warehouse.releases.last_number(), status="degraded")
    assert (len(server.ids("ann")), server.client.get("/interleaving").status_code) == (9, 503)
    store.start()
    server.wait_until(status="ok")
    assert (len(server.ids("ann")), server.get("/interleaving")["wins"]) == (9, [0, 0])


@pytest.mark.parametrize("saved", [False, True])
def test_a_store_that_restarts_empty_or_from_an_older_copy_is_filled_again(
    site, store, unwatched, saved
):
    unwatched.post("clicks", click("ann", "x", 0))
    if saved:
        with valkey.Valkey.from_url(store.url) as client:
            client.save()
    unwatched.post("clicks", click("ann", "y", 0), click("ann", "a1", 0))
    store.restart()
    assert "a1" not in unwatched.ids("ann")
    unwatched.client.portal.call(following.Follower(unwatched.client.app.state.service).release)
    assert ("degraded" in unwatched.answer("ann"), "a1" in unwatched.ids("ann")) == (False, False)
    assert np.array([unwatched.count(name, "clicks", 0) for name in "xy"]) == pytest.approx(1)


def test_a_store_that_is_full_counts_as_down_until_it_has_room(server, store):
    with valkey.Valkey.from_url(store.url) as client:
        client.config_set("maxmemory", 1)
        server.post("clicks", click("ann", "x", 0))
        assert "degraded" in server.answer("ann")
        client.config_set("maxmemory", 0)
    server.wait_until(status="ok")
    assert server.count("x", "clicks", 0) == pytest.approx([1] * 6)


def test_the_store_takes_a_password_holds_no_readers_id_and_lets_every_key_expire(
    site, store, monkeypatch
):
    store.restart("--requirepass", "open-sesame")
    monkeypatch.setenv(PASSWORD_VARIABLE, "open-sesame")
    server = site.serve("--set", "delivery.valkey_prefix=daily")
    server.post("clicks", click("ann@example.org", "a1", 0))
    with valkey.Valkey.from_url(store.url, password="open-sesame") as client:
        [key] = client.keys()
        assert (key.startswith(b"daily:live:"), client.ttl(key) > 0) == (True, True)
        assert "ann@example" not in str(client.hgetall(key))


def test_a_remote_warehouse_is_served_through_a_spool(remote, released, tmp_path, capsys):
    local = Path(released.root.address)
    for path in filter(Path.is_file, local.rglob("*")):
        remote.write(str(path.relative_to(local)), path.read_bytes())
    warehouse = Warehouse(remote.address)
    with Site(warehouse, tmp_path) as site:
        status, said = command(capsys, *site.words)
        assert (status, "Give --spool" in said) == (2, True)
        server = site.serve("--spool", str(tmp_path / "spool"))
        server.post("clicks", click("ann", "a1", 1))
        assert len(server.ids("ann")) == 9
    assert listed(server.client.app.state.service.loader.spool) == []
    logged = LogReader(warehouse, warehouse.releases.last(), None).read()
    assert logged["clicks"] == [click("ann", "a1", 1)]
