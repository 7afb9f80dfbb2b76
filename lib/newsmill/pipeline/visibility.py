"""The rules, for Spark jobs."""

from datetime import datetime
from math import inf

from pyspark.sql import Column
from pyspark.sql import functions as F

from newsmill.warehouse.decisions import rules


def is_public(now: datetime) -> Column:
    """Hold for the rows of `articles` or `restrictions` that anyone may see."""

    def seconds(name: str, missing: float) -> Column:
        return F.coalesce(F.col(name).cast("double"), F.lit(missing))

    column: Column = rules.is_public(
        F.col("status"),
        seconds("published_at", -inf),
        seconds("embargoed_until", -inf),
        seconds("expires_at", inf),
        F.lit(now).cast("double"),
    )
    return column


def may_restrict() -> Column:
    """Hold for the versions that take an article down, or give it a time to begin or to end."""
    is_scheduled = F.col("published_at") > F.least("updated_at", "received_at")
    is_down = F.col("status").isin(rules.WITHHELD, rules.CANCELED)
    is_limited = F.col("embargoed_until").isNotNull() | F.col("expires_at").isNotNull()
    return (is_down | is_limited | is_scheduled).eqNullSafe(True)
