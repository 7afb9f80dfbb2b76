"""One reader's list as an editor tries it. Trial clicks change a copy of the reader, and no log."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from newsmill.ranking.state.histories import DATED, EVENT, HOUR, Histories
from newsmill.serving.clock import moment
from newsmill.serving.list_queries import ListQuery
from newsmill.serving.lists import Item, ListRequest
from newsmill.serving.pages.ranks import Rank, Ranks
from newsmill.serving.service import Service

HISTORY, TRENDING = 8, 6


class Visit:
    def __init__(self, service: Service, user: str, query: ListQuery, tried: Sequence[str]) -> None:
        """Raise BadQuery as the list's route does."""
        self._service, self._server_state = service, service.server_state
        self._articles, self._stored = self._server_state.article_index, service.reader(user)
        self.request = service.list_request(user, query)
        numbers = filter(self._is_public, dict.fromkeys(service.numbers(tried)))
        self._tried = [n for n in numbers if n not in self._stored.opened.article]
        self.tried = [self._articles.ids.ids[number] for number in self._tried]
        """The ids that count as clicks: those that are public, and new to the reader."""

    def facts(self) -> dict[str, Any]:
        reader = self._after(self._tried)
        listed = earlier = self._list(reader, self.request)
        if self._tried:
            earlier = self._list(self._after(self._tried[:-1]), self.request)
        # The clicked article has left the list. That alone must not show as a rise for those below.
        before = (item["article_id"] for item in earlier if item["article_id"] not in self.tried)
        places = {name: place for place, name in enumerate(before)}
        for place, item in enumerate(listed):
            was = places.get(item["article_id"])
            item["rise"] = None if was is None else was - place
        opened = reader.opened
        barred = [*opened.article, *self._service.numbers([i["article_id"] for i in listed])]
        trending = ListRequest(TRENDING, self.request.moment, barred=barred)
        reads = zip(opened.article[::-1].tolist(), opened.at[::-1].tolist(), strict=True)
        latest = islice((read for read in reads if self._is_public(read[0])), HISTORY)
        return {
            "reads": len(opened.events),
            "history": [self._read(number, at) for number, at in latest],
            "tried": self.tried,
            "items": listed,
            "others": self._list(Histories.empty(1), trending),
        }

    def rank(self, article_id: str, before_its_click: bool = False) -> Rank:
        own = self._service.numbers([article_id]) if before_its_click else []
        reader = self._after([number for number in self._tried if number not in own])
        return Ranks(self._server_state, reader, self.request).of(article_id)

    def _after(self, tried: list[int]) -> Histories:
        clicks = np.zeros(len(tried), EVENT)
        clicks["article"] = tried
        # A microsecond apart, so that they keep their order.
        clicks["at"] = round(self.request.moment.counted * HOUR) + 1 + np.arange(len(tried))
        new = Histories(clicks, np.array([0, len(tried)]))
        return self._stored.combined(new, self._articles.ids)

    def _list(self, reader: Histories, request: ListRequest) -> list[Item]:
        items = self._server_state.lists.recommend(reader, request)
        return [item | self._article(self._articles.numbers[item["article_id"]]) for item in items]

    def _article(self, number: int) -> dict[str, Any]:
        article = self._articles[number]
        return {
            "article_id": self._articles.ids.ids[number],
            "headline": article.headline,
            "section": article.categories[0] if article.categories else None,
            "date": self._articles.date(number),
        }

    def _read(self, number: int, at: int) -> dict[str, Any]:
        date = moment(at / HOUR) if at > DATED else None
        return self._article(number) | {"date": date, "is_tried": number in self._tried}

    def _is_public(self, number: int) -> bool:
        return bool(self._articles.are_public(number, self.request.moment.public))
