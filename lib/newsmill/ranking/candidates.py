"""The articles that may be listed at a moment: the most read and the newest."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from newsmill.ranking import candidate_loops as loops
from newsmill.ranking.articles import Articles
from newsmill.ranking.pools import POOL_HOURS, Eligible, Limits, Survey
from newsmill.ranking.state.article_counts import ArticleCounts
from newsmill.ranking.state.histories import HOUR, NEVER
from newsmill.ranking.state.numbering import as_numbers
from newsmill.settings import Section
from newsmill.warehouse.decisions.rules import USABLE
from newsmill.warehouse.steering.filters import EVERYTHING, Filter

# A pool is kept for each filter.
MAX_POOLS = 256
# A survey's head is this many times as deep as a pool.
HEAD_DEPTH = 4


class CandidateSettings(Section):
    """The articles that are scored for a reader, beside those that their own reads lead to."""

    section: ClassVar[str] = "candidates"

    most_read: int = Field(500, ge=0, le=10_000)
    """How many of the most read articles."""
    newest: int = Field(500, ge=1, le=10_000)
    """How many of the newest articles, read or not."""
    searched: int = Field(5000, ge=0, le=1_000_000)
    """Among so many of the newest, each reader also gets the nearest to what they last read."""


class Moment(NamedTuple):
    """Hours since 1970. The two differ where an old log is served."""

    counted: float
    """Counts decay to this, and ages count up to it."""
    public: float
    """What is published or free of embargo by this may be shown."""

    @classmethod
    def at(cls, microseconds: int) -> "Moment":
        return cls(microseconds / HOUR, microseconds / HOUR)

    @property
    def hour(self) -> float:
        """The last full hour that both have reached."""
        return min(self) // 1


class Candidates(NamedTuple):
    moment: Moment
    numbers: np.ndarray
    """The most read first. Equal scores keep this order."""
    dates: np.ndarray
    fresh_hours: float
    """The half-life of freshness."""
    chooser: "Chooser"
    filter: Filter = EVERYTHING
    may_grow: bool = True
    """Whether each reader gets further candidates of their own."""

    def admits(self, numbers: np.ndarray) -> np.ndarray:
        """Tell which further articles could be candidates."""
        return self.chooser.listable(numbers, self.moment, self.filter)

    def marks(self) -> np.ndarray:
        """Tell for every article whether it is among these."""
        is_candidate = np.zeros(len(self.chooser.ids), bool)
        is_candidate[self.numbers] = True
        return is_candidate

    def including(self, articles: Sequence[int]) -> "Candidates":
        """Add those of some articles that could be candidates, and are not yet."""
        if not (new := [n for n in dict.fromkeys(articles) if n not in self.numbers]):
            return self
        numbers = np.array(new, self.numbers.dtype)
        numbers = np.append(self.numbers, numbers[self.admits(numbers)])
        return self._replace(numbers=numbers, dates=self.chooser.dates(numbers))


class Leads(NamedTuple):
    """Candidates of single readers, in the order of the readers. It is false if there is none."""

    reader: np.ndarray
    article: np.ndarray
    strength: np.ndarray
    cause: np.ndarray
    """The read that led to it."""

    def __bool__(self) -> bool:
        return len(self.reader) > 0

    def where(self, kept: np.ndarray | slice) -> "Leads":
        return Leads(*(column[kept] for column in self))

    def part(self, start: int, stop: int) -> "Leads":
        some = self.where(slice(*self.reader.searchsorted([start, stop])))
        return some._replace(reader=some.reader - start)


class _Stamp(NamedTuple):
    """When every article was looked at, and the articles' revision and the counts' changes then."""

    start: Moment
    revision: int
    changes: int

    def holds(self, moment: Moment, revision: int) -> bool:
        hours = (a - b for a, b in zip(moment, self.start, strict=True))
        return revision == self.revision and all(0 <= own <= POOL_HOURS for own in hours)


@dataclass
class _Pool:
    """All that can be chosen under a filter for `POOL_HOURS`."""

    stamp: _Stamp
    numbers: np.ndarray
    """Newest first."""
    dates: np.ndarray
    first_seen: np.ndarray
    lasts: np.ndarray
    """Whether each is listable throughout."""

    @property
    def columns(self) -> loops.Columns:
        return self.numbers, self.dates, self.first_seen, self.lasts


class Chooser:
    def __init__(
        self,
        counts: ArticleCounts,
        articles: Articles,
        settings: CandidateSettings,
        max_age_hours: float = 0,
    ) -> None:
        self._counts, self._articles, self._settings = counts, articles, settings
        self.ids, self._max_age = articles.ids, max_age_hours or np.inf
        self._depths = settings.most_read, max(settings.newest, loops.FRESH_ARTICLES)
        self._pools: dict[Filter, _Pool] = {}
        """The least recently used comes first."""
        self._surveyed: tuple[_Stamp, Survey] | None = None

    def choose(self, moment: Moment, wanted: Filter = EVERYTHING) -> Candidates:
        """Undated articles are chosen only where nothing is dated."""
        pool = self._pool(moment, wanted)
        numbers, dates = pool.numbers, pool.dates
        if np.count_nonzero(pool.lasts) < len(numbers):
            is_listable = self._listable(numbers, dates, moment, wanted)
            numbers, dates = numbers[is_listable], dates[is_listable]
        rates = self._counts.hourly_clicks(numbers, moment.counted)
        keys = loops.rate_keys(rates.view(np.int32))
        keys.sort()
        limits = self._settings.most_read, self._settings.newest
        chosen = loops.chosen(keys, numbers, dates, *limits, float(moment.counted))
        return Candidates(moment, *chosen, self, wanted)

    def given(self, moment: Moment, numbers: np.ndarray) -> Candidates:
        """Take the articles of lists that were already shown."""
        return self.choose(moment)._replace(
            numbers=numbers, dates=self.dates(numbers), may_grow=False
        )

    def dates(self, numbers: np.ndarray) -> np.ndarray:
        """Date articles, the undated by the logs. NaN is left where they don't either."""
        times, seen = self._articles.times, self._counts.first_seen.array
        published, embargo = times["published_at"].array, times["embargoed_until"].array
        return loops.dates_of(as_numbers(numbers), published, embargo, seen, NEVER, HOUR)

    def listable(
        self, numbers: np.ndarray, moment: Moment, wanted: Filter = EVERYTHING
    ) -> np.ndarray:
        listable = self._listable(numbers, self.dates(numbers), moment, wanted)
        return listable & self._have_labels(numbers, wanted) if wanted.has_labels else listable

    def searched(self, numbers: np.ndarray, moment: Moment) -> np.ndarray:
        """Give the newest of the articles that were published by the moment's full hour."""
        published, hour = self._articles.published(numbers), moment.hour
        numbers, published = numbers[~(published > hour)], published[~(published > hour)]
        newest_first = np.lexsort((self._articles.ids.hashes[numbers], -published))
        return numbers[newest_first[: self._settings.searched]]

    def _have_labels(self, numbers: np.ndarray, wanted: Filter) -> np.ndarray:
        return wanted.admits(partial(self._articles.masks.have, numbers), len(numbers))

    def _listable(
        self, numbers: np.ndarray, dates: np.ndarray, moment: Moment, wanted: Filter
    ) -> np.ndarray:
        """Judge all but the labels, which don't change with time."""
        is_public = self._articles.are_public(numbers, moment.public)
        return is_public & self._allowed(numbers, dates, moment, wanted)

    def _allowed(
        self, numbers: np.ndarray, dates: np.ndarray, moment: Moment, wanted: Filter
    ) -> np.ndarray:
        oldest = float(moment.counted - min(self._max_age, wanted.max_age_hours))
        # Without a catalogue, an id is an article from when a log first dates it. With a filter's
        # age limit, an archive's undated articles would be chosen once nothing is new enough.
        needs_date = wanted.max_age_hours < np.inf or not self._articles.has_catalogue
        is_allowed = self._articles.is_allowed.array
        return loops.are_allowed(as_numbers(numbers), dates, is_allowed, oldest, needs_date)

    def _pool(self, moment: Moment, wanted: Filter) -> _Pool:
        pool = self._pools.pop(wanted, None)
        if not (pool and pool.stamp.holds(moment, self._articles.revision)) or self._has_aged(
            pool.numbers, pool.first_seen, pool.stamp
        ):
            stamp, survey = self._survey(moment)
            pool = self._pool_of(self._likely(survey, stamp.start, wanted), stamp, wanted)
        pool = self._with_changes(pool, wanted)
        if len(self._pools) >= MAX_POOLS:
            del self._pools[next(iter(self._pools))]
        self._pools[wanted] = pool
        return pool

    def _has_aged(self, numbers: np.ndarray, first_seen: np.ndarray, stamp: _Stamp) -> bool:
        """Tell whether a late event has made one older, so that one outside may be newer."""
        if stamp.changes == self._counts.changes:
            return False
        redated = loops.seen_earlier(numbers, first_seen, self._counts.first_seen.array, NEVER)
        return bool(len(redated) and np.isnan(self._articles.published(redated)).any())

    def _with_changes(self, pool: _Pool, wanted: Filter) -> _Pool:
        """Add the articles that events have named since."""
        counts = self._counts
        if pool.stamp.changes == counts.changes:
            return pool
        is_added = loops.changed_outside(pool.numbers, counts.changed_in.array, pool.stamp.changes)
        added = is_added.nonzero()[0]
        if wanted.has_labels:
            added = added[self._have_labels(added, wanted)]
        pool.stamp = pool.stamp._replace(changes=counts.changes)
        first_seen = counts.first_seen.array
        if len(loops.seen_earlier(pool.numbers, pool.first_seen, first_seen, NEVER + 1)):
            return self._pool_of(np.append(pool.numbers, added), pool.stamp, wanted)
        if not len(added):
            return pool
        new = self._pool_of(added, pool.stamp, wanted)
        return _Pool(pool.stamp, *loops.merged(pool.columns, new.columns, self.ids.hashes))

    def _pool_of(self, numbers: np.ndarray, stamp: _Stamp, wanted: Filter) -> _Pool:
        numbers, dates = self._newest_first(numbers)
        lasts = self._last(numbers, dates, stamp.start, wanted)
        return _Pool(stamp, numbers, dates, self._counts.first_seen.array[numbers], lasts)

    def _last(
        self, numbers: np.ndarray, dates: np.ndarray, start: Moment, wanted: Filter
    ) -> np.ndarray:
        """Tell which articles are listable for all of `POOL_HOURS`."""
        end = Moment(start.counted + POOL_HOURS, start.public + POOL_HOURS)
        at_start, at_end = (self._listable(numbers, dates, at, wanted) for at in (start, end))
        return at_start & at_end

    def _survey(self, moment: Moment) -> tuple[_Stamp, Survey]:
        if self._surveyed:
            stamp, survey = self._surveyed
            holds = stamp.holds(moment, self._articles.revision)
            if holds and not self._has_aged(survey.everything.numbers, survey.first_seen, stamp):
                return stamp, survey
        numbers = np.flatnonzero(self._articles.statuses.array == USABLE)
        may = self._allowed(numbers, dates := self.dates(numbers), moment, EVERYTHING)
        numbers, dates = numbers[may], dates[may]
        rates = self._counts.hourly_clicks(numbers, moment.counted)
        lasts = self._last(numbers, dates, moment, EVERYTHING)
        everything = Eligible(numbers, np.fmax(dates, -np.inf), rates, lasts)
        limits = everything.limits(*(HEAD_DEPTH * count for count in self._depths))
        head = everything.where(everything.are_read(limits) | everything.are_new(limits))
        survey = Survey(self._counts.first_seen.array[numbers], everything, head, limits)
        self._surveyed = _Stamp(moment, self._articles.revision, self._counts.changes), survey
        return self._surveyed

    def _likely(self, survey: Survey, start: Moment, wanted: Filter) -> np.ndarray:
        """Give the articles that may be chosen within `POOL_HOURS` without a further click."""
        own, limits = self._admitted(survey.head, start, wanted)
        has_every_young = start.counted - wanted.max_age_hours >= survey.limits.date
        if not (has_every_young or all(np.greater_equal(limits, survey.limits))):
            own, limits = self._admitted(survey.everything, start, wanted)
        is_new = own.are_new(limits)
        # Where nothing is dated, every article is as new as any other.
        newest = self._newest_first(own.numbers[is_new & own.lasts])[0][: self._depths[1]]
        return np.union1d(newest, own.numbers[own.are_read(limits) | is_new & ~own.lasts])

    def _admitted(self, some: Eligible, start: Moment, wanted: Filter) -> tuple[Eligible, Limits]:
        oldest = start.counted - wanted.max_age_hours
        own = some.where(self._have_labels(some.numbers, wanted) & (some.dates >= oldest))
        own = own._replace(lasts=own.lasts & (own.dates >= oldest + POOL_HOURS))
        return own, own.limits(*self._depths)

    def _newest_first(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hash spreads an undated corpus's candidates over all of it."""
        dates = self.dates(numbers)
        # Complex numbers sort by both parts. Unlike `lexsort`, this is quick where few have moved.
        keys = np.fmin(-dates, sys.float_info.max) + 1j * self._articles.ids.hashes[numbers]
        order = keys.argsort(kind="stable")
        return numbers[order], dates[order]
