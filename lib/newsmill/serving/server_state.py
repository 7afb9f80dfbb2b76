"""One release with all that has happened since: the server's state."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b, sha256

import numpy as np

from newsmill.models.inference.decay import TO_HOURLY
from newsmill.serving.article import has_text
from newsmill.serving.article_index import ArticleIndex
from newsmill.serving.candidates import Candidates
from newsmill.serving.clock import Clock, hours, moment
from newsmill.serving.published import Published
from newsmill.serving.stores.counting import Click, Counter, Impression
from newsmill.serving.stores.counts import COLUMNS, TIME
from newsmill.serving.stores.reader import Reader
from newsmill.serving.stores.store import ProcessTables, Store, Tables
from newsmill.serving.stores.story_table import StoryTable
from newsmill.serving.stores.user_table import UserTable
from newsmill.serving.texts import FEATURES, TextFeatures
from newsmill.warehouse.event_log import log_lines
from newsmill.warehouse.event_log.log_lines import Event

# A click or an impression, after the time at which it counts.
Timed = tuple[float, Event]
# An id with a number takes about 5 KB. Between two releases, events alone can number this many.
MAX_UNKNOWN_IDS = 20_000
# A note is a version of an article, or else starts with one of these.
_ID_NOTE, _FEATURES_NOTE = b"#", b"="


def reader_key(user_digest: str) -> str:
    return f"u:{user_digest[:32]}"


def clicked_in(event: Event) -> list[str]:
    return [event["article_id"]] if "article_id" in event else event.get("clicked") or []


def named_in(event: Event) -> list[str]:
    return [event["article_id"]] if "article_id" in event else event["article_ids"]


def click_of(user: str, article: str, at: float) -> Event:
    return {"user_id": user, "article_id": article, "at": moment(at)}


class ServerState:
    """It serves one thread at a time."""

    def __init__(self, published: Published) -> None:
        self.published, self.release = published, published.release
        self.article_index = ArticleIndex(published)
        self.users = UserTable(published, self.article_index)
        cluster_rows = self.users.cluster_rows(published.until, published.half_life)
        self.stories = StoryTable(published, self.users.classes, cluster_rows)
        self.candidates = Candidates(
            self.article_index, self.stories, published.settings["candidates"]
        )
        self.clock = Clock(published.until, TO_HOURLY @ self.stories.site[COLUMNS["clicks"]])
        self.since = -np.inf
        """Impressions before this have expired, except for their clicks."""
        self.texts: dict[str, Event] = {}
        """By id, the version that holds of each article whose text is newer than the release."""
        self.tables: Tables = ProcessTables(self.stories.half_lives)
        self._notes = self._commits = self._unknown_ids = 0
        self._noted_features: dict[bytes, bytes] = {}
        """By a version's hash, the features that the process which received it has computed."""
        self._waiting_reads: dict[str, list[tuple[str, float]]] = {}
        """The readers and times of ids that got no number, in case the article is still posted."""
        self._due_clicks: list[Event] = []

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
            if note.startswith(_ID_NOTE):
                self._number(note[1:].decode())
                self._unknown_ids += 1
            elif note.startswith(_FEATURES_NOTE):
                version, _, features = note[1:].partition(b" ")
                self._noted_features[version] = features
            else:
                row = log_lines.decode("articles", note)
                if noted := self._noted_features.pop(_hash(note), None):
                    row[FEATURES] = TextFeatures.model_validate_json(noted)
                self._number(row["article_id"])
                self._take(row)
        self.stories.make_room(len(self.article_index))
        if records:
            self.candidates.touch(self.stories.mirror(records))
            self.clock.now = max(self.clock.now, self.stories.site[TIME])

    def revise(self, articles: Sequence[Event]) -> None:
        """Take in versions. One that comes with its `FEATURES` is analysed by no process again."""
        notes = []
        for row in articles:
            # In one order of fields, so that a version from a request and from the log is one note.
            version = log_lines.encode(
                {name: row[name] for name in sorted(row.keys() - {FEATURES})}
            )
            if FEATURES in row:
                features = row[FEATURES].model_dump_json().encode()
                notes.append(b"%b%b %b" % (_FEATURES_NOTE, _hash(version), features))
            notes.append(version)
        self.tables.note(notes)
        self.catch_up()

    def revise_alone(self, articles: Iterable[Event]) -> None:
        """Without the store no article gets a number, but those that have one can be taken down."""
        for article in articles:
            if article["article_id"] in self.article_index.numbers:
                self._take(article)

    def timed(self, events: Iterable[Event]) -> list[Timed]:
        """Order clicks and impressions, and let them move the clock."""
        ordered = sorted(events, key=lambda event: (event["at"], "article_id" in event))
        return [(self.clock.admit(hours(e["at"]), e["user_id"]), e) for e in ordered]

    def count(self, events: Sequence[Timed]) -> None:
        self._number_unknown(events)
        by_reader = defaultdict(list)
        for at, event in events:
            if numbered := self._numbered(at, event):
                by_reader[event["user_id"]].append(numbered)
        keys = [reader_key(self.published.digest(user)) for user in by_reader]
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

    def due_clicks(self) -> list[Event]:
        """Give, once, the clicks that were not counted because their article had no number yet."""
        due, self._due_clicks = self._due_clicks, []
        return due

    def reader(self, user: str) -> Reader:
        [row] = self.tables.read([reader_key(self.published.digest(user))])
        # After the row, so that every article in it is known.
        self.catch_up()
        return self._reader(user, row)

    def _number(self, name: str) -> None:
        self.article_index.add([name])
        reads = self._waiting_reads.pop(name, [])
        self._due_clicks += [click_of(user, name, at) for user, at in reads]

    def _number_unknown(self, events: Sequence[Timed]) -> None:
        """Number new ids while there is room. The reads of the others wait."""
        numbers, room = self.article_index.numbers, max(MAX_UNKNOWN_IDS - self._unknown_ids, 0)
        named = dict.fromkeys(name for _, event in events for name in named_in(event))
        if unknown := [name for name in named if name not in numbers][:room]:
            self.tables.note([_ID_NOTE + name.encode() for name in unknown])
            self.catch_up()
        for at, event in events:
            for name in clicked_in(event):
                if name not in numbers:
                    self._waiting_reads.setdefault(name, []).append((event["user_id"], at))

    def _take(self, version: Event) -> None:
        article_index = self.article_index
        if has_text(version) and FEATURES not in version:
            version = version | {FEATURES: article_index.annotator.features(version)}
        if article_index.revise(version, self.clock.present()):
            self.texts[version["article_id"]] = {k: v for k, v in version.items() if k != FEATURES}

    def _reader(self, user: str, row: bytes | None) -> Reader:
        return Reader.unpacked(row) if row else self.users.released(user)

    def _numbered(self, at: float, event: Event) -> Click | Impression | None:
        """Leave out the ids that have no number."""
        numbers = self.article_index.numbers
        articles = [numbers[name] for name in named_in(event) if name in numbers]
        if not articles:
            return None
        if "article_id" in event:
            return Click(at, articles[0])
        # Not the time: an impression that is sent without one gets another whenever it arrives.
        name = f"{event['impression_id']} {event['article_ids']}".encode()
        key = int.from_bytes(blake2b(name, digest_size=8).digest(), signed=True)
        clicked = event["clicked"] and [numbers[id] for id in event["clicked"] if id in numbers]
        return Impression(at, articles, clicked, key)


def _hash(note: bytes) -> bytes:
    return sha256(note).hexdigest().encode()
