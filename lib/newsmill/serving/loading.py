"""From a release and the log to an edition. It takes seconds, so it runs beside the requests."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from newsmill.serving.article import turn
from newsmill.serving.candidates import Moment
from newsmill.serving.clock import wall
from newsmill.serving.edition import Edition, Timed, click_of, clicked_in
from newsmill.serving.lists import Lists, Wish
from newsmill.serving.published import Published
from newsmill.serving.reader import Reader
from newsmill.serving.store import Store, StoreDown
from newsmill.settings import Values
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.forgotten import Markers
from newsmill.warehouse.live_log import Event, Kind, LogReader
from newsmill.warehouse.records import Release
from newsmill.warehouse.store import Warehouse

# Events that are counted in one commit. Requests, and a shared store's other users, wait for it.
STEP = 50


@dataclass
class Loaded:
    lists: Lists
    log: LogReader
    fault: StoreDown | None = None
    missed: dict[Kind, list[Event]] = field(default_factory=dict)
    """After a fault, the log's events."""


@dataclass(frozen=True)
class Loader:
    warehouse: Warehouse
    settings_of: Callable[[Release], Values]
    store: Store
    spool: Folder | None
    keep_days: int

    def load(self, release: Release, now: float) -> Loaded:
        """`now` is the clock of the edition before, which another process may have moved on."""
        edition = Edition(Published(self.warehouse, release, self.settings_of(release)))
        loaded = Loaded(Lists(edition), LogReader(self.warehouse, release, self.spool))
        # The first list parses the blend's trees.
        loaded.lists.recommend(Reader(), Wish(1, Moment(edition.clock.now, wall())))
        forgotten, events = self.warehouse.forgotten.markers(), loaded.log.read()
        timed = edition.timed(_of_readers(events, forgotten))
        edition.catalogue.standings.prepare(events["articles"])
        try:
            since = self.expiry(edition, max(now, edition.clock.now))
            edition.attach(self.store, since)
            _apply(edition, events["articles"], list(_unexpired(timed, since)))
            # What came meanwhile, so that little is left for the moment of the swap.
            replay(edition, loaded.log.read(), forgotten)
        except StoreDown as fault:
            edition.revise_alone(events["articles"])
            loaded.fault, loaded.missed = fault, events
        edition.catalogue.standings.follow()
        edition.catalogue.follow_standings()
        return loaded

    def expiry(self, edition: Edition, now: float) -> float:
        """Give the midnight before which impressions have expired, if the release is older."""
        since = (now // 24 - self.keep_days) * 24
        return since if since > edition.published.until else -np.inf


def replay(edition: Edition, events: dict[Kind, list[Event]], forgotten: Markers) -> None:
    try:
        _apply(edition, events["articles"], edition.timed(_of_readers(events, forgotten)))
    except StoreDown:
        edition.revise_alone(events["articles"])
        raise


def steps(events: list) -> Iterator[list]:
    return (events[start : start + STEP] for start in range(0, len(events), STEP))


def _apply(edition: Edition, articles: list[Event], events: list[Timed]) -> None:
    for some in steps(sorted(articles, key=turn)):
        edition.revise(some)
    for some in steps(events):
        edition.count(some)
        edition.tables.keep([])


def _unexpired(events: list[Timed], since: float) -> Iterator[Timed]:
    """Of what is older, keep the clicks: a reader must never be offered what they have read."""
    for at, event in events:
        if at >= since:
            yield at, event
        else:
            yield from ((at, click_of(event["user_id"], name, at)) for name in clicked_in(event))


def _of_readers(events: dict[Kind, list[Event]], forgotten: Markers) -> Iterator[Event]:
    both = events["impressions"] + events["clicks"]
    return (event for event in both if not forgotten.keep_out(event["user_id"], event["at"]))
