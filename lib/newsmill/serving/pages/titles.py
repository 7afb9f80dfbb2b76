"""How the pages name an article that may not be public."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from newsmill.serving.articles.article_index import ArticleIndex
from newsmill.serving.clock import moment, wall
from newsmill.warehouse.decisions.rules import CANCELED, TIMES, WITHHELD

State = Literal["public", "withheld", "embargoed", "expired", "cancelled", "unknown"]


@dataclass(frozen=True)
class Title:
    article_id: str
    state: State
    headline: str | None = None
    """An editor needs a withheld one to know what to restore. An embargoed one is left out."""
    held_until: datetime | None = None
    """The end of an embargo, or a date of publication, that is yet to come."""

    @property
    def is_public(self) -> bool:
        return self.state == "public"

    @property
    def is_described(self) -> bool:
        """Whether its headline, labels and authors may be shown."""
        return self.state not in ("cancelled", "unknown") and not self.held_until


def title(article_id: str, articles: ArticleIndex) -> Title:
    number, now = articles.numbers.get(article_id), wall()
    if number is None or not (status := articles.statuses.array[number]):
        return Title(article_id, "unknown")
    if status == CANCELED:
        return Title(article_id, "cancelled")
    published, embargo, _ = (articles.times[name].array[number] for name in TIMES)
    if coming := [start for start in (published, embargo) if start > now]:
        state: State = "withheld" if status == WITHHELD else "embargoed"
        return Title(article_id, state, held_until=moment(max(coming)))
    if status == WITHHELD:
        return Title(article_id, "withheld", articles[number].headline)
    state = "public" if articles.are_public(number, now) else "expired"
    return Title(article_id, state, articles[number].headline)
