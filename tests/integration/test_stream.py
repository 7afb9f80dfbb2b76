"""`newsmill stream` on a real broker."""

import base64
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import pytest

from integration.kafka import safe_kafka
from integration.servers import running, wait_for
from live_site import Site, article
from newsmill.queues.cluster import CLEAN, DEAD, MAX_MESSAGE_BYTES, NEWS, TAGGED
from newsmill.streaming import messages
from newsmill.streaming.messages import Sender
from newsmill.warehouse.store import Warehouse
from small_site import copy_of
from stages import logged


class Stream(ExitStack):
    """Workers on one warehouse and one set of topics."""

    def __init__(self, cluster, warehouse, folder):
        super().__init__()
        self.cluster, self.warehouse, self.folder = cluster, warehouse, folder
        self.sender, self.workers = Sender(cluster), []
        self.words = [sys.executable, "-m", "newsmill", "stream", "-w", warehouse.root.address]
        self.words += ["--kafka", cluster.addresses, "--set", "kafka.partitions=2"]
        self.words += ["--set", f"kafka.prefix='{cluster.settings.prefix}'"]

    def start(self, *words):
        log = self.folder / f"stream-{len(self.workers)}.log"
        self.workers.append(worker := self.enter_context(running([*self.words, *words], log)))
        wait_for(lambda: re.search(r"has \d+ partition", log.read_text()), worker)
        return worker

    def send(self, *articles):
        for fields in articles:
            self.sender.send(messages.article(fields))
        self.sender.flush()

    def read(self, topic, count):
        found = []
        with closing(self.cluster.consumer("test")) as consumer:
            consumer.subscribe([self.cluster.name(topic)])
            wait_for(lambda: found.extend(consumer.consume(100, 0.1)) or len(found) >= count)
        return [json.loads(message.value()) for message in found]

    def stored(self, *ids):
        """Wait for these articles, and give the ids of all the log's lines."""
        alive = (worker for worker in self.workers if worker.poll() is None)
        wait_for(lambda: {r["article_id"] for r in logged(self.warehouse)} >= set(ids), *alive)
        return sorted(row["article_id"] for row in logged(self.warehouse))


def stories(numbers):
    return [article(number) for number in numbers]


def ids(numbers):
    return sorted(f"a{number}" for number in numbers)


def stop(worker):
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0


@pytest.fixture
def stream(kafka, tmp_path):
    with Stream(kafka.cluster(), Warehouse(tmp_path / "w", create=True), tmp_path) as own:
        yield own


def test_articles_reach_a_servers_lists_past_bad_messages(kafka, released, tmp_path):
    warehouse = copy_of(released, tmp_path)
    with Stream(kafka.cluster(), warehouse, tmp_path) as stream, Site(warehouse, tmp_path) as site:
        worker, server = stream.start(), site.serve()
        wire = "id,headline,published_at\na21,Bridge closes,2025-03-10T12:00Z\n"
        stream.sender.send_bytes(NEWS, None, b"{")
        stream.sender.send_bytes(NEWS, None, b" " * (MAX_MESSAGE_BYTES + 1))
        stream.sender.send(messages.document(wire.encode(), "wire.csv", "text/csv"))
        # One batch has one time in Kafka, so only their order tells that the takedown holds.
        stream.send(article(22, status="usable"), {"article_id": "a22", "status": "withheld"})
        stream.send(article(20))
        assert stream.stored(*ids([20, 21, 22]))
        tagged = stream.read(TAGGED, 4)
        assert {value["release"] for value in tagged} == {warehouse.releases.last_number(), None}
        wait_for(lambda: {"a20", "a21", "a22"} & set(server.ids()) == {"a20", "a21"}, worker)
        short, long = sorted(stream.read(DEAD, 2), key=lambda letter: letter["bytes"])
        assert (short["stage"], base64.b64decode(short["message_base64"])) == ("cleaner", b"{")
        assert "not JSON" in short["reason"]
        assert "over 8 MB" in long["reason"]
        stop(worker)


@pytest.mark.long
def test_kills_and_rebalances_lose_nothing_and_ingest_stores_each_once(stream):
    first, numbers = stream.start(), range(1, 3001)
    stream.send(*stories(numbers[:1500]))
    wait_for(lambda: logged(stream.warehouse), first)
    os.kill(first.pid, signal.SIGKILL)
    first.wait()
    second = stream.start()
    third = stream.start("persister", "cleaner")
    stream.send(*stories(numbers[1500:]))
    stream.stored("a1501")
    os.kill(third.pid, signal.SIGKILL)
    third.wait()
    stream.stored(*ids(numbers))
    stop(second)
    build = [sys.executable, "-m", "newsmill", "build", "articles"]
    subprocess.run([*build, "-w", stream.warehouse.root.address], check=True)
    versions = stream.warehouse.input_version("article_versions", 1)
    assert sorted(stream.warehouse.read_table(versions)["article_id"].to_pylist()) == ids(numbers)


@pytest.mark.long
def test_workers_outlast_a_broker_that_is_killed(kafka, stream):
    stream.start()
    stream.send(*stories(range(1, 500)))
    kafka.stop()
    kafka.start()
    stream.send(*stories(range(500, 600)))
    assert stream.stored(*ids(range(1, 600))) == ids(range(1, 600))


@pytest.mark.long
def test_a_replay_starts_at_its_time_and_stores_nothing_again(stream):
    worker = stream.start()
    stream.send(article(1))
    stream.stored("a1")
    since = datetime.now(UTC).isoformat()
    stream.send(article(2))
    stream.stored("a2")
    replay = ["cleaner", "persister", "--replay-from", since]
    refused = subprocess.run([*stream.words, *replay], capture_output=True, text=True, timeout=120)
    assert (refused.returncode, "Another cleaner is running" in refused.stderr) == (2, True)
    stop(worker)
    stream.start(*replay)
    stream.send(article(2, headline="Corrected"), article(3))
    wait_for(lambda: len(logged(stream.warehouse)) >= 4)
    assert sorted(value["article_id"] for value in stream.read(CLEAN, 5)) == ids([1, 2, 2, 2, 3])
    assert stream.stored() == ids([1, 2, 2, 3])


@pytest.mark.long
def test_a_warehouse_on_s3_needs_no_spool(kafka, s3, tmp_path):
    with Stream(kafka.cluster(), Warehouse(f"{s3}/streamed", create=True), tmp_path) as stream:
        worker = stream.start("cleaner", "persister")
        stream.send(*stories(range(1, 50)))
        stream.stored("a1")
        os.kill(worker.pid, signal.SIGKILL)
        worker.wait()
        stream.start("cleaner", "persister")
        stream.send(article(50))
        assert stream.stored(*ids(range(1, 51))) == ids(range(1, 51))


@pytest.mark.long
def test_tls_and_sasl_come_from_the_environment(tmp_path, monkeypatch):
    with ExitStack() as stack:
        broker = stack.enter_context(safe_kafka(tmp_path, monkeypatch, "sesame"))
        warehouse = Warehouse(tmp_path / "w", create=True)
        stream = stack.enter_context(Stream(broker.cluster(), warehouse, tmp_path))
        worker = stream.start()
        stream.send(article(1))
        assert stream.stored("a1") == ["a1"]
        monkeypatch.setenv("NEWSMILL_KAFKA_SASL_PASSWORD", "quokka")
        refused = subprocess.run(stream.words, capture_output=True, text=True, timeout=120)
        assert (refused.returncode, "Authentication failed" in refused.stderr) == (1, True)
        assert "quokka" not in refused.stderr
        assert "sesame" not in worker.log.read_text()


@pytest.mark.long
def test_the_indexer_writes_texts_and_takedowns_to_the_cluster(
    kafka, opensearch, released, tmp_path
):
    warehouse, settings = copy_of(released, tmp_path), opensearch.settings()
    Site(warehouse, tmp_path).release_with(search=settings.model_dump())
    with Stream(kafka.cluster(), warehouse, tmp_path) as stream:
        worker = stream.start()
        stream.send(article(20, headline="Walrus"), article(21, headline="Quokka"))
        wait_for(
            lambda: all(w in opensearch.stored(settings) for w in ("Walrus", "Quokka")), worker
        )
        stream.send({"article_id": "a21", "status": "canceled"})
        wait_for(lambda: "Quokka" not in opensearch.stored(settings), worker)
        assert "Walrus" in opensearch.stored(settings)
