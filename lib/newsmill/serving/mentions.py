"""The best entities of the articles that the server knows, by number."""

from collections.abc import Mapping

import numpy as np

from newsmill.ranking.entities import BEST_ENTITIES, best_entities, entity_weights
from newsmill.ranking.snapshot import Labels, to_sparse
from newsmill.serving.published import Published, grown
from newsmill.warehouse.columns import flatten, owners


class Mentions:
    """It is false while no article has an entity."""

    def __init__(self, published: Published) -> None:
        self._names: list[str] = []
        self._best = np.zeros((0, BEST_ENTITIES), np.int32)
        """Each article's entities, the best first, and then -1."""
        if rows := published.table("entities", "article_id", "entity", "score"):
            best = best_entities(rows)
            names, offsets = flatten(best["entities"])
            coded, owner = names.dictionary_encode(), owners(offsets)
            self._names = coded.dictionary.to_pylist()
            self._best = grown(self._best, len(published.ids), -1)
            article = published.numbers(best["article_id"])[owner]
            self._best[article, np.arange(len(owner)) - offsets[owner]] = coded.indices.to_numpy()
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._counts = np.bincount(self._best[self._best >= 0])
        self._articles = np.count_nonzero(self._best[:, 0] >= 0)

    def __bool__(self) -> bool:
        return bool(self._articles)

    def replace(self, article: int, scores: Mapping[str, float]) -> None:
        """Give an article the best of these entities, in place of those that it had."""
        names = sorted(scores, key=lambda name: (-scores[name], name))[:BEST_ENTITIES]
        for name in names:
            if self._numbers.setdefault(name, len(self._names)) == len(self._names):
                self._names.append(name)
        self._best = grown(self._best, article + 1, -1)
        self._counts = grown(self._counts, len(self._names))
        row = self._best[article]
        old, new = row[row >= 0], [self._numbers[name] for name in names]
        row[:] = new + [-1] * (BEST_ENTITIES - len(new))
        self._counts[old] -= 1
        self._counts[new] += 1
        self._articles += bool(new) - bool(len(old))

    def shared(self, sources: np.ndarray, candidates: np.ndarray) -> Labels | None:
        """Give the sources' entities, and the articles that have them. A source may be -1."""
        read, read_offsets = self._of(sources)
        if not len(read):
            return None
        entities, columns = np.unique(read, return_inverse=True)
        own, offsets = self._of(candidates)
        places = np.full(len(self._names), -1, np.int16)
        places[entities] = np.arange(len(entities))
        weights = entity_weights((self._counts[own] / self._articles).astype(np.float32), offsets)
        return Labels(
            [self._names[entity] for entity in entities.tolist()],
            to_sparse(read_offsets, columns, np.ones(len(read)), len(entities)),
            to_sparse(offsets, places[own], weights, len(entities)),
        )

    def _of(self, articles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the articles' entities, flattened, and their offsets."""
        rows = self._best.take(articles, 0, mode="clip")
        rows[(articles < 0) | (articles >= len(self._best))] = -1
        named = rows >= 0
        return rows[named], np.append(0, np.cumsum(np.count_nonzero(named, axis=1)))
