"""An article's card in the search index: the fields that results show and filters match."""

import unicodedata
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from newsmill.warehouse.steering.labels import without_scheme

# Length limit of the headline, and of a description that is shown in place of a summary.
SHOWN_LENGTH = 500
LABELS = ("entity", "topic", "story", "author", "provider")
# The kinds of label that are counted beside the results.
COUNTED = ("topic", "entity")
# A polarity closer to zero than this is shown as neutral.
NEUTRAL = 0.1


class Card(BaseModel):
    article_id: str
    headline: str | None = None
    url: str | None = None
    published_at: datetime | None = None
    summary: str | None = None
    polarity: float | None = None
    topic: str | None = None
    """The predicted topic. The editors' own labels are in `categories` and `subjects`."""
    topic_name: str | None = None
    story_id: str | None = None
    entities: list[str] = []
    """Ordered by score, highest first."""
    categories: list[str] = []
    subjects: list[str] = []
    """Includes the article's media topics."""
    provider: str | None = None
    creators: list[str] = []
    canonical_id: str | None = None

    @property
    def predicted(self) -> str | None:
        """Return the predicted topic's name, as the pages show it."""
        name = self.topic_name or self.topic
        return name and without_scheme(name)

    def names(self, kind: str) -> list[str]:
        """Return the labels of one kind as editors know them. Each finds this article."""
        # A subject that is only a number would mean nothing in a list of topics.
        subjects = [name for name in map(without_scheme, self.subjects) if not name.isdigit()]
        names: dict[str, Sequence[str | None]] = {
            "entity": self.entities,
            "topic": [self.predicted, *map(without_scheme, self.categories), *subjects],
            "story": [self.story_id],
            "author": self.creators,
            "provider": [self.provider],
        }
        return [name for name in names[kind] if name]

    def labels(self) -> set[tuple[str, str]]:
        """Return the (filter, key) pairs under which a search finds this article."""
        codes = filter(None, [self.topic, self.topic_name, *self.categories, *self.subjects])
        topics = {("topic", key(own)) for code in codes for own in (code, code.rpartition(":")[2])}
        return topics | {(kind, key(name)) for kind in LABELS for name in self.names(kind)}


def tone(polarity: float) -> str:
    return "neutral" if abs(polarity) < NEUTRAL else "positive" if polarity > 0 else "negative"


def key(label: str) -> str:
    """Normalise a label: ignore letter case, and read underscores as spaces, as Wikipedia does."""
    spaced = " ".join(label.replace("_", " ").split())
    # A shell may pass bytes that are not valid UTF-8, which SQLite refuses.
    return unicodedata.normalize("NFC", spaced).casefold().encode(errors="replace").decode()
