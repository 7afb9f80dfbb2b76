"""Send more of the demo's wire through a local Kafka, onto the newsroom page: make stream-demo

It works on a copy of the demo's warehouse, and leaves nothing behind.
"""

import argparse
import itertools
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import Popen
from typing import NamedTuple

from integration.kafka import Kafka
from integration.servers import running, wait_for
from newsmill.jobs.synthetic import newsml
from newsmill.jobs.synthetic.versions import Item
from newsmill.jobs.synthetic.wire import WireSettings
from newsmill.queues.cluster import Cluster
from newsmill.queues.settings import KafkaSettings
from newsmill.releases.upkeep import stored_settings
from newsmill.streaming import messages
from newsmill.warehouse.store import Warehouse


class Started(NamedTuple):
    process: Popen
    found: str


@contextmanager
def local_kafka(folder: Path) -> Iterator[str]:
    """Give the address of a new broker."""
    broker = Kafka(folder, {"offsets.topic.num.partitions": 4})
    try:
        broker.start()
        yield broker.address
    finally:
        broker.stop()


@contextmanager
def started(log: Path, ready: str, *words: object) -> Iterator[Started]:
    """Run a command of newsmill, from when its output matches `ready`."""
    with running([sys.executable, "-m", "newsmill", *words], log) as process:
        yield Started(process, wait_for(lambda: re.search(ready, log.read_text()), process)[0])


def later_wire(warehouse: Warehouse) -> Iterator[tuple[Item, messages.Message]]:
    """Go on, without end, from where the demo's wire stopped."""
    stored = stored_settings.current(warehouse)
    wire = WireSettings(**stored["wire"]).wire(stored["run"]["seed"])
    for number in itertools.count(wire.articles):
        for item in wire.versions(number):
            source, content = f"wire/{number}-v{item.version}.xml", newsml.message(item)
            yield item, messages.document(content, source)._replace(key=item.guid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warehouse", type=Path, help="one that newsmill demo made")
    parser.add_argument("--port", type=int, default=8000)
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        copy = shutil.copytree(given.warehouse, folder / "warehouse")
        print("Starting Kafka, the workers, the statistics and the server.", flush=True)
        address = stack.enter_context(local_kafka(folder))
        stream = "stream", "--kafka", address, "-w", copy
        stack.enter_context(started(folder / "stream.log", r"has \d+ partition", *stream))
        count = "statistics", "--kafka", address, "-w", copy, "--set", "statistics.every_seconds=10"
        stack.enter_context(started(folder / "statistics.log", "Counting into", *count))
        serve = "serve", "--kafka", address, "--port", given.port, "-w", copy
        server = stack.enter_context(started(folder / "serve.log", r"http://\S+", *serve))
        print(f"Kafka is at {address}. Open {server.found}newsroom, and stop with Ctrl-C.\n")
        sender = messages.Sender(Cluster(address, KafkaSettings()))
        for item, message in later_wire(Warehouse(copy)):
            sender.send(message)
            sender.flush()
            print(f"{item.status:8}  v{item.version}  {item.report.headline}", flush=True)
            time.sleep(1)


if __name__ == "__main__":
    main()
