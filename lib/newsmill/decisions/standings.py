"""Which of a release's articles are public now: its tables, and all that has arrived since."""

import threading
from collections import ChainMap, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.decisions import rules
from newsmill.decisions.arrivals import Arrivals, Row
from newsmill.decisions.rules import (
    CANCELED,
    EARLIEST,
    EDITOR,
    TIMES,
    USABLE,
    WITHHELD,
    Standing,
    Statement,
)
from newsmill.formats.ap_ids import ITEM_IN_URI, item_id
from newsmill.warehouse.columns import Column, positions, to_hours
from newsmill.warehouse.records import Release, Run
from newsmill.warehouse.schemas import ARTICLES, RESTRICTIONS, TEXT
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View

# A release of an old log is a replay. What expired after its `until`, but this long before it was
# built, stays in it.
REPLAY = timedelta(days=7)
UNKNOWN = Standing(is_described=False)


class Standings:
    """Any thread may call it."""

    def __init__(self, warehouse: Warehouse, release: Release | None) -> None:
        """Without a release, it starts from the tables that were built last."""
        view = View(warehouse, release)
        run = warehouse.runs.get(release.run) if release else warehouse.runs.last()
        self.release = release
        self.released = _released(view, run)
        """The standings when the tables were built, with the columns of `restrictions`."""
        self.has_catalogue = bool(pc.any(self.released["is_described"]).as_py())
        """On a site that gives no articles, every id in the logs is one."""
        self.changes: list[str] = []
        """An id for each change of a standing since the release. It only grows."""
        self._built_at = run.recorded_at if run else EARLIEST
        self._arrivals, self._copies = Arrivals(view), _copies(self.released["article_id"])
        self._lock, self._following = threading.RLock(), threading.Lock()
        self._since: dict[str, set[Statement]] = defaultdict(set)
        self._released_by_id: dict[str, Standing] = {}
        self._history: dict[str, list[Statement]] = {}
        # When each article's newest version arrived, and the newest that `post` was given.
        self._corrected: dict[str, datetime] = {}
        self._posted: dict[str, datetime] = {}
        self._changed: dict[str, Standing] = {}
        self._unsettled = set(self._copies)
        self._table: pa.Table | None = None
        self.follow()

    def follow(self) -> None:
        """Take in the new decisions, and what new versions in files or servers' logs restrict."""
        with self._following:
            arrivals = self._arrivals
            for row in chain(arrivals.decided(), arrivals.posted(), arrivals.stored()):
                name, statement = row["article_id"], Statement.of(row)
                with self._lock:
                    if restriction := statement.uncounted():
                        self._add(name, restriction)
                    if not statement.is_takedown and statement.source != EDITOR:
                        _advance(self._corrected, name, statement.received_at)
            self._settle()

    def prepare(self, rows: list[Row]) -> None:
        """Read what `post` will need for these versions, so that it is quick."""
        ids = {row["article_id"] for row in rows}
        restricted = {row["article_id"] for row in rows if Statement.of(row).uncounted()}
        self._read_released(ids)
        self._read_history([n for n in ids if n in restricted or self._is_restricted(n)])

    def post(self, rows: Iterable[Row]) -> None:
        """Count versions in full. This is for a server, which also shows their texts."""
        with self._lock:
            for row in rows:
                statement = Statement.of(row)
                self._add(row["article_id"], statement)
                _advance(self._posted, row["article_id"], statement.received_at)
            self._settle()

    def changed(self, article_id: str) -> Standing:
        """Give the standing of an article that is among `changes`."""
        return self._changed[article_id]

    def table(self) -> pa.Table:
        """Give what holds now of every id that is known, with the columns of `restrictions`."""
        with self._lock:
            if self._table is None:
                rows = [{"article_id": name, **asdict(s)} for name, s in self._changed.items()]
                changed = pa.Table.from_pylist(rows, RESTRICTIONS.schema)
                self._table = _overlaid(self.released, changed)
            return self._table

    def are_public(self, ids: Column | list[str]) -> np.ndarray:
        table = self.table()
        places = positions(pa.array(ids, TEXT) if isinstance(ids, list) else ids, table[0])
        return np.append(self.public_rows(table), not self.has_catalogue)[places]

    def public_rows(self, table: pa.Table, at: datetime | None = None) -> np.ndarray:
        """Tell which rows of `released` or of `table()` are public, by default at present."""
        published, embargo, expiry = (to_hours(table[name]) for name in TIMES)
        is_public = rules.is_public(
            table["status"].to_numpy(),
            np.nan_to_num(published, nan=-np.inf),
            np.nan_to_num(embargo, nan=-np.inf),
            np.nan_to_num(expiry, nan=np.inf),
            (at or datetime.now(UTC)).timestamp() * 1e6 / 3.6e9,
        )
        return is_public & (table["is_described"].to_numpy() | (not self.has_catalogue))

    def canceled(self) -> pa.Array:
        return self.table().filter(pc.field("status") == CANCELED)["article_id"].combine_chunks()

    def _add(self, name: str, statement: Statement) -> None:
        if statement not in self._since[name]:
            self._since[name].add(statement)
            self._unsettled.add(name)

    def _settle(self) -> None:
        with self._lock:
            ids = set(self._unsettled)
            items = {item_id(name) or name for name in ids} & self._copies.keys()
            ids.update(items, *(self._copies[item] for item in items))
            self._read_released(ids)
            # Only the stored versions tell whether a posted one is new, and so lifts anything.
            self._read_history(list(filter(self._is_restricted, ids & self._posted.keys())))
            found = {name: self._standing(name) for name in ids}
            for item in items:
                found |= _shared_takedown(item, self._copies[item], found)
            before = ChainMap(self._changed, self._released_by_id)
            if found := {name: s for name, s in found.items() if s != before[name]}:
                self._changed |= found
                self._table = None
                self.changes += found
            self._unsettled.clear()

    def _is_restricted(self, name: str) -> bool:
        released = self._released_by_id[name]
        is_scheduled = released.published_at and released.published_at > datetime.now(UTC)
        is_limited = released.embargoed_until or released.expires_at or is_scheduled
        since = list(self._since.get(name, ()))
        return bool(released.status != USABLE or is_limited or any(s.uncounted() for s in since))

    def _read_released(self, ids: set[str]) -> None:
        if new := [name for name in ids if name not in self._released_by_id]:
            rows = self.released.filter(pc.field("article_id").isin(new)).to_pylist()
            found = {row.pop("article_id"): Standing(**row) for row in rows}
            self._released_by_id |= dict.fromkeys(new, UNKNOWN) | found

    def _read_history(self, ids: list[str]) -> None:
        known = (name for name in ids if self._released_by_id[name] is not UNKNOWN)
        history: dict[str, list[Statement]] = {n: [] for n in known if n not in self._history}
        for name, statement in self._arrivals.history(list(history)) if history else ():
            history[name].append(statement)
        self._history |= history

    def _standing(self, name: str) -> Standing:
        released, since = self._released_by_id[name], list(self._since.get(name, ()))
        if self._corrected.get(name, EARLIEST) > self._posted.get(name, EARLIEST):
            # A restored article waits for the release that has its corrected text.
            since = [s for s in since if not (s.is_restore and s.received_at > self._built_at)]
        summed_up = Statement(
            released.status,
            *(getattr(released, field) for field in TIMES),
            received_at=released.withheld_at or EARLIEST,
            is_described=released.is_described,
            can_lift=False,
        )
        return rules.standing([*(self._history.get(name) or [summed_up]), *since])


def _advance(times: dict[str, datetime], name: str, time: datetime) -> None:
    times[name] = max(time, times.get(name, EARLIEST))


def _released(view: View, run: Run | None) -> pa.Table:
    rows = RESTRICTIONS.schema.empty_table()
    if ARTICLES.name in view:
        given = view.read(ARTICLES.name, ["article_id", "status", *TIMES])
        more = [pa.nulls(len(given)), pa.repeat(True, len(given))]
        rows = pa.table([*given.columns, *more], rows.schema.names).cast(rows.schema)
    if RESTRICTIONS.name in view:
        rows = _overlaid(rows, view.read(RESTRICTIONS.name))
    if run is None:
        return rows
    expiry = rows["expires_at"]
    is_later = pc.and_(pc.greater(expiry, run.until), pc.less(expiry, run.recorded_at - REPLAY))
    place = rows.schema.get_field_index("expires_at")
    return rows.set_column(place, "expires_at", pc.if_else(is_later, None, expiry))


def _overlaid(rows: pa.Table, newer: pa.Table) -> pa.Table:
    is_replaced = pc.is_in(rows["article_id"], newer["article_id"].combine_chunks())
    return pa.concat_tables([rows.filter(pc.invert(is_replaced)), newer])


def _copies(ids: Column) -> dict[str, list[str]]:
    """Find the articles that are stored under an address of AP's, by the item id in it."""
    copies = defaultdict(list)
    for name in ids.filter(pc.match_substring_regex(ids, ITEM_IN_URI)).to_pylist():
        copies[str(item_id(name))].append(name)
    return dict(copies)


def _shared_takedown(
    item: str, copies: list[str], found: dict[str, Standing]
) -> dict[str, Standing]:
    """An item's takedown reaches its copies, and any copy's cancellation reaches the rest."""
    if any(found[name].status == CANCELED for name in [item, *copies]):
        return {name: replace(found[name], status=CANCELED) for name in [item, *copies]}
    if found[item].status == WITHHELD:
        return {name: replace(found[name], status=WITHHELD) for name in copies}
    return {}
