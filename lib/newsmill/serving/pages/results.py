"""What the newsroom page shows of a search: a page of hits, the counts, and the form's choices."""

import math
from dataclasses import dataclass, replace

from newsmill.models.analysis.cards import COUNTED, Card, key
from newsmill.models.analysis.search import COUNTS, Count, Matches, Query
from newsmill.models.analysis.search_advice import Advice, advise
from newsmill.serving.articles.archive import Archive
from newsmill.serving.pages.named_stories import UNNAMED, NamedStory, named_stories
from newsmill.warehouse.steering.labels import without_scheme

PAGE_LENGTH = 20
# The form lists so many of the commonest topics and entities.
CHOICES = 200


@dataclass(frozen=True)
class Results:
    total: int
    is_ranked: bool
    """Whether the best come first, rather than the newest."""
    page: int
    pages: int
    cards: list[Card]
    stories: dict[str, NamedStory]
    names: dict[str, list[str]]
    """What editors call the query's labels, by kind."""
    counts: dict[str, list[Count]]
    tones: dict[str, int]
    choices: dict[str, list[Count]]
    advice: Advice

    @property
    def first(self) -> int:
        """The number of hits on the pages before."""
        return (self.page - 1) * PAGE_LENGTH


def results(query: Query, page: int, archive: Archive) -> Results:
    """A page past the end, as after a takedown, gives the last one."""
    matches = archive.find(query)
    pages = math.ceil(matches.total / PAGE_LENGTH)
    page = max(min(page, pages), 1)
    cards = [card for card, _ in matches.hits(PAGE_LENGTH, (page - 1) * PAGE_LENGTH)]
    names = {
        kind: [_name(kind, label, archive) for label in own] for kind, own in query.labels.items()
    }
    # A topic that was asked for by its code is still among the counts by its name.
    counts = {
        kind: [own for own in matches.counts(kind, CHOICES) if own.name not in names.get(kind, ())]
        for kind in COUNTED
    }
    return Results(
        total=matches.total,
        is_ranked=bool(matches.terms.wanted),
        page=page,
        pages=pages,
        cards=cards,
        stories=named_stories(archive, (card.story_id for card in cards)),
        names=names,
        counts={kind: own[:COUNTS] for kind, own in counts.items()},
        tones=matches.tones(),
        choices={
            kind: own if own and kind not in query.labels else _other_choices(kind, query, archive)
            for kind, own in counts.items()
        },
        advice=advise(matches),
    )


def all_choices(archive: Archive) -> dict[str, list[Count]]:
    everything = archive.find(Query())
    return {kind: everything.counts(kind, CHOICES) for kind in COUNTED}


def _other_choices(kind: str, query: Query, archive: Archive) -> list[Count]:
    """Give what could replace the form's label or, if nothing would match, the archive's."""
    others = {**query.labels, kind: query.labels.get(kind, ())[1:]}
    found = archive.find(replace(query, labels=others)).counts(kind, CHOICES)
    return found or archive.find(Query()).counts(kind, CHOICES)


def _name(kind: str, label: str, archive: Archive) -> str:
    if kind == "story":
        story = named_stories(archive, [label]).get(label)
        return story.name if story else UNNAMED
    matches = archive.find(Query(labels={kind: [label]}))
    if kind == "topic" and (name := _topic_name(label, matches, archive)):
        return name
    names = (name for card, _ in matches.hits(1) for name in card.names(kind))
    return without_scheme(next((name for name in names if key(name) == key(label)), label))


def _topic_name(code: str, matches: Matches, archive: Archive) -> str | None:
    """Name a topic's code, which may lack its scheme, by its articles or else by IPTC's tree."""
    predicted = {card.topic: card.predicted for card, _ in matches.hits(PAGE_LENGTH) if card.topic}
    names = [*predicted.items(), *(archive.indexes.topic_names.items() if archive.indexes else ())]
    return next((n for own, n in names if key(code) in (key(own), key(without_scheme(own)))), None)
