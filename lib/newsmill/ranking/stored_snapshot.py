"""The snapshot as the batch jobs and the replay give it: two Arrow tables."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from newsmill.ranking.entities import entity_weights
from newsmill.ranking.snapshot import FRESH_HOURS, Labels, Snapshot, to_sparse
from newsmill.warehouse.columns import flatten, positions, to_hours, to_matrix, with_nulls
from newsmill.warehouse.schemas import (
    COUNTS,
    HALF_LIFE_HOURS,
    INTEGER,
    REAL,
    TEXT,
    TEXTS,
    TIME,
    VECTOR,
    Table,
    columns,
)

# The candidates, which have a `place`, and the stories through which histories lead to them.
# Near-duplicates share a `group_id`. Covisits are listed where they lead to a candidate, while
# `departures` and `arrivals` sum all from and to the story. Any column but the first may be null.
# `entities` are an article's best. A candidate's `entity_shares` say how many articles have each.
SNAPSHOT = Table(
    "snapshot",
    columns(
        article_id=TEXT,
        place=INTEGER,
        group_id=TEXT,
        headline=TEXT,
        categories=TEXTS,
        topics=TEXTS,
        entities=TEXTS,
        entity_shares=VECTOR,
        story_id=TEXT,
        available_at=TIME,
        last_read_at=TIME,
        **dict.fromkeys(COUNTS, VECTOR),
        vector=VECTOR,
        class_clicks=VECTOR,
        next_ids=TEXTS,
        next_weights=VECTOR,
        departures=REAL,
        arrivals=REAL,
    ),
)
# One row of totals over all articles, so that no score depends on which are in the snapshot.
SITE = Table(
    "site",
    columns(
        counted_at=TIME,
        last_read_at=TIME,
        fresh_hours=REAL,
        clicks=VECTOR,
        views=VECTOR,
        class_clicks=VECTOR,
        covisits=REAL,
    ),
)


class StoredSnapshot(Snapshot):
    """Every story is a source, and the candidates come first."""

    def __init__(self, stories: pa.Table, site: pa.Table) -> None:
        # An older release's snapshot has fewer columns.
        if stories.schema.names != SNAPSHOT.schema.names:
            given = dict(zip(stories.column_names, stories.columns, strict=True))
            stories = with_nulls(given, SNAPSHOT.schema)
        self.stories = stories.sort_by([("place", "ascending"), ("article_id", "ascending")])
        self.candidates = self.stories.slice(0, pc.count(self.stories["place"]).as_py())
        self.now = float(to_hours(site["counted_at"])[0])
        self.site_read_at = float(to_hours(site["last_read_at"])[0])
        self.fresh_hours = site["fresh_hours"][0].as_py() or FRESH_HOURS
        self.totals = {n: to_matrix(site[n], len(HALF_LIFE_HOURS))[0] for n in ("clicks", "views")}
        self.totals["class_clicks"] = to_matrix(site["class_clicks"])[0]
        self.totals["covisits"] = site["covisits"].fill_null(0).to_numpy()
        self.available_at = to_hours(self.candidates["available_at"])
        self.last_read_at = to_hours(self.candidates["last_read_at"])
        self.counts = {n: to_matrix(self.candidates[n], len(HALF_LIFE_HOURS)) for n in COUNTS}
        self.vectors = to_matrix(self.candidates["vector"])
        classes = len(self.totals["class_clicks"])
        self.class_clicks = to_matrix(self.candidates["class_clicks"], classes)
        self.arrivals = _numbers(self.candidates["arrivals"])
        self.departures = _numbers(self.stories["departures"])
        self.source_clicks = to_matrix(self.stories["clicks"], 1)[:, -1]
        groups = pc.coalesce(self.candidates["group_id"], self.candidates["article_id"])
        self.group_ids = groups.combine_chunks()
        self.groups = positions(self.group_ids, self.group_ids)
        running = self.candidates["story_id"]
        is_told = running.null_count < len(running)
        self.story_numbers = positions(running, running.drop_null()) if is_told else None

    # These are large, so each executor makes its own.
    @cached_property
    def source_vectors(self) -> np.ndarray:
        return to_matrix(self.stories["vector"])

    @cached_property
    def covisits(self) -> np.ndarray:
        ids, offsets = flatten(self.stories["next_ids"])
        weights = flatten(self.stories["next_weights"])[0].to_numpy()
        return self.by_candidate(ids, offsets, weights).toarray()

    @cached_property
    def labels(self) -> dict[str, Labels]:
        found = {}
        for field in ("categories", "topics"):
            names = pc.unique(pc.utf8_lower(flatten(self.candidates[field])[0])).drop_null()
            if len(names):
                labels, offsets = flatten(self.stories[field])
                places = positions(pc.utf8_lower(labels), names)
                counts = to_sparse(offsets, places, np.ones(len(labels)), len(names))
                matrix = (counts > 0).astype(np.float32)
                found[field] = Labels(names.to_pylist(), matrix, matrix[: len(self)])
        return found

    @cached_property
    def entities(self) -> Labels | None:
        own, own_offsets = flatten(self.candidates["entities"])
        if not len(own):
            return None
        names, (read, offsets) = pc.unique(own), flatten(self.stories["entities"])
        shares = flatten(self.candidates["entity_shares"])[0].to_numpy()
        weights = entity_weights(shares, own_offsets)
        return Labels(
            names.to_pylist(),
            to_sparse(offsets, positions(read, names), np.ones(len(read)), len(names)),
            to_sparse(own_offsets, positions(own, names), weights, len(names)),
        )

    def by_candidate(self, ids: pa.Array, offsets: np.ndarray, values: np.ndarray) -> csr_matrix:
        """Sum flattened lists of articles into a row for each list. Other articles are ignored."""
        return to_sparse(offsets, positions(ids, self.candidates["article_id"]), values, len(self))


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    return column.fill_null(0).to_numpy().astype(np.float32)
