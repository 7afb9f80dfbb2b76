"""A story's page: its name, its span, and a timeline of its public articles by day."""

import math
from collections import Counter
from datetime import date, datetime, tzinfo
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import Response

from newsmill.inputs.settings import InputSettings
from newsmill.models.analysis.cards import Card
from newsmill.serving.articles.archive import Archive
from newsmill.serving.articles.searcher import Searcher
from newsmill.serving.http.bodies import Refusal
from newsmill.serving.http.operation import HTML, Operation, text
from newsmill.serving.pages.named_stories import named_stories
from newsmill.serving.pages.rendering import page
from newsmill.serving.service import Service

PAGE_LENGTH, MAX_BARS, ENTITIES = 50, 60, 8
UNKNOWN = "no story with a public article has this id. It may have been merged into another story"

OPERATIONS = {
    "story_page": Operation(
        "GET",
        "/newsroom/stories/{story_id}",
        "A story's page",
        "It shows the story's name, and its public articles by day, the newest first.",
        HTML,
        scope="editing",
        query={"page": text(f"The number of a page of {PAGE_LENGTH} articles, from 1.")},
        errors={404: "No story with a public article has this id."},
    ),
}


class Entry(NamedTuple):
    card: Card
    time: datetime | None
    """In the newsroom's zone."""


def add(routes: APIRouter, service: Service, searcher: Searcher) -> None:
    @routes.get("/newsroom/stories/{story_id:id}")
    async def story_page(request: Request) -> Response:
        await service.catch_up()
        server_state = service.server_state
        moment = service.moment(server_state.clock.present())
        timeline = partial(
            _timeline,
            request.path_params["story_id"].strip(),
            request.query_params.get("page", ""),
            server_state.published.settings[InputSettings].zone,
        )
        try:
            facts = await searcher.ask(timeline, moment)
        except Refusal:
            # Without the search index, only the summaries and the entities are missing.
            facts = timeline(Archive(server_state.article_index, moment.public))
        if facts is None:
            raise Refusal("story_id", UNKNOWN, 404)
        return page("story.html", request, **facts)


def _timeline(
    story_id: str, page_number: str, zone: tzinfo, archive: Archive
) -> dict[str, Any] | None:
    if (story := named_stories(archive, [story_id]).get(story_id)) is None:
        return None
    articles = archive.article_index
    times = {
        articles.ids.ids[number]: (time := articles.date(number)) and time.astimezone(zone)
        for number in story.numbers.tolist()
    }
    pages = math.ceil(len(times) / PAGE_LENGTH)
    number = next((n for n in range(1, pages + 1) if str(n) == page_number), 1)
    cards = archive.cards(list(times)[(number - 1) * PAGE_LENGTH : number * PAGE_LENGTH])
    entries = [Entry(card, times[card.article_id]) for card in cards]
    sizes = Counter(map(_day, times.values()))
    dated = sorted(filter(None, sizes))
    named = Counter(entity for card in cards for entity in card.entities)
    return {
        "story": story,
        "span": dated and (dated[0], dated[-1]),
        "sizes": sizes,
        "bars": _bars(sizes),
        "days": [(day, list(own)) for day, own in groupby(entries, lambda e: _day(e.time))],
        "entities": [entity for entity, count in named.most_common(ENTITIES) if count > 1],
        "page": number,
        "pages": pages,
    }


def _day(time: datetime | None) -> date | None:
    return time and time.date()


def _bars(sizes: Counter[date | None]) -> list[tuple[date, date, int]]:
    """Return the first day, last day and articles of each equal stretch of the story's span."""
    days = {day.toordinal(): size for day, size in sizes.items() if day}
    if len(days) < 2:
        return []
    first, last = min(days), max(days)
    step = math.ceil((last - first + 1) / MAX_BARS)
    counts: Counter[int] = Counter()
    for day, size in days.items():
        counts[day - (day - first) % step] += size
    return [
        (date.fromordinal(start), date.fromordinal(min(start + step - 1, last)), counts[start])
        for start in range(first, last + 1, step)
    ]
