"""How a story keeps its id from one training to the next."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime


def inherited(groups: Sequence[Sequence[str]], before: Mapping[str, str]) -> dict[int, str]:
    """Give groups of articles, by number, the ids of the stories that they continue.

    `before` has the articles' earlier stories. The pairs that share the most articles are settled
    first, so an id follows the larger part of a split, and the larger story's outlives a merge.
    """
    shared = Counter(
        (number, before[article])
        for number, group in enumerate(groups)
        for article in group
        if article in before
    )
    sizes = Counter(before.values())

    def strongest_first(pair: tuple[int, str]) -> tuple[int, int, str, str]:
        number, story = pair
        return -shared[pair], -len(groups[number]), story, min(groups[number])

    heirs: dict[int, str] = {}
    taken: set[str] = set()
    for number, story in sorted(shared, key=strongest_first):
        # A stray article must not carry its story's id to another.
        continues = 2 * shared[number, story] >= min(sizes[story], len(groups[number]))
        if continues and number not in heirs and story not in taken:
            heirs[number] = story
            taken.add(story)
    return heirs


def new_id(articles: Sequence[str], now: datetime, used: Collection[str]) -> str:
    """Name a story by its time and articles, so that not even a vanished one's id comes again."""
    digest = hashlib.sha256("\0".join([now.isoformat(), *sorted(articles)]).encode())
    while (story := f"{now:%Y%m%d}-{digest.hexdigest()[:12]}") in used:
        digest.update(b"\0")
    return story
