"""The story table: decayed counts for each article, cluster and covisited pair.

Every list needs the counts of a thousand articles, so each process mirrors the store's records.
Rows are read when a reader leads to them.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from newsmill.serving.published import Published, grown
from newsmill.serving.stores import counts
from newsmill.serving.stores.counts import (
    ARRIVALS,
    CLASSES,
    COLUMNS,
    FIRST_SEEN,
    LAST_READ,
    NUMBER,
    SITE,
    SPANS,
    TIME,
    VALUES,
    Rows,
)
from newsmill.serving.stores.store import Change, record_key
from newsmill.warehouse.columns import flatten, to_hours
from newsmill.warehouse.schemas import COVISITS

AFTER, CLUSTER = "after", "cluster"


def row_keys(kind: str, owners: Sequence[int]) -> list[str]:
    return [f"{kind}:{owner}" for owner in owners]


class StoryTable:
    """The arrays are by article number, and may be longer than the catalogue."""

    def __init__(self, published: Published, classes: int, cluster_rows: Rows) -> None:
        self.half_life, self._until = published.half_life, published.until
        self.half_lives = counts.half_lives(self.half_life, classes)
        self.records = counts.blank(np.arange(len(published.ids)), self._until, CLASSES)
        """Without the classes, which take half the room in single precision."""
        self.class_clicks = published.matrix("class_counts", "clicks")
        if self.class_clicks.shape[1] != classes:
            self.class_clicks = np.zeros((len(self.records), classes), np.float32)
        if counted := published.table("article_counts"):
            self._load_counts(published.numbers(counted["article_id"]), counted)

        edges = published.table("covisits") or COVISITS.schema.empty_table()
        source, target = (published.numbers(edges[name]) for name in ("from_id", "to_id"))
        # `forget` may have removed the only read of an article.
        known = (source >= 0) & (target >= 0)
        source, target, weight = source[known], target[known], edges["weight"].to_numpy()[known]
        self.records[:, ARRIVALS] = np.bincount(target, weight, len(self.records))
        after = Rows(source, target, np.log2(weight) + self._until / self.half_life)
        self._released = {AFTER: after, CLUSTER: cluster_rows}
        self._seeded: set[str] = set()

        self.site = counts.blank(np.array([SITE]), self._until, CLASSES + classes)[0]
        self.site[LAST_READ] = self.records[:, LAST_READ].max(initial=-np.inf)
        self.site[VALUES:CLASSES] = self.records[:, VALUES:].sum(0)
        self.site[CLASSES:] = self.class_clicks.sum(0, np.float64)
        self.is_source = np.zeros(len(self.records), bool)
        """The stories that the batch job's snapshot has, and those that were read since."""
        if snapshot := published.table("snapshot", "article_id"):
            numbers = published.numbers(snapshot["article_id"])
            self.is_source[numbers[numbers >= 0]] = True

    def make_room(self, articles: int) -> None:
        if (size := len(self.records)) < articles:
            self.records = grown(self.records, articles)
            added = np.arange(size, len(self.records))
            self.records[size:] = counts.blank(added, self._until, CLASSES)
            self.class_clicks = grown(self.class_clicks, articles)
            self.is_source = grown(self.is_source, articles)

    def mirror(self, packed: bytes) -> np.ndarray:
        """Take the store's records, and give their articles."""
        records = np.frombuffer(packed).reshape(-1, len(self.site))
        is_site = records[:, NUMBER] == SITE
        if is_site.any():
            self.site = records[is_site][0]
        records = records[~is_site]
        numbers = records[:, NUMBER].astype(np.int64)
        self.records[numbers] = records[:, :CLASSES]
        # Reads move between classes, which rounding may leave a little below nothing.
        self.class_clicks[numbers] = np.maximum(records[:, CLASSES:], 0)
        self.is_source[numbers] = True
        return numbers

    def totals(self, now: float) -> dict[str, np.ndarray]:
        site = self.site.copy()
        site[VALUES:] *= np.exp2((site[TIME] - now) / self.half_lives)
        site = site.astype(np.float32)
        totals = {name: site[COLUMNS[name]] for name in ("clicks", "views")}
        return totals | {"covisits": site[ARRIVALS:CLASSES], "class_clicks": site[CLASSES:]}

    def released_row(self, key: str) -> bytes:
        kind, _, owner = key.partition(":")
        return self._released[kind][int(owner)]

    def seed(self, change: Change) -> None:
        """Add the values that a change sets out from, unless the store surely has them."""
        change.seeds = {k: self.released_row(k) for k in change.edges if k not in self._seeded}
        for number in change.records[:, NUMBER].astype(np.int64).tolist():
            if (key := record_key(number)) not in self._seeded:
                parts = self.records[number], self.class_clicks[number]
                change.seeds[key] = (self.site if number == SITE else np.hstack(parts)).tobytes()

    def committed(self, change: Change) -> None:
        self._seeded.update(change.seeds)

    def _load_counts(self, numbers: np.ndarray, counted: pa.Table) -> None:
        for name, columns in COLUMNS.items():
            values = flatten(counted[name])[0].to_numpy()
            self.records[numbers, columns] = values.reshape(-1, len(SPANS))
        for column, name, none in [
            (FIRST_SEEN, "first_seen_at", np.inf),
            (LAST_READ, "last_read_at", -np.inf),
        ]:
            self.records[numbers, column] = np.nan_to_num(to_hours(counted[name]), nan=none)
