"""Steps through a log, and gives the scorer what it would have known at each moment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from newsmill.jobs.collaborative.clusters import ClusterCountSettings
from newsmill.jobs.collaborative.covisits import CovisitSettings
from newsmill.jobs.evaluation import tallies
from newsmill.jobs.evaluation.counts import Counts
from newsmill.jobs.evaluation.log import Log, to_times
from newsmill.jobs.evaluation.moments import Moment
from newsmill.jobs.lists.candidates import CandidateSettings
from newsmill.jobs.readers.histories import HistorySettings
from newsmill.models.inference import user_models
from newsmill.models.inference.plsi import fold_in
from newsmill.ranking.readers import RECENT_READS
from newsmill.ranking.rules import RuleSettings
from newsmill.ranking.stored_snapshot import StoredSnapshot
from newsmill.warehouse.columns import from_matrix, thinned, to_lists, to_matrix
from newsmill.warehouse.schemas import Arrays

# Requests whose readers go through the user model and PLSI together.
BATCH = 4096


@dataclass
class Replay:
    """A log with the models, and with the settings of the jobs that it stands in for."""

    log: Log
    start: int
    """PLSI classes share out clicks by what their readers had read at this time."""
    half_life: float
    user_model: Arrays | None
    histories: HistorySettings
    covisits: CovisitSettings
    cluster_counts: ClusterCountSettings
    candidates: CandidateSettings
    rules: RuleSettings

    def walk(self, moments: Sequence[Moment]) -> Iterator[tuple[Moment, StoredSnapshot, pa.Table]]:
        """Give each moment, in order of time, with its snapshot and its rows of `READER_ROWS`."""
        if not moments:
            return
        counts = self._counts(moments[0].now, moments[-1].now)
        batches = np.cumsum([len(moment.readers) for moment in moments]) // BATCH
        for number in np.unique(batches):
            batch = [moments[n] for n in np.flatnonzero(batches == number)]
            readers = np.concatenate([moment.readers for moment in batch])
            rows = self._rows(readers, np.concatenate([moment.times for moment in batch]))
            for moment in batch:
                own, rows = rows.slice(0, len(moment.readers)), rows.slice(len(moment.readers))
                yield moment, *counts.show(moment, own)

    def _counts(self, start: int, end: int) -> Counts:
        log, half_life = self.log, self.half_life
        reads = tallies.within_horizon(log, start, end, half_life)
        classes = self._classes(np.unique(log.reads.reader[reads]), self.start)
        return Counts(
            log,
            tallies.article_tallies(log),
            tallies.covisit_tally(log, reads, half_life, self.covisits),
            tallies.cluster_tally(log, reads, half_life),
            tallies.ClassTally(log, reads, classes, half_life),
            self.cluster_counts,
            self.candidates,
            self.rules,
        )

    def _classes(self, readers: np.ndarray, times: np.ndarray | int) -> np.ndarray:
        """Fold readers into PLSI's classes. One who has read no story of its gets zeros."""
        stories = self._story_classes
        articles, offsets = self._known_reads(readers, times, stories.any(1))
        clicks = csr_matrix(
            (np.ones(len(articles), bool), articles, offsets), (len(readers), len(stories))
        )
        classes, placed = (
            np.zeros((len(readers), stories.shape[1]), np.float32),
            np.diff(offsets) > 0,
        )
        classes[placed] = fold_in(clicks[placed], stories)
        return classes

    def _rows(self, readers: np.ndarray, times: np.ndarray) -> pa.Table:
        recent = min(RECENT_READS, self.histories.length)
        reads, offsets = self.log.reads.before(readers, times, recent)
        rows = {
            "at": to_times(times),
            "article_ids": to_lists(self.log.ids(self.log.reads.article[reads]), offsets),
            "clicked_at": to_lists(to_times(self.log.reads.at[reads]), offsets),
            "classes": from_matrix(self._classes(readers, times)),
        }
        if self._encoder:
            model, inputs, embedded = self._encoder
            vectors = model.encode(inputs, *self._known_reads(readers, times, embedded))
            rows["vector"] = from_matrix(vectors)
        return pa.table(rows)

    def _known_reads(
        self, readers: np.ndarray, times: np.ndarray | int, known: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        reads, offsets = self.log.reads.before(readers, times, self.histories.length)
        articles = self.log.reads.article[reads]
        return articles[known[articles]], thinned(offsets, known[articles])

    @cached_property
    def _story_classes(self) -> np.ndarray:
        return to_matrix(self.log.stories["classes"])

    @cached_property
    def _encoder(self) -> tuple[user_models.UserModel, np.ndarray, np.ndarray] | None:
        vectors = to_matrix(self.log.stories["vector"])
        if self.user_model is None or not vectors.size:
            return None
        model = user_models.load(self.user_model)
        return model, model.project(vectors), vectors.any(1)
