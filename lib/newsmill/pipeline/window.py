"""The latest part of the articles and of the log. Training reads no more, which bounds its cost."""

from datetime import datetime, timedelta
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from newsmill.pipeline.frames import collect
from newsmill.settings import Section


class WindowSettings(Section):
    """How far back training reads. Undated articles and clicks always take part."""

    section: ClassVar[str] = "training_window"

    articles: int = Field(250_000, ge=1)
    """The vocabulary, the triplets and the autoencoder learn from this many of the newest."""
    required: tuple[Literal["body", "categories", "subjects", "media_topics", "keywords"], ...] = ()
    """They leave out an article in which one of these fields is empty."""
    days: float = Field(30, gt=0, le=36_500)
    """The user model, PLSI and the MinHash clusters learn from this many days of the log."""
    clicks: int = Field(1_000_000, ge=0)
    """On a quiet site they go further back, until they have this many clicks."""


def newest_articles(articles: DataFrame, settings: WindowSettings) -> DataFrame:
    for field in settings.required:
        articles = articles.where(F.concat_ws("", field).rlike(r"\S"))
    start = _start(articles, "published_at", settings.articles, days=0)
    return articles.where(since("published_at", start))


def latest_clicks(log: DataFrame, time: str, settings: WindowSettings) -> DataFrame:
    return log.where(since(time, log_start(log, time, settings)))


def log_start(log: DataFrame, time: str, settings: WindowSettings) -> datetime | None:
    """Give the hour at which a log's window opens, or None if it holds the whole log."""
    return _start(log, time, settings.clicks, settings.days)


def since(time: str, start: datetime | None) -> Column:
    return F.lit(True) if start is None else F.col(time).isNull() | (F.col(time) >= F.lit(start))


def _start(rows: DataFrame, time: str, least: int, days: float) -> datetime | None:
    """Go back from the last row by whole hours, until both the days and the rows are reached."""
    dated = rows.where(F.col(time).isNotNull())
    hourly = collect(dated.groupBy(F.date_trunc("hour", time).alias("hour")).count())
    hourly = hourly.sort_by([("hour", "descending")])
    hours = hourly["hour"].to_pylist()
    for_rows = np.searchsorted(hourly["count"].to_numpy().cumsum(), least) + 1
    for_days = sum(hours[0] - hour < timedelta(days=days) for hour in hours)
    taken = max(for_rows, for_days)
    return hours[taken - 1] if taken < len(hours) else None
