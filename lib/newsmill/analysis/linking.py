"""The entities that a text mentions, by TagMe (Ferragina and Scaiella, 2010)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from newsmill.analysis.knowledge import Anchor, KnowledgeBase
from newsmill.analysis.phrases import WORD, phrases
from newsmill.settings import Section

MIN_COMMONNESS = 0.02
MAX_SENSES = 8


class EntitySettings(Section):
    """Entity linking, which needs `--wikipedia`."""

    section: ClassVar[str] = "entities"

    min_link_probability: float = Field(0.1, ge=0, le=1)
    """A phrase is a mention if Wikipedia links it on this share of the pages that use it."""
    vote_margin: float = Field(0.3, ge=0, le=1)
    """Senses within this share of the best vote count as best-voted. The commonest of them wins."""
    min_score: float = Field(0.2, ge=0, le=1)
    """The least mean of link probability and coherence. Raise it for fewer and surer entities."""
    max_mentions: int = Field(100, ge=1, le=1000)
    """How many distinct mentions of an article are weighed: those likeliest to be links."""
    max_characters: int = Field(20_000, ge=1)
    """How much of an article is read."""


@dataclass(frozen=True)
class Link:
    entity: str
    mention: str
    score: float


@dataclass(frozen=True)
class Mention:
    text: str
    probability: float
    senses: dict[str, float]
    """With their commonness, the commonest first."""


class Linker:
    def __init__(self, knowledge: KnowledgeBase, settings: EntitySettings) -> None:
        self._knowledge, self._settings = knowledge, settings

    def link(self, text: str) -> list[Link]:
        """Give each entity once, with its best mention, from the highest score down."""
        mentions = self._mentions(text[: self._settings.max_characters])
        if not mentions:
            return []
        entities = sorted({entity for mention in mentions for entity in mention.senses})
        related = self._knowledge.relatedness(entities, entities)
        commonness = np.array([[m.senses.get(entity, 0) for entity in entities] for m in mentions])
        chosen = self._disambiguate(commonness, related)
        among = related[np.ix_(chosen, chosen)]
        coherence = (among.sum(axis=1) - 1) / max(len(chosen) - 1, 1)
        scores = (np.array([mention.probability for mention in mentions]) + coherence) / 2
        links: dict[str, Link] = {}
        for n in np.argsort(-scores, kind="stable"):
            if scores[n] >= self._settings.min_score:
                entity = entities[chosen[n]]
                links.setdefault(entity, Link(entity, mentions[n].text, float(scores[n])))
        return list(links.values())

    def _disambiguate(self, commonness: np.ndarray, related: np.ndarray) -> np.ndarray:
        is_sense = commonness > 0
        cast = commonness @ related / is_sense.sum(axis=1, keepdims=True)
        votes = np.where(is_sense, np.maximum(cast.sum(axis=0) - cast, 0), -1)
        least = (1 - self._settings.vote_margin) * votes.max(axis=1, keepdims=True)
        return np.where(votes >= least - 1e-9, commonness, 0).argmax(axis=1)

    def _mentions(self, text: str) -> list[Mention]:
        words = list(WORD.finditer(text))
        found = phrases([word[0] for word in words])
        keys = found.keys.tolist()
        anchors = self._knowledge.anchors(set(keys))
        spots = [n for n, key in enumerate(keys) if key in anchors]
        is_taken = np.zeros(len(words), bool)
        mentions: dict[tuple[int, int], Mention] = {}
        for n in sorted(spots, key=lambda n: found.starts[n] - found.ends[n]):
            anchor, shape = anchors[keys[n]], int(found.shapes[n])
            start, end = found.starts[n], found.ends[n]
            probability = _link_probability(anchor, shape)
            if probability < self._settings.min_link_probability or is_taken[start:end].any():
                continue
            is_taken[start:end] = True
            written = text[words[start].start() : words[end - 1].end()]
            mentions.setdefault(
                (keys[n], shape), Mention(written, probability, _senses(anchor, shape))
            )
        likeliest = sorted(mentions.values(), key=lambda mention: -mention.probability)
        return likeliest[: self._settings.max_mentions]


def _link_probability(anchor: Anchor, shape: int) -> float:
    overall = (sum(anchor.links.values()) + 0.5) / (sum(anchor.uses.values()) + 1)
    return (anchor.links.get(shape, 0) + overall) / (anchor.uses.get(shape, 0) + 1)


def _senses(anchor: Anchor, shape: int) -> dict[str, float]:
    weights = {entity: sum(links.values()) for entity, links in anchor.senses.items()}
    total = sum(weights.values())
    best = sorted(weights, key=lambda entity: -weights[entity])[:MAX_SENSES]
    least = min(MIN_COMMONNESS * total, weights[best[0]])
    return {entity: weights[entity] / total for entity in best if weights[entity] >= least}
