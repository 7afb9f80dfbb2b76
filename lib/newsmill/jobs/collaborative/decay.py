"""Time decay, as Spark columns."""

from datetime import datetime, timedelta

from pyspark.sql import Column
from pyspark.sql import functions as F

from newsmill.models.inference.decay import HORIZON


def decayed(time: Column, now: datetime, half_life_hours: float) -> Column:
    """Give what a click at `time` still weighs."""
    age_hours = (F.unix_micros(F.lit(now)) - F.unix_micros(time)) / 3.6e9
    return F.pow(F.lit(0.5), age_hours / half_life_hours)


def horizon(now: datetime, half_life_hours: float) -> datetime:
    return now - timedelta(hours=HORIZON * half_life_hours)
