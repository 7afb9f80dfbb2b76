"""The scorer for Arrow rows, as Spark and the replay call it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from newsmill.ranking import features
from newsmill.ranking.reader_rows import READER_ROWS, ReaderRows
from newsmill.ranking.reasons import REASONS, entity_names, explain, worded
from newsmill.ranking.scorer import FirstPass, Scorer, falling
from newsmill.ranking.stored_snapshot import StoredSnapshot
from newsmill.warehouse.decisions.reasons import named
from newsmill.warehouse.schemas import RECOMMENDATIONS

# Readers times candidates that are scored at once: two megabytes a signal, which stay in cache.
CELLS = 2**19


@dataclass
class RowScorer(Scorer):
    snapshot: StoredSnapshot

    def recommend(self, rows: pa.RecordBatch | pa.Table, length: int | None = None) -> pa.Table:
        """Give rows of `recommendations` for rows of `READER_ROWS`."""
        step = max(CELLS // max(len(self.snapshot), 1), 1)
        lists = [
            self._list(
                self.first_pass(rows.slice(start, step)), length or self.scoring.lists.length
            )
            for start in range(0, len(rows) if len(self.snapshot) else 0, step)
        ]
        return pa.concat_tables([RECOMMENDATIONS.schema.empty_table(), *lists])

    def trending(self) -> pa.Table:
        """Give the list of a reader of whom nothing is known."""
        stranger = pa.Table.from_pylist([{}], READER_ROWS)
        return self.recommend(stranger, self.scoring.lists.trending_length)

    def first_pass(
        self, rows: pa.RecordBatch | pa.Table, shown: bool = False
    ) -> FirstPass[ReaderRows]:
        """Sum the signals for what each reader has not read, or else for their `shown_ids`."""
        readers = ReaderRows(rows, self.snapshot)
        allowed = ~readers.read
        if shown:
            allowed[:] = False
            allowed[readers.shown] = True
        return self.weigh(readers, allowed)

    def blended_shown(self, first: FirstPass[ReaderRows]) -> np.ndarray:
        """Score the rows' `shown_ids`, flattened. No list rule applies."""
        trees = self.trees("impressions")
        if trees is None:
            return first.scores[first.readers.shown]
        known = features.of_shown(self.snapshot, first.readers, first.signals)
        return self.predict(trees, known, first.readers.shown[1])

    def _list(self, first: FirstPass[ReaderRows], length: int) -> pa.Table:
        scores = self.blended(first)
        picks = self.picker.pick(scores, length)
        reader, place = np.nonzero(picks >= 0)
        candidate = picks[reader, place]
        columns = {
            "user_id": first.readers.rows["user_id"].take(reader),
            "rank": place + 1,
            "article_id": self.snapshot.candidates["article_id"].take(candidate),
            "score": falling(scores, picks)[reader, place],
            "reason": self._reasons(first, reader, candidate),
        }
        return pa.table(columns).cast(RECOMMENDATIONS.schema)

    def _reasons(
        self, first: FirstPass[ReaderRows], reader: np.ndarray, candidate: np.ndarray
    ) -> pa.Array:
        """Word each distinct reason once."""
        signal, source, entity = explain(first.readers, first.parts, (reader, candidate))
        # No reason has both a source and an entity.
        keys = (source + entity) * len(REASONS) + signal
        _, firsts, same = np.unique(keys, return_index=True, return_inverse=True)
        quoted = self.snapshot.stories.select(["article_id", "headline"]).take(source[firsts])
        sources = map(named, *(column.to_pylist() for column in quoted.columns))
        names = entity_names(self.snapshot, entity[firsts])
        return pa.array(map(worded, signal[firsts], sources, names), pa.string()).take(same)
