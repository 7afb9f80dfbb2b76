"""The connection to Kafka.

Each variable `NEWSMILL_KAFKA_NAME` sets the librdkafka property of that name, with dots for the
underscores. TLS and SASL are switched on that way, so no secret is a setting or an argument.
"""

import logging
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING, Any

from newsmill.errors import InputError, NewsmillError
from newsmill.queues.settings import KafkaSettings

if TYPE_CHECKING:
    from confluent_kafka import Consumer, Producer
    from confluent_kafka.admin import AdminClient

NEWS, CLEAN, TAGGED, DEAD, EVENTS = "news", "clean-news", "tagged-news", "dead-news", "events"
PICTURE_TERMS, SERVER_LOG = "picture-terms", "server-log"
VARIABLE_START = "NEWSMILL_KAFKA_"
TIMEOUT_SECONDS = 15
MAX_MESSAGE_BYTES = 8 << 20
# Kafka's limit is on a batch of messages, with their keys and headers.
_MAX_BATCH_BYTES = 2 * MAX_MESSAGE_BYTES

_ADDRESS = r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}"


@lru_cache(256)
def _times_logged(text: str, minute: float) -> Iterator[int]:
    return count()


def _is_news(record: logging.LogRecord) -> bool:
    """Pass a line once a minute, since librdkafka reports a dead broker many times a second."""
    text = record.getMessage().partition(" (after ")[0]
    return not next(_times_logged(text, time.monotonic() // 60))


log = logging.getLogger("newsmill.kafka")
log.addFilter(_is_news)


class KafkaDown(NewsmillError):
    """Kafka does not answer, or refuses a request."""


def properties(start: str = VARIABLE_START) -> dict[str, str]:
    """Give the client's properties that the environment sets."""
    return {
        name.removeprefix(start).lower().replace("_", "."): value
        for name, value in os.environ.items()
        if name.startswith(start)
    }


class Cluster:
    def __init__(self, addresses: str, settings: KafkaSettings) -> None:
        try:
            import confluent_kafka
        except ImportError:
            raise InputError("--kafka needs an extra: pip install '.[kafka]'") from None
        if not re.fullmatch(rf"{_ADDRESS}(,{_ADDRESS})*", addresses):
            # What was given is not shown, since it may hold a password.
            raise InputError(
                "Write --kafka as HOST:PORT, or several of these with commas. "
                f"A user and a password go in the variables {VARIABLE_START}SASL_USERNAME and "
                f"{VARIABLE_START}SASL_PASSWORD."
            )
        self.addresses, self.settings, self._kafka = addresses, settings, confluent_kafka

    def name(self, plain: str) -> str:
        """Give a topic's or a consumer group's name in the cluster."""
        return self.settings.prefix + plain

    def producer(self, own: dict[str, Any] | None = None) -> "Producer":
        """Give a producer that keeps each key's order, and picks partitions as Java's does."""
        safe = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "message.max.bytes": _MAX_BATCH_BYTES,
        }
        producer: Producer = self._client(self._kafka.Producer, safe | (own or {}))
        return producer

    def consumer(self, group: str, own: dict[str, Any] | None = None) -> "Consumer":
        """Give a consumer that starts at the oldest message, and commits only when told to."""
        safe = {
            "group.id": self.name(group),
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
        }
        consumer: Consumer = self._client(self._kafka.Consumer, safe | (own or {}))
        return consumer

    def admin(self) -> "AdminClient":
        from confluent_kafka.admin import AdminClient

        client: AdminClient = self._client(AdminClient, {})
        return client

    def create(
        self, topics: Iterable[str], partitions: int | None = None, keep_hours: int | None = None
    ) -> None:
        """Create the missing topics, with the cluster's own number of replicas, ready for use."""
        from confluent_kafka.admin import NewTopic

        admin = self.admin()
        kept = {
            "retention.ms": str((keep_hours or self.settings.keep_hours) * 3_600_000),
            # Kafka deletes only closed segments, and by default closes one a week.
            "segment.ms": str(3_600_000),
            # A sender's own time could put a message past its retention, or out of a replay.
            "message.timestamp.type": "LogAppendTime",
            "max.message.bytes": str(_MAX_BATCH_BYTES),
        }
        with self.reached():
            try:
                existing = admin.list_topics(timeout=TIMEOUT_SECONDS).topics
            finally:
                admin.poll(0)  # This logs the cause of a failure, such as a wrong password.
            missing = [
                NewTopic(name, partitions or self.settings.partitions, config=kept)
                for name in map(self.name, topics)
                if name not in existing
            ]
            for request in admin.create_topics(missing).values() if missing else ():
                error: Any = request.exception()
                # Another worker may have been quicker.
                if error and error.args[0].code() != self._kafka.KafkaError.TOPIC_ALREADY_EXISTS:
                    raise error
            for topic in missing:
                self._wait_for_leaders(admin, topic.topic)

    def _wait_for_leaders(self, admin: "AdminClient", name: str) -> None:
        """Kafka confirms a new topic before its brokers know it, or have opened its partitions."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            try:
                return self._ask_leaders(admin, name)
            except self._kafka.KafkaException:
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.05)

    def _ask_leaders(self, admin: "AdminClient", name: str) -> None:
        from confluent_kafka.admin import OffsetSpec

        topic = admin.list_topics(name, TIMEOUT_SECONDS).topics[name]
        if topic.error:
            raise self._kafka.KafkaException(topic.error)
        partitions = (self._kafka.TopicPartition(name, number) for number in topic.partitions)
        ends = dict.fromkeys(partitions, OffsetSpec.latest())
        for answer in admin.list_offsets(ends, request_timeout=TIMEOUT_SECONDS).values():
            answer.result()

    @contextmanager
    def reached(self) -> Iterator[None]:
        """Turn the client's errors into KafkaDown."""
        try:
            yield
        except self._kafka.KafkaException as error:
            raise KafkaDown(
                f"Kafka at {self.addresses} failed: {error.args[0].str()}. "
                f"Check that it runs, and the variables {VARIABLE_START}* for TLS and SASL."
            ) from None

    def _client(self, kind: Any, own: dict[str, Any]) -> Any:
        given = {"bootstrap.servers": self.addresses, "client.id": "newsmill", **properties()}
        try:
            return kind(given | own, logger=log)
        except self._kafka.KafkaException as error:
            cause = error.args[0].str()
            raise InputError(f"A variable {VARIABLE_START}* is wrong: {cause}") from None
