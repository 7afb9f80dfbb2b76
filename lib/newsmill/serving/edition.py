"""One release with all that has happened since: the server's state."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b

import numpy as np

from newsmill.inference.decay import TO_HOURLY
from newsmill.serving.article import has_text
from newsmill.serving.candidates import Candidates
from newsmill.serving.catalogue import Catalogue
from newsmill.serving.clock import Clock, hours
from newsmill.serving.counting import Click, Counter, Impression
from newsmill.serving.counts import COLUMNS, TIME
from newsmill.serving.published import Published
from newsmill.serving.reader import Reader
from newsmill.serving.store import ProcessTables, Store, Tables
from newsmill.serving.story_table import StoryTable
from newsmill.serving.user_table import UserTable
from newsmill.warehouse import live_lines
from newsmill.warehouse.forgotten import digest
from newsmill.warehouse.live_lines import Event

# A click or an impression, after the time at which it counts.
Timed = tuple[float, Event]


def reader_key(user_digest: str) -> str:
    return f"u:{user_digest[:32]}"


def clicked_in(event: Event) -> list[str]:
    return [event["article_id"]] if "article_id" in event else event.get("clicked") or []


class Edition:
    """It serves one thread at a time."""

    def __init__(self, published: Published) -> None:
        self.published, self.release = published, published.release
        self.catalogue = Catalogue(published)
        self.users = UserTable(published, self.catalogue)
        cluster_rows = self.users.cluster_rows(published.until, published.half_life)
        self.stories = StoryTable(published, self.users.classes, cluster_rows)
        self.candidates = Candidates(self.catalogue, self.stories, published.settings["candidates"])
        self.clock = Clock(published.until, TO_HOURLY @ self.stories.site[COLUMNS["clicks"]])
        self.since = -np.inf
        """Events before this have expired."""
        self.texts: dict[str, Event] = {}
        """By id, the version that holds of each article whose text is newer than the release."""
        self.tables: Tables = ProcessTables(self.stories.half_lives)
        self._notes = self._commits = 0

    def attach(self, store: Store, since: float) -> None:
        """Share tables with the processes that have the same release and the same events."""
        name = f"{self.release.number}:{self.published.numbering()}:{since:.0f}"
        self.tables, self.since = store.tables(name, self.stories.half_lives), since
        self.catch_up()

    def catch_up(self) -> None:
        """Take in what any process has changed in the store."""
        notes, records, self._commits = self.tables.news(self._notes, self._commits)
        for note in notes:
            self._notes += 1
            if note.startswith(b"#"):
                self.catalogue.add([note[1:].decode()])
            else:
                row = live_lines.decode("articles", note)
                self.catalogue.add([row["article_id"]])
                self._take(row)
        self.stories.make_room(len(self.catalogue))
        if records:
            self.candidates.touch(self.stories.mirror(records))
            self.clock.now = max(self.clock.now, self.stories.site[TIME])

    def revise(self, articles: Sequence[Event]) -> None:
        # In one order of fields, so that a version from a request and from the log is one note.
        self.tables.note([live_lines.encode(dict(sorted(row.items()))) for row in articles])
        self.catch_up()

    def revise_alone(self, articles: Iterable[Event]) -> None:
        """Without the store no article gets a number, but those that have one can be taken down."""
        for article in articles:
            with suppress(KeyError):
                self._take(article)

    def timed(self, events: Iterable[Event]) -> list[Timed]:
        """Order clicks and impressions, and let them move the clock."""
        ordered = sorted(events, key=lambda event: (event["at"], "article_id" in event))
        return [(self.clock.admit(hours(e["at"]), e["user_id"]), e) for e in ordered]

    def count(self, events: Sequence[Timed]) -> None:
        named = dict.fromkeys(name for _, event in events for name in _named(event))
        if unknown := [name for name in named if name not in self.catalogue.numbers]:
            self.tables.note([f"#{name}".encode() for name in unknown])
            self.catch_up()
        by_reader = defaultdict(list)
        for at, event in events:
            by_reader[event["user_id"]].append(self._numbered(at, event))
        keys = [reader_key(digest(user)) for user in by_reader]
        latest = max(at for at, _ in events)
        while True:
            rows = self.tables.read(keys)
            self.catch_up()
            now = max(latest, self.clock.now)
            counter = Counter(self.users, self.stories.half_life, self.published.settings, now)
            for key, row, (user, own) in zip(keys, rows, by_reader.items(), strict=True):
                counter.count(key, row, self._reader(user, row), own)
            change = counter.change()
            self.stories.seed(change)
            if self.tables.commit(change):
                break
        self.stories.committed(change)
        self.catch_up()

    def reader(self, user: str) -> Reader:
        [row] = self.tables.read([reader_key(digest(user))])
        # After the row, so that every article in it is known.
        self.catch_up()
        return self._reader(user, row)

    def _take(self, version: Event) -> None:
        before = self.catalogue.revisions
        self.catalogue.revise(version, self.clock.present())
        if self.catalogue.revisions > before and has_text(version):
            self.texts[version["article_id"]] = version

    def _reader(self, user: str, row: bytes | None) -> Reader:
        return Reader.unpacked(row) if row else self.users.released(user)

    def _numbered(self, at: float, event: Event) -> Click | Impression:
        numbers = self.catalogue.numbers
        if "article_id" in event:
            return Click(at, numbers[event["article_id"]])
        name = f"{event['impression_id']} {hours(event['at'])} {event['article_ids']}".encode()
        key = int.from_bytes(blake2b(name, digest_size=8).digest(), signed=True)
        clicked = event["clicked"] and [numbers[name] for name in event["clicked"]]
        return Impression(at, [numbers[name] for name in event["article_ids"]], clicked, key)


def _named(event: Event) -> list[str]:
    return [event["article_id"]] if "article_id" in event else event["article_ids"]
