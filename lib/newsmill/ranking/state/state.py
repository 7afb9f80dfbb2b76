"""The state itself. Spark's tasks, a refresh, the replay and the server all count through it."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

from newsmill import memory
from newsmill.ranking.articles import Articles
from newsmill.ranking.candidates import Candidates
from newsmill.ranking.readers import RECENT_READS, HistorySettings
from newsmill.ranking.signals import SIGNALS
from newsmill.ranking.signals.signal import Search
from newsmill.ranking.snapshot import Snapshot
from newsmill.ranking.state import event_kinds
from newsmill.ranking.state.article_counts import ArticleCounts
from newsmill.ranking.state.counter import LEARNED_READS, Change, Counter, Learner, Reads, Setup
from newsmill.ranking.state.events import Events
from newsmill.ranking.state.histories import (
    CLICK_WINDOW,
    DATED,
    HOUR,
    NEVER,
    UNDATED,
    Histories,
    to_times,
)
from newsmill.ranking.state.interest import InterestSettings
from newsmill.ranking.state.numbering import Numbering
from newsmill.ranking.state.reader_table import ReaderTable
from newsmill.settings import Section, Settings
from newsmill.warehouse.columns import to_hours
from newsmill.warehouse.readers.identities import Identities, Link
from newsmill.warehouse.schemas import PACE, Arrays
from newsmill.warehouse.view import View

C = TypeVar("C", bound=Counter)

COUNTERS: tuple[type[Counter], ...] = (
    ArticleCounts,
    *dict.fromkeys(signal.counter for signal in SIGNALS.values() if signal.counter),
)
MERGING = tuple(counter for counter in COUNTERS if not issubclass(counter, Learner))
# What a job declares to count events, and to score by the counts.
COUNTING_READS = (PACE.name, *(name for counter in COUNTERS for name in counter.reads))
MODELS = tuple(signal.model for signal in SIGNALS.values() if signal.model)
SCORING_READS = (*COUNTING_READS, *(counter.table.name for counter in COUNTERS), *MODELS)
SECTIONS: tuple[type[Section], ...] = tuple(
    dict.fromkeys(
        [
            HistorySettings,
            InterestSettings,
            *(kind for counter in COUNTERS for kind in counter.sections),
        ]
    )
)
# The half-life of a site that has no dated reads yet.
LONGEST_HOURS = 720


class State:
    """The counts as of `now`, which is in microseconds since 1970, and the readers' rows."""

    def __init__(self, view: View, settings: Settings, now: int) -> None:
        """Begin with no events. `view` has the models."""
        self.now, self.ids = now, Numbering()
        self.history_length = settings[HistorySettings].length
        self.bounce_seconds = settings[InterestSettings].bounce_seconds
        paces = view.read(PACE.name).to_pylist() if PACE.name in view else []
        pace = {"half_life_hours": LONGEST_HOURS, "newcomer_ratio": np.inf} | (paces or [{}])[0]
        self.half_life: float = pace["half_life_hours"]
        setup = Setup(self.ids, view, settings, self.half_life, pace["newcomer_ratio"], now / HOUR)
        self.counters = {kind: kind(setup) for kind in COUNTERS}
        self.models: dict[str, Arrays] = {n: m for n in MODELS if (m := view.model(n))}
        self.readers, self.identities = ReaderTable(self.ids), Identities()
        self.caches: dict[str, Any] = {}
        """What signals keep from one snapshot to the next, under their names."""

    @classmethod
    def load(
        cls, view: View, settings: Settings, now: int, only: Iterable[type[Counter]] = COUNTERS
    ) -> "State":
        """Take the counts that a view has, which must be no later than `now`."""
        state, names = cls(view, settings, now), (counter.table.name for counter in only)
        for name in filter(view.__contains__, names):
            state.merge({name: view.read(name)})
            memory.release_unused()
        return state

    def __getitem__(self, kind: type[C]) -> C:
        return cast(C, self.counters[kind])

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as a task's, has the counts alone."""
        return vars(self) | {"readers": None, "identities": None, "caches": {}}

    def copy(self) -> "State":
        """Give a state whose counts go their own way. It shares the numbering and the models."""
        return deepcopy(self, {id(part): part for part in (self.ids, self.ids.ids, self.models)})

    def events(self, clicks: pa.Table | None, impressions: pa.Table | None) -> Events:
        return Events.of(self.ids, clicks, impressions, self.bounce_seconds)

    def apply(self, events: Events, as_sent: bool = False, learns: bool = True) -> None:
        """Count events, in any order and however often. `as_sent` is for those not ingested."""
        events = events.joined(self.identities, self.ids)
        rows = self.readers.get(events.users)
        new = events.as_sent(rows, self.ids) if as_sent else events.by_reader
        self.readers.put(events.users, self.advance(rows, new, learns))

    def join(self, links: Iterable[Link]) -> bool:
        """Join anonymous ids to accounts, and count their events again as those accounts'.

        A row doesn't say which id each event came from, so none is ever split. Give False if a
        link came so late that one should be. Only counting the log anew mends that.
        """
        changes, moved, is_exact = self.identities.changes(links), [], True
        for user, new in changes.items():
            old = self.identities.get(user)
            if old and old.reader != new.reader:
                is_exact = False
            elif new.reader != user:
                moved += [] if old else [user]
                if new.shared_at < (old.shared_at if old else NEVER):
                    holder = self.readers.get([new.reader if old else user])
                    is_exact &= bool(holder.last_times()[0] < new.shared_at)
        self.identities.changed |= changes
        rows = self.readers.get(moved)
        if len(has_events := np.flatnonzero(np.diff(rows.offsets))):
            users, rows = [moved[place] for place in has_events], rows.take(has_events)
            for counter in self.counters.values():
                counter.count(Change(rows, np.full(len(rows), UNDATED), -1, self.now / HOUR))
            self.readers.put(users, Histories.empty(len(users)))
            self.apply(Events(users, rows), learns=False)
        return is_exact

    def advance(self, rows: Histories, new: Histories, learns: bool = True) -> Histories:
        """Like `apply`, for a caller who holds the readers' rows. Give their new rows."""
        self.now = int(new.at.max(initial=self.now))
        since = new.first_times()
        if not (rows.is_plain and new.is_plain):
            since = np.minimum(since, rows.revised(new, self.ids).first_times())
        after, change = rows.combined(new, self.ids), partial(Change, now=self.now / HOUR)
        changes = [change(after, since, 1)]
        if event_kinds.is_overtaken(rows.events, rows.offsets, since, CLICK_WINDOW):
            changes.insert(0, change(rows, since, -1))
        for counter in self.counters.values():
            for each in changes:
                counter.count(each)
        if learns:
            self.learn(after.reads, since, rows.reads)
        return after.trimmed()

    def learn(self, reads: Histories, since: np.ndarray, known: Histories) -> None:
        """Give the learners each reader's reads from a time on, but for those that are `known`."""
        places = reads.since(since, DATED)
        if len(again := known.since(since, DATED)):
            new, old = (
                h.reader[p] << 32 | h.article[p] for h, p in [(reads, places), (known, again)]
            )
            places = places[~np.isin(new, old)]
        if len(places) > LEARNED_READS:
            places = places[np.argsort(reads.at[places], kind="stable")[-LEARNED_READS:]]
        for counter in self.counters.values():
            if isinstance(counter, Learner) and len(places):
                counter.learn(Reads.at(reads, places))

    def merge(self, tables: Mapping[str, pa.Table]) -> None:
        """Add counts that `save` gave, of other readers or of earlier events."""
        for counter in self.counters.values():
            if rows := tables.get(counter.table.name):
                counter.merge(rows, float(to_hours(rows["counted_at"][:1])[0]))

    def save(self, only: Iterable[type[Counter]] = COUNTERS) -> dict[str, pa.Table]:
        """Give the counts as tables, by name. `readers.save` gives the rows."""
        tables = {}
        for kind in only:
            rows = pa.table(self.counters[kind].save(self.now / HOUR))
            rows = rows.append_column("counted_at", to_times(np.full(len(rows), self.now)))
            tables[kind.table.name] = rows.select(kind.table.schema.names).cast(kind.table.schema)
        return tables

    def snapshot(self, articles: Articles, candidates: Candidates, readers: Histories) -> Snapshot:
        """Give what the scorer needs to rank for these readers, or for a `part` of them.

        Each has these candidates, and those that their own reads lead to.

        It is good until the next `apply`.
        """
        search, leads = Search(self, articles, candidates, readers), {}
        for name, signal in SIGNALS.items() if candidates.may_grow else ():
            if signal.leads and (found := signal.leads(search)):
                is_admitted = candidates.admits(found.article)
                has_others = np.count_nonzero(is_admitted) < len(is_admitted)
                leads[name] = found.where(is_admitted) if has_others else found
        return Snapshot(self, articles, candidates, readers, leads)

    def recent_reads(self, readers: Histories) -> Histories:
        """Give the reads that lead to candidates."""
        return readers.reads.latest(min(RECENT_READS, self.history_length))
