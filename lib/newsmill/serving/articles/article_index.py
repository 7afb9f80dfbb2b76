"""The articles that the server knows: the release's, and those that came since."""

from dataclasses import asdict
from datetime import datetime
from itertools import compress

import numpy as np
import pyarrow as pa

from newsmill.inputs.settings import InputSettings
from newsmill.ranking.articles import LABELLED, Articles
from newsmill.ranking.rules import RuleSettings
from newsmill.ranking.state.numbering import Numbering
from newsmill.ranking.steering.blocking import broken_rule
from newsmill.serving.articles import article
from newsmill.serving.articles.annotator import Annotator
from newsmill.serving.articles.article import Article, Row, Versions
from newsmill.serving.articles.texts import Copies, TextFeatures, version_key
from newsmill.serving.articles.tiers import LiveTiers
from newsmill.serving.clock import CURRENT_HOURS, hours, moment, wall
from newsmill.serving.published import Published
from newsmill.warehouse.decisions.pictures import BarredPictures
from newsmill.warehouse.decisions.rules import CANCELED, Statement
from newsmill.warehouse.schemas import RESTRICTIONS

UNKNOWN = Article()
NO_TEXT = TextFeatures(vector=None, entities={}, shingles=0, band_keys=[])


class ArticleIndex(Articles):
    def __init__(self, published: Published, ids: Numbering) -> None:
        super().__init__(ids, published, published.standings.released)
        self.describe(published)
        self.masks.labels.declare(published.settings[InputSettings].attribute_paths)
        self.numbers, self.standings = ids.numbers, published.standings
        self.annotator, self._copies = Annotator(published), Copies(published, ids)
        self.articles: dict[int, Article] = {}
        self.texts: dict[str, Row] = {}
        """By id, the version that holds of each article whose text is newer than the release."""
        self.texts_posted = 0
        """How often `texts` has changed."""
        self.features: dict[str, TextFeatures] = {}
        """Those of the posted versions, by `version_key`."""
        self.were_shown: list[str] = []
        """An id for each change of standing of an article that was shown until then."""
        self.touched: list[int] = []
        """A number for each change of an article's text or standing."""
        self.pictures = BarredPictures(published.warehouse, published.release)
        self.versions, self.tiers = Versions(published), LiveTiers(published)
        self._rules, self._changes = published.settings[RuleSettings], 0
        rows = published.table("articles", "article_id", *article.FIELDS)
        for batch in rows.to_batches() if rows else ():
            for row in batch.to_pylist():
                self.articles[ids.numbers[row["article_id"]]] = Article.of(row)
        # On a site that gives no articles, one of these may first appear in a click.
        self._blocked = ids.add(self._rules.blocked_ids)
        self.set_broken_rules(self._blocked, np.full(len(self._blocked), "blocked_ids"))
        self.follow_standings()

    def __getitem__(self, number: int) -> Article:
        return self.articles.get(number, UNKNOWN)

    def date(self, number: int) -> datetime | None:
        published = self.times["published_at"].array[number]
        return None if np.isnan(published) else moment(published)

    def picture(self, number: int) -> str | None:
        """Give an article's `image_url`, unless the picture has been restricted since."""
        if (address := self[number].image_url) not in self.pictures.limits:
            return address
        times = {name: own.array[number] for name, own in self.times.items()}
        times["updated_at"] = self[number].updated_at
        story = {name: moment(time) if np.isfinite(time) else None for name, time in times.items()}
        return address if self.pictures.allow(story | {"image_url": address}) else None

    def _just_expired(self) -> tuple[float, float]:
        """Asking about an earlier moment, as in a replay, brings back nothing that just expired."""
        now = wall()
        return now - CURRENT_HOURS, now

    def prepare(self, rows: list[Row]) -> None:
        """Do the slow part of `revise`. It may run beside the requests."""
        self.standings.prepare(rows)
        for row in filter(article.has_text, rows):
            if not self._is_canceled(row["article_id"]):
                self.features_of(row)

    def revise(self, row: Row, now: float) -> None:
        """Take in a posted version. The one that then holds may be an earlier one."""
        name = row["article_id"]
        numbers = self.ids.add([name])
        number, old = int(numbers[0]), self.articles.get(numbers[0])
        self.touched.append(number)
        if self._is_canceled(name):
            # A fetched cancellation ends if this version shows that the id is someone else's.
            self.standings.post([row])
            self.follow_standings()
        new = None if self._is_canceled(name) else self.versions.add(row)
        if new:
            self.articles[number] = Article.of(new)
            self.set_texts(pa.Table.from_pylist([new], LABELLED))
            self.is_spam.array[number] = self.tiers.is_spam(new)
            self.set_broken_rules(numbers, np.array([broken_rule(new, self._rules)]))
        if new or ("attributes" in row and old and not self._is_canceled(name)):
            labelled = new or self.masks.labels.row(name)
            self.masks.revise(labelled | {"attributes": self.versions.attributes(name)})
            self.revision += 1
        self.standings.post([row])
        self.follow_standings()
        if new and old is None:
            self._introduce(number, row, now)
        if new and article.has_text(new) and not self._is_canceled(name):
            self.texts[name] = new
            self.texts_posted += 1
            self._read_text(number, self.features_of(new))

    def unknown(self, rows: list[Row]) -> list[str]:
        """Give the ids that no article has, and of which these state only a status or a time."""
        described = {row["article_id"] for row in rows if Statement.of(row).is_described}
        known = self.articles if self.has_catalogue else range(len(self.ids))
        ids = dict.fromkeys(row["article_id"] for row in rows if row["article_id"] not in described)
        return [name for name in ids if self.numbers.get(name, -1) not in known]

    def follow_standings(self) -> None:
        """Apply the takedowns, embargoes and expiries that `standings` has learned of."""
        if changed := self.standings.changes[self._changes :]:
            self._changes += len(changed)
            self._restate(list(dict.fromkeys(changed)))

    def features_of(self, row: Row) -> TextFeatures:
        """Analyse a posted version, unless that has been done."""
        if (key := version_key(row)) not in self.features:
            self.features[key] = self.annotator.features(row)
        return self.features[key]

    def lasting_features(self) -> dict[str, TextFeatures]:
        """Give `features` without those of cancelled texts."""
        known = dict(self.features).items()
        return {key: own for key, own in known if not self._is_canceled(key.rpartition(" ")[0])}

    def _restate(self, names: list[str]) -> None:
        numbers = self.ids.add(names).tolist()
        self.touched += numbers
        self.were_shown += compress(names, self.are_offered(np.array(numbers), wall()))
        rows = [
            # Another server's article is none here until its text has come.
            asdict(self.standings.changed(name))
            | {"article_id": name, "is_described": number in self.articles}
            for name, number in zip(names, numbers, strict=True)
        ]
        self.set_standings(pa.Table.from_pylist(rows, RESTRICTIONS.schema))
        for number, row in zip(numbers, rows, strict=True):
            if row["status"] == CANCELED and row["is_described"]:
                self.articles[number] = UNKNOWN
                self.set_texts(pa.Table.from_pylist([row], LABELLED))
                self.masks.revise(row)
                self._read_text(number, NO_TEXT)

    def _introduce(self, number: int, row: Row, now: float) -> None:
        # Its standing may have come before it did.
        if row["article_id"] in self.standings.changes:
            self._restate([row["article_id"]])
        dates = self.times["published_at"].array
        if not (row.get("published_at") or dates[number] > wall()):
            # In a replay, its arrival is long after the pages' present.
            self.set_published(number, min(hours(row["updated_at"]), now))

    def _is_canceled(self, name: str) -> bool:
        return name in self.numbers and self.statuses.array[self.numbers[name]] == CANCELED

    def _read_text(self, number: int, text: TextFeatures) -> None:
        dates, numbers = self.times["published_at"].array, np.array([number])
        since = np.fmax(dates[number], self.times["embargoed_until"].array[number])
        had = self.stories.array[number]
        earlier = None if had < 0 or text is NO_TEXT else self.story_ids.ids[had]
        story = self.annotator.story(text, None if np.isnan(since) else moment(since), earlier)
        self.stories.array[number] = -1 if story is None else self.story_ids.add([story])[0]
        self.set_entities(number, text.entities)
        # A supplied vector doesn't depend on the text, so a new version keeps it.
        if text is NO_TEXT:
            self.vector_rows.array[number] = 0
        if (vector := text.array()) is not None:
            self.set_vectors(numbers, vector[None])
        # A rewritten article may be a copy no longer. If it led a group, another takes its place.
        canonical = self.canonical.array
        canonical[number] = -1
        if len(others := np.flatnonzero(canonical == number)):
            canonical[others] = others[0]
        if (original := self._copies.original(number, text, dates)) is not None:
            canonical[number] = self.groups(np.array(original))
        if self.groups(numbers) in self.groups(self._blocked):
            self.set_broken_rules(numbers, np.array(["blocked_ids"]))
