"""The front page, where an editor tries the recommender on any reader.

The trial clicks are kept in the page's URL. They change a copy of the reader, and nothing stored.
"""

import asyncio
from collections import Counter
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import urlencode

import numpy as np
from fastapi import APIRouter, Request
from fastapi.responses import Response

from newsmill.ranking.candidates import Moment
from newsmill.ranking.state.histories import DATED, EVENT, HOUR, Histories
from newsmill.serving.clock import moment
from newsmill.serving.http.operation import HTML, Operation, text, texts
from newsmill.serving.lists import Item, ListRequest
from newsmill.serving.pages.rendering import page
from newsmill.serving.service import Service
from newsmill.warehouse.lookup import Lookup

LENGTH, HISTORY, TRENDING, MAX_TRIED = 10, 8, 6, 20
QUANTILES = (0.3, 0.5, 0.7, 0.9, 0.98)

OPERATIONS = {
    "front_page": Operation(
        "GET",
        "/",
        "The front page",
        "An editor picks a reader, tries clicks, and sees the list change. Nothing is logged.",
        HTML,
        scope="editing",
        query={
            "reader": text("The reader's id. The default is a sample reader."),
            "tried": texts("The ids of the articles that were tried, in order."),
        },
    ),
}


def add(routes: APIRouter, service: Service) -> None:
    @lru_cache(1)
    def samples(number: int, erased: int) -> list[str]:
        lookup = Lookup(service.warehouse, service.server_state.release)
        return list(dict.fromkeys(lookup.sample_readers(*QUANTILES)))

    @routes.get("/")
    async def front_page(request: Request) -> Response:
        published = service.server_state.published
        found = await asyncio.to_thread(samples, published.release.number, published.erased)
        await service.catch_up()
        users = [user for user in found if not service.is_forgotten(user)]
        user = request.query_params.get("reader", users[0] if users else "").strip()
        tried = [name.strip() for name in request.query_params.getlist("tried")[-MAX_TRIED:]]
        return page("front.html", request, **_Visit(service, user, tried).facts(users))


class _Visit:
    def __init__(self, service: Service, user: str, tried: list[str]) -> None:
        self._service, self._server_state, self._user = service, service.server_state, user
        self._reader = service.reader(user).opened
        self._moment: Moment = service.moment()
        numbers = filter(self._is_public, dict.fromkeys(service.numbers(tried)))
        self._tried = [number for number in numbers if number not in self._reader.article]

    def facts(self, samples: list[str]) -> dict[str, Any]:
        reader, listed = self._after(self._tried), self._list(self._tried)
        earlier = self._list(self._tried[:-1]) if self._tried else listed
        before = [item["article_id"] for item in earlier]
        # The clicked article has left the list. That alone must not show as a rise for those below.
        gone = self._server_state.state.ids.ids[self._tried[-1]] if self._tried else None
        places = {name: n for n, name in enumerate(name for name in before if name != gone)}
        for place, item in enumerate(listed):
            was = places.get(item["article_id"])
            item["rise"] = None if was is None else was - place
        barred = [*reader.article, *self._service.numbers([i["article_id"] for i in listed])]
        trending = ListRequest(TRENDING, self._moment, barred=barred)
        others = self._served_list(Histories.empty(1), trending)
        reads = zip(reader.article[::-1].tolist(), reader.at[::-1].tolist(), strict=True)
        latest = islice((read for read in reads if self._is_public(read[0])), HISTORY)
        return {
            "user": self._user,
            "samples": [self._sample(user) for user in samples],
            "reads": len(reader.events),
            "history": [self._read(number, at) for number, at in latest],
            "tried": len(self._tried),
            "items": listed,
            "others": others,
            "undo": self._address(self._tried[:-1]),
            "reset": self._address([]),
        }

    def _after(self, tried: list[int]) -> Histories:
        clicks = np.zeros(len(tried), EVENT)
        clicks["article"] = tried
        # A microsecond apart, so that they keep their order.
        clicks["at"] = round(self._moment.counted * HOUR) + 1 + np.arange(len(tried))
        new = Histories(clicks, np.array([0, len(tried)]))
        return self._reader.combined(new, self._server_state.state.ids)

    def _list(self, tried: list[int]) -> list[Item]:
        return self._served_list(self._after(tried), ListRequest(LENGTH, self._moment))

    def _served_list(self, reader: Histories, request: ListRequest) -> list[Item]:
        items = self._server_state.lists.recommend(reader, request)
        numbers = self._service.numbers([item["article_id"] for item in items])
        return [item | self._article(number) for item, number in zip(items, numbers, strict=True)]

    def _article(self, number: int) -> dict[str, Any]:
        article_index = self._server_state.article_index
        article, date = article_index[number], article_index.date(number)
        return {
            "article_id": article_index.ids.ids[number],
            "headline": article.headline,
            "section": article.categories[0] if article.categories else None,
            "date": date,
            "click": self._address([*self._tried, number]),
        }

    def _read(self, number: int, at: int) -> dict[str, Any]:
        when = {
            "date": moment(at / HOUR) if at > DATED else None,
            "is_tried": number in self._tried,
        }
        return self._article(number) | when

    def _sample(self, user: str) -> dict[str, Any]:
        read = self._service.reader(user).reads.article
        article_index = self._server_state.article_index
        sections = Counter(
            name for n in read[-100:].tolist() for name in article_index[n].categories
        )
        section = sections.most_common(1)[0][0] if sections else None
        address = f"?{urlencode({'reader': user})}"
        return {"user": user, "reads": len(read), "section": section, "address": address}

    def _is_public(self, number: int) -> bool:
        return bool(self._server_state.article_index.are_public(number, self._moment.public))

    def _address(self, tried: list[int]) -> str:
        ids = [self._server_state.state.ids.ids[number] for number in tried]
        return f"?{urlencode({'reader': self._user, 'tried': ids}, doseq=True)}"
