"""The state of a whole log, by MapReduce (Das et al. 2007).

Each map task applies the events of a range of readers to an empty state. It writes their rows, and
passes its counts on by key. Each reduce task merges the counts of its keys, and writes them. What
can't be merged is then learned by the driver, from the end of the log.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import reduce
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import TypeAdapter
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.pipeline.exchange import Inbox, Message, exchange, in_shares
from newsmill.pipeline.frames import collect
from newsmill.pipeline.job import Context
from newsmill.ranking.readers import RECENT_READS
from newsmill.ranking.state.counter import LEARNED_READS
from newsmill.ranking.state.events import joined
from newsmill.ranking.state.histories import READ_COLUMNS, Histories, micros
from newsmill.ranking.state.numbering import encoded
from newsmill.ranking.state.state import COUNTERS, MERGING, State
from newsmill.warehouse.parts import Part, PartWriter
from newsmill.warehouse.readers import histories
from newsmill.warehouse.records import Files, Version
from newsmill.warehouse.schemas import HISTORIES, QUOTED, Table
from newsmill.warehouse.store import Warehouse

# A map task holds its events in memory, at about 300 bytes each.
TASK_EVENTS = 1_000_000
MAP_TASKS_PER_REDUCE = 4
# Each map task writes a file for each share. Without a limit, the files would grow quadratically.
MAX_SHARES = 32
KINDS = {kind.table.name: kind for kind in MERGING}
PARTS = TypeAdapter(list[Part])


def count_events(
    blank: State,
    logs: Iterable[DataFrame],
    active_since: datetime,
    tables: Mapping[str, Table],
    warehouse: Warehouse,
    context: Context,
) -> tuple[Files, ...]:
    """Take frames of `clicks` and `impressions`. Write the state's tables as `tables` says."""
    events = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), logs)
    events = events.drop(*QUOTED.names)
    time = F.col("clicked_at") if "clicked_at" in events.columns else F.lit(None).cast("timestamp")
    minutes = collect(events.groupBy(F.date_trunc("minute", time).alias("minute")).count())
    total, cores = sum(minutes["count"].to_pylist()), context.spark.sparkContext.defaultParallelism
    tasks = max(math.ceil(total / TASK_EVENTS), cores)
    shares = min(math.ceil(tasks / MAP_TASKS_PER_REDUCE), MAX_SHARES)
    writers = {name: PartWriter(warehouse, table) for name, table in tables.items()}
    shared = context.broadcast(blank)

    def map_readers(given: pa.Table) -> Iterator[Message]:
        state, task = shared.value.copy(), cast(TaskContext, TaskContext.get())
        own = state.events(*_clicks_and_impressions(given))
        rows = state.advance(Histories.empty(len(own.users)), own.by_reader, learns=False)
        name, writer = f"{task.partitionId():05}", writers[HISTORIES.name]
        parts = histories.write_all(writer, name, rows.to_rows(own.users, state.ids), active_since)
        yield Message(HISTORIES.name, 0, pa.table({"parts": [PARTS.dump_json(parts)]}))
        for table, counts in state.save(MERGING).items():
            yield from in_shares(table, counts, _shares(counts[0], shares))

    def reduce_counts(inbox: Inbox) -> tuple[str, list[Part]]:
        table, given = inbox.kind, inbox.tables()
        if table == HISTORIES.name:
            return table, [p for own in given for p in PARTS.validate_json(own[0][0].as_py())]
        state = shared.value.copy()
        for counts in given:
            state.merge({table: counts})
        merged = state.save([KINDS[table]]).values()
        return table, [writers[table].write(f"{inbox.share:05}", merged)]

    by_reader = events.repartitionByRange(tasks, F.col("user_id"))
    inboxes = exchange(by_reader, map_readers, context.staging / "counts")
    written = context.map(reduce_counts, inboxes)
    parts = {name: [p for table, own in written if table == name for p in own] for name in writers}
    stored = writers[HISTORIES.name].files(parts[HISTORIES.name])
    rows = warehouse.batches(Version(table=HISTORIES.name, id="new/new", **dict(stored)))
    for name, learned in _learned(blank.copy(), rows, minutes.drop_null()).items():
        parts[name] = [writers[name].write("00000", [learned])]
    return tuple(writer.files(parts[name]) for name, writer in writers.items())


def _learned(state: State, batches: Iterable[pa.Table], minutes: pa.Table) -> dict[str, pa.Table]:
    """Run the learners over the log's last clicks, from rows of `histories`."""
    minutes = minutes.sort_by([("minute", "descending")])
    enough = np.count_nonzero(minutes["count"].to_numpy().cumsum() < LEARNED_READS)
    since = int(micros(minutes["minute"])[: enough + 1].min(initial=state.now))
    parts = [Histories.empty(0)]
    for rows in batches:
        rows = rows.select(READ_COLUMNS).filter(micros(rows["seen_at"]) >= since)
        reads = Histories.from_rows(rows, state.ids).reads
        starts = reads.index(np.arange(len(reads)), since) - RECENT_READS
        parts.append(reads.between(np.maximum(starts, reads.offsets[:-1]), reads.offsets[1:]))
    lengths = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
    reads = Histories(joined([part.events for part in parts]), np.cumsum(lengths))
    state.learn(reads, np.full(len(reads), since), Histories.empty(len(reads)))
    return state.save(counter for counter in COUNTERS if counter not in MERGING)


def _clicks_and_impressions(events: pa.Table) -> tuple[pa.Table | None, pa.Table | None]:
    if "shown_at" not in events.column_names:
        return events, None
    is_shown = events["shown_at"].is_valid().to_numpy()
    return events.filter(~is_shown), events.filter(is_shown)


def _shares(keys: pa.ChunkedArray, shares: int) -> np.ndarray:
    distinct, places = encoded(keys)
    hashes = pd.util.hash_array(distinct.to_numpy(zero_copy_only=False))
    return (hashes % shares).astype(np.int64)[places]
