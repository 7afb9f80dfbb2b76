"""Editors' decisions: a small log beside the releases, which takes no lock and is never cleaned."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field

from newsmill.errors import NewsmillError
from newsmill.warehouse.decisions.rules import CANCELED, EDITOR, USABLE, WITHHELD
from newsmill.warehouse.integrity import sealed
from newsmill.warehouse.integrity.damage import DamagedFile
from newsmill.warehouse.records import Addition, Commit, Numbered
from newsmill.warehouse.schemas import ARTICLE_VERSIONS, SOURCES
from newsmill.warehouse.series import Series
from newsmill.warehouse.steering.labels import parse
from newsmill.warehouse.steering.order import Boost, Pin, Steering
from newsmill.warehouse.store import Warehouse

Action = Literal["withdraw", "cancel", "restore", "pin", "unpin", "boost", "unboost"]
STATUSES: dict[Action, str] = {"withdraw": WITHHELD, "cancel": CANCELED, "restore": USABLE}
# The `kind` of the rows of `sources` whose `size` is the last decision that a commit has copied.
KIND = "decisions"
# On S3 and HDFS each record takes a request. So this file holds a copy of all but the last few.
BUNDLE, BUNDLE_EVERY = "all.json", 10
THREADS = 8
# What a pin or a boost is about: which of the two, the article or label, and the placement.
Subject = tuple[str, str, str | None]


class Decision(Numbered):
    """What an editor decided. A field that doesn't apply to its action is null."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    action: Action
    article_ids: list[str] = Field(default=[])
    decided_at: datetime
    who: str | None = None
    why: str | None = None
    label: str | None = None
    """The `field:value` of a boost."""
    placement: str | None = None
    """Null is every list."""
    position: int | None = None
    factor: float | None = None
    until: datetime | None = None
    undoes: int | None = None
    """The number of the decision that this one undoes."""
    already_withheld: list[str] = Field(default=[])
    """The articles that were down before a withdrawal. Undoing it leaves them down."""

    @property
    def subject(self) -> Subject | None:
        """A later decision with the same subject replaces it. Takedowns have none."""
        if self.action in STATUSES:
            return None
        return self.action.removeprefix("un"), self.label or self.article_ids[0], self.placement

    def has_ended(self, now: datetime) -> bool:
        return self.until is not None and self.until <= now

    def versions(self) -> Iterator[dict]:
        """Give a takedown, or its lifting, as rows of `article_versions`."""
        if status := STATUSES.get(self.action):
            said = {"status": status, "received_at": self.decided_at, "source": EDITOR}
            yield from ({"article_id": name, **said} for name in self.article_ids)


class _Bundle(BaseModel):
    decisions: list[Decision]


class DecisionLog:
    """The log, as far as it has been read. Any thread may use it, and only storage takes a lock."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.all: list[Decision] = []
        """Oldest first, so decision 1 is at place 0. It only grows."""
        self.by_subject: dict[Subject, list[Decision]] = {}
        self.takedowns: dict[str, Decision] = {}
        """Each article's cancellation, or else its last withdrawal or restoration."""
        self.steering = Steering()
        self._warehouse, self._lock = warehouse, threading.RLock()
        self._series = Series(warehouse.decisions, Decision, check=lambda: None)
        self._held: list[Decision] = []
        self._bundled = 0

    def follow(self) -> None:
        """Read the decisions that are new."""
        with self._lock:
            known = len(self.all)
            try:
                if not known:
                    self._read_bundle()
                numbers = range(len(self.all) + 1, self._last_number(is_first=not known) + 1)
                with ThreadPoolExecutor(THREADS) as threads:
                    self.all.extend(threads.map(self._series.get, numbers))
            finally:
                self._index(self.all[known:])

    def append(
        self, action: Action, check: Callable[[], None] = lambda: None, **fields: Any
    ) -> Decision:
        """Record a decision. `check` sees all earlier ones, and raises to prevent it."""
        # Lock out older versions of newsmill, which would ignore the log.
        self._warehouse.raise_format()
        with self._lock:
            while True:
                self.follow()
                check()
                # Keep the times increasing, even if the last decision came from a fast clock.
                after = (last.decided_at + timedelta(microseconds=1) for last in self.all[-1:])
                number, at = len(self.all) + 1, max([datetime.now(UTC), *after])
                decision = Decision(number=number, action=action, decided_at=at, **fields)
                if self._series.create(decision):
                    self.all.append(decision)
                    self._index([decision])
                    self._write_bundle()
                    return decision

    def pins_and_boosts(self) -> list[Decision]:
        """Give those that have neither been removed nor ended, oldest first."""
        now = datetime.now(UTC)
        return [decision for decision in self._held if not decision.has_ended(now)]

    def _index(self, new: list[Decision]) -> None:
        for decision in new:
            if subject := decision.subject:
                self.by_subject.setdefault(subject, []).append(decision)
                continue
            for name in decision.article_ids:
                if name not in self.takedowns or self.takedowns[name].action != "cancel":
                    self.takedowns[name] = decision
        if any(decision.subject for decision in new):
            self._steer()

    def _steer(self) -> None:
        latest = (own[-1] for own in self.by_subject.values())
        self._held = sorted((d for d in latest if d.position or d.factor), key=lambda d: d.number)
        pins, boosts = [], []
        for held in self.pins_and_boosts():
            if held.position:
                pins.append(Pin(held.article_ids[0], held.position, held.until, held.placement))
            elif held.label and held.factor:
                boosts.append(Boost(parse(held.label), held.factor, held.until, held.placement))
        self.steering = Steering(tuple(pins), tuple(boosts))

    def _last_number(self, is_first: bool) -> int:
        """Ask for single records, which costs less than a listing of thousands."""
        if not (last := len(self.all)):
            return self._series.last_number()
        # Looking one further keeps a lost record from passing for the end of the log.
        while self._series.has(last + 1) or (is_first and self._series.has(last + 2)):
            last += 1
        return last

    def _read_bundle(self) -> None:
        with suppress(FileNotFoundError, DamagedFile):
            self.all += sealed.read(self._warehouse.decisions, BUNDLE, _Bundle).decisions
            self._bundled = len(self.all)

    def _write_bundle(self) -> None:
        """It is only a copy, so it may be missing, or lose to a slower writer's older one."""
        if len(self.all) - self._bundled >= BUNDLE_EVERY:
            with suppress(NewsmillError, OSError):
                self._warehouse.decisions.write(BUNDLE, sealed.encode(_Bundle(decisions=self.all)))
                self._bundled = len(self.all)


def decide(warehouse: Warehouse, action: Action, article_ids: Iterable[str], **fields: Any) -> None:
    """Record a decision without reading any table."""
    DecisionLog(warehouse).append(action, article_ids=list(article_ids), **fields)


def copy_to_inputs(warehouse: Warehouse) -> None:
    """Commit the new takedowns as versions, so that the jobs refill the lists after them."""
    log = DecisionLog(warehouse)
    log.follow()
    while last := len(log.all):
        commit = warehouse.commits.last_number()
        ledger = warehouse.input_version(SOURCES.name, commit)
        copied = warehouse.read_table(ledger, ["kind", "size"], pc.field("kind") == KIND)
        rows = [
            row | {"input_number": commit + 1}
            for decision in log.all[pc.max(copied["size"]).as_py() or 0 :]
            for row in decision.versions()
        ]
        # Pins and boosts are no input, so they make no job run again.
        if not rows:
            return
        entry = {"source": EDITOR, "kind": KIND, "size": last, "rows": len(rows)}
        tables = {
            table.name: Addition(
                **dict(warehouse.write_table(table, pa.Table.from_pylist(content, table.schema)))
            )
            for table, content in [(ARTICLE_VERSIONS, rows), (SOURCES, [entry])]
        }
        if warehouse.commits.create(Commit(number=commit + 1, tables=tables)):
            return
        for files in tables.values():
            warehouse.discard(files)
