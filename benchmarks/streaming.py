"""Send the demo's wire through a local Kafka. The status is 1 if a figure misses its bar.

make bench-streaming [ARGS="--only latency"]
"""

import argparse
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import httpx
import numpy as np
import psutil
from confluent_kafka import TopicPartition
from stream_demo import later_wire, local_kafka, started
from threadpoolctl import threadpool_limits

from integration.servers import wait_for
from newsmill.inputs import reading
from newsmill.inputs.files.sources import Piece
from newsmill.inputs.settings import InputSettings
from newsmill.queues.cluster import CLEAN, NEWS, TAGGED, Cluster
from newsmill.queues.settings import KafkaSettings
from newsmill.serving.articles.annotator import Annotator
from newsmill.serving.published import Published
from newsmill.streaming import messages
from newsmill.streaming.messages import Message, Sender
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import current_release

RATE, LATENCY_MESSAGES, PROBE_EVERY, LATENCY_BAR = 20, 1200, 11, 2
# The least throughput of one worker, in plain loops, and of two, in that of one.
DOCUMENTS, WARM_UP, LOOP_BAR, PAIR_BAR = 3000, 300, 0.5, 1.5
# The most memory after the last round, in that after the third, when the caches are full.
ROUNDS, ROUND_MESSAGES, MEMORY_BAR = 10, 10_000, 1.1
READS = {"cleaner": NEWS, "annotator": CLEAN, "persister": CLEAN, "indexer": TAGGED}

Figures = Iterator[tuple[str, bool]]


class Stream:
    """A copy of the warehouse, with topics of its own."""

    def __init__(self, address: str, warehouse: Path, folder: Path) -> None:
        self.folder, self.copy = folder, shutil.copytree(warehouse, folder / "warehouse")
        self.cluster = Cluster(address, KafkaSettings(prefix=f"b{uuid.uuid4().hex[:8]}."))
        self.sender, self.workers = Sender(self.cluster), list[psutil.Process]()

    def send(self, sent: list[Message]) -> float:
        """Give the seconds until every stage has committed them all."""
        with ExitStack() as stack:
            groups = {n: stack.enter_context(closing(self.cluster.consumer(n))) for n in READS}
            start = time.perf_counter()
            for message in sent:
                self.sender.send(message)
            self.sender.flush()
            for name, topic in READS.items():
                numbers = range(self.cluster.settings.partitions)
                own = [TopicPartition(self.cluster.name(topic), number) for number in numbers]
                ends = [groups[name].get_watermark_offsets(partition, 60)[1] for partition in own]
                while [max(done.offset, 0) for done in groups[name].committed(own, 60)] != ends:
                    time.sleep(0.05)
            return time.perf_counter() - start


Opening = Callable[[int], AbstractContextManager[Stream]]


@contextmanager
def opened(address: str, warehouse: Path, workers: int) -> Iterator[Stream]:
    with ExitStack() as stack:
        stream = Stream(
            address, warehouse, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        )
        words = "stream", "--kafka", address, "-w", stream.copy
        prefix = f"--set=kafka.prefix={stream.cluster.settings.prefix}"
        for number in range(workers):
            log = stream.folder / f"{number}.log"
            worker = stack.enter_context(
                started(log, r"(?s)(has \d+ partition.*){4}", *words, prefix)
            )
            stream.workers.append(psutil.Process(worker.process.pid))
        yield stream


def latency(opening: Opening, warehouse: Warehouse) -> Figures:
    """Among the wire's documents, send articles with a word and a category of their own."""
    wire = list(islice(later_wire(warehouse), WARM_UP + LATENCY_MESSAGES))
    with opening(1) as stream, ExitStack() as stack:
        serve = "serve", "--port", 0, "-w", stream.copy
        address = stack.enter_context(started(stream.folder / "log", r"http://\S+", *serve)).found
        client = stack.enter_context(httpx.Client(base_url=address, timeout=60, trust_env=False))

        def seconds_until(path: str, query: dict[str, str], name: str, start: float) -> float:
            wait_for(lambda: name in client.get(path, params=query).text, seconds=60)
            return time.perf_counter() - start

        def probe(name: str, start: float) -> tuple[float, float]:
            asked = ("/users/new/recommendations", {"category": name}), ("/search", {"q": name})
            listed, found = (seconds_until(*own, f"id-{name}", start) for own in asked)
            return listed, found

        stream.send([message for _, message in wire[:WARM_UP]])
        client.get("/search", params={"q": "warm"}).raise_for_status()
        probes, first = [], time.perf_counter()
        with ThreadPoolExecutor(20) as threads:
            for number, (item, message) in enumerate(wire[WARM_UP:]):
                time.sleep(max(first + number / RATE - time.perf_counter(), 0))
                if number % PROBE_EVERY == 0:
                    # With its words reversed, it is no copy of a version on the wire.
                    body = " ".join(" ".join(item.report.paragraphs).split()[::-1])
                    name = f"probe{number:05}"
                    fields = {"article_id": f"id-{name}", "headline": name, "body": body}
                    message = messages.article(fields | {"categories": [name]})
                    probes.append(threads.submit(probe, name, time.perf_counter()))
                stream.sender.send(message)
        slow = np.percentile([own.result() for own in probes], 95, axis=0)
    for what, seconds in zip(("a list", "a search result"), slow, strict=True):
        yield f"To {what}, 95th percentile: {seconds:.2f} s", seconds < LATENCY_BAR


def throughput(opening: Opening, warehouse: Warehouse) -> Figures:
    sent = [message for _, message in islice(later_wire(warehouse), WARM_UP + DOCUMENTS)]
    annotator = Annotator(Published(warehouse, current_release(warehouse, "stream")))
    settings = InputSettings()

    def plain_loop(some: list[Message]) -> float:
        start = time.perf_counter()
        for message in some:
            content = message.value["document"].encode()
            piece = Piece("wire.xml", len(content), content=content)
            for _, rows in reading.read(piece, "articles", settings):
                for row in rows:
                    annotator.annotate(row, None)
        return time.perf_counter() - start

    def rate(take: Callable[[list[Message]], float]) -> float:
        take(sent[:WARM_UP])
        return DOCUMENTS / take(sent[WARM_UP:])

    rates = [rate(plain_loop)]
    yield f"A plain loop: {rates[0]:.0f} a second", True
    for count, bar in [(1, LOOP_BAR), (2, PAIR_BAR)]:
        with opening(count) as stream:
            rates.append(rate(stream.send))
        ratio = rates[-1] / rates[-2]
        yield f"Workers: {count}, {rates[-1]:.0f} a second, {ratio:.2f} times that", ratio >= bar


def memory(opening: Opening, warehouse: Warehouse) -> Figures:
    wire, sizes = later_wire(warehouse), []
    with opening(1) as stream:
        for _ in range(ROUNDS):
            stream.send([message for _, message in islice(wire, ROUND_MESSAGES)])
            sizes.append(stream.workers[0].memory_info().rss >> 20)
            print(f"  {sizes[-1]} MB", file=sys.stderr, flush=True)
    yield f"MB after every {ROUND_MESSAGES:,}: {sizes}", sizes[-1] <= MEMORY_BAR * sizes[2]


def main() -> int:
    measures = {measure.__name__: measure for measure in (latency, throughput, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warehouse", type=Path, help="one that newsmill demo made")
    parser.add_argument("--only", choices=measures)
    given, passes = parser.parse_args(), True
    threadpool_limits(1, "blas")
    with tempfile.TemporaryDirectory() as scratch, local_kafka(Path(scratch)) as address:
        opening = partial(opened, address, given.warehouse)
        for name in [given.only] if given.only else measures:
            for line, is_met in measures[name](opening, Warehouse(given.warehouse)):
                print(line if is_met else f"{line} (misses its bar)", flush=True)
                passes = passes and bool(is_met)
    return 0 if passes else 1


if __name__ == "__main__":
    sys.exit(main())
