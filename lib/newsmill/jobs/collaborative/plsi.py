"""PLSI: latent classes of readers and stories, fitted by sharded EM (Das et al. 2007)."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from newsmill.jobs.collaborative.plsi_grid import Grid
from newsmill.jobs.reader_logs import interests
from newsmill.models.inference.plsi import anchors
from newsmill.pipeline.exchange import Inbox, Message, exchange, in_shares
from newsmill.pipeline.frames import map_batches
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.pipeline.warm_start import (
    FROM_RELEASE,
    IN_A_ROW,
    WarmStartSettings,
    predecessor,
    warm_counters,
)
from newsmill.pipeline.window import WindowSettings, latest_clicks
from newsmill.settings import Section
from newsmill.warehouse.columns import from_matrix
from newsmill.warehouse.schemas import LONG, STORY_CLASSES, VECTOR, Arrays, columns

# Reads times classes that one row of the grid is given, which bounds a task's memory.
ROW_SIZE = 128_000_000

# About this many reads come to the driver, which chooses the anchors from them.
SAMPLE = 500_000

# Holds the last finished round, from which a retry goes on.
ROUND = "round.npz"


class PlsiSettings(Section):
    """Latent classes of readers and articles."""

    section: ClassVar[str] = "plsi"

    classes: int = Field(64, ge=1, le=10_000)
    """The number of classes."""
    iterations: int = Field(15, ge=1, le=10_000)
    """Rounds of EM."""
    start: Literal["anchors", "random"] = "anchors"
    """Each class starts as the readers of one much-read article, or at random."""
    max_reads: int = Field(1000, ge=1)
    """A reader's latest reads that take part, so that a crawler can't claim a class."""
    reader_shards: int = Field(0, ge=0, le=10_000)
    """Rows of the grid. 0 takes one for each core, and more for a large log."""
    story_shards: int = Field(1, ge=1, le=1000)
    """Columns of the grid. Raise it when articles times classes strain a task's memory."""


@job(STORY_CLASSES, clock="fit_until", trains=True)
def plsi(
    reads: DataFrame,
    settings: PlsiSettings,
    window: WindowSettings,
    warm: WarmStartSettings,
    context: Context,
) -> DataFrame:
    """Fit PLSI's classes by EM, sharded over a grid of readers and stories."""
    spark, reads = context.spark, latest_clicks(interests(reads), "read_at", window)
    clicks = reads.select(
        "recency",
        F.xxhash64("user_id", F.lit(context.seed)).alias("reader"),
        _story(context),
    )
    count = clicks.count()
    if not count:
        raise NothingToDo("no clicks before the holdout")
    enough = max(
        spark.sparkContext.defaultParallelism, math.ceil(count * settings.classes / ROW_SIZE)
    )
    rows = settings.reader_shards or enough
    grid = Grid(context.staging / f"{rows}-rows", rows, settings.story_shards, settings.classes)

    if grid.folder.exists(ROUND):
        state = grid.folder.read_arrays(ROUND)
        context.counters["resumed after round"] = len(state["likelihoods"])
    else:
        state = _start(clicks, count, grid, settings, warm, context)
    examples, blocks = int(state["examples"]), grid.unfinished_blocks()
    started = {name: int(state[name]) for name in (FROM_RELEASE, IN_A_ROW) if name in state}
    rounds = warm.shortened(settings.iterations) if started else settings.iterations
    for step in range(len(state["likelihoods"]), rounds):
        context.step = step, rounds, f"iteration {step + 1} of {rounds}"
        sums = context.map(partial(grid.expect, step, totals=state["totals"]), grid.cells())
        maximise = partial(grid.maximise, step)
        # For a lone block, starting a task would take longer than the sum.
        totals = context.map(maximise, blocks) if len(blocks) > 1 else [maximise(blocks[0])]
        state["totals"] = np.sum(totals, axis=0)
        state["likelihoods"] = np.append(state["likelihoods"], sum(sums) / examples)
        grid.folder.write_arrays(ROUND, state)
        grid.forget(step)
    context.counters |= {
        "examples": examples,
        "log_likelihood": state["likelihoods"].tolist(),
        **started,
    }

    ids = reads.select("article_id").distinct().select("article_id", _story(context))
    return ids.join(_stories(spark, grid, rounds, state["totals"]), "story", "inner")


def _start(
    clicks: DataFrame,
    count: int,
    grid: Grid,
    settings: PlsiSettings,
    warm: WarmStartSettings,
    context: Context,
) -> Arrays:
    """Fill the grid. Give the state before the first round, with a warm start's counters."""
    examples = _deal(clicks, grid, settings.max_reads, context)
    started: Arrays = {}
    if earlier := predecessor(examples, warm, context):
        stories = earlier.table(STORY_CLASSES).select(_story(context), "classes")
        # After a long pause, most reads are of stories that the old classes say nothing about.
        if 2 * clicks.join(stories, "story", "left_semi").count() >= count:
            _inherit(stories, grid)
            started = {name: np.array(n) for name, n in warm_counters(earlier).items()}
    chosen = None
    if settings.start == "anchors" and not started:
        samples = context.map(partial(grid.sample, math.ceil(examples / SAMPLE)), grid.cells())
        readers, read = np.hstack(samples)
        chosen = anchors(readers, read, grid.classes)
    start_block = partial(grid.start_block, warm=bool(started), anchors=chosen)
    totals = np.sum(context.map(start_block, grid.blocks()), 0)
    context.map(grid.index_cell, grid.cells())
    return {**started, "examples": np.array(examples), "totals": totals, "likelihoods": np.empty(0)}


def _story(context: Context) -> Column:
    return F.xxhash64(F.lit(context.seed), "article_id").alias("story")


def _deal(clicks: DataFrame, grid: Grid, most: int, context: Context) -> int:
    """Put each reader's latest clicks into their cells of the grid, and count them."""

    def send(clicks: pa.Table) -> Iterator[Message]:
        return in_shares("clicks", clicks, clicks["reader"].to_numpy() % grid.rows)

    def put(inbox: Inbox) -> int:
        own = pa.concat_tables(inbox.tables())
        readers, stories, recencies = (column.to_numpy() for column in own.columns)
        kept = _is_latest(readers, recencies, most)
        grid.put_clicks(inbox.share, readers[kept], stories[kept])
        return int(kept.sum())

    folder = context.staging / "dealt"
    inboxes = exchange(clicks.select("reader", "story", "recency"), send, folder)
    count = sum(context.map(put, inboxes))
    folder.remove()
    return count


def _is_latest(readers: np.ndarray, recencies: np.ndarray, most: int) -> np.ndarray:
    """Mark each reader's latest clicks. `recency` also counts those that the job isn't given."""
    is_heavy = pd.Index(readers).isin(readers[recencies > most])
    places = pd.Series(recencies[is_heavy]).groupby(readers[is_heavy]).rank(method="first")
    is_latest = ~is_heavy
    is_latest[is_heavy] = places.to_numpy() <= most
    return is_latest


def _inherit(stories: DataFrame, grid: Grid) -> None:
    """Give each column of the grid its stories' earlier classes."""

    def put(column: tuple, own: pd.DataFrame) -> pd.DataFrame:
        grid.put_earlier(column[0], own["story"].to_numpy(), np.stack(own["classes"]))
        return pd.DataFrame({"stories": [len(own)]})

    placed = stories.withColumn("column", F.pmod("story", F.lit(grid.columns)))
    placed.groupBy("column").applyInPandas(put, "stories long").collect()


def _stories(spark: SparkSession, grid: Grid, step: int, totals: np.ndarray) -> DataFrame:
    def load(batch: pa.RecordBatch) -> dict[str, Any]:
        column = batch["id"][0].as_py()
        classes = from_matrix(grid.stories(step, column, totals))
        return {"story": grid.members(("stories", column)), "classes": classes}

    one_column_each = spark.range(0, grid.columns, 1, grid.columns)
    return map_batches(one_column_each, load, columns(story=LONG, classes=VECTOR))
