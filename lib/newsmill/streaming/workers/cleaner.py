"""The cleaner: from `news` to `clean-news`, by the rules for files and for `POST /articles`."""

import base64
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from email.message import Message as Headers
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

from newsmill.inputs import reading
from newsmill.inputs.fields.statuses import DOUBT, TAKEDOWNS
from newsmill.inputs.files.sources import Piece
from newsmill.inputs.records import Output, Record, reject
from newsmill.inputs.settings import InputSettings
from newsmill.inputs.tables.from_plugins import reading_settings
from newsmill.queues.cluster import CLEAN, NEWS, PICTURE_TERMS
from newsmill.serving.http import bodies
from newsmill.streaming.messages import Message
from newsmill.streaming.workers import flat
from newsmill.streaming.workers.completing import completed
from newsmill.streaming.workers.stage import BadMessage, Received, Stage
from newsmill.warehouse.decisions.rules import WITHHELD
from newsmill.warehouse.decisions.senders import has_address
from newsmill.warehouse.event_log.streamed import KAFKA
from newsmill.warehouse.records import Release
from newsmill.warehouse.schemas import ARTICLES, PICTURES, REJECTS

MAX_REASONS = 20


class _Document(BaseModel):
    source: str = Field(min_length=1, max_length=bodies.MAX_ID)
    type: str | None = None
    document: str | None = None
    document_base64: str | None = None
    earlier_bytes: int | None = Field(None, ge=0)

    def content(self) -> bytes:
        if self.document is not None:
            return self.document.encode()
        try:
            return base64.b64decode("".join((self.document_base64 or "").split()), validate=True)
        except ValueError:
            raise BadMessage("document_base64: it is not Base64") from None

    def charset(self) -> str | None:
        headers = Headers()
        headers["Content-Type"] = self.type or ""
        return headers.get_content_charset()


class Cleaner(Stage):
    name, topics = "cleaner", (NEWS,)

    def load(self, release: Release | None) -> None:
        self._inputs = reading_settings(self.site.settings_of(release))

    def handle(self, message: Received) -> None:
        reasons: list[str] = []
        places: Counter[str] = Counter()
        for table, row in _rows(self._outputs(message)):
            if table == ARTICLES.name:
                name = row["article_id"]
                # A replay with other settings may reject other rows, so their numbers won't do.
                identity = f"{message.id}/{places[name]}/{name}"
                article = flat.article(row, identity, message.arrival, places[name])
                flat.send(self.sender, article, CLEAN)
                places[name] += 1
            elif table == PICTURES.name:
                self.sender.send(Message(row["item_id"] or row["address"], row), PICTURE_TERMS)
            elif table == REJECTS.name:
                reasons.append(": ".join(filter(None, (row["position"], row["reason"]))))
        if reasons:
            more = f"; and {len(reasons) - MAX_REASONS:,} more" if reasons[MAX_REASONS:] else ""
            raise BadMessage("; ".join(reasons[:MAX_REASONS]) + more)

    def _outputs(self, message: Received) -> Iterator[Output]:
        given = message.parsed()
        if isinstance(given, dict) and ("document" in given or "document_base64" in given):
            return _read(given, self._inputs, message.arrival)
        now = max(message.arrival, self.release.until) if self.release else message.arrival
        return _posted(given, bodies.Limits(inputs=self._inputs, now=now))


def _posted(given: Any, limits: bodies.Limits) -> Iterator[Output]:
    entries = given if isinstance(given, list) else [given]
    for number, entry in enumerate(entries):
        place = f"[{number}]" if entries is given else ""
        fetched = _take_source(entry)
        try:
            row = bodies.article(entry, limits) | fetched
        except bodies.Refusal as fault:
            yield reject(KAFKA, ".".join(filter(None, (place, fault.field))), fault.cause)
            yield ARTICLES, [row | fetched for row in _takedown_in(entry, limits)]
            continue
        if doubt := row.pop(DOUBT, None):
            yield reject(KAFKA, place, doubt)
        yield ARTICLES, [row]


def _take_source(entry: Any) -> Record:
    """Take out a `source` that says where the article was fetched. It may name no other."""
    source = entry.get("source") if isinstance(entry, dict) else None
    is_fetched = isinstance(source, str) and has_address(source)
    return {"source": entry.pop("source")[: bodies.MAX_ID]} if is_fetched else {}


def _takedown_in(entry: Any, limits: bodies.Limits) -> list[Record]:
    """Keep a refused article's takedown, since no answer tells its sender to try again."""
    for dates in (("version", "updated_at"), ()) if isinstance(entry, dict) else ():
        bare = {name: entry.get(name) for name in ("article_id", "status", *dates)}
        with suppress(bodies.Refusal):
            row = bodies.article(bare, limits)
            return [row] if row.get("status") in TAKEDOWNS else []
    return []


def _read(given: Record, inputs: InputSettings, arrival: datetime) -> Iterator[Output]:
    try:
        document = _Document.model_validate(given)
    except ValidationError as error:
        raise flat.bad_message(error) from None
    if charset := document.charset():
        inputs = inputs.model_copy(update={"encoding": charset})

    def outputs(content: bytes) -> Iterator[Output]:
        piece = Piece(document.source, len(content), content=content)
        return reading.read(piece, "articles", inputs)

    content = document.content()
    if not document.earlier_bytes:
        yield from outputs(content)
        return
    whole = list(outputs(content))
    yield from (output for output in whole if output[0] != ARTICLES)
    part = outputs(content[: document.earlier_bytes])
    rows, stray = completed(_articles(part), _articles(iter(whole)), arrival)
    yield ARTICLES, [*rows, *({"article_id": name, "status": WITHHELD} for name in stray)]
    for name in stray:
        cause = "it is withheld, since it was read from the document while that was cut off"
        yield reject(document.source, f"article {name!r}", cause)


def _articles(outputs: Iterator[Output]) -> list[Record]:
    return [row for table, row in _rows(outputs) if table == ARTICLES.name]


def _rows(outputs: Iterator[Output]) -> Iterator[tuple[str, Record]]:
    for table, rows in outputs:
        for row in rows.to_pylist() if isinstance(rows, pa.Table) else rows:
            yield table.name, row
