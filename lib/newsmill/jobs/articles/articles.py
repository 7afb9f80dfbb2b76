"""From every stored version of an article to the one that holds."""

from dataclasses import asdict
from datetime import datetime
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from newsmill.inputs.fields.finishing import OTHER_SCHEME
from newsmill.pipeline.frames import map_batches
from newsmill.pipeline.job import Context, job
from newsmill.pipeline.visibility import may_restrict
from newsmill.warehouse.decisions import rules
from newsmill.warehouse.decisions.rules import (
    CANCELED,
    EDITOR,
    TEXT_FIELDS,
    TIMES,
    USABLE,
    Statement,
)
from newsmill.warehouse.schemas import ARTICLES, LABEL_FIELDS, RESTRICTIONS

GIVEN = ("input_number", "input_order")
RANKS = ("version_rank", "time_rank", *GIVEN)
STATED = ("status", *TIMES, "version", "updated_at", "update_implied", "received_at", "source")


@job(ARTICLES, RESTRICTIONS, clock="until", per_article=True, sees_later_rows=True)
def articles(article_versions: DataFrame, context: Context) -> tuple[DataFrame, DataFrame]:
    """Pick each article's highest version, and apply every takedown, whatever its date."""
    is_counted = F.col("updated_at").isNull() | (F.col("updated_at") < F.lit(context.cutoff))
    restrictions = context.cache(_restrictions(article_versions, context.cutoff))
    versions = article_versions.where(is_counted & ~F.col("source").eqNullSafe(EDITOR))
    stated = restrictions.select("article_id", F.struct("status", *TIMES).alias("stated"))
    rows = _highest(versions).join(stated, "article_id", "left")
    rows = rows.withColumns(
        {
            "status": F.coalesce("stated.status", F.lit(USABLE)),
            "published_at": F.coalesce("stated.published_at", "published_at"),
            "embargoed_until": F.col("stated.embargoed_until"),
            "expires_at": F.col("stated.expires_at"),
            **{name: _web_address(name) for name in ("url", "image_url")},
        }
    )
    is_kept = F.col("status") != CANCELED
    blanked = {
        "notes": F.when(is_kept, F.col("notes")).otherwise(F.array().cast("array<string>")),
        **{name: F.when(is_kept, F.col(name)) for name in TEXT_FIELDS},
    }
    return rows.withColumns(blanked), restrictions


def _web_address(name: str) -> Column:
    """Versions that are already stored may have a link with any scheme."""
    address = F.regexp_replace(name, r"[\x00-\x20]", "")
    return F.when(~address.rlike(f"(?i)^{OTHER_SCHEME.pattern}"), F.col(name))


def _has_text() -> Column:
    return F.coalesce(*TEXT_FIELDS).isNotNull()


def _is_described() -> Column:
    fields = (
        F.size(name) > 0 if name in LABEL_FIELDS else F.col(name).isNotNull()
        for name in rules.DESCRIBING_FIELDS
    )
    return F.greatest(_has_text(), *fields)


def _restrictions(versions: DataFrame, cutoff: datetime) -> DataFrame:
    """Apply the rules to the few articles that some version restricts."""
    restricted = versions.where(may_restrict()).select("article_id")
    texts = (F.coalesce(name, F.lit("")) for name in TEXT_FIELDS)
    version = F.struct(
        *STATED,
        *GIVEN,
        F.when(_has_text(), F.xxhash64(*texts)).alias("text"),
        _is_described().alias("is_described"),
    )
    by_article = versions.join(restricted, "article_id", "left_semi").groupBy("article_id")
    histories = by_article.agg(F.collect_list(version).alias("versions"))
    return map_batches(histories, partial(_standings, cutoff), RESTRICTIONS.schema)


def _standings(cutoff: datetime, batch: pa.RecordBatch) -> dict[str, list]:
    rows = []
    for article in batch.to_pylist():
        statements = []
        for version in article["versions"]:
            statement = Statement.with_text(version, version["text"], version["is_described"])
            statements.append(statement.as_of(cutoff))
        standing = rules.standing(filter(None, statements))
        rows.append({"article_id": article["article_id"], **asdict(standing)})
    return {name: [row[name] for row in rows] for name in RESTRICTIONS.schema.names}


def _highest(versions: DataFrame) -> DataFrame:
    """Give each article's highest version. An id of which only a status came is no article."""
    article = Window.partitionBy("article_id")

    def highest(name: str) -> Column:
        """Give a field of the highest version. One without text decides only what it states."""
        states = _has_text() | F.col(name).isNotNull()
        ranked = F.when(states, F.struct(*RANKS, F.col(name).alias("says")))
        return F.max(ranked).over(article)["says"]

    fullest_first = [_has_text().desc(), _is_described().desc()]
    order = article.orderBy(*fullest_first, *(F.desc_nulls_last(name) for name in RANKS))
    dates = F.min("published_at"), F.min(F.when(_is_described(), F.col("updated_at")))
    across_versions = {
        "place": F.when(_is_described(), F.row_number().over(order)),
        **{name: highest(name) for name in ("version", "updated_at", "source")},
        "published_at": F.coalesce(*(date.over(article) for date in dates)),
    }
    return _ranked(versions).withColumns(across_versions).where(F.col("place") == 1)


def _ranked(versions: DataFrame) -> DataFrame:
    """Add a number and a time by which all versions can be ordered, whatever they lack.

    An edit without a number takes the highest of those made before it, whenever they arrived. A row
    with no time of its own ties with the highest given before it, so that the later input wins.
    """
    story = Window.partitionBy("article_id")
    given_before = story.orderBy(*GIVEN).rowsBetween(Window.unboundedPreceding, Window.currentRow)
    made_before = story.orderBy("updated_at").rangeBetween(
        Window.unboundedPreceding, Window.currentRow
    )
    time = F.col("updated_at")
    is_edit = time.isNotNull() & ~F.col("update_implied").eqNullSafe(True)
    number = F.when(is_edit, F.max("version").over(made_before)).otherwise(
        F.max("version").over(given_before)
    )
    # A story's first copy may arrive after an edit, and must not undo it. A takedown must.
    outranks_edits = time.isNull() | F.col("status").eqNullSafe("withheld")
    time_rank = (
        F.when(is_edit, time)
        .when(outranks_edits, F.max(time).over(given_before))
        .otherwise(F.max(F.when(~is_edit, time)).over(given_before))
    )
    return versions.withColumns(
        {"version_rank": F.coalesce("version", number), "time_rank": time_rank}
    )
