"""What a commit adds to `reader_statements`.

A row that has no time of its own counts as of its file's, and only where it differs from what files
last said. So a nightly dump adds only its changes, and never undoes a `PUT` by repeating itself.
"""

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from newsmill.inputs.ingest import replacing
from newsmill.inputs.ingest.commit import Change
from newsmill.inputs.ingest.ledger import Argument
from newsmill.inputs.ingest.parse import STAGED_STATEMENTS
from newsmill.inputs.ingest.pending import Pending
from newsmill.pipeline.frames import map_batches
from newsmill.warehouse.markers import Markers
from newsmill.warehouse.schemas import ORIGIN, READER_STATEMENTS, traced

_KEY = ["user_id", "field"]


def change(
    staged: DataFrame, stored: DataFrame | None, pending: Pending, markers: Markers
) -> Change:
    now, time = F.lit(pending.received_at), F.col("stated_at")
    # A date in the future would beat every later statement.
    is_credible = F.col("is_posted") | (time <= now)
    given = _not_forgotten(staged.withColumn("stated_at", F.when(is_credible, time)), markers)
    given = given.withColumn("modified", F.least("modified", now))
    columns = traced(READER_STATEMENTS).schema.names
    stored = given.select(columns).limit(0) if stored is None else stored
    # Rows of one time count in the order in which they were given.
    dated = _last(given.where(time.isNotNull()), [*_KEY, "stated_at"], "input_order")
    dated = dated.join(stored, [*_KEY, "values", "stated_at"], "left_anti")
    added = dated.select(columns).union(
        _changed(given.where(time.isNull()), stored).select(columns)
    )
    arguments = [argument for argument in pending.arguments if argument.kind == "readers"]
    most = pending.settings.max_lost_share
    withdrawn = [_withdrawn(argument, given, stored, most) for argument in arguments]
    # A row may change and keep its `updated_at`, which is often only a day.
    corrected = stored.where(~F.col("is_posted")).join(
        dated.where(~F.col("is_posted")), [*_KEY, "stated_at"], "left_semi"
    )
    return Change(added, [*withdrawn, corrected])


def _withdrawn(
    argument: Argument, given: DataFrame, stored: DataFrame, most: float
) -> DataFrame | None:
    """Return what a reread input, or a table that has lost rows, no longer gives."""
    if not (argument.replacement and argument.replacement.during):
        return None
    own = stored.where(replacing.has_origin(argument.replacement.origins))
    if argument.replacement.is_reread:
        return own.join(given, [*_KEY, "values"], "left_anti")
    lost = own.join(given, _KEY, "left_anti")
    replacing.check_losses(argument, lost, stored, most)
    return lost


def _changed(undated: DataFrame, stored: DataFrame) -> DataFrame:
    # Files that were copied together differ in their times by chance.
    order = F.struct(F.date_trunc("minute", "modified").alias("minute"), "input_order")
    newest = _last(undated.withColumn("order", order), _KEY, "order")
    earlier = _last(stored.where(~F.col("is_posted")), _KEY, "stated_at", "values")
    compared = newest.join(earlier.select(*_KEY, F.col("values").alias("earlier")), _KEY, "left")
    is_new = F.coalesce(F.col("values") != F.col("earlier"), F.size("values") > 0)
    return compared.where(is_new).withColumn("stated_at", F.col("modified"))


def _last(rows: DataFrame, key: list[str], *order: str) -> DataFrame:
    place = F.row_number().over(Window.partitionBy(key).orderBy(*map(F.desc, (*order, ORIGIN))))
    return rows.withColumn("place", place).where("place = 1").drop("place")


def _not_forgotten(given: DataFrame, markers: Markers) -> DataFrame:
    def kept(batch: pa.RecordBatch) -> pa.Table:
        rows = pa.table(batch)
        return rows.filter(~markers.kept_out(rows["user_id"], rows["stated_at"]))

    return map_batches(given, kept, traced(STAGED_STATEMENTS).schema) if markers else given
