"""Deduplicates impressions that were sent more than once.

Two are the same if their reader, id and list are equal. Their times may differ, since the server
stamps an undated one on arrival. The first time is kept, and so are the clicks of all copies,
and what any of them quotes.
"""

from dataclasses import dataclass
from datetime import timedelta

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from newsmill.warehouse.schemas import CLICKS, IMPRESSIONS, ORIGIN, QUOTED

# How far from a new impression's time to search for stored copies.
REACH = timedelta(days=1)
_VISIT = ["user_id", "impression_id"]
_ENTRY = ["article_id", "position"]
_COLUMNS = [*IMPRESSIONS.schema.names, ORIGIN]


def once_each(given: DataFrame) -> DataFrame:
    """Merge the rows that differ at most in `clicked` and in what they quote."""
    said = (F.max(name).alias(name) for name in ("clicked", *QUOTED.names))
    return given.groupBy(*_VISIT, "shown_at", *_ENTRY).agg(*said, F.min(ORIGIN).alias(ORIGIN))


def sendings(given: DataFrame, stored: DataFrame) -> DataFrame:
    """Return the rows of the impressions that may be repeats, with their `first_at` and `label`."""
    stored = stored.join(given.select(_VISIT), _VISIT, "left_semi")
    rows = given.withColumn("is_stored", F.lit(False)).unionByName(
        stored.withColumn("is_stored", F.lit(True))
    )
    time, is_stored = F.col("shown_at"), F.col("is_stored")
    may_repeat = ~F.min(is_stored) & (F.max(is_stored) | (F.min(time) < F.max(time)))
    visits = rows.groupBy(_VISIT).agg(may_repeat.alias("may_repeat")).where("may_repeat")
    one_sending = Window.partitionBy(*_VISIT, "shown_at")
    whole_list = F.array_sort(F.collect_set(F.struct(*_ENTRY)).over(one_sending))
    listed = (
        rows.join(visits, _VISIT, "left_semi")
        .repartition(*_VISIT)
        .withColumn("list", F.xxhash64(whole_list))
    )
    same_list = Window.partitionBy(*_VISIT, "list")
    same_entry = Window.partitionBy(*_VISIT, "list", *_ENTRY)
    # A stored row without `clicked` is labelled later from the clicks, so it need not be rewritten.
    is_open = is_stored & F.col("clicked").isNull() & F.col("position").isNotNull()
    label = F.max("clicked").over(same_entry)
    first = F.min(F.struct(~is_stored, time, ORIGIN)).over(same_list)
    return listed.select(
        *_COLUMNS,
        "is_stored",
        first["shown_at"].alias("first_at"),
        first[ORIGIN].alias("first_origin"),
        F.when(~F.max(is_open).over(same_entry), label).alias("label"),
        *(F.max(name).over(same_entry).alias(f"merged_{name}") for name in QUOTED.names),
    )


@dataclass(frozen=True)
class Resent:
    """The changes that follow from the repeated impressions that `sendings` found."""

    rows: DataFrame

    def added(self, given: DataFrame) -> DataFrame:
        """Return the impressions to store."""
        others = given.join(self.rows, _VISIT, "left_anti")
        return others.unionByName(self._merged().subtract(self._stored()))

    def outdated(self) -> DataFrame:
        """Return the stored rows that a repeat corrects, such as by adding a click."""
        return self._stored().subtract(self._merged())

    def redated(self, clicks: DataFrame) -> DataFrame:
        """Move the clicks that came with a repeat to the time of the first sending."""
        is_late = ~F.col("is_stored") & F.col("clicked") & (F.col("shown_at") != F.col("first_at"))
        late = self.rows.where(is_late)

        def dated(time: str) -> DataFrame:
            clicked_at = F.col(time).alias("clicked_at")
            return late.select("user_id", "article_id", clicked_at, *QUOTED.names, ORIGIN)

        others = clicks.join(dated("shown_at"), CLICKS.schema.names[:3], "left_anti")
        return others.unionByName(dated("first_at"), allowMissingColumns=True)

    def _stored(self) -> DataFrame:
        return self.rows.where("is_stored").select(_COLUMNS)

    def _merged(self) -> DataFrame:
        merged = {
            "shown_at": F.col("first_at"),
            "clicked": F.col("label"),
            ORIGIN: F.col("first_origin"),
            **{name: F.col(f"merged_{name}") for name in QUOTED.names},
        }
        return self.rows.withColumns(merged).select(_COLUMNS)
