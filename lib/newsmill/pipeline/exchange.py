"""A shuffle of whole Arrow tables, through files that the tasks share.

Spark's own shuffle would take them apart into rows. As single values they may be larger than its
heap, since Java holds several copies of each, and sends many to Python at once.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from newsmill.warehouse.folder import Folder


class Message(NamedTuple):
    """One of a task's results. Those of the same kind and share go to the same receiver."""

    kind: str
    share: int
    rows: pa.Table


class Inbox(NamedTuple):
    """The messages of one kind and share. It is small, so a task can take it along."""

    kind: str
    share: int
    folder: Folder
    names: list[str]

    def tables(self) -> Iterator[pa.Table]:
        """Give them one at a time, in the order of the partitions that sent them."""
        for name in self.names:
            yield pa.ipc.open_stream(self.folder.read(name)).read_all()


def exchange(
    frame: DataFrame, send: Callable[[pa.Table], Iterable[Message]], folder: Folder
) -> list[Inbox]:
    """Call `send` with each partition that has rows. Whatever was in the folder is removed."""

    def write(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        given = list(batches)
        for kind, share, rows in send(pa.Table.from_batches(given)) if given else ():
            # Only the names from a task's successful attempt reach the driver.
            name = f"{uuid.uuid4().hex}.arrow"
            with folder.writing(name) as file, pa.ipc.new_stream(file, rows.schema) as writer:
                writer.write_table(rows)
            yield pa.RecordBatch.from_pylist([{"kind": kind, "share": share, "name": name}])

    folder.remove()
    written = frame.mapInArrow(write, "kind string, share long, name string")  # type: ignore[arg-type]
    names = defaultdict(list)
    for kind, share, name in written.collect():
        names[kind, share].append(name)
    return [Inbox(kind, share, folder, own) for (kind, share), own in sorted(names.items())]


def in_shares(kind: str, rows: pa.Table, shares: np.ndarray) -> Iterator[Message]:
    """Give a message for each share that has rows, from the share of each row."""
    # NumPy sorts short integers by radix, in linear time.
    order = np.argsort(shares.astype(np.min_scalar_type(shares.max(initial=0))), kind="stable")
    for share, own in enumerate(np.split(order, np.bincount(shares).cumsum()[:-1])):
        if len(own):
            yield Message(kind, share, rows.take(own))
