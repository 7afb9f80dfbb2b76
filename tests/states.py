"""Small states, made of events that a test writes down. Nothing here needs Spark or a disk.

Tests reach the state and the scorer through `Ranker`, so that they outlive changes of either.
"""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.ranking import features, reader_tables
from newsmill.ranking.articles import Articles
from newsmill.ranking.candidates import CandidateSettings, Chooser, Moment
from newsmill.ranking.lists import ListMaker
from newsmill.ranking.readers import Readers
from newsmill.ranking.related import related
from newsmill.ranking.replay.replay import Replay
from newsmill.ranking.scorer import Scorer, Scoring
from newsmill.ranking.signals import SIGNALS
from newsmill.ranking.state.article_counts import ArticleCounts
from newsmill.ranking.state.events import Events
from newsmill.ranking.state.state import State
from newsmill.sections import SECTIONS
from newsmill.settings import Settings
from newsmill.warehouse import schemas
from newsmill.warehouse.forgotten import microseconds
from newsmill.warehouse.readers.identities import links
from newsmill.warehouse.steering.filters import Filter
from newsmill.warehouse.steering.labels import Label
from newsmill.warehouse.view import View

NOW = datetime(2025, 3, 10, 12, tzinfo=UTC)
# An order without an age: in this many hours, nothing decays by as much as a millionth.
INSTANT = 1e-9
# PLSI's p(s|z) for most of the articles of `random_events`.
CLASSED = {
    f"a{number}": {"classes": classes.tolist()}
    for number, classes in enumerate(np.random.default_rng(0).dirichlet([0.5] * 12, 3).T)
}


def ago(hours):
    return None if hours is None else NOW - timedelta(hours=hours)


def reading(user, **hours_ago):
    """Give a reader's clicks. Those without an age are undated, in the order given."""
    return [
        {"user_id": user, "article_id": name, "clicked_at": ago(age)}
        | {"position": place if age is None else None}
        for place, (name, age) in enumerate(hours_ago.items())
    ]


def crowd(size, **hours_ago):
    """Give the clicks of so many readers who read alike."""
    return [row for n in range(size) for row in reading(f"{hours_ago} {n}", **hours_ago)]


def showing(user, articles, hours_ago, says=True):
    """Give a list whose capitals were clicked. Unless it `says`, only later clicks tell."""
    return [
        {"impression_id": f"{''.join(articles)} {hours_ago}", "user_id": user}
        | {"shown_at": ago(hours_ago), "article_id": name.lower(), "position": place}
        | {"clicked": name.isupper() if says else None}
        for place, name in enumerate(articles)
    ]


def staying(user, article, hours_ago, seconds=None, weight=None):
    """Give a click that has a dwell time or a weight."""
    [click] = reading(user, **{article: hours_ago})
    return [click | {"dwell_seconds": seconds, "weight": weight}]


def joining(account, alias, hours_ago):
    return [{"user_id": account, "alias": alias, "joined_at": ago(hours_ago)}]


def random_aliases(seed, readers=12, hours=30):
    """Join the readers of `random_events` in every way: shared, in chains, and at one time."""
    rng = np.random.default_rng(seed)
    drawn = (rng.choice(readers, 2, replace=False) for _ in range(readers // 2))
    ages = rng.integers(1, 5, readers) * hours / 5
    return [joining(f"u{a}", f"u{b}", age)[0] for (a, b), age in zip(drawn, ages, strict=False)]


def with_interest(events, seed):
    """Give about half of the dated clicks a dwell time or a weight."""
    rng = np.random.default_rng(seed)
    said = [{"dwell_seconds": n} for n in (0, 3, 10, 90)] + [{"weight": n} for n in (-2, 0, 0.5, 3)]
    return [
        row | said[rng.integers(len(said))] if row.get("clicked_at") and rng.random() < 0.5 else row
        for row in events
    ]


def random_events(seed, readers=12, articles=15, hours=30):
    """Give clicks and lists of every kind: undated, repeated, simultaneous and attributed."""
    rng, events = np.random.default_rng(seed), []
    for user in (f"u{number}" for number in range(readers)):
        names = [f"a{number}" for number in rng.permutation(articles)]
        events += reading(user, **dict.fromkeys(names[: rng.integers(4)]))
        for age in rng.integers(1, hours * 4, rng.integers(1, 12)) / 4:
            shown = rng.choice(names, 3, replace=False).tolist()
            for name in shown[: rng.integers(3)]:
                events += reading(user, **{name: max(age - rng.choice([0, 0.25, 0.75]), 0.01)})
            if rng.random() < 0.5:
                marked = [name.upper() if rng.random() < 0.3 else name for name in shown]
                events += showing(user, marked, age, says=rng.random() < 0.5)
    return events


def sendings(events):
    """Give each click by itself, and each list whole."""
    together = defaultdict(list)
    for number, row in enumerate(events):
        together[row["user_id"], row.get("impression_id", number)].append(row)
    return list(together.values())


def logs(events):
    """Give events as rows of `clicks` and of `impressions`."""
    return [
        pa.Table.from_pylist([row for row in events if log.time_column in row], log.schema)
        for log in (schemas.CLICKS, schemas.IMPRESSIONS)
    ]


def pairs(events):
    """Give the events that are rows of `aliases`."""
    return pa.Table.from_pylist([row for row in events if "alias" in row], schemas.ALIASES.schema)


def settings_with(values=None):
    settings = Settings(SECTIONS)
    for name, value in (values or {}).items():
        settings.set(name, value, "the test")
    return settings


def only(**weights):
    """Give settings under which the other signals weigh nothing."""
    return {f"weights.{name}": weights.get(name, 0) for name, s in SIGNALS.items() if s.score}


class Tables(View):
    """Tables and models in memory."""

    def __init__(self, contents):
        self.contents = contents

    def __contains__(self, name):
        return name in self.contents

    def version(self, name):
        return SimpleNamespace(rows=len(self.contents[name]))

    def model(self, name):
        return self.contents.get(name)

    def schema(self, name):
        return self.contents[name].schema

    def batches(self, name, columns=None, among=None):
        rows = self.contents[name]
        rows = rows.filter(pc.is_in(rows[among.key], among.values)) if among else rows
        yield rows.select(columns or rows.column_names)


def catalogue(articles):
    """Give tables, from each article's columns of `articles` and the keys that are named below."""
    rows = [{"article_id": name, "status": "usable", **row} for name, row in articles.items()]
    named = [
        {**row, "entity": entity, "score": score}
        for row in rows
        for entity, score in row.get("entities", {}).items()
    ]
    keys = {
        schemas.ARTICLE_VECTORS: "vector",
        schemas.DUPLICATES: "canonical_id",
        schemas.STORIES: "story_id",
        schemas.STORY_CLASSES: "classes",
        schemas.BLOCKED: "rule",
    }
    found = {table: [row for row in rows if row.get(key)] for table, key in keys.items()}
    found |= {schemas.ARTICLES: rows, schemas.ENTITIES: named}
    return {t.name: pa.Table.from_pylist(own, t.schema) for t, own in found.items() if own}


class Ranker:
    """A state with its articles and settings. Further keywords are tables or models."""

    def __init__(
        self,
        events=(),
        articles=None,
        settings=None,
        half_life=1,
        now=NOW,
        newcomers=np.inf,
        **tables,
    ):
        pace = {"half_life_hours": [float(half_life)], "newcomer_ratio": [float(newcomers)]}
        pace = {"pace": pa.table(pace)}
        self.view = Tables(pace | catalogue(articles or {}) | tables)
        self.settings = settings_with(settings)
        self.state = State.load(self.view, self.settings, microseconds(now))
        self.ids, self.scoring = self.state.ids, Scoring.load(self.view, self.settings)
        self.articles = Articles(self.ids, self.view).describe(self.view)
        self.chooser = self.new_chooser()
        self.apply(events)

    def apply(self, events, as_sent=False):
        """Tell whether the state could follow the aliases among the events exactly."""
        is_exact = self.state.join(links(pairs(events)))
        self.state.apply(self.state.events(*logs(events)), as_sent)
        return is_exact

    def counts(self):
        return flat(self.state.save())

    def rows(self):
        """Give the rows of `histories`, by reader."""
        return {row["user_id"]: row for row in self.state.readers.save().to_pylist()}

    def derived(self, name):
        """Give one of the tables that are worked out from `histories`."""
        derive = reader_tables.deriver(name, self.state, self.view)
        return derive(self.state.readers.save()).to_pylist()

    def new_chooser(self):
        limits = self.settings[CandidateSettings], self.scoring.rules.max_age_hours
        return Chooser(self.state[ArticleCounts], self.articles, *limits)

    def candidates(self, moment=None, category=None, max_age_hours=0):
        """Give their ids, the most read first."""
        wanted = Filter.of([Label("category", category)] if category else [], (), max_age_hours)
        chosen = self.chooser.choose(moment or Moment.at(self.state.now), wanted)
        return self.names(chosen.numbers)

    def lists(self, *users):
        """Give rows of `recommendations`."""
        chosen = self.chooser.choose(Moment.at(self.state.now))
        maker = ListMaker(self.state, self.articles, chosen, self.scoring)
        given = pa.array(users, schemas.TEXT), self.state.readers.get(list(users))
        parts = maker.lists(*given, self.scoring.lists.length)
        return pa.concat_tables([schemas.RECOMMENDATIONS.schema.empty_table(), *parts])

    def listed(self, user):
        return self.lists(user).to_pydict()

    def served(self, user, length=10):
        """Give the ids and reasons of the list for a reader's next click."""
        scorer, readers = self.scorer([user])
        listed = scorer.recommend(readers, length)
        return dict(
            zip(self.names(listed.article), np.take(listed.reasons, listed.reason), strict=True)
        )

    def signals(self, user):
        """Give each signal's score of each candidate. One that knows nothing is left out."""
        scorer, readers = self.scorer([user])
        return signals_of(scorer, readers)[0]

    def scorer(self, users, shown=None, at=None):
        """Give a scorer of the candidates or of some `shown` articles, and the readers for it."""
        histories, moment = self.state.readers.get(users), Moment.at(self.state.now)
        chosen = self.chooser.choose(moment)
        if shown:
            chosen = self.chooser.given(moment, self.ids.add(shown))
        snapshot = self.state.snapshot(self.articles, chosen, histories)
        times = at and np.full(len(users), Moment.at(microseconds(at)).counted)
        purpose = "impressions" if shown else "next click"
        return Scorer(snapshot, self.scoring, purpose), Readers(snapshot, histories, times)

    def _first_pass(self, lists, at=None):
        names = sorted({name for shown in lists.values() for name in shown})
        pairs = [(n, names.index(name)) for n, shown in enumerate(lists.values()) for name in shown]
        scorer, readers = self.scorer(list(lists), names, at)
        pairs = tuple(np.array(pairs).T.copy())
        return scorer, scorer.weigh(readers, pairs), pairs

    def ranked(self, **lists):
        """Score the lists that were shown to these readers, one after the other."""
        scorer, first, pairs = self._first_pass(lists)
        return scorer.published_shown(first, pairs).tolist()

    def features(self, at, **lists):
        _, first, pairs = self._first_pass(lists, at)
        return features.of_shown(first, pairs)

    def related(self, name, length=10):
        number, moment = self.ids.numbers[name], Moment.at(self.state.now)
        found = related(self.state, self.articles, self.chooser, number, length, moment)
        return [(self.ids.ids[entry.article], entry.score, entry.reason) for entry in found]

    def replay(self, events):
        """Give a replay that sets out from this state, with these events to come."""
        coming, rows = Events.of(self.ids, *logs(events)), self.state.readers.save()
        return Replay.of(self.state, self.articles, rows, coming, self.settings[CandidateSettings])

    def names(self, numbers):
        return [self.ids.ids[number] for number in numbers]


def signals_of(scorer, readers):
    """Give what `Ranker.signals` does, for each reader."""
    signals = scorer.weigh(readers).signals
    names = scorer.snapshot.state.ids.named(scorer.snapshot.numbers).to_pylist()
    return [
        {signal: dict(zip(names, scores[row], strict=True)) for signal, scores in signals.items()}
        for row in range(len(readers))
    ]


def flat(tables):
    """Give saved counts as numbers by their keys, so that they can be compared. Zeros are left out.

    The times of `article_counts` are hours before NOW.
    """
    found = {name: {} for name in ("articles", "covisits", "clusters", "classes")}
    for row in tables["article_counts"].to_pylist():
        for column in schemas.COUNTS:
            for span, value in zip(schemas.HALF_LIFE_HOURS, row[column], strict=True):
                found["articles"][row["article_id"], column, span] = value
        for column in filter(row.get, ("first_seen_at", "last_read_at")):
            found["articles"][row["article_id"], column] = (NOW - row[column]) / timedelta(hours=1)
    for row in tables["covisits"].to_pylist():
        found["covisits"][row["from_id"], row["to_id"]] = row["weight"]
    for row in tables["cluster_counts"].to_pylist():
        for name, clicks in zip(row["article_ids"], row["clicks"], strict=True):
            found["clusters"][row["cluster"], name] = clicks
    for row in tables["class_counts"].to_pylist():
        found["classes"] |= {(row["article_id"], z): n for z, n in enumerate(row["clicks"])}
    return {name: {key: n for key, n in own.items() if n} for name, own in found.items()}


def assert_same_counts(found, expected):
    """What is missing counts as zero."""
    for name in expected:
        keys = sorted(found[name].keys() | expected[name].keys(), key=repr)
        ours, theirs = ([counts[name].get(key, 0) for key in keys] for counts in (found, expected))
        is_close = np.isclose(ours, theirs, rtol=1e-4, atol=1e-6)
        assert is_close.all(), [(name, keys[n], ours[n], theirs[n]) for n in np.where(~is_close)[0]]
