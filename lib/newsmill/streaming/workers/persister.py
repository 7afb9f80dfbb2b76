"""The persister: from the topics to the warehouse's log, which servers follow and ingest reads.

Ingest stores each `message_id` once, whatever the log holds. The persister also skips the repeats
that it knows of, so that a server doesn't show an earlier version again.
"""

import tempfile
from collections import OrderedDict
from contextlib import suppress
from datetime import datetime
from typing import Any

from newsmill.inputs.records import Record
from newsmill.queues.cluster import CLEAN, PICTURE_TERMS, TAGGED
from newsmill.serving import clock
from newsmill.serving.http.dating import implied_date
from newsmill.streaming.messages import Sender
from newsmill.streaming.workers import flat
from newsmill.streaming.workers.pictures import terms_of, without_barred
from newsmill.streaming.workers.stage import Received, Refused, Site, Stage
from newsmill.warehouse.among import Among
from newsmill.warehouse.decisions.pictures import BarredPictures
from newsmill.warehouse.decisions.rules import EARLIEST, Statement
from newsmill.warehouse.decisions.senders import has_address
from newsmill.warehouse.event_log import log_lines, streamed
from newsmill.warehouse.event_log.log_files import listed
from newsmill.warehouse.event_log.log_lines import FIRST_TIME, Event
from newsmill.warehouse.event_log.log_writer import LogWriter
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.records import Release
from newsmill.warehouse.schemas import ARTICLE_VERSIONS, ARTICLES, FOREVER, ORIGIN
from newsmill.warehouse.view import View

REMEMBERED = 20_000
# After a rebalance, so much of the end of the log is searched for what was not committed.
RECALLED_BYTES = 64 << 20


class Persister(Stage):
    name, topics = "persister", (CLEAN, TAGGED, PICTURE_TERMS)

    def __init__(self, site: Site, sender: Sender) -> None:
        super().__init__(site, sender)
        # The spool need not outlast the process, since offsets are committed after the upload.
        self._spool = None if self.warehouse.root.is_local else tempfile.TemporaryDirectory()
        spool = Folder.at(self._spool.name) if self._spool else None
        self._writer = LogWriter(self.warehouse, spool, f"-{streamed.KAFKA}")
        self._rows: list[Record] = []
        self._terms: list[Event] = []
        self._logged: OrderedDict[int, None] = OrderedDict()
        """The origins of the latest versions in the log."""
        self._dates: OrderedDict[str, float] = OrderedDict()
        """By id, the latest date in hours of the articles that were logged last."""

    def load(self, release: Release | None) -> None:
        built_at = self.warehouse.runs.get(release.run).recorded_at if release else EARLIEST
        self._pictures = BarredPictures(self.warehouse, release)
        self._built_at = built_at

    def assigned(self) -> None:
        log, room = self.warehouse.live, RECALLED_BYTES
        files = [f for f in listed(log) if f.kind == "articles"]
        # A stream's last file comes first, since a killed worker's last batch is there.
        later: dict[str, int] = {}
        ranked = []
        for file in reversed(files):
            ranked.append((later.get(file.stream, 0), file))
            later[file.stream] = later.get(file.stream, 0) + file.size
        chosen = []
        for _, file in sorted(ranked, key=lambda pair: pair[0]):
            if room > 0:
                chosen.append(file)
                room -= file.size
        for file in reversed(chosen):
            with suppress(FileNotFoundError):
                for line in log_lines.undamaged("articles", file.read(log)):
                    self._remember(line)

    def handle(self, message: Received) -> None:
        given = message.parsed()
        if message.topic == PICTURE_TERMS:
            self._terms.append(terms_of(given, message.arrival))
        # On `tagged-news`, a message with an id is one from `clean-news`, with its analysis.
        elif message.topic == CLEAN or not _has_id(given):
            for row in flat.read(message, given):
                self._rows.append(row)

    def finish(self) -> Refused:
        rows, terms, self._rows, self._terms = self._rows, self._terms, [], []
        self._writer.append("pictures", terms)
        self._pictures.learn(terms)
        stored, lines = self._stored(rows), []
        released = self._released_dates(rows)
        for row in without_barred(rows, self._pictures):
            origin = streamed.origin(row["message_id"])
            if origin not in self._logged and origin not in stored:
                name = row["article_id"]
                lines.append(_line(row, self._dates.get(name, released.get(name))))
                self._remember(lines[-1])
        self._writer.append("articles", lines)
        self._writer.sync()
        self._writer.ship()
        return []

    def close(self) -> None:
        self._writer.close()
        if self._spool:
            self._spool.cleanup()

    def _remember(self, line: Event) -> None:
        if "message_id" in line:
            _put(self._logged, streamed.origin(line["message_id"]), None)
        is_version = Statement.of(line).is_described or "attributes" in line
        # The newsroom's edit holds over a fetched version, and need not follow its date.
        if is_version and not has_address(line.get("source")):
            name, date = line["article_id"], clock.hours(line["updated_at"])
            _put(self._dates, name, max(self._dates.get(name, date), date))

    def _stored(self, rows: list[Record]) -> set[int]:
        """Give the origins of the stored versions of those articles that may be a replay's."""
        if not (ids := [row["article_id"] for row in rows if row["received_at"] <= self._built_at]):
            return set()
        last = self.warehouse.commits.last_number()
        versions = self.warehouse.input_version(ARTICLE_VERSIONS.name, last)
        traced = versions.model_copy(update={"is_traced": True})
        batches = self.warehouse.batches(traced, ["article_id", ORIGIN], Among("article_id", ids))
        return {origin for batch in batches for origin in batch[ORIGIN].to_pylist()}

    def _released_dates(self, rows: list[Record]) -> dict[str, float]:
        """Give the dates that undated edits must follow."""
        ids = [
            r["article_id"] for r in rows if r["source"] == streamed.KAFKA and not r["updated_at"]
        ]
        if not (ids and self.release):
            return {}
        found = View(self.warehouse, self.release).rows(
            ARTICLES.name, ["updated_at"], "article_id", ids
        )
        return {row["article_id"]: clock.hours(row["updated_at"] or FIRST_TIME) for row in found}


def _has_id(given: Any) -> bool:
    name = given.get("message_id") if isinstance(given, dict) else None
    return isinstance(name, str) and bool(name)


def _line(row: Record, latest: float | None) -> Event:
    """Date a posted article as the server does, and one from a document as ingest does."""
    line = {name: value for name, value in row.items() if value or value == 0}
    arrival: datetime = line["received_at"]
    line["input_order"] = streamed.input_order(arrival, line.pop("place"))
    if line["source"] == streamed.KAFKA:
        line = {"sent_at": arrival, "updated_at": implied_date(line, latest, arrival)} | line
    elif "updated_at" not in line and (date := line.get("published_at") or line.get("sent_at")):
        line |= {"updated_at": date, "update_implied": True}
    return line | {"updated_at": min(max(line.get("updated_at", arrival), FIRST_TIME), FOREVER)}


def _put(recent: OrderedDict[Any, Any], key: Any, value: Any) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > REMEMBERED:
        recent.popitem(last=False)
