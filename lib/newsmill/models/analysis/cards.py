"""What the search index holds of an article beside its words, and the labels that find it."""

import unicodedata
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

# The headline, and the description where it stands in for a summary, are cut here.
SHOWN_LENGTH = 500


class Card(BaseModel):
    article_id: str
    headline: str | None = None
    url: str | None = None
    published_at: datetime | None = None
    summary: str | None = None
    polarity: float | None = None
    topic: str | None = None
    """The predicted one. The editors' are `categories` and `subjects`."""
    topic_name: str | None = None
    story_id: str | None = None
    entities: list[str] = []
    """The best first."""
    categories: list[str] = []
    subjects: list[str] = []
    """With the media topics."""
    provider: str | None = None
    creators: list[str] = []
    canonical_id: str | None = None

    @property
    def original(self) -> str:
        """Give the id that near-duplicates share."""
        return self.canonical_id or self.article_id

    def labels(self) -> set[tuple[str, str]]:
        """Give each filter with the keys by which it finds the article."""
        topics = [name for name in (self.topic, self.topic_name) if name]
        topics += self.categories + self.subjects
        names: dict[str, Sequence[str | None]] = {
            "entity": self.entities,
            "topic": topics + [code.rpartition(":")[2] for code in topics],
            "story": [self.story_id],
            "author": self.creators,
            "provider": [self.provider],
        }
        return {(kind, key(name)) for kind, own in names.items() for name in own if name}


def key(label: str) -> str:
    """Labels match in any letter case, and with underscores as in Wikipedia's addresses."""
    spaced = " ".join(label.replace("_", " ").split())
    # A shell may pass bytes that are no UTF-8, which SQLite refuses.
    return unicodedata.normalize("NFC", spaced).casefold().encode(errors="replace").decode()
