"""The user table: each reader's history, clusters and recurrent state.

The store has the readers who did something since the release. The rest are as the release has them.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.models.inference import user_models
from newsmill.models.inference.decay import HORIZON
from newsmill.models.inference.plsi import fold_in_one
from newsmill.serving.article_index import ArticleIndex
from newsmill.serving.published import Published
from newsmill.serving.stores.counts import Rows
from newsmill.serving.stores.reader import UNDATED, Reader
from newsmill.warehouse.columns import owners, positions, spans, to_hours
from newsmill.warehouse.schemas import READER_CLUSTERS, READS

NO_STATE = np.zeros(0, np.float32)


class UserTable:
    def __init__(self, published: Published, article_index: ArticleIndex) -> None:
        self._article_index, self.length = article_index, published.settings["histories"]["length"]
        self._story_classes = published.matrix("story_classes", "classes")
        self._has_classes = np.append(self._story_classes.any(1), False)
        self.classes = self._story_classes.shape[1]
        trained = published.model("user_model")
        self._model = user_models.load(trained) if trained else None

        reads = published.table("reads", "user_id", "article_id", "read_at", "recency")
        reads = reads or READS.schema.empty_table()
        users = pc.unique(reads["user_id"])
        self._places = {user: place for place, user in enumerate(users.to_pylist())}
        reader = positions(reads["user_id"], users)
        order = np.argsort((reader.astype(np.int64) << 32) - reads["recency"].to_numpy())
        self._offsets = np.searchsorted(reader[order], np.arange(len(users) + 1))
        self._articles = published.numbers(reads["article_id"])[order]
        self._read_at = np.nan_to_num(to_hours(reads["read_at"]), nan=UNDATED)[order]
        self._is_active = np.zeros(len(users), bool)
        if histories := published.table("histories", "user_id", "active"):
            active = histories.filter(histories["active"])["user_id"]
            self._is_active = positions(users, active) >= 0
        self._load_clusters(published.table("reader_clusters"), users)

    def released(self, user: str) -> Reader:
        if (place := self._places.get(user)) is None:
            return Reader()
        reads, clusters = (slice(*o[place : place + 2]) for o in (self._offsets, self._members))
        reader = Reader(self._articles[reads], self._read_at[reads], self._clusters[clusters])
        if self._is_active[place]:
            reader.classes = self.folded(reader)
        return reader

    def folded(self, reader: Reader) -> np.ndarray:
        """Give a reader's PLSI classes, or none if PLSI knows nothing of what they read."""
        history = reader.articles[-self.length :]
        known = history[self._has_classes.take(history, mode="clip")]
        return fold_in_one(self._story_classes[known]) if len(known) else NO_STATE

    def read(self, reader: Reader, clicks: list[tuple[int, float]]) -> np.ndarray:
        """Add clicks, in the order of their times. Mark which of the reader's reads are new."""
        dated = set(reader.articles[reader.read_at > UNDATED].tolist())
        new = {article: at for article, at in reversed(clicks) if article not in dated}
        if not new:
            return np.zeros(len(reader.articles), bool)
        # An undated read that is clicked again gets this date.
        kept = np.array([article not in new for article in reader.articles.tolist()], bool)
        articles = np.concatenate([reader.articles[kept], np.fromiter(new, np.int32)])
        read_at = np.concatenate([reader.read_at[kept], list(new.values())])
        order = np.lexsort((articles * (read_at > UNDATED), read_at))
        is_new = order >= len(order) - len(new)
        goes_on = kept.all() and is_new[-len(new) :].all() and len(order) <= self.length
        reader.articles, reader.read_at = articles[order], read_at[order]
        reader.classes = self.folded(reader)
        if goes_on and len(reader.state):
            reader.state = self._stepped(reader.state, reader.articles[-len(new) :])
        else:
            reader.state = self._encoded(reader)
        return is_new

    def vector(self, reader: Reader) -> np.ndarray:
        """Give the user model's vector as one row, which is empty if there is none."""
        state = reader.state if len(reader.state) else self._encoded(reader)
        if self._model is None or not len(state):
            return NO_STATE[None]
        return self._model.vectors(state.reshape(self._model.start(1).shape))

    def cluster_rows(self, until: float, half_life: float) -> Rows:
        """Count each cluster's reads. The release's own table has only the most read stories."""
        reader = owners(self._offsets)
        is_kept = self._offsets[1:][reader] - np.arange(len(reader)) <= self.length
        reads = np.flatnonzero(is_kept & (self._read_at >= until - HORIZON * half_life))
        members, offsets = spans(self._members[reader[reads]], self._members[reader[reads] + 1])
        reads = reads[owners(offsets)]
        pairs = self._clusters[members].astype(np.int64) << 32 | self._articles[reads]
        pairs, same = np.unique(pairs, return_inverse=True)
        weights = np.bincount(same, np.exp2((self._read_at[reads] - until) / half_life))
        return Rows(pairs >> 32, pairs & 0xFFFFFFFF, np.log2(weights) + until / half_life)

    def _load_clusters(self, members: pa.Table | None, users: pa.Array) -> None:
        members = members or READER_CLUSTERS.schema.empty_table()
        reader = positions(members["user_id"], users)
        order = np.argsort(reader, kind="stable")[np.count_nonzero(reader < 0) :]
        self.cluster_ids, numbers = np.unique(members["cluster"].to_numpy(), return_inverse=True)
        self._clusters = numbers[order].astype(np.int32)
        self._members = np.searchsorted(reader[order], np.arange(len(users) + 1))

    def _inputs(self, model: user_models.UserModel, articles: np.ndarray) -> np.ndarray:
        vectors = self._article_index.vectors[articles[self._article_index.lengths[articles] > 0]]
        return model.project(vectors.reshape(len(vectors), len(model.centre)))

    def _encoded(self, reader: Reader) -> np.ndarray:
        if self._model is None:
            return NO_STATE
        inputs = self._inputs(self._model, reader.articles[-self.length :])
        if not len(inputs):
            return NO_STATE
        return self._model.states(
            inputs, np.arange(len(inputs)), np.array([0, len(inputs)])
        ).ravel()

    def _stepped(self, state: np.ndarray, articles: np.ndarray) -> np.ndarray:
        assert self._model is not None
        state = state.reshape(self._model.start(1).shape)
        for inputs in self._inputs(self._model, articles):
            state = self._model.step(state, inputs[None])
        return state.ravel()
