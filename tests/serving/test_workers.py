"""`serve --workers`, as real processes. A connection stays with the worker that accepted it."""

import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from types import SimpleNamespace

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed

from integration.servers import running, wait_for
from live_site import Server, Site, article, click
from newsmill.errors import NewsmillError
from newsmill.serving import checkpoints, following
from newsmill.serving.following import CHECKPOINT_EVENTS
from newsmill.serving.loading import Loader
from newsmill.serving.push import broadcaster
from newsmill.serving.workers.hub import COUNTER_BYTES, HUNG_SECONDS, Hub, Report
from newsmill.serving.workers.supervisor import Supervisor
from newsmill.warehouse.event_log.log_reader import LogReader, LogWriter
from serving.test_contests import NEW, READERS, begin, standing
from serving.test_push import brief, news, received, stalled, stream, until
from small_site import command, publish_again

STUBBORN = """
import signal, time
from newsmill.serving.workers import hub, supervisor

def work(task, listener, peers):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    peers.hub.report(0, hub.Report({}, [], 0))
    time.sleep(60)

supervisor.join(work)
"""

# The first worker reports once and hangs. The next leaves a file, and never gets to report.
HANGING = """
import time
from newsmill.serving.workers import hub, supervisor

def work(folder, listener, peers):
    if (folder / "first").exists():
        (folder / "second").touch()
    else:
        (folder / "first").touch()
        peers.hub.report(0, hub.Report({}, [], 0))
    time.sleep(120)

supervisor.join(work)
"""


@contextmanager
def two_workers(site, *words):
    with site.process("--workers", "2", *words) as (server, process):
        supervisor = psutil.Process(process.pid)
        yield server.client.base_url, supervisor, process


@contextmanager
def suspended(worker):
    worker.suspend()
    try:
        wait_for(lambda: worker.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        worker.resume()


def connected(site, address, supervisor):
    """Give a client for each worker, which it accepts while the other is suspended."""
    servers, workers = [], [p for p in supervisor.children() if "forget" not in p.cmdline()]
    for other in reversed(workers):
        limits = httpx.Limits(keepalive_expiry=None)
        client = httpx.Client(base_url=address, timeout=60, trust_env=False, limits=limits)
        servers.append(Server(site.enter_context(client)))
        with suspended(other):
            servers[-1].get("/health")
    return servers, workers


def metric(server, name, **labels):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def have_ended(workers):
    return not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in workers)


def test_workers_answer_as_one_server_and_one_that_dies_is_replaced(site):
    words = "--set", "serve.interleave=blend,fixed", "--set", "exploration.share=0"
    with two_workers(site, *words) as (address, supervisor, process):
        (one, two), workers = connected(site, address, supervisor)
        assert one.get("/health")["status"] == "ok"

        # Each reader's list comes from one worker, and their click and vote go to the other.
        for number, (asked, told) in enumerate([(one, two), (two, one)] * 5):
            best = asked.ids(user := f"new{number}")[0]
            told.post("clicks", click(user, best, 1))
            assert best not in asked.ids(user)
        assert sum(one.get("/interleaving")["wins"]) == 10

        one.post("articles", article(900))
        assert article(900)["article_id"] in two.ids()
        for name in two.ids()[:5]:
            assert one.client.put(f"/takedowns/{name}", json={}).status_code == 200
            assert name not in two.ids()

        # The other worker reports every second.
        wait_for(lambda: metric(two, "newsmill_events_total", kind="clicks") == 10)
        wait_for(lambda: metric(one, "newsmill_events_total", kind="clicks") == 10)
        assert [metric(one, f"newsmill_{n}") for n in ("workers", "log_up")] == [2, 1]
        assert metric(two, "newsmill_wins_total") == 10

        workers[0].kill()
        two.wait_until(status="degraded", faults=["worker"])
        two.post("clicks", click("late", read := two.ids("late")[0], 2))
        two.wait_until(status="ok")
        servers, workers = connected(site, address, supervisor)
        for server in servers:
            assert ({read, name} & {*server.ids("late")}, best in server.ids(user)) == (
                set(),
                False,
            )
        wait_for(lambda: metric(servers[0], "newsmill_events_total", kind="clicks") == 11)

        publish_again(site.warehouse)
        servers[0].wait_until(release=(number := site.warehouse.releases.last_number()))
        assert [server.answer("late")["release"] for server in servers] == [number] * 2
        servers[0].post("clicks", click("late", read := servers[0].ids("late")[0], 3))
        assert read not in servers[1].ids("late")

        process.send_signal(signal.SIGINT)
        assert (process.wait(30), have_ended(workers)) == (0, True)
    said = next(site.folder.glob("serve-*")).read_text()
    assert (len(re.findall("signal 9", said)), "Traceback" in said) == (1, False)


def test_a_reader_is_exported_and_forgotten_whichever_worker_has_spooled_their_events(site):
    with two_workers(site, "--spool", str(site.folder / "spool")) as (address, supervisor, process):
        (one, two), workers = connected(site, address, supervisor)
        read = one.ids()[0]
        one.post("clicks", click("leaver", read, 1) | {"anonymous_id": "browser"})
        assert read not in two.ids("browser")
        assert read in two.client.get("/users/leaver").text
        assert two.client.delete("/users/leaver").json() == {"forgotten_ids": 2}
        assert (read in one.ids("leaver"), read in one.ids("browser")) == (True, True)
        wait_for(lambda: not site.warehouse.forgotten.requests(), seconds=120)

        # Workers don't outlive their supervisor, even if it has no time to stop them.
        process.kill()
        wait_for(lambda: have_ended(workers), seconds=30)


def test_a_release_that_workers_cannot_load_is_reported_once(site, capfd, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    site.warehouse.forgotten.digest("")
    (site.warehouse.root / "forgotten").write("secret.key", b"damaged")
    status, said = command(capfd, *site.words, "--workers", "2")
    assert (status, said.count("secret.key is damaged"), "Traceback" in said) == (1, 1, False)


def logged_readers(site):
    events = LogReader(site.warehouse, site.warehouse.releases.last(), None).read(["clicks"])
    return [event["user_id"] for event in events["clicks"]]


def test_sigterm_under_load_ends_every_process_and_loses_nothing_acknowledged(site):
    spool, acknowledged = site.folder / "spool", []

    def send(number):
        with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
            own = servers[number] if number < 2 else Server(client)
            with suppress(httpx.TransportError):
                for user in (f"r{number}-{n}" for n in count()):
                    if own.send("clicks", [click(user, "a1", 1)]).status_code == 200:
                        acknowledged.append(user)

    with two_workers(site, "--spool", str(spool)) as (address, supervisor, process):
        servers, workers = connected(site, address, supervisor)
        with ThreadPoolExecutor(4) as pool:
            senders = pool.map(send, range(4))
            try:
                wait_for(lambda: len(acknowledged) > 200, process, seconds=60)
            finally:
                process.terminate()
            assert (process.wait(60), have_ended(workers), len([*senders])) == (0, True, 4)
    logged = logged_readers(site)
    assert (set(acknowledged) - set(logged), len(logged)) == (set(), len(set(logged)))
    assert not list(spool.iterdir())
    assert [line.split()[2] for line in process.log.read_text().splitlines()] == [
        "Serving",
        "Stopped.",
    ]


def test_sigterm_ends_workers_that_are_still_starting(site):
    command = [sys.executable, "-m", "newsmill", *site.words, "--workers", "2"]
    with running(command, site.folder / "log") as process:
        children = psutil.Process(process.pid).children
        workers = wait_for(lambda: len(found := children()) == 2 and found, process)
        process.terminate()
        assert (process.wait(60), have_ended(workers)) == (0, True)
    assert process.log.read_text().split()[2:] == ["Stopped."]


def test_a_checkpoint_has_the_events_of_all_workers_and_a_start_counts_each_once(site):
    with two_workers(site) as (address, supervisor, process):
        servers, _ = connected(site, address, supervisor)
        for batch in range(CHECKPOINT_EVENTS // 1000):
            servers[batch % 2].post(
                "clicks", *(click(f"r{batch}-{n}", "x", 1) for n in range(1000))
            )
        wait_for(lambda: site.warehouse.checkpoints.exists(checkpoints.FILE), process, seconds=60)
        for number, server in enumerate(servers):
            server.post("clicks", click(f"late{number}", "x", 1))
        process.terminate()
        assert process.wait(60) == 0
    restarted = site.serve()
    assert restarted.server_state.unsaved == 2
    assert restarted.count("x", "clicks", 1)[0] == pytest.approx(CHECKPOINT_EVENTS + 2, abs=0.4)


def test_a_contest_counts_a_click_on_another_workers_list_even_just_before_sigterm(site):
    with Site(site.warehouse, site.folder) as first:
        begin(first, "interleaved")
    with two_workers(site) as (address, supervisor, process):
        servers, _ = connected(site, address, supervisor)
        lists = [servers[number % 2].ids(READERS[number], k=6) for number in range(20)]
        assert servers[1].ids(READERS[0], k=6) == lists[0]

        def vote(numbers):
            for number in numbers:
                chosen = [name for name in lists[number] if (name in NEW) == (number % 10 < 7)]
                clicks = (click(READERS[number], chosen[n], n + 1) for n in range(2))
                servers[1 - number % 2].post("clicks", *clicks)

        vote(range(10))
        wait_for(lambda: [standing(own)["counted"] for own in servers] == [[3, 7]] * 2, seconds=30)
        vote(range(10, 20))
        servers[0].ids("last")
        process.terminate()
        assert process.wait(60) == 0
    found = standing(site.serve())
    assert (found["readers"], found["counted"]) == (21, [6, 14])


def test_each_workers_clients_are_pushed_what_any_worker_is_sent(site):
    with two_workers(site) as (address, supervisor, process), ExitStack() as stack:
        (one, two), workers = connected(site, address, supervisor)
        clients = []
        for other in workers:
            with suspended(other):
                clients.append(stack.enter_context(stream(one)))
        for server, name in [(one, "n1"), (two, "n2")]:
            server.post("articles", news(name))
            assert [brief(received(client)) for client in clients] == [(name, "Storm")] * 2
            server.client.put(f"/takedowns/{name}", json={}).raise_for_status()
            assert [brief(received(client)) for client in clients] == [(name, "withheld")] * 2

        process.terminate()
        for client in clients:
            with pytest.raises(ConnectionClosed) as closed:
                client.recv(60)
            assert closed.value.rcvd.code == 1012
        assert (process.wait(60), have_ended(workers)) == (0, True)


@pytest.fixture
def hub(monkeypatch):
    """Make the servers of this process workers that share a hub."""
    hub, numbers = Hub(memoryview(bytearray(COUNTER_BYTES)).cast("q")), count()

    def as_worker(warehouse, store, spool, _):
        peers = SimpleNamespace(number=next(numbers), count=2, counters=hub.counters, hub=hub)
        return Loader(warehouse, store, spool, peers)

    monkeypatch.setattr("newsmill.cli.serving.Loader", as_worker)
    return hub


def test_a_push_follows_other_workers_without_waiting_for_a_look_at_the_warehouse(
    site, hub, monkeypatch
):
    monkeypatch.setattr(following, "LOCAL_SECONDS", 3600)
    with site.listening() as one, site.listening() as two:
        one.post("articles", news("before"))
        with stream(two) as client:
            one.post("articles", news("after"))
            assert brief(received(client)) == ("after", "Storm")
            one.client.put("/takedowns/after", json={}).raise_for_status()
            assert brief(received(client)) == ("after", "withheld")

        with stalled(two) as (slow, quick):
            one.post("articles", news("c1"), news("c2"), news("c3"))
            until(quick, "c3")
            # From now on, only the check before sending can notice a takedown.
            monkeypatch.setattr(broadcaster.Snapshot, "is_current", lambda *_: True)
            one.client.put("/takedowns/c1", json={}).raise_for_status()
            one.post("articles", {"article_id": "c2", "status": "withheld"})
            until(slow, "long29")
            assert brief(received(slow)) == ("c3", "Storm")


def test_a_worker_that_does_not_stop_is_killed_and_named(tmp_path, monkeypatch):
    (tmp_path / "stubborn.py").write_text(STUBBORN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("newsmill.serving.workers.supervisor.STOP_SECONDS", 0.1)
    handlers = {}
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)
    supervisor = Supervisor(1, socket.socket(), "stubborn", None)
    with pytest.raises(NewsmillError, match=r"Worker 1 had not stopped .* killed"):
        supervisor.run(lambda: handlers[signal.SIGTERM](signal.SIGTERM, None))


def test_a_worker_that_hangs_is_replaced_and_a_suspension_is_no_part_of_its_silence(
    tmp_path, monkeypatch, caplog
):
    (tmp_path / "hanging.py").write_text(HANGING)
    monkeypatch.syspath_prepend(tmp_path)
    handlers, slept, has_started = {}, [], threading.Event()
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)
    deadline = time.monotonic() + 60

    def sleep(seconds):
        """Once the worker serves, each sleep takes a day by the clock, and no time in fact."""
        if has_started.is_set():
            slept.append(seconds)
        if not has_started.is_set() or seconds * len(slept) > 3 * HUNG_SECONDS:
            time.sleep(seconds)
        if (tmp_path / "second").exists() or time.monotonic() > deadline:
            handlers[signal.SIGTERM](signal.SIGTERM, None)

    def kill(process, real=subprocess.Popen.kill):
        killed_after.append(sum(slept))
        real(process)

    killed_after = []
    monkeypatch.setattr(subprocess.Popen, "kill", kill)
    clock = SimpleNamespace(sleep=sleep, monotonic=lambda: 86_400 * len(slept))
    for module in ("supervisor", "hub"):
        monkeypatch.setattr(f"newsmill.serving.workers.{module}.time", clock)
    Supervisor(1, socket.socket(), "hanging", tmp_path).run(has_started.set)
    assert (tmp_path / "second").exists()
    assert killed_after == [pytest.approx(300, abs=1)]
    assert caplog.messages == [
        "Worker 1 had been silent for 300 seconds, and was killed. Another worker takes its place."
    ]


def test_only_a_worker_that_has_served_and_is_not_stopping_can_hang(hub):
    report = Report({}, [], 0)
    assert hub.hung_after(3600) == []
    for worker in range(3):
        hub.report(worker, report)
    assert hub.hung_after(HUNG_SECONDS - 1) == []
    hub.report(0, report)
    hub.stopping(1)
    hub.report(1, report)
    assert hub.hung_after(2) == [2]
    hub.remove(2)
    assert hub.hung_after(3600) == [0]
    # The successor of one that stopped is watched again.
    hub.remove(1)
    hub.report(1, report)
    assert hub.hung_after(3600) == [0, 1]


def test_a_worker_that_waits_for_the_warehouse_or_stops_does_not_count_as_hung(
    site, hub, monkeypatch
):
    is_waiting, may_go_on, hung = threading.Event(), threading.Event(), []

    def ship(_):
        is_waiting.set()
        may_go_on.wait(60)

    monkeypatch.setattr(LogWriter, "ship", ship)
    monkeypatch.setattr(LogWriter, "close", lambda _: hung.append(hub.hung_after(3600)))
    with site.listening():
        assert is_waiting.wait(60)
        wait_for(lambda: hub.hung_after(3600) == [0], seconds=60)
        wait_for(lambda: hub.hung_after(0) == [], seconds=60)
        may_go_on.set()
    assert hung == [[]]
