"""Oversized and unfinished requests cost little, and hold up no others."""

import re
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import uvicorn

from live_site import Server, Site, article, click, shown
from newsmill.cli.arguments import parse
from newsmill.cli.serving import prepared
from newsmill.serving.articles.texts import Embedder
from newsmill.serving.http import connection
from newsmill.serving.server_state import MAX_UNKNOWN_IDS
from small_site import copy_of

MAX_SECONDS, MAX_GROWTH_MB = 20, 150
POST = b"POST /clicks HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
STALLED = POST + b"Content-Length: 1000\r\n\r\n["


@pytest.fixture(scope="module")
def running(released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with Site(copy_of(released, folder), folder) as site, site.process() as started:
        started[0].client.timeout = MAX_SECONDS
        yield started


@pytest.fixture
def capped(running):
    """A server in its own process, whose peak of memory the test may raise only so far."""
    server, process = running

    def peak_mb():
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    before = peak_mb()
    yield server
    assert peak_mb() - before < MAX_GROWTH_MB
    assert server.ids()


@contextmanager
def sending(server, start):
    with socket.create_connection(("127.0.0.1", server.client.base_url.port), MAX_SECONDS) as line:
        line.sendall(start)
        yield line


def trickle(line):
    for _ in range(20 * MAX_SECONDS):
        line.sendall(b" ")
        time.sleep(0.05)


def unknown_lists(batch, count):
    names = ([f"{batch}-{n}-{place}" for place in range(200)] for n in range(count))
    return [shown(f"reader-{n}", own, 0) for n, own in enumerate(names)]


def test_a_body_of_200_000_unknown_ids_is_refused(capped):
    answer = capped.send("impressions", unknown_lists(0, 1000))
    assert (answer.status_code, "10,000 unknown" in answer.json()["detail"]) == (413, True)


def test_unknown_ids_that_come_in_parts_take_bounded_memory(capped):
    for batch in range(10 * MAX_UNKNOWN_IDS // 10_000):
        capped.post("impressions", *unknown_lists(batch, 50))
    capped.post("clicks", click("ann", "a1", 1))
    assert "a1" not in capped.ids("ann")


def test_an_article_with_300_000_categories_is_refused(capped):
    answer = capped.send("articles", article(20) | {"categories": list(map(str, range(300_000)))})
    assert (answer.status_code, "1,000" in answer.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"GET /", b"a"),
        (POST + b"Cookie: ", b"a"),
        (POST, b"a: b\r\n"),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\nTrailer: ", b"a"),
    ],
    ids=["address", "header", "headers", "trailer"],
)
def test_an_endless_header_is_cut_off(capped, start, piece):
    with sending(capped, start) as line, pytest.raises(ConnectionError):
        line.sendall(piece * (2**26 // len(piece)))


def test_a_header_just_over_the_limit_is_told_the_limit(capped):
    start = (POST + b"Cookie: ").ljust(connection.MAX_HEADER_BYTES + 1, b"a")
    with sending(capped, start) as line:
        assert re.match(rb"(?s)HTTP/1.1 431 .* 128 KB", line.recv(1000))


def test_long_addresses_and_bodies_pass_one_after_another_on_one_connection(capped):
    for _ in range(4):
        assert capped.ids(exclude=",".join(["a" * 100] * 500))
        capped.post("clicks", *[click("b" * 2000, "a1", 1)] * 200)


def test_a_stalled_request_does_not_delay_shutdown(site):
    with (
        site.process() as (server, process),
        sending(server, STALLED) as body,
        sending(server, POST),
    ):
        assert server.ids()
        process.send_signal(signal.SIGINT)
        assert body.recv(1000).startswith(b"HTTP/1.1 503 ")
        assert process.wait(MAX_SECONDS) == 0
    assert "Traceback" not in process.log.read_text()


def test_a_request_that_stalls_or_trickles_is_ended_but_an_idle_connection_stays(site, monkeypatch):
    monkeypatch.setattr(connection, "REQUEST_SECONDS", 0.5)
    app, listener = prepared(parse(site.words))
    http = uvicorn.Server(uvicorn.Config(app, http=connection.Connection, log_config=None))
    address, health = (
        f"http://127.0.0.1:{listener.getsockname()[1]}",
        b"HEAD /health HTTP/1.1\r\n\r\n",
    )
    with ThreadPoolExecutor(1) as thread, httpx.Client(base_url=address) as client:
        thread.submit(http.run, [listener])
        try:
            with sending(server := Server(client), health) as idle:
                assert idle.recv(1000).startswith(b"HTTP/1.1 200 ")
                for start in (b"", POST, STALLED):
                    with sending(server, start) as line:
                        assert line.recv(1000).startswith(b"HTTP/1.1 408 ")
                idle.sendall(health)
                assert idle.recv(1000).startswith(b"HTTP/1.1 200 ")
            with sending(server, STALLED) as line, pytest.raises(ConnectionError):
                trickle(line)
        finally:
            http.should_exit = True


def test_lists_and_clicks_are_answered_while_a_posted_article_is_analysed(server, monkeypatch):
    began, may_end, vector, calls = threading.Event(), threading.Event(), Embedder.vector, []

    def slow(*given):
        began.set()
        calls.append(may_end.wait(MAX_SECONDS))
        return vector(*given)

    monkeypatch.setattr(Embedder, "vector", slow)
    with ThreadPoolExecutor(1) as thread:
        posting = thread.submit(server.post, "articles", article(20))
        assert began.wait(MAX_SECONDS)
        server.post("clicks", click("ann", "a1", 1))
        assert "a1" not in server.ids("ann")
        may_end.set()
        posting.result()
    assert ("a20" in server.ids(), calls) == (True, [True])
