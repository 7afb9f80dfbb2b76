"""Cutting a table of counts down to the few that each owner needs."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F


def strongest(weights: DataFrame, limit: int) -> DataFrame:
    """Sum (owner, member, weight) rows into one row of (owner, members, weights, total).

    Only the `limit` heaviest members are listed, but the total covers all. A hot owner's rows are
    summed before they are shuffled, so it costs no more than there are articles.
    """
    summed = weights.groupBy("owner", "member").agg(F.sum("weight").alias("weight"))
    # As a float, the weight no longer shows the order of its sum, so ties fall the same way.
    heaviest_first = Window.partitionBy("owner").orderBy(
        F.col("weight").cast("float").desc(), "member"
    )
    ranked = summed.withColumn("place", F.row_number().over(heaviest_first))
    kept = F.when(F.col("place") <= limit, F.struct("place", "member", "weight"))
    owners = ranked.groupBy("owner").agg(
        F.sort_array(F.collect_list(kept)).alias("top"), F.sum("weight").alias("total")
    )
    return owners.select(
        "owner", F.col("top.member").alias("members"), F.col("top.weight").alias("weights"), "total"
    )
