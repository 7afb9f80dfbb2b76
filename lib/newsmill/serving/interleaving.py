"""Team-draft interleaving (Radlinski et al. 2008): two rankers take turns to fill each list."""

import json
import math
import random
from collections.abc import Sequence
from typing import Any

from newsmill.serving.edition import Timed, clicked_in, reader_key
from newsmill.serving.store import Store
from newsmill.warehouse.forgotten import digest
from newsmill.warehouse.schemas import CLICK_MINUTES

Z_95 = 1.959964


class Trial:
    """The first click on a reader's latest list wins that list for the ranker that chose it."""

    def __init__(self, rankers: Sequence[str], store: Store) -> None:
        self.rankers, self._votes = rankers, store.votes(":".join(rankers))
        self._coin = random.Random()

    def turns(self, length: int) -> list[int]:
        """In each round of two places, a coin says who goes first."""
        firsts = (self._coin.getrandbits(1) for _ in range(0, length, 2))
        return [team for first in firsts for team in (first, 1 - first)]

    def shown(self, user: str, at: float, articles: list[str], turns: list[int]) -> None:
        draft = json.dumps([at, dict(zip(articles, turns, strict=False))])
        self._votes.remember(reader_key(digest(user)), draft.encode())

    def clicked(self, events: Sequence[Timed]) -> None:
        clicks = [
            (reader_key(digest(event["user_id"])), at, article)
            for at, event in events
            for article in clicked_in(event)
        ]
        drafts = self._votes.drafts([reader for reader, _, _ in clicks]) if clicks else []
        for (reader, at, article), draft in zip(clicks, drafts, strict=True):
            if draft is None:
                continue
            shown_at, teams = json.loads(draft)
            # Either way, since the site's clock and ours may differ a little.
            if article in teams and abs(at - shown_at) <= CLICK_MINUTES / 60:
                self._votes.settle(reader, teams[article])

    def forget(self, user_digest: str) -> None:
        self._votes.settle(reader_key(user_digest), None)

    def standing(self) -> dict[str, Any]:
        wins = self._votes.wins()
        low, high = wilson(wins[0], sum(wins))
        return {
            "rankers": list(self.rankers),
            "wins": list(wins),
            "share": wins[0] / sum(wins) if any(wins) else None,
            "low": low,
            "high": high,
            "winner": self.rankers[high < 0.5] if low > 0.5 or high < 0.5 else None,
        }


def wilson(wins: int, lists: int) -> tuple[float, float]:
    """Give the 95% interval of a share."""
    middle = wins + Z_95**2 / 2
    reach = Z_95 * math.sqrt(wins * (lists - wins) / max(lists, 1) + Z_95**2 / 4)
    total = lists + Z_95**2
    return max((middle - reach) / total, 0), min((middle + reach) / total, 1)
