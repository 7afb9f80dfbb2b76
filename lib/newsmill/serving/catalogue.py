"""The articles that the server knows, by number: the release's, and those that came since."""

from collections.abc import Mapping

import numpy as np
from xxhash import xxh64_intdigest

from newsmill.ranking.rules import RuleSettings
from newsmill.ranking.snapshot import unit
from newsmill.serving import article
from newsmill.serving.annotator import Annotator
from newsmill.serving.article import NEVER, Article, Row
from newsmill.serving.clock import hours, moment
from newsmill.serving.mentions import Mentions
from newsmill.serving.published import Published, grown
from newsmill.serving.texts import Copies

UNKNOWN = Article()
# Rules under which a story is not even quoted in a reason.
BANS = ("blocked_ids", "blocked_labels")
SPARK_HASH_SEED = 42


class Catalogue:
    """The arrays may be longer than the catalogue. Times are hours since 1970."""

    def __init__(self, published: Published) -> None:
        self.rules = RuleSettings(**published.settings["rules"])
        self.ids: list[str] = []
        self.numbers: dict[str, int] = {}
        self.articles: dict[int, Article] = {}
        self.revisions = 0
        self.vectors = published.matrix("article_vectors", "vector")
        self.lengths = np.linalg.norm(self.vectors, axis=1)
        self.listable_from, self.dated_at, self.embargoed_until = np.zeros((3, 0))
        self.groups, self.shuffled = np.zeros((2, 0), np.int64)
        self.mentions = Mentions(published)
        self.story_of = np.zeros(0, np.int32)
        """Each article's running story, as its number in `story_numbers`, or -1."""
        self.story_numbers: dict[str, int] = {}
        self._broken: dict[int, str | None] = {}
        self.annotator, self._copies = Annotator(published), Copies(published)

        rows = published.table("articles", "article_id", *article.STANDING, *article.SHOWN)
        # On a site that gives no articles, the logs are the catalogue.
        self._lists_unknown = rows is None
        self.add(published.ids.to_pylist())
        if blocked := published.table("blocked"):
            numbers = published.numbers(blocked["article_id"])
            self._broken = dict(zip(numbers.tolist(), blocked["rule"].to_pylist(), strict=True))
            self.listable_from[numbers] = np.inf
        for batch in rows.to_batches() if rows else ():
            for row in batch.to_pylist():
                self._enter(self.numbers[row["article_id"]], Article.of(row))
        if twins := published.table("duplicates"):
            self.groups[published.numbers(twins[0])] = published.numbers(twins["canonical_id"])
        if told := published.table("stories", "article_id", "story_id"):
            stories = [self._story_number(name) for name in told["story_id"].to_pylist()]
            self.story_of[published.numbers(told["article_id"])] = stories

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, number: int) -> Article:
        return self.articles.get(number, UNKNOWN)

    def add(self, ids: list[str]) -> None:
        """Number those of the ids that are new."""
        new = [name for name in dict.fromkeys(ids) if name not in self.numbers]
        start, size = len(self), len(self) + len(new)
        self.ids += new
        self.numbers.update(zip(new, range(start, size), strict=True))
        self.vectors, self.lengths = grown(self.vectors, size), grown(self.lengths, size)
        self.dated_at = grown(self.dated_at, size, np.nan)
        self.embargoed_until = grown(self.embargoed_until, size, np.nan)
        self.listable_from = grown(self.listable_from, size, np.inf)
        self.groups, self.shuffled = grown(self.groups, size), grown(self.shuffled, size)
        self.story_of = grown(self.story_of, size, -1)
        self.groups[start:size] = range(start, size)
        # The job `candidates` settles ties by this hash.
        hashes = [xxh64_intdigest(name.encode(), SPARK_HASH_SEED) for name in new]
        self.shuffled[start:size] = np.array(hashes, np.uint64).view(np.int64)
        if self._lists_unknown:
            barred = self.rules.blocked_ids
            self.listable_from[start:size] = [np.inf if name in barred else NEVER for name in new]

    def revise(self, row: Row, now: float) -> None:
        """Take in a version of an article that has a number."""
        number = self.numbers[row["article_id"]]
        old = self.articles.get(number)
        if (new := article.revised(old, row)) is None:
            return
        self.revisions += 1
        if old is None and not row.get("published_at"):
            self.dated_at[number] = min(hours(row["updated_at"]), now)
        if old is None or article.has_text(row):
            self._broken[number] = article.broken_rule(row, self.rules)
        self._enter(number, new)
        if new.status == "canceled":
            self.set_analysis(number, {}, None)
        elif article.has_text(row):
            self._read_text(number, row)

    def is_public(self, number: int, at: float) -> bool:
        if number in self.articles:
            return self.articles[number].public_from <= at
        return self._lists_unknown

    def is_banned(self, number: int) -> bool:
        return self._broken.get(number) in BANS

    def quoted(self, number: int, at: float) -> str | None:
        """Give the headline by which a reason may name a story."""
        may = self.is_public(number, at) and not self.is_banned(number)
        return self[number].short_headline if may else None

    def cosines(self, number: int) -> np.ndarray:
        products = self.vectors[: len(self)] @ unit(self.vectors[number][None])[0]
        return products / np.maximum(self.lengths[: len(self)], 1e-12)

    def _enter(self, number: int, entry: Article) -> None:
        self.articles[number] = entry
        self.listable_from[number] = np.inf if self._broken.get(number) else entry.public_from
        if entry.published_at != NEVER:
            self.dated_at[number] = entry.published_at
        if entry.embargoed_until != NEVER:
            self.embargoed_until[number] = entry.embargoed_until

    def set_analysis(self, number: int, entities: Mapping[str, float], story: str | None) -> None:
        """Replace an article's entities, which come with their scores, and its story's id."""
        self.mentions.replace(number, entities)
        self.story_of[number] = self._story_number(story)

    def _story_number(self, story: str | None) -> int:
        numbers = self.story_numbers
        return -1 if story is None else numbers.setdefault(story, len(numbers))

    def _read_text(self, number: int, row: Row) -> None:
        since = max(self[number].published_at, self[number].embargoed_until)
        reading = self.annotator.read(row, None if since == NEVER else moment(since))
        self.set_analysis(number, reading.entities, reading.story_id)
        if (vector := reading.vector) is not None:
            if not self.vectors.shape[1]:
                self.vectors = np.zeros((len(self.vectors), len(vector)), np.float32)
            self.vectors[number], self.lengths[number] = vector, np.linalg.norm(vector)
        self._stand_alone(number)
        original = self._copies.original(number, row, self.dated_at[: len(self)])
        if original is not None:
            self.groups[number] = self.groups[original]
        twins = np.flatnonzero(self.groups[: len(self)] == self.groups[number])
        if any(self.ids[twin] in self.rules.blocked_ids for twin in twins):
            self._broken[number], self.listable_from[number] = "blocked_ids", np.inf

    def _stand_alone(self, number: int) -> None:
        """A rewritten article may be a copy no longer. A group goes by one of its own."""
        self.groups[number] = -1
        if len(others := np.flatnonzero(self.groups[: len(self)] == number)):
            self.groups[others] = others[0]
        self.groups[number] = number
