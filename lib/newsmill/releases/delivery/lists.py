"""A release's lists, with each article's display fields, in batches of whole lists.

The stored rows are unordered. So they are first hash-partitioned by reader into a temporary file,
with enough partitions for each to be sorted in memory.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.warehouse.decisions.public_view import list_keys
from newsmill.warehouse.schemas import TEXT, TRENDING, Table, columns
from newsmill.warehouse.view import View

# Sites compute a reader's bucket themselves, so neither this nor the hash can ever change.
BUCKETS = 64
PARTITION_ROWS = 250_000
PART_ROWS = 8_192

SHOWN = columns(headline=TEXT, url=TEXT, image_url=TEXT)


class Lists:
    """The lists of `recommendations`, or of `placement_lists`."""

    def __init__(
        self, view: View, table: Table, scratch: BinaryIO, changed: pa.Table | None = None
    ) -> None:
        """`scratch` is an empty file, which must stay open while this is used.

        `changed` has the keys of the only lists to write. The buckets without them are left out.
        """
        self._view, self.table = view, table
        self.changed: list[str] | None = None
        self.schema, self.is_stored = pa.schema([*table.schema, *SHOWN]), table.name in view
        self.keys = list_keys(table.schema)
        self.buckets = list(range(BUCKETS))
        if changed is not None:
            self.changed = list_names(changed).to_pylist()
            self.buckets = np.unique(_hashes(changed["user_id"]) % BUCKETS).tolist()
        rows = view.version(table.name).rows if self.is_stored else 0
        self._partition_count = BUCKETS * math.ceil((rows or 1) / (BUCKETS * PARTITION_ROWS))
        self._partitions: dict[int, list[int]] = defaultdict(list)
        listed = self._write_partitions(scratch)
        self._partitioned = pa.ipc.open_file(scratch)
        self._articles = _articles_among(view, listed)

    def names(self) -> Iterator[list[str]]:
        """Yield the names of the lists in `buckets`, in batches. One may appear more than once."""
        for number in range(self._partitioned.num_record_batches):
            yield pc.unique(list_names(pa.table(self._partitioned.get_batch(number)))).to_pylist()

    def parts(self, bucket: int) -> Iterator[pa.Table]:
        """Yield a bucket's rows. A list's are together in one part, in order of rank."""
        for partition in range(bucket, self._partition_count, BUCKETS):
            batches = [
                self._partitioned.get_batch(number) for number in self._partitions[partition]
            ]
            if not batches:
                continue
            rows = pa.Table.from_batches(batches).sort_by(
                [(name, "ascending") for name in ("user_id", *self.keys[:-1], "rank")]
            )
            offsets = list_offsets(rows)
            firsts = offsets[np.searchsorted(offsets, np.arange(0, len(rows), PART_ROWS))]
            cuts = np.unique([*firsts, len(rows)])
            for start, length in zip(cuts, np.diff(cuts), strict=False):
                yield _described(rows.slice(start, length), self._articles)

    def _write_partitions(self, scratch: BinaryIO) -> set[str]:
        """Write the partitions, and return the ids of the articles in them."""
        listed: set[str] = set()
        written = 0
        with pa.ipc.new_file(scratch, self.table.schema) as writer:
            for rows in _coalesced(_stored(self._view, self.table)) if self.buckets else ():
                listed.update(pc.unique(rows["article_id"]).to_pylist())
                partitions = _hashes(rows["user_id"]) % self._partition_count
                (ordered,) = rows.take(np.argsort(partitions)).combine_chunks().to_batches()
                numbers, sizes = np.unique(partitions, return_counts=True)
                for partition, size, end in zip(numbers, sizes, np.cumsum(sizes), strict=True):
                    if partition % BUCKETS not in self.buckets:
                        continue
                    writer.write_batch(ordered.slice(end - size, size))
                    self._partitions[partition].append(written)
                    written += 1
        return listed


def trending_list(view: View) -> pa.Table:
    rows = pa.concat_tables([TRENDING.schema.empty_table(), *_stored(view, TRENDING)])
    return _described(rows.sort_by("rank"), _articles_among(view, rows["article_id"].to_pylist()))


def _stored(view: View, table: Table) -> Iterator[pa.Table]:
    if table.name in view:
        yield from view.batches(table.name, table.schema.names)


def _articles_among(view: View, listed: Collection[str]) -> pa.Table:
    schema = pa.schema([("article_id", TEXT), *SHOWN])
    if "articles" not in view or not listed:
        return schema.empty_table()
    wanted = pc.field("article_id").isin(pa.array(listed, TEXT))
    return view.read("articles", schema.names, wanted).combine_chunks()


def _described(rows: pa.Table, articles: pa.Table) -> pa.Table:
    places = pc.index_in(rows["article_id"], value_set=articles["article_id"])
    for field in SHOWN:
        rows = rows.append_column(field, articles[field.name].take(places))
    return rows


def list_names(rows: pa.Table) -> pa.ChunkedArray:
    """Return each row's reader, after its placement and a colon if it has one."""
    if "placement" not in rows.column_names:
        return rows["user_id"]
    return pc.binary_join_element_wise(rows["placement"], rows["user_id"], ":")


def list_offsets(rows: pa.Table) -> np.ndarray:
    """Return where each list's rows start, and then where the last list's end."""
    readers = list_names(rows)
    changes = pc.not_equal(readers[1:], readers[:-1]).to_numpy()
    return np.concatenate([[0], np.flatnonzero(changes) + 1, [len(rows)]])


def _hashes(readers: pa.ChunkedArray) -> np.ndarray:
    coded = readers.combine_chunks().dictionary_encode()
    hashes = [zlib.crc32(reader.encode()) for reader in coded.dictionary.to_pylist()]
    return np.array(hashes, np.int64)[coded.indices.to_numpy()]


def _coalesced(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Coalesce small batches, so that each partition gets enough rows to be worth a write."""
    held: list[pa.Table] = []
    for batch in filter(len, batches):
        held.append(batch)
        if sum(map(len, held)) >= PARTITION_ROWS:
            yield pa.concat_tables(held)
            held = []
    if held:
        yield pa.concat_tables(held)
