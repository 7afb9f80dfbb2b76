"""Runs one stage as a member of its consumer group."""

import logging
import threading
import time
import traceback
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import Any

from newsmill.errors import NewsmillError
from newsmill.plurals import counted
from newsmill.queues.cluster import DEAD, TIMEOUT_SECONDS, Cluster, KafkaDown
from newsmill.queues.reading import POLL_SECONDS, prompt
from newsmill.streaming.messages import Sender, dead_letter, encode
from newsmill.streaming.workers.stage import BadMessage, Received, Site, Stage

# A batch is what has already arrived, up to these limits. So nothing waits for a batch to fill.
BATCH_MESSAGES, BATCH_BYTES = 200, 4 << 20
RETRY_SECONDS = 5
MAX_KEY = 2000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Partition = tuple[str, int]
log = logging.getLogger("newsmill.stream")


def work(kind: type[Stage], site: Site, cluster: Cluster, stop: threading.Event) -> None:
    """Work until `stop` is set. After a fault, start again from the last committed offsets."""
    while not stop.is_set():
        try:
            with closing(Worker(kind, site, cluster)) as worker:
                while not stop.is_set():
                    worker.step()
        except Exception as error:
            log.warning("The %s will try again: %s", kind.name, _described(error))
            stop.wait(RETRY_SECONDS)


def _described(error: Exception) -> str:
    if isinstance(error, NewsmillError | OSError):
        return str(error)
    # A library's own message may quote an embargoed text.
    return f"{type(error).__name__} at\n{''.join(traceback.format_tb(error.__traceback__))}"


class Worker:
    def __init__(self, kind: type[Stage], site: Site, cluster: Cluster) -> None:
        self._cluster, self._sender = cluster, Sender(cluster)
        self._stage = kind(site, self._sender)
        self._stage.follow()
        self._plain_names = {cluster.name(topic): topic for topic in kind.topics}
        self._batch: list[Any] = []
        self._arrivals: dict[Partition, int] = {}
        """In microseconds, the last message's. It is committed with the offset."""
        self._is_assigned = False
        self._release_fault = ""
        self._consumer = cluster.consumer(kind.name, prompt())
        self._consumer.subscribe(
            list(self._plain_names), on_assign=self._assigned, on_revoke=self._revoked
        )

    def step(self) -> int:
        """Handle the messages that have arrived, and count them."""
        with self._cluster.reached():
            self._poll()
            self._follow()
            if self._is_assigned:
                self._stage.assigned()
                self._is_assigned = False
            batch, self._batch = self._batch, []
            for message in batch:
                self._handle(self._received(message))
        if batch:
            for refused, reason in self._stage.finish():
                self._send_dead_letter(refused, reason)
            self._sender.flush()
            self._commit(batch)
        return len(batch)

    def close(self) -> None:
        with closing(self._stage):
            self._consumer.close()

    def _poll(self) -> None:
        wait, size = POLL_SECONDS, 0
        while len(self._batch) < BATCH_MESSAGES and size < BATCH_BYTES:
            if (message := self._consumer.poll(wait)) is None:
                return
            if error := message.error():
                raise KafkaDown(f"Kafka at {self._cluster.addresses} failed: {error.str()}")
            self._batch.append(message)
            wait, size = 0, size + len(message.value() or b"")

    def _follow(self) -> None:
        try:
            self._stage.follow()
        except (NewsmillError, OSError) as error:
            if self._release_fault != str(error):
                log.warning("The %s keeps the release that it has: %s", self._stage.name, error)
            self._release_fault = str(error)

    def _assigned(self, consumer: Any, partitions: list[Any]) -> None:
        self._is_assigned = True
        log.info("The %s has %s.", self._stage.name, counted(len(partitions), "partition"))

    def _revoked(self, consumer: Any, partitions: list[Any]) -> None:
        gone = {(p.topic, p.partition) for p in partitions}
        self._batch[:] = [m for m in self._batch if (m.topic(), m.partition()) not in gone]
        self._arrivals = {key: at for key, at in self._arrivals.items() if key not in gone}

    def _received(self, message: Any) -> Received:
        from confluent_kafka import TopicPartition

        partition, stamp, key = (message.topic(), message.partition()), message.timestamp()[1], None
        if partition not in self._arrivals:
            [done] = self._consumer.committed([TopicPartition(*partition)], TIMEOUT_SECONDS)
            noted = done.metadata or ""
            self._arrivals[partition] = int(noted) if noted.isdecimal() else 0
        # Many messages share a millisecond, and their order decides which version holds. In a
        # topic that newsmill didn't create, the time may be the sender's, and so be any.
        now = time.time_ns() // 1000
        at = max(min(stamp * 1000, now) if stamp > 0 else now, self._arrivals[partition] + 1)
        self._arrivals[partition] = at
        if message.key() is not None:
            key = message.key()[:MAX_KEY].decode(errors="replace")
        place = self._plain_names[message.topic()], message.partition(), message.offset()
        return Received(*place, key, message.value() or b"", stamp, _EPOCH + timedelta(0, 0, at))

    def _handle(self, message: Received) -> None:
        try:
            self._stage.handle(message)
            return
        except BadMessage as error:
            reason = str(error)
        except (NewsmillError, OSError):
            raise  # The machine is at fault, not the message.
        except Exception as error:
            # A library's own message may quote the text.
            reason = f"the {self._stage.name} can't handle it ({type(error).__name__})"
        self._send_dead_letter(message, reason)

    def _send_dead_letter(self, message: Received, reason: str) -> None:
        topic, stage = self._cluster.name(message.topic), self._stage.name
        place = {"topic": topic, "partition": message.partition, "offset": message.offset}
        letter = dead_letter(message.content, reason, stage=stage, **place, key=message.key)
        self._sender.send_bytes(DEAD, message.key, encode(letter))
        log.warning("Dead letter from %s, partition %d, offset %d: %r", *place.values(), reason)

    def _commit(self, batch: list[Any]) -> None:
        from confluent_kafka import KafkaException, TopicPartition

        ends = {(message.topic(), message.partition()): message.offset() + 1 for message in batch}
        offsets = [TopicPartition(*key, end, str(self._arrivals[key])) for key, end in ends.items()]
        try:
            self._consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException as error:
            # The next commit covers them. If a rebalance comes first, they are delivered again.
            log.info("The %s could not commit: %s", self._stage.name, error.args[0].str())
