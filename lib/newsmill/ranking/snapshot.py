"""What the scorer knows of the stories as of a moment."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from newsmill.warehouse.columns import thinned

TOPIC_FIELDS = ("subjects", "media_topics")

# Added to the total under every share of clicks, so that a few stale ones don't look like a trend.
PRIOR_CLICKS = 5.0
ENOUGH_CLICKS = 200
# Added to the covisits that were seen and to those that chance would give.
PRIOR_COVISITS = 3.0
# Freshness halves in this time or, on a slower site, in the time that so many articles take.
FRESH_HOURS = 12
FRESH_ARTICLES = 50
# What clicks say counts half once the log has been silent for this long.
SILENT_HOURS = 6


def fresh_hours(ages: np.ndarray) -> float:
    """Give the half-life of freshness, from the articles' ages in hours."""
    return float(np.sort(ages[ages >= 0])[:FRESH_ARTICLES].max(initial=FRESH_HOURS))


class Labels(NamedTuple):
    """The labels of one field, in lower case, or entities, and the stories that have each."""

    names: list[str]
    sources: csr_matrix
    candidates: csr_matrix


class Snapshot:
    """The candidates, and the sources: the stories through which histories lead to them.

    A subclass gives the facts, from a release's tables or from the server's. What follows from them
    is worked out here, when it is first used. Times are hours since 1970, and NaN where unknown.
    """

    now: float
    available_at: np.ndarray
    last_read_at: np.ndarray
    counts: dict[str, np.ndarray]
    """Each of `COUNTS`, as candidates by half-lives."""
    vectors: np.ndarray
    class_clicks: np.ndarray
    arrivals: np.ndarray
    groups: np.ndarray
    """For each candidate, the place of one that stands for all of its near-duplicates."""
    story_numbers: np.ndarray | None
    """For each candidate, a number for its running story, or -1. None where none has one."""

    source_clicks: np.ndarray
    """At the longest half-life."""
    departures: np.ndarray

    totals: dict[str, np.ndarray]
    """The whole site's `clicks`, `views`, `class_clicks` and `covisits`."""
    site_read_at: float
    fresh_hours: float

    def __len__(self) -> int:
        return len(self.available_at)

    @cached_property
    def source_vectors(self) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def covisits(self) -> np.ndarray:
        """Sources by candidates."""
        raise NotImplementedError

    @cached_property
    def labels(self) -> dict[str, Labels]:
        """For `categories` and `topics`, where the candidates have any."""
        raise NotImplementedError

    @cached_property
    def entities(self) -> Labels | None:
        """Those that sources and candidates may share. A candidate's have `entity_weights`."""
        raise NotImplementedError

    def shares(self, counts: np.ndarray, name: str) -> np.ndarray:
        """Divide counts, as half-lives by articles, by the site's `clicks` or `views`."""
        return counts / (self.totals[name] + PRIOR_CLICKS)[:, None]

    @cached_property
    def popularity(self) -> np.ndarray:
        """Sum the shares of clicks. The shortest half-life that has enough of them decides."""
        totals = self.totals["clicks"]
        weights = 3.0 ** -np.arange(len(totals)) / (totals + ENOUGH_CLICKS)
        return self.counts["clicks"] @ weights.astype(np.float32)

    @cached_property
    def fame(self) -> np.ndarray:
        """The logarithm of each source's readers."""
        return np.log1p(self.source_clicks)

    @cached_property
    def ages(self) -> np.ndarray:
        """NaN for an undated candidate."""
        return np.maximum(self.now - self.available_at, 0)

    @cached_property
    def freshness(self) -> np.ndarray:
        """From 1 for an article of this moment down towards 0, and NaN for an undated one."""
        return np.exp2(self.ages / -self.fresh_hours).astype(np.float32)

    @cached_property
    def silence(self) -> float:
        """The hours since the log's last read, or 0 if it has none."""
        return 0.0 if np.isnan(self.site_read_at) else self.now - self.site_read_at

    @cached_property
    def liveness(self) -> float:
        """1 while the log reaches up to this moment, and less the longer ago it ended."""
        return 0.5 ** (self.silence / SILENT_HOURS)

    @cached_property
    def has_text(self) -> bool:
        return bool(self.vectors.size and self.directions.any())

    @cached_property
    def directions(self) -> np.ndarray:
        return unit(self.vectors)

    @cached_property
    def cosines(self) -> np.ndarray:
        """Sources by candidates."""
        if not self.has_text:
            return np.broadcast_to(np.float32(0), (len(self.source_clicks), len(self)))
        return unit(self.source_vectors) @ self.directions.T

    @cached_property
    def likeness(self) -> np.ndarray:
        """Sources by candidates: the cosine, sharpened.

        A plain mean over a history favours what is a little like all of it. This favours what is
        much like part of it, so that a reader can have several interests.
        """
        return np.square(np.square(self.cosines.clip(0)))

    @cached_property
    def covisit_shares(self) -> np.ndarray:
        """Sources by candidates: the edge between them over all edges from the source."""
        return self.covisits / (self.departures[:, None] + PRIOR_CLICKS)

    @cached_property
    def covisit_lifts(self) -> np.ndarray:
        """Sources by candidates: the logarithm of the edge over what chance would give."""
        chance = self.departures[:, None] * (self.arrivals / (self.totals["covisits"].item() or 1))
        return np.log((self.covisits + PRIOR_COVISITS) / (chance + PRIOR_COVISITS))


def appeal(taken: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Give the clicks when shown, over those that chance would give."""
    return (taken + 1) / (expected + 1)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale rows to length 1. Zeros stay."""
    return vectors / np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-12)[:, None]


def to_sparse(
    offsets: np.ndarray, column: np.ndarray, values: np.ndarray, width: int
) -> csr_matrix:
    """Sum flattened lists into a row for each, leaving out entries whose column is -1."""
    known = column >= 0
    entries = values[known].astype(np.float32), column[known], thinned(offsets, known)
    return csr_matrix(entries, (len(offsets) - 1, width))
