"""The indexer: from `tagged-news` to the search cluster.

Without `search.url` it has nothing to do, since servers index what the persister logs.
"""

from pydantic import BaseModel, ValidationError

from newsmill.inputs.fields.statuses import TAKEDOWNS
from newsmill.inputs.records import Record
from newsmill.queues.cluster import TAGGED
from newsmill.releases.search_cluster.writer import open_writer
from newsmill.streaming.messages import Sender
from newsmill.streaming.workers import flat
from newsmill.streaming.workers.stage import Received, Refused, Site, Stage
from newsmill.warehouse.decisions.rules import CANCELED, WITHHELD
from newsmill.warehouse.decisions.senders import has_address
from newsmill.warehouse.decisions.standings import Standings
from newsmill.warehouse.event_log.streamed import KAFKA
from newsmill.warehouse.records import Release


class _Link(BaseModel):
    entity: str
    score: float = 0


class _Topic(BaseModel):
    topic: str | None = None
    name: str | None = None


class _Story(BaseModel):
    story_id: str | None = None


class _Tone(BaseModel):
    polarity: float | None = None


class _Analysis(BaseModel):
    entities: list[_Link] | None = None
    topic: _Topic | None = None
    story: _Story | None = None
    summary: str | None = None
    sentiment: _Tone | None = None

    def card(self) -> Record:
        """Give it under the names of the search index."""
        links = sorted(self.entities or (), key=lambda link: (-link.score, link.entity))
        return {
            "entities": list(dict.fromkeys(link.entity for link in links)),
            "topic": self.topic and self.topic.topic,
            "topic_name": self.topic and self.topic.name,
            "story_id": self.story and self.story.story_id,
            "summary": self.summary,
            "polarity": self.sentiment and self.sentiment.polarity,
        }


class Indexer(Stage):
    name, topics = "indexer", (TAGGED,)

    def __init__(self, site: Site, sender: Sender) -> None:
        super().__init__(site, sender)
        self._batch: list[tuple[Received, Record]] = []

    def load(self, release: Release | None) -> None:
        self._writer = open_writer(self.warehouse, release) if release else None
        self._standings: Standings | None = None

    def handle(self, message: Received) -> None:
        if not self._writer:
            return
        given = message.parsed()
        for row in flat.read(message, given):
            if row["source"] != KAFKA and row["status"] != WITHHELD:
                # A document's first copy must not outrank an edit that is dated before it arrived.
                row["updated_at"] = row["updated_at"] or row["published_at"] or row["sent_at"]
            try:
                card = {} if row["status"] in TAKEDOWNS else _Analysis.model_validate(given).card()
            except ValidationError as error:
                raise flat.bad_message(error) from None
            self._batch.append((message, row | card))

    def finish(self) -> Refused:
        batch, self._batch = self._batch, []
        if any(has_address(row["source"]) for _, row in batch):
            batch = self._counted(batch)
        refused = self._writer.write(row for _, row in batch) if self._writer else {}
        return [(batch[place][0], reason) for place, reason in sorted(refused.items())]

    def _counted(self, batch: list[tuple[Received, Record]]) -> list[tuple[Received, Record]]:
        """Leave out the fetched versions of articles that someone else supplied."""
        standings = self._standings = self._standings or Standings(self.warehouse, self.release)
        standings.follow()
        # The persister may not have logged these yet.
        standings.post([row for _, row in batch])
        return [
            (message, _revocable(row) if has_address(row["source"]) else row)
            for message, row in batch
            if not standings.is_left_out(row)
        ]


def _revocable(row: Record) -> Record:
    """Let a later version replace a fetched one, since the id may yet prove to be another's.

    Servers delete the texts of what stays cancelled.
    """
    if row["status"] == CANCELED:
        return row | {"status": WITHHELD, "updated_at": row["received_at"]}
    return row | {"updated_at": min(filter(None, (row["updated_at"], row["received_at"])))}
