"""Where the log is cut: models learn before the holdout, the blend in it, and its end judges."""

from datetime import datetime, timedelta
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.jobs.reader_logs import interests
from newsmill.pipeline.frames import collect
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.settings import Section
from newsmill.warehouse.schemas import HOLDOUT

LEAST_READS = 1000


class HoldoutSettings(Section):
    """The end of the log, which models don't see. The blend learns from it, and is judged on it."""

    section: ClassVar[str] = "holdout"

    hours: float = Field(120, ge=0, le=24 * 3650)
    """Its usual length. 0 holds nothing out, so nothing is evaluated and the weights are fixed."""
    reads: int = Field(50_000, ge=0)
    """On a quiet site it grows until it has this many reads."""
    max_share: float = Field(0.5, gt=0, lt=1)
    """It never takes a greater share of the dated reads than this."""
    max_events: int = Field(2_000_000, ge=LEAST_READS)
    """Nor much more than this many reads and shown articles, which a replay holds in memory."""
    test_share: float = Field(0.15, gt=0, lt=1)
    """Its last part, which the blend doesn't see either."""


@job(HOLDOUT, clock="until", trains=True)
def holdout(
    reads: DataFrame, impressions: DataFrame | None, settings: HoldoutSettings, context: Context
) -> pa.Table:
    """Choose the part of the log that the blend learns from, and the part that judges it."""
    if not settings.hours:
        raise NothingToDo("holdout.hours is 0")
    minutes, counts = _by_minute(interests(reads), "read_at")
    if counts.sum() < LEAST_READS:
        raise NothingToDo(f"fewer than {LEAST_READS:,} dated reads")
    wanted = counts[minutes > minutes[-1] - timedelta(hours=settings.hours)].sum()
    held = min(max(wanted, settings.reads), counts.sum() * settings.max_share)
    shown_per_read = impressions.count() / counts.sum() if impressions is not None else 0
    held = min(held, settings.max_events / (1 + shown_per_read))
    fit_until = _start_of_last(minutes, counts, held)
    test_from = _start_of_last(minutes, counts, held * settings.test_share)
    if impressions is not None:
        # Impressions may begin long after the clicks, and most of them are needed for learning.
        minutes, counts = _by_minute(impressions.where("clicked"), "shown_at")
        if shown := counts[minutes >= fit_until].sum():
            test_from = max(test_from, _start_of_last(minutes, counts, shown * settings.test_share))
    if not fit_until < test_from:
        raise NothingToDo("the reads are too close together in time")
    context.counters |= {"from": f"{fit_until:%F %R}", "test from": f"{test_from:%F %R}"}
    return pa.table({"fit_until": [fit_until], "test_from": [test_from]})


def _by_minute(log: DataFrame, time: str) -> tuple[np.ndarray, np.ndarray]:
    dated = log.where(F.col(time).isNotNull())
    rows = collect(dated.groupBy(F.date_trunc("minute", time).alias("minute")).count())
    rows = rows.sort_by("minute")
    return np.array(rows["minute"].to_pylist(), object), rows["count"].to_numpy()


def _start_of_last(minutes: np.ndarray, counts: np.ndarray, events: float) -> datetime:
    """Give the first minute from which on there are at most so many events, or else the last."""
    from_here_on = counts[::-1].cumsum()[::-1]
    return minutes[min(int(np.count_nonzero(from_here_on > events)), len(minutes) - 1)]
