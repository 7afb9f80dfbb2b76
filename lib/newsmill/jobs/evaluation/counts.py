"""From the tallies at a moment to the rows that the Spark jobs would have given the scorer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.jobs.collaborative.clusters import ClusterCountSettings
from newsmill.jobs.evaluation.log import HOUR, Log, to_times
from newsmill.jobs.evaluation.moments import Moment
from newsmill.jobs.evaluation.tallies import ArticleTally, ClassTally, EdgeTally
from newsmill.jobs.lists.candidates import CandidateSettings
from newsmill.models.inference.decay import TO_HOURLY
from newsmill.ranking.reader_rows import READER_ROWS
from newsmill.ranking.readers import RECENT_READS
from newsmill.ranking.rules import RuleSettings
from newsmill.ranking.snapshot import fresh_hours
from newsmill.ranking.stored_snapshot import SITE, SNAPSHOT, StoredSnapshot
from newsmill.warehouse.columns import (
    flatten,
    from_matrix,
    owners,
    positions,
    spans,
    thinned,
    to_lists,
    with_nulls,
)

# Entries of earlier lists that a request remembers.
SEEN = 300


@dataclass
class Counts:
    log: Log
    articles: dict[str, ArticleTally]
    covisits: EdgeTally
    clusters: EdgeTally
    classes: ClassTally
    cluster_counts: ClusterCountSettings
    candidates: CandidateSettings
    rules: RuleSettings

    def show(self, moment: Moment, rows: pa.Table) -> tuple[StoredSnapshot, pa.Table]:
        """Advance to a moment. Give its snapshot, and complete its readers' rows."""
        log = self.log
        for tally in self.articles.values():
            tally.advance(moment.now)
        self.covisits.advance(moment.now)
        self.clusters.advance(moment.now)
        self.classes.advance(moment.now)
        available = log.available(moment.now)
        is_out = self._listable & (available < moment.now)
        if self.rules.max_age_hours:
            is_out &= available >= moment.now - self.rules.max_age_hours * HOUR
        added = self._cluster_stories(moment.readers)
        if moment.impressions is None:
            candidates = self._choose(np.flatnonzero(is_out), available)
        else:
            shown, offsets = moment.shown(log)
            candidates = np.unique(log.shown.article[shown])
            added["shown_ids"] = to_lists(log.ids(log.shown.article[shown]), offsets)
            seen, offsets = log.shown.before(moment.readers, moment.times, SEEN)
            added["seen_ids"] = to_lists(log.ids(log.shown.article[seen]), offsets)
            added["seen_at"] = to_lists(to_times(log.shown.at[seen]), offsets)
        added["read_groups"] = self._read_groups(moment, candidates)
        recent = log.reads.article[log.reads.before(moment.readers, moment.times, RECENT_READS)[0]]
        stories = np.concatenate([candidates, np.setdiff1d(recent, candidates)])
        site = self._site(moment.now, available[is_out])
        snapshot = StoredSnapshot(self._stories(stories, len(candidates), available, moment), site)
        return snapshot, with_nulls(
            dict(zip(rows.column_names, rows.columns, strict=True)) | added, READER_ROWS
        )

    def _choose(self, pool: np.ndarray, available: np.ndarray) -> np.ndarray:
        rates = TO_HOURLY @ self.articles["clicks"].values[:, pool]
        newest_first = np.argsort(-available[pool], kind="stable")
        most_read_first = newest_first[np.argsort(-rates[newest_first], kind="stable")]
        chosen = np.zeros(len(pool), bool)
        chosen[most_read_first[: min(self.candidates.most_read, np.count_nonzero(rates))]] = True
        chosen[newest_first[: self.candidates.newest]] = True
        return pool[most_read_first[chosen[most_read_first]]]

    def _stories(
        self, stories: np.ndarray, candidates: int, available: np.ndarray, moment: Moment
    ) -> pa.Table:
        is_candidate = np.zeros(len(available), bool)
        is_candidate[stories[:candidates]] = True
        story, article, weight = self.covisits.of(stories)
        listed = is_candidate[article]
        offsets = np.searchsorted(story[listed], np.arange(len(stories) + 1))
        arrivals = np.append(self.covisits.arrivals, 0)
        places = np.arange(len(stories), dtype=np.int32)
        fixed = ("article_id", "group_id", "story_id", "categories", "topics", "entities", "vector")
        columns = {name: self.log.stories[name].take(stories) for name in fixed} | {
            "place": pa.array(places + 1, mask=places >= candidates),
            "available_at": to_times(available[stories]),
            "last_read_at": to_times(self.articles["clicks"].last[stories]),
            **{name: from_matrix(t.values[:, stories].T) for name, t in self.articles.items()},
            "class_clicks": from_matrix(self.classes.values[stories]),
            "next_ids": to_lists(self.log.ids(article[listed]), offsets),
            "next_weights": to_lists(weight[listed], offsets),
            "departures": np.bincount(story, weight, len(stories)),
            "arrivals": arrivals[np.minimum(stories, len(arrivals) - 1)],
        }
        if len(self._mentions[0]):
            columns["entity_shares"] = self._entity_shares(stories, available < moment.now)
        return with_nulls(columns, SNAPSHOT.schema)

    def _entity_shares(self, stories: np.ndarray, is_out: np.ndarray) -> pa.Array:
        """Count only the articles that are out, or a share would tell what becomes big news."""
        entity, article, offsets = self._mentions
        counts = np.bincount(entity, is_out[article])
        total = np.count_nonzero(np.diff(offsets)[is_out])
        own, own_offsets = spans(offsets[stories], offsets[stories + 1])
        return to_lists(np.maximum(counts[entity[own]], 1) / max(total, 1), own_offsets)

    def _site(self, now: int, available: np.ndarray) -> pa.Table:
        columns = {
            "counted_at": to_times(np.array([now])),
            "last_read_at": to_times(self.articles["clicks"].last.max(keepdims=True)),
            "fresh_hours": [fresh_hours((now - available) / HOUR)],
            **{n: from_matrix(self.articles[n].values.sum(1)[None]) for n in ("clicks", "views")},
            "class_clicks": from_matrix(self.classes.total[None]),
            "covisits": [self.covisits.arrivals.sum()],
        }
        return with_nulls(columns, SITE.schema)

    def _cluster_stories(self, readers: np.ndarray) -> dict[str, pa.Array]:
        clusters, offsets = self.log.clusters(readers)
        distinct, member = np.unique(clusters, return_inverse=True)
        cluster, article, weight = self.clusters.of(distinct)
        starts = np.searchsorted(cluster, np.arange(len(distinct) + 1))
        ends = np.minimum(starts[1:], starts[:-1] + self.cluster_counts.stories)
        places, by_membership = spans(starts[member], ends[member])
        top = np.lexsort((-weight.astype(np.float32), cluster))[places]
        offsets = by_membership[offsets]
        return {
            "cluster_ids": to_lists(self.log.ids(article[top]), offsets),
            "cluster_clicks": to_lists(weight[top], offsets),
            "cluster_totals": to_lists(np.bincount(cluster, weight)[cluster[top]], offsets),
        }

    def _read_groups(self, moment: Moment, candidates: np.ndarray) -> pa.Array:
        names, group = self._groups
        reads, offsets = self.log.reads.before(moment.readers, moment.times)
        read = group[self.log.reads.article[reads]]
        listed = np.isin(read, group[candidates])
        return to_lists(names.take(read[listed]), thinned(offsets, listed))

    @cached_property
    def _groups(self) -> tuple[pa.Array, np.ndarray]:
        stories = self.log.stories
        names = pc.coalesce(stories["group_id"], stories["article_id"]).combine_chunks()
        return names, positions(names, names)

    @cached_property
    def _mentions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every article's entities as numbers, flattened, with their articles and offsets."""
        names, offsets = flatten(self.log.stories["entities"])
        return positions(names, pc.unique(names)), owners(offsets), offsets

    @cached_property
    def _listable(self) -> np.ndarray:
        return self.log.stories["listable"].to_numpy()
