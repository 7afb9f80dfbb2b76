"""A reader's list and an article's related ones, from the server's state."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np

from newsmill.models.inference.decay import FAINTEST
from newsmill.ranking.blend import from_arrays
from newsmill.ranking.readers import RECENT_READS
from newsmill.ranking.reasons import NUMBERS, entity_names, explain, worded
from newsmill.ranking.rules import ListSettings
from newsmill.ranking.scorer import FirstPass, Scorer, Scoring, falling
from newsmill.ranking.weights import WeightSettings
from newsmill.serving.candidates import Moment
from newsmill.serving.server_state import ServerState
from newsmill.serving.settings import BLEND, FIXED
from newsmill.serving.snapshot import LiveReader, LiveSnapshot, edges_of
from newsmill.serving.stores.reader import Reader
from newsmill.serving.stores.story_table import AFTER, CLUSTER, row_keys

Item = dict[str, Any]


@dataclass(frozen=True)
class ListRequest:
    length: int
    moment: Moment
    category: str | None = None
    barred: Sequence[int] = ()
    """Articles that are left out like those that were read."""
    rankers: Sequence[str] = (BLEND,)
    turns: Sequence[int] = ()
    """Of several rankers, the one that chooses each place."""


class Lists:
    def __init__(self, server_state: ServerState) -> None:
        self.server_state, settings = server_state, server_state.published.settings
        self._cluster_stories = settings["cluster_counts"]["stories"]
        self.scoring = Scoring(
            WeightSettings(**settings["weights"]),
            ListSettings(**settings["lists"]),
            server_state.article_index.rules,
            from_arrays(server_state.published.model("blend")),
        )

    def recommend(self, reader: Reader, list_request: ListRequest) -> list[Item]:
        article_index = self.server_state.article_index
        readers = self._readers(reader, list_request)
        if not len(snapshot := readers.snapshot):
            return []
        scorer = Scorer(snapshot, self.scoring)
        first = scorer.weigh(readers, ~readers.read)
        scores = np.concatenate([_scores(name, scorer, first) for name in list_request.rankers])
        picks = scorer.picker.pick(scores, list_request.length, list_request.turns)[:1]
        picks = picks[picks >= 0]
        reasons, sources, entities = explain(readers, first.parts, (np.zeros_like(picks), picks))
        quoted = snapshot.source_numbers[sources] if len(readers.sources) else sources
        causes = reasons.tolist(), quoted.tolist(), entity_names(snapshot, entities)
        words = [
            worded(reason, article_index.named(source, list_request.moment.public), name)
            for reason, source, name in zip(*causes, strict=True)
        ]
        numbers, falls = snapshot.numbers[picks], falling(scores[:1], picks[None])[0]
        return list(map(self._item, numbers.tolist(), falls.tolist(), words))

    def related(self, number: int, length: int, moment: Moment, row: bytes | None) -> list[Item]:
        """Take turns between the closest articles and those that were read next most often."""
        article_index, candidates = self.server_state.article_index, self.server_state.candidates
        level = moment.counted / self.server_state.stories.half_life
        _, article, weight = edges_of([row or b""], level, len(article_index))
        shares = np.zeros(len(article_index))
        shares[article] = weight * (weight >= FAINTEST) / max(weight.sum(), FAINTEST)
        everything, rankings = np.arange(len(article_index)), []
        listable = candidates.listable(everything, candidates.dates(everything), moment)
        for name, scores in [("similarity", article_index.cosines(number)), ("covisits", shares)]:
            found = np.flatnonzero(listable & (scores > 0))
            reason = worded(NUMBERS[name], article_index.named(number, moment.public))
            best = found[np.argsort(-scores[found], kind="stable")[: 10 * length]]
            rankings.append([(other, float(scores[other]), reason) for other in best.tolist()])
        by_group: dict[int, tuple[int, float, str] | None] = {article_index.groups[number]: None}
        for entry in filter(None, chain(*zip_longest(*rankings))):
            by_group.setdefault(article_index.groups[entry[0]], entry)
        return [self._item(*entry) for entry in islice(filter(None, by_group.values()), length)]

    def _readers(self, reader: Reader, list_request: ListRequest) -> LiveReader:
        server_state = self.server_state
        article_index, stories = server_state.article_index, server_state.stories
        chosen = server_state.candidates.choose(list_request.moment, list_request.category)
        stories.is_source[chosen[0]] = True
        latest = reader.articles[-min(RECENT_READS, server_state.users.length) :]
        is_source = stories.is_source[latest]
        sources, later_reads = latest[is_source], len(latest) - 1 - np.flatnonzero(is_source)
        keys = row_keys(AFTER, sources.tolist()) + row_keys(CLUSTER, reader.clusters.tolist())
        stored = zip(keys, server_state.tables.read(keys), strict=True)
        rows = [row or stories.released_row(key) for key, row in stored]
        snapshot = LiveSnapshot(
            article_index, stories, list_request.moment, chosen, sources, rows[: len(sources)]
        )
        barred = article_index.groups[
            np.append(reader.articles, np.array(list_request.barred, np.int32))
        ]
        readers = LiveReader(
            snapshot, reader, later_reads, barred, rows[len(sources) :], self._cluster_stories
        )
        classes = reader.classes if len(reader.classes) else server_state.users.folded(reader)
        readers.classes, readers.vectors = classes[None], server_state.users.vector(reader)
        return readers

    def _item(self, number: int, score: float, reason: str) -> Item:
        article = self.server_state.article_index[number]
        return {
            "article_id": self.server_state.article_index.ids[number],
            "score": score,
            "reason": reason,
            "headline": article.headline,
            "url": article.url,
            "image_url": article.image_url,
        }


def _scores(ranker: str, scorer: Scorer, first: FirstPass[LiveReader]) -> np.ndarray:
    if ranker == BLEND:
        return scorer.blended(first)
    if ranker == FIXED:
        return first.scores
    return np.where(np.isfinite(first.scores), first.signals.get(ranker, 0), first.scores)
