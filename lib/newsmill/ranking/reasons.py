"""Why an article is on a list, in words for the reader."""

import numpy as np

from newsmill.ranking.entities import heaviest
from newsmill.ranking.readers import Pairs, Readers
from newsmill.ranking.signals import SIGNALS
from newsmill.ranking.snapshot import Snapshot

REASONS = ("From the archive", *(signal.reason for signal in SIGNALS.values()))
NUMBERS = {name: number for number, name in enumerate(SIGNALS, 1)}


def explain(
    readers: Readers, parts: dict[str, np.ndarray], pairs: Pairs
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the signal that lifted each candidate furthest above its reader's others.

    Give its place in `REASONS`, the source that it quotes and the entity that it names. The last
    two are 0 where there is none.
    """
    given = np.array([np.ones(len(pairs[0])), *(part[pairs] for part in parts.values())])
    sums = np.array([np.full(len(readers), np.inf), *(part.sum(1) for part in parts.values())])
    lifts = np.where(given > 0, given - sums[:, pairs[0]] / len(readers.snapshot), -np.inf)
    reason = np.array([0, *map(NUMBERS.get, parts)])[lifts.argmax(0)]
    source, used = np.zeros(len(reason), np.int64), set(reason.tolist())
    for name in parts:
        if (affinity := SIGNALS[name].affinity) and NUMBERS[name] in used:
            chosen = reason == NUMBERS[name]
            own = pairs[0][chosen], pairs[1][chosen]
            pair, reads, closeness = readers.behind(own, affinity(readers.snapshot))
            closest = np.lexsort((-closeness, pair))[pair.searchsorted(np.arange(len(own[0])))]
            source[chosen] = readers.sources[reads[closest]]
    entity = np.zeros(len(reason), np.int64)
    if NUMBERS["entities"] in used and (shared := readers.snapshot.entities):
        chosen = reason == NUMBERS["entities"]
        own = pairs[0][chosen], pairs[1][chosen]
        entity[chosen] = heaviest(shared.candidates, readers.summed(shared.sources), own)
    return reason, source, entity


def worded(reason: int, source: str, entity: str = "") -> str:
    """`source` is the name of the article that the reason may quote."""
    return REASONS[reason].format(source, entity=entity)


def entity_names(snapshot: Snapshot, entity: np.ndarray) -> list[str]:
    """Name the entities that `explain` gave."""
    shared = snapshot.entities
    return [shared.names[number] for number in entity.tolist()] if shared else [""] * len(entity)
