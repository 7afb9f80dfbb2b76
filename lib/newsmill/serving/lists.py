"""A reader's list and an article's related ones, from an edition."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np

from newsmill.inference.decay import FAINTEST
from newsmill.ranking.blend import from_arrays
from newsmill.ranking.readers import RECENT_READS
from newsmill.ranking.reasons import NUMBERS, entity_names, explain, worded
from newsmill.ranking.rules import ListSettings
from newsmill.ranking.scorer import FirstPass, Scorer, Scoring, falling
from newsmill.ranking.weights import WeightSettings
from newsmill.serving.candidates import Moment
from newsmill.serving.edition import Edition
from newsmill.serving.reader import Reader
from newsmill.serving.settings import BLEND, FIXED
from newsmill.serving.snapshot import LiveReader, LiveSnapshot, edges_of
from newsmill.serving.story_table import AFTER, CLUSTER, row_keys

Item = dict[str, Any]


@dataclass(frozen=True)
class Wish:
    length: int
    moment: Moment
    category: str | None = None
    barred: Sequence[int] = ()
    """Articles that are left out like those that were read."""
    rankers: Sequence[str] = (BLEND,)
    turns: Sequence[int] = ()
    """Of several rankers, the one that chooses each place."""


class Lists:
    def __init__(self, edition: Edition) -> None:
        self.edition, settings = edition, edition.published.settings
        self._cluster_stories = settings["cluster_counts"]["stories"]
        self.scoring = Scoring(
            WeightSettings(**settings["weights"]),
            ListSettings(**settings["lists"]),
            edition.catalogue.rules,
            from_arrays(edition.published.model("blend")),
        )

    def recommend(self, reader: Reader, wish: Wish) -> list[Item]:
        catalogue = self.edition.catalogue
        readers = self._readers(reader, wish)
        if not len(snapshot := readers.snapshot):
            return []
        scorer = Scorer(snapshot, self.scoring)
        first = scorer.weigh(readers, ~readers.read)
        scores = np.concatenate([_scores(name, scorer, first) for name in wish.rankers])
        picks = scorer.picker.pick(scores, wish.length, wish.turns)[:1]
        picks = picks[picks >= 0]
        reasons, sources, entities = explain(readers, first.parts, (np.zeros_like(picks), picks))
        quoted = snapshot.source_numbers[sources] if len(readers.sources) else sources
        causes = reasons.tolist(), quoted.tolist(), entity_names(snapshot, entities)
        words = [
            worded(reason, catalogue.named(source, wish.moment.public), name)
            for reason, source, name in zip(*causes, strict=True)
        ]
        numbers, falls = snapshot.numbers[picks], falling(scores[:1], picks[None])[0]
        return list(map(self._item, numbers.tolist(), falls.tolist(), words))

    def related(self, number: int, length: int, moment: Moment, row: bytes | None) -> list[Item]:
        """Take turns between the closest articles and those that were read next most often."""
        catalogue, candidates = self.edition.catalogue, self.edition.candidates
        level = moment.counted / self.edition.stories.half_life
        _, article, weight = edges_of([row or b""], level, len(catalogue))
        shares = np.zeros(len(catalogue))
        shares[article] = weight * (weight >= FAINTEST) / max(weight.sum(), FAINTEST)
        everything, rankings = np.arange(len(catalogue)), []
        listable = candidates.listable(everything, candidates.dates(everything), moment)
        for name, scores in [("similarity", catalogue.cosines(number)), ("covisits", shares)]:
            found = np.flatnonzero(listable & (scores > 0))
            reason = worded(NUMBERS[name], catalogue.named(number, moment.public))
            best = found[np.argsort(-scores[found], kind="stable")[: 10 * length]]
            rankings.append([(other, float(scores[other]), reason) for other in best.tolist()])
        by_group: dict[int, tuple[int, float, str] | None] = {catalogue.groups[number]: None}
        for entry in filter(None, chain(*zip_longest(*rankings))):
            by_group.setdefault(catalogue.groups[entry[0]], entry)
        return [self._item(*entry) for entry in islice(filter(None, by_group.values()), length)]

    def _readers(self, reader: Reader, wish: Wish) -> LiveReader:
        edition = self.edition
        catalogue, stories = edition.catalogue, edition.stories
        chosen = edition.candidates.choose(wish.moment, wish.category)
        stories.is_source[chosen[0]] = True
        latest = reader.articles[-min(RECENT_READS, edition.users.length) :]
        is_source = stories.is_source[latest]
        sources, later_reads = latest[is_source], len(latest) - 1 - np.flatnonzero(is_source)
        keys = row_keys(AFTER, sources.tolist()) + row_keys(CLUSTER, reader.clusters.tolist())
        stored = zip(keys, edition.tables.read(keys), strict=True)
        rows = [row or stories.released_row(key) for key, row in stored]
        snapshot = LiveSnapshot(
            catalogue, stories, wish.moment, chosen, sources, rows[: len(sources)]
        )
        barred = catalogue.groups[np.append(reader.articles, np.array(wish.barred, np.int32))]
        readers = LiveReader(
            snapshot, reader, later_reads, barred, rows[len(sources) :], self._cluster_stories
        )
        classes = reader.classes if len(reader.classes) else edition.users.folded(reader)
        readers.classes, readers.vectors = classes[None], edition.users.vector(reader)
        return readers

    def _item(self, number: int, score: float, reason: str) -> Item:
        article = self.edition.catalogue[number]
        return {
            "article_id": self.edition.catalogue.ids[number],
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
