"""Which of a release's articles are public now: its tables, and all that has arrived since."""

import threading
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.warehouse.ap_ids import ITEM_IN_URI, todays_id
from newsmill.warehouse.columns import Column, positions, to_hours
from newsmill.warehouse.decisions import rules
from newsmill.warehouse.decisions.arrivals import Arrivals, CountedVersions, Row
from newsmill.warehouse.decisions.rules import (
    CANCELED,
    EARLIEST,
    EDITOR,
    TIMES,
    USABLE,
    WITHHELD,
    Standing,
    Statement,
)
from newsmill.warehouse.decisions.senders import has_address
from newsmill.warehouse.records import Release, Run
from newsmill.warehouse.schemas import ARTICLES, RESTRICTIONS, TEXT
from newsmill.warehouse.steering.order import Steering
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View

# A release that is built from an old log keeps the articles that were public at its `until`, if
# they expired more than this long before it was built.
REPLAY = timedelta(days=7)
UNKNOWN = Standing(is_described=False)
# An article's id, and a statement about it.
Stated = tuple[str, Statement]


@dataclass
class _News:
    """Statements about an article since the release. `shown` are those posted to this server."""

    arrived: set[Statement] = field(default_factory=set)
    shown: set[Statement] = field(default_factory=set)

    def all(self) -> set[Statement]:
        return self.arrived | self.shown


class Standings:
    """Each article's current `Standing`. Any thread may use it."""

    def __init__(self, warehouse: Warehouse, release: Release | None) -> None:
        """Without a release, it starts from the tables that were built last."""
        view = View(warehouse, release)
        run = warehouse.runs.get(release.run) if release else warehouse.last_run()
        self.release = release
        self.released = _released(view, run)
        """The standings when the tables were built, with the columns of `restrictions`."""
        self.has_catalogue = bool(pc.any(self.released["is_described"]).as_py())
        """False on a site that gives no articles. There, every id in the logs is an article."""
        self.changes: list[str] = []
        """An id for each change of a standing since the release. It only grows."""
        self._built_at = run.recorded_at if run else EARLIEST
        self._arrivals, self._copies = Arrivals(view), _copies(self.released["article_id"])
        self.decisions = self._arrivals.decisions
        self._lock, self._following = threading.RLock(), threading.Lock()
        self._news: dict[str, _News] = defaultdict(_News)
        self._released_by_id: dict[str, Standing] = {}
        self._histories: dict[str, CountedVersions] = {}
        self._changed: dict[str, Standing] = {}
        self._unsettled = set(self._copies)
        self._waiting: set[Stated] = set()
        self._table: pa.Table | None = None
        self.follow()

    @property
    def steering(self) -> Steering:
        """The editors' pins and boosts. It is the same object until one of them changes."""
        return self.decisions.steering

    def follow(self) -> None:
        """Take in the decisions, and the versions in files or servers' logs, that are new."""
        with self._following:
            arrivals, waiting = self._arrivals, self._waiting
            try:
                for read in (arrivals.decided, arrivals.posted, arrivals.stored):
                    waiting.update(_stated(read()))
                self._read_for(waiting)
            except Exception:
                # Apply the takedowns anyway. Lifting one is unsafe until everything has been read.
                # So is a fetched takedown, which may be of someone else's article.
                takedowns = {(name, s) for name, s in waiting if s.is_takedown}
                self._take({(name, s) for name, s in takedowns if not has_address(s.source)})
                raise
            self._take(waiting)
            waiting.clear()

    def prepare(self, rows: list[Row]) -> None:
        """Read what `post` will need for these versions, so that it is quick."""
        # The rows of a request have no time of arrival yet.
        now = {"received_at": datetime.now(UTC)}
        self._read_for(_stated(now | row for row in rows))

    def post(self, rows: Iterable[Row]) -> None:
        """Take in versions whose texts the caller shows, as a server does."""
        self._take(_stated(rows), is_shown=True)

    def counted_rows(self, ids: list[str]) -> Iterator[Row]:
        """Read these articles' rows of `article_versions`, as of the release."""
        return self._arrivals.counted_rows(ids)

    def is_left_out(self, row: Row) -> bool:
        """Tell of a version that was posted whether it was fetched under someone else's id."""
        with self._lock:
            return row.get("source") in self._left_out(row["article_id"])

    def changed(self, article_id: str) -> Standing:
        """Give the standing of an article that is among `changes`."""
        return self._changed[article_id]

    def table(self) -> pa.Table:
        """Give the current standing of every known id, with the columns of `restrictions`."""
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

    def _take(self, stated: Iterable[Stated], is_shown: bool = False) -> None:
        with self._lock:
            for name, statement in stated:
                news = self._news[name]
                (news.shown if is_shown else news.arrived).add(statement)
                self._unsettled.add(name)
            ids = set(self._unsettled)
            items = {todays_id(name) for name in ids} & self._copies.keys()
            ids.update(items, *(self._copies[item] for item in items))
            self._read_stored({name: self._news[name].all() for name in ids})
            found = {name: self._standing(name) for name in ids}
            for item in items:
                found |= _shared_takedown(item, self._copies[item], found)
            before = ChainMap(self._changed, self._released_by_id)
            if found := {name: s for name, s in found.items() if s != before[name]}:
                self._changed |= found
                self._table = None
                self.changes += found
            self._unsettled.clear()

    def _read_for(self, coming: Iterable[Stated]) -> None:
        """Read what `_take` will need outside its lock, which a server's requests wait for."""
        news: dict[str, set[Statement]] = defaultdict(set)
        for name, statement in coming:
            news[name].add(statement)
        with self._lock:
            for name, statements in news.items():
                statements |= self._news[name].all()
        self._read_stored(news)

    def _read_stored(self, news: dict[str, set[Statement]]) -> None:
        """Look up these articles' released standings and, where needed, their histories."""
        if new := [name for name in news if name not in self._released_by_id]:
            rows = self.released.filter(pc.field("article_id").isin(new)).to_pylist()
            found = {row.pop("article_id"): Standing(**row) for row in rows}
            self._released_by_id |= dict.fromkeys(new, UNKNOWN) | found
        unread = (name for name in news if name not in self._histories)
        if new := [n for n in unread if _needs_history(news[n], self._released_by_id[n])]:
            self._histories |= self._arrivals.histories(new)

    def _left_out(self, name: str) -> set[str]:
        before = self._histories[name].statements if name in self._histories else []
        return rules.left_out(name, [*before, *self._news[name].all()])

    def _standing(self, name: str) -> Standing:
        released, news, history = (
            self._released_by_id[name],
            self._news[name],
            self._histories.get(name),
        )
        left_out = self._left_out(name)
        arrived, shown, before = (
            [s for s in own if s.source not in left_out]
            for own in (news.arrived, news.shown, history.statements if history else [])
        )
        # A posted version comes twice: from the server that shows it, and from the log.
        shown_at = {s.received_at for s in shown}
        shown_texts = [s for s in shown if s.text is not None]
        others = [s for s in arrived if s.received_at not in shown_at]
        corrections = [
            s.received_at for s in others if s.text not in (None, history and history.text)
        ]
        corrections += self._arrivals.unread.get(name, set()) - shown_at
        others += [s for s in shown if s.text is None]
        if corrections:
            others = list(self._without_liftings(others, since=min(corrections)))
        if not (history and history.statements):
            before = [_summed_up(released)]
        return rules.standing([*before, *others, *shown_texts])

    def _without_liftings(self, news: list[Statement], since: datetime) -> Iterator[Statement]:
        """Lift nothing after a correction that no release has yet, or the old text would show."""
        for statement in news:
            is_counted = statement.is_restore and statement.received_at <= self._built_at
            if is_counted or statement.received_at < since:
                yield statement
            elif not statement.is_restore and (restriction := statement.uncounted()):
                yield restriction


def _summed_up(released: Standing) -> Statement:
    """Give one statement that stands for all the versions that the release was built from."""
    return Statement(
        released.status,
        **{time: getattr(released, time) for time in TIMES},
        received_at=released.withheld_at or EARLIEST,
        is_described=released.is_described,
        can_lift=False,
    )


def _stated(rows: Iterable[Row]) -> Iterator[Stated]:
    return ((row["article_id"], Statement.of(row)) for row in rows)


def _needs_history(news: set[Statement], released: Standing) -> bool:
    """It tells whose article a fetched version is of, and whether a restriction is lifted."""
    if released is UNKNOWN:
        return False
    return any(has_address(s.source) for s in news) or _may_lift(news, released)


def _may_lift(news: set[Statement], released: Standing) -> bool:
    """Tell whether a new version may lift a restriction."""
    if all(s.source == EDITOR for s in news):
        return False
    last = max(s.arrival for s in news)
    if all(s.is_takedown for s in news if s.arrival == last):
        return False
    is_scheduled = released.published_at and released.published_at > datetime.now(UTC)
    is_limited = released.embargoed_until or released.expires_at or is_scheduled
    return bool(released.status != USABLE or is_limited or any(s.uncounted() for s in news))


def built_standings(view: View) -> pa.Table:
    """Give what held of each id when the tables were built, with the columns of `restrictions`."""
    rows = RESTRICTIONS.schema.empty_table()
    if ARTICLES.name in view:
        given = view.read(ARTICLES.name, ["article_id", "status", *TIMES])
        more = [pa.nulls(len(given)), pa.repeat(True, len(given))]
        rows = pa.table([*given.columns, *more], rows.schema.names).cast(rows.schema)
    if RESTRICTIONS.name in view:
        rows = _overlaid(rows, view.read(RESTRICTIONS.name))
    return rows


def _released(view: View, run: Run | None) -> pa.Table:
    rows = built_standings(view)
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
    """Find the articles that are stored under an address of AP's, or with spaces around the id."""
    copies = defaultdict(list)
    for name in ids.filter(pc.match_substring_regex(ids, rf"{ITEM_IN_URI}|^\s|\s$")).to_pylist():
        copies[todays_id(name)].append(name)
    return dict(copies)


def _shared_takedown(
    item: str, copies: list[str], found: dict[str, Standing]
) -> dict[str, Standing]:
    """Apply an item's takedown to its copies, and any copy's cancellation to all of them."""
    if any(found[name].status == CANCELED for name in [item, *copies]):
        return {name: replace(found[name], status=CANCELED) for name in [item, *copies]}
    if found[item].status == WITHHELD:
        return {name: replace(found[name], status=WITHHELD) for name in copies}
    return {}
