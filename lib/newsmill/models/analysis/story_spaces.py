"""Turns articles into the points that stories are clustered from: by their text, or by vectors."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse
from xxhash import xxh64_hexdigest

from newsmill.models.text.words import WordSplitter
from newsmill.warehouse.schemas import Arrays

# The lead says what happened. The rest is background, which unrelated articles share too.
LEAD_CHARACTERS = 400
CUT_WORD = re.compile(r"\w{1,30}$")
# The score of a word that is in the headline or has a capital letter. Others score 1.
PROMINENT = 1.4
BEST_ENTITIES = 10
# Rarity counts for more than score: the surest links are to countries and the like, which say least
# about the story. Likewise, two dividend notices share all but their rarest words.
SCORE_POWER, ENTITY_RARITY_POWER, WORD_RARITY_POWER = 0.5, 1.5, 2
# The entities' share of a cosine. It is below the default threshold, so words must agree too.
ENTITY_SHARE = 0.15
# The mean of a few vectors mostly reflects their subject, which centring must not remove. So the
# mean is shrunk as if this many zero vectors had been added.
MEAN_PRIOR = 20
# Vectors trained on labels mostly encode the section, so a whole section would become one story.
# Whitening caps each direction's variance at what a story of this many articles would give it.
WIDEST_DIRECTION = 10

# A row for each article or centre: sparse over entities and words, dense over vectors.
Points: TypeAlias = sparse.csr_array | np.ndarray
Scores: TypeAlias = Mapping[str, float]


@dataclass(frozen=True)
class Description:
    """What is known of an article. Each space reads the parts that it needs."""

    words: Scores = field(default_factory=dict)
    """As `lead_words` gives them."""
    entities: Scores = field(default_factory=dict)
    vector: np.ndarray | None = None


def lead_words(article: Mapping[str, str | None], splitter: WordSplitter) -> dict[str, float]:
    """Score the words of an article's headline and lead.

    The keys are hashes, so that a stored model keeps no text of an article that is later cancelled.
    """
    headline = (article.get("headline") or "")[:LEAD_CHARACTERS]
    lead = "\n".join(filter(None, map(article.get, ("description", "body"))))
    if len(lead) >= LEAD_CHARACTERS:
        lead = CUT_WORD.sub("", lead[:LEAD_CHARACTERS])
    names = " ".join(word for word in lead.split() if word != word.lower())
    language = article.get("language")
    scores = dict.fromkeys(splitter.words({"body": lead, "language": language}), 1.0)
    prominent = splitter.words({"headline": headline, "body": names, "language": language})
    scores |= dict.fromkeys(prominent, PROMINENT)
    return {xxh64_hexdigest(word.encode()): scores[word] for word in sorted(scores)}


@dataclass(frozen=True)
class Rarities:
    """The weights of words, or of entities."""

    terms: np.ndarray
    weights: np.ndarray
    """One for each known term, then one for all unknown terms. That is 0 if none is known."""

    @classmethod
    def of(cls, articles: Sequence[Scores], power: float) -> Self:
        counts = Counter(term for scores in articles for term in scores)
        terms = sorted(counts)
        uses = np.array([*(counts[term] for term in terms), 1])
        return cls(np.array(terms, str), np.log1p(len(articles) / uses) ** power * bool(terms))

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.terms.tolist())}

    def place(self, articles: Sequence[Scores]) -> tuple[sparse.csr_array, np.ndarray]:
        """Return a row per article, and which articles have a term that counts.

        A row has unit length with its unknown terms, which have no column. So they lower cosines.
        """
        rows = np.repeat(np.arange(len(articles)), [len(scores) for scores in articles])
        columns = np.array([self._columns.get(t, -1) for scores in articles for t in scores], int)
        values = (
            np.array([s for scores in articles for s in scores.values()]) * self.weights[columns]
        )
        lengths = np.sqrt(np.bincount(rows, values**2, len(articles)))
        rows, columns, values = (each[columns >= 0] for each in (rows, columns, values))
        shape = len(articles), len(self.terms)
        return sparse.csr_array((values / lengths[rows], (rows, columns)), shape), lengths > 0


@dataclass(frozen=True)
class TextSpace:
    """Represents an article by its ten best entities and its lead's words, weighted by rarity."""

    entities: Rarities
    words: Rarities

    @classmethod
    def of(cls, articles: Sequence[Description]) -> Self:
        return cls(
            Rarities.of([_best(article.entities) for article in articles], ENTITY_RARITY_POWER),
            Rarities.of([article.words for article in articles], WORD_RARITY_POWER),
        )

    @classmethod
    def load(cls, model: Arrays) -> Self:
        # A model of the earlier release has only entities.
        words = model.get("words", np.zeros(0, str)), model.get("word_weights", np.zeros(1))
        return cls(Rarities(model["entities"], model["weights"]), Rarities(*words))

    def arrays(self) -> Arrays:
        return {
            "entities": self.entities.terms,
            "weights": self.entities.weights,
            "words": self.words.terms,
            "word_weights": self.words.weights,
        }

    @property
    def width(self) -> int:
        return len(self.entities.terms) + len(self.words.terms)

    def place(self, articles: Sequence[Description]) -> sparse.csr_array:
        """Return a row per article. One that has only words, or only entities, is all those."""
        entities, has_entities = self.entities.place([_best(a.entities) for a in articles])
        words, has_words = self.words.place([article.words for article in articles])
        share = np.where(has_words, ENTITY_SHARE * has_entities, 1.0)
        parts = [_scaled(entities, np.sqrt(share)), _scaled(words, np.sqrt(1 - share))]
        return sparse.csr_array(sparse.hstack(parts))


@dataclass(frozen=True)
class VectorSpace:
    """Represents an article by its unit vector, centred and optionally whitened."""

    mean: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(cls, articles: Sequence[Description], from_labels: bool) -> Self:
        points = _unit(np.array([article.vector for article in articles], float))
        mean = points.sum(axis=0) / (len(points) + MEAN_PRIOR)
        if not from_labels:
            return cls(mean, np.eye(len(mean)))
        centred = _unit(points - mean)
        variances, directions = np.linalg.eigh(centred.T @ centred)
        scales = np.sqrt(WIDEST_DIRECTION / np.maximum(variances, WIDEST_DIRECTION))
        return cls(mean, directions * scales @ directions.T)

    def arrays(self) -> Arrays:
        return {"mean": self.mean, "whitening": self.whitening}

    def place(self, articles: Sequence[Description]) -> np.ndarray:
        vectors = np.zeros((len(articles), len(self.mean)))
        for row, article in zip(vectors, articles, strict=True):
            row[:] = 0 if article.vector is None else article.vector
        says_something = vectors.any(axis=1, keepdims=True)
        return _unit((_unit(vectors) - self.mean) @ self.whitening * says_something)


def _unit(points: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return points / np.where(lengths > 0, lengths, 1)


def _scaled(rows: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(rows * factors[:, None])


def _best(scores: Scores) -> dict[str, float]:
    ranked = sorted((-score, entity) for entity, score in scores.items() if score > 0)
    return {entity: (-score) ** SCORE_POWER for score, entity in ranked[:BEST_ENTITIES]}
