"""One request's snapshot and reader, from the server's tables."""

from functools import cached_property
from itertools import chain

import numpy as np
from scipy.sparse import csr_matrix

from newsmill.models.inference.decay import FAINTEST
from newsmill.ranking.readers import RECENT_READS, Readers
from newsmill.ranking.snapshot import PRIOR_CLICKS, Labels, Snapshot, fresh_hours
from newsmill.serving.article_index import ArticleIndex
from newsmill.serving.candidates import Moment
from newsmill.serving.stores.counts import ARRIVALS, COLUMNS, EDGE, LAST_READ, SPANS, TIME
from newsmill.serving.stores.reader import UNDATED, Reader
from newsmill.serving.stores.story_table import StoryTable
from newsmill.warehouse.schemas import COUNTS


class LiveSnapshot(Snapshot):
    """Its only sources are one reader's latest reads."""

    def __init__(
        self,
        article_index: ArticleIndex,
        stories: StoryTable,
        moment: Moment,
        candidates: tuple[np.ndarray, np.ndarray],
        sources: np.ndarray,
        rows: list[bytes],
    ) -> None:
        """`rows` has the covisits of each source."""
        self._article_index, self.moment, self.half_life = article_index, moment, stories.half_life
        self.now, (self.numbers, self.available_at) = moment.counted, candidates
        self.source_numbers, self.totals = sources, stories.totals(self.now)
        self.site_read_at = _or_nan(stories.site[LAST_READ]).item()
        self.fresh_hours = fresh_hours(self.now - self.available_at)
        self.places = np.full(len(article_index), len(self), np.int16)
        """Each article's place among the candidates. The others have the place after the last."""
        self.places[self.numbers] = np.arange(len(self))

        records = stories.records.take(self.numbers, 0).T
        self.last_read_at, ages = _or_nan(records[LAST_READ]), records[TIME] - self.now
        decay, slow = np.exp2(ages / SPANS[:, None]), np.exp2(ages / self.half_life)
        self.counts = dict.fromkeys(COUNTS, np.zeros((len(self), len(SPANS)), np.float32))
        for name in COUNTS if self.totals["views"].any() else ["clicks"]:
            self.counts[name] = (records[COLUMNS[name]] * decay).astype(np.float32).T
        self.arrivals = (records[ARRIVALS] * slow).astype(np.float32)
        self.class_clicks = stories.class_clicks.take(self.numbers, 0)
        self.class_clicks *= slow.astype(np.float32)[:, None]
        self.vectors = article_index.vectors.take(self.numbers, 0)
        self.source_vectors = article_index.vectors.take(sources, 0)
        self.groups = self._group_places()
        self.story_numbers = (
            article_index.story_of[self.numbers] if article_index.story_numbers else None
        )

        records = stories.records.take(sources, 0)
        left = np.exp2((records[:, TIME] - self.now) / SPANS[-1])
        self.source_clicks = (records[:, COLUMNS["clicks"].stop - 1] * left).astype(np.float32)
        source, target, weight = self.edges(rows)
        weight *= weight >= FAINTEST
        cells = np.zeros((len(sources), len(self) + 1), np.float32)
        cells.ravel()[source * cells.shape[1] + self.places.take(target, mode="clip")] = weight
        self.covisits = cells[:, :-1]
        self.departures = np.bincount(source, weight, len(sources)).astype(np.float32)

    def edges(self, rows: list[bytes]) -> tuple[np.ndarray, ...]:
        return edges_of(rows, self.now / self.half_life, len(self._article_index))

    @cached_property
    def labels(self) -> dict[str, Labels]:
        if not self._article_index.articles:
            return {}
        candidates = [self._article_index[number] for number in self.numbers.tolist()]
        sources = [self._article_index[number] for number in self.source_numbers.tolist()]
        are_public = self._article_index.are_public(
            self.source_numbers, self.moment.public
        ).tolist()
        found = {}
        for field in ("categories", "topics"):
            own = [getattr(article, field) for article in candidates]
            if names := {n: place for place, n in enumerate(dict.fromkeys(chain(*own)))}:
                read = [
                    [name for name in getattr(article, field) if name in names] if is_public else []
                    for article, is_public in zip(sources, are_public, strict=True)
                ]
                found[field] = Labels(list(names), _marks(read, names), _marks(own, names))
        return found

    @cached_property
    def entities(self) -> Labels | None:
        article_index, sources = self._article_index, self.source_numbers
        if not article_index.mentions:
            return None
        is_public = article_index.are_public(sources, self.moment.public)
        return article_index.mentions.shared(np.where(is_public, sources, -1), self.numbers)

    def _group_places(self) -> np.ndarray:
        groups, places = self._article_index.groups[self.numbers], self.places.copy()
        places[groups] = np.arange(len(self))
        self.place_of_group = places
        return places[groups]


class LiveReader(Readers):
    snapshot: LiveSnapshot

    def __init__(
        self,
        snapshot: LiveSnapshot,
        reader: Reader,
        later_reads: np.ndarray,
        barred_groups: np.ndarray,
        cluster_rows: list[bytes],
        cluster_stories: int,
    ) -> None:
        self.snapshot, self.later_reads = snapshot, later_reads
        self.sources, self.offsets = np.arange(len(later_reads)), np.array([0, len(later_reads)])
        self.lengths = np.array([min(len(reader.articles), RECENT_READS)])
        last = reader.read_at[-1] if len(reader.articles) else UNDATED
        self.idle_hours = np.array([np.nan if last == UNDATED else snapshot.now - last])
        read = np.zeros(len(snapshot) + 1, bool)
        read[snapshot.place_of_group[barred_groups]] = True
        self.read = read[snapshot.groups][None]
        self.cluster_shares = self._cluster_shares(cluster_rows, cluster_stories)[None]

    def _cluster_shares(self, rows: list[bytes], stories: int) -> np.ndarray:
        """Keep each cluster's most read stories, as the job `cluster_counts` does."""
        cluster, article, weight = self.snapshot.edges(rows)
        shares = weight / (np.bincount(cluster, weight)[cluster] + PRIOR_CLICKS)
        # By cluster, then the heaviest first, then by article.
        keys = (cluster << 31) - weight.view(np.int32) << 24 | article & 0xFFFFFF
        order = keys.argsort()
        top = order[np.arange(len(order)) - cluster.searchsorted(cluster) < stories]
        places = self.snapshot.places[article[top]]
        return np.bincount(places, shares[top], len(self.snapshot) + 1)[:-1]


def edges_of(rows: list[bytes], level: float, articles: int) -> tuple[np.ndarray, ...]:
    """Give each edge's row, article and weight at the time that is `level` half-lives.

    Another process may have numbered an article a moment ago. Its edges are left out.
    """
    edges: np.ndarray = np.frombuffer(b"".join(rows), EDGE)
    row = np.repeat(np.arange(len(rows)), [len(row) // EDGE.itemsize for row in rows])
    article = edges["article"].astype(np.int64)
    weight = np.exp2((edges["level"] - level).astype(np.float32))
    if article.max(initial=-1) >= articles:
        return row[article < articles], article[article < articles], weight[article < articles]
    return row, article, weight


def _or_nan(times: np.ndarray) -> np.ndarray:
    return np.where(times > -np.inf, times, np.nan)


def _marks(labels: list, names: dict[str, int]) -> csr_matrix:
    columns = [names[name] for own in labels for name in own]
    offsets = np.cumsum([0, *map(len, labels)])
    return csr_matrix(
        (np.ones(len(columns), np.float32), columns, offsets), (len(labels), len(names))
    )
