"""From every stored version of an article to the one that holds."""

from collections import defaultdict
from dataclasses import asdict
from datetime import datetime
from functools import partial
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from newsmill.inputs.fields.finishing import OTHER_SCHEME
from newsmill.jobs.articles.senders import counted_versions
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
from newsmill.warehouse.decisions.senders import HAS_SENDER
from newsmill.warehouse.decisions.versions import (
    GIVEN,
    VERSION_FACTS,
    VersionFacts,
    attributes,
    holding,
    ranking,
)
from newsmill.warehouse.hosts import UP_TO_HOST
from newsmill.warehouse.schemas import (
    ARTICLE_VERSIONS,
    ARTICLES,
    LABEL_FIELDS,
    LONG,
    RESTRICTIONS,
    TEXTS,
)

# A higher version without a text changes these too, if it states them.
LATEST = ("version", "updated_at", "source")
# These may come from other versions than the one that holds.
COMBINED = ("published_at", "attributes", *LATEST)
CHOICES = pa.schema(map(ARTICLE_VERSIONS.schema.field, ("article_id", *GIVEN, *COMBINED)))
# A join that does not sort the bodies.
UNSORTED = "shuffle_hash"
STATED = ("status", *TIMES, "version", "updated_at", "update_implied", "received_at", "source")


@job(ARTICLES, RESTRICTIONS, VERSION_FACTS, clock="until", per_article=True, sees_later_rows=True)
def articles(
    article_versions: DataFrame, context: Context
) -> tuple[DataFrame, DataFrame, DataFrame]:
    """Pick each article's highest version, and apply every takedown, whatever its date."""
    article_versions = counted_versions(article_versions, _has_text(), context)
    is_counted = F.col("updated_at").isNull() | (F.col("updated_at") < F.lit(context.cutoff))
    restrictions = context.cache(_restrictions(article_versions, context.cutoff))
    versions = article_versions.where(is_counted & ~F.col("source").eqNullSafe(EDITOR))
    versions = versions.withColumns({"has_text": _has_text(), "is_described": _is_described()})
    facts = versions.select(*VERSION_FACTS.schema.names, "published_at")
    facts = context.cache(facts.withColumn("url", F.regexp_extract("url", UP_TO_HOST, 0)))
    stated = restrictions.select("article_id", F.struct("status", *TIMES).alias("stated"))
    rows = _holding(versions, _choices(facts)).join(stated.hint(UNSORTED), "article_id", "left")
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
    empty = F.array().cast("array<string>")
    valued = F.filter("attributes", lambda entry: ~entry.rlike(r"^[^:]*:\z"))
    blanked = {
        "notes": F.when(is_kept, F.col("notes")).otherwise(empty),
        "attributes": F.coalesce(F.when(is_kept, valued), empty),
        **{name: F.when(is_kept, F.col(name)) for name in TEXT_FIELDS},
    }
    sender = F.when(F.col("source").rlike(HAS_SENDER), F.col("source"))
    return rows.withColumns(blanked), restrictions, facts.withColumn("source", sender)


def _web_address(name: str) -> Column:
    """Keep only web links. An earlier newsmill stored links with any scheme."""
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


def _holding(versions: DataFrame, choices: DataFrame) -> DataFrame:
    """Give each article's version that holds. An id of which only a status came is no article."""
    choices = choices.select("article_id", F.struct(*CHOICES.names[1:]).alias("choice"))
    choice, is_alone = F.col("choice"), F.col("choice").isNull()
    number, order = (F.col(name) == choice[name] for name in GIVEN)
    rows = versions.join(choices.hint(UNSORTED), "article_id", "left")
    rows = rows.where(F.when(is_alone, F.col("is_described")).otherwise(number & order))
    rows = rows.withColumn("published_at", F.coalesce("published_at", "updated_at"))
    return rows.withColumns({f: F.when(is_alone, F.col(f)).otherwise(choice[f]) for f in COMBINED})


def _choices(facts: DataFrame) -> DataFrame:
    """Choose for the articles with several versions. The rest need no call to Python."""
    counted = facts.withColumn("count", F.count("*").over(Window.partitionBy("article_id")))
    version = F.struct(*GIVEN, *VersionFacts._fields, "source")
    dates = F.min("published_at"), F.min(F.when(F.col("is_described"), F.col("updated_at")))
    by_article = counted.where(F.col("count") > 1).groupBy("article_id")
    histories = by_article.agg(
        F.sort_array(F.collect_list(version)).alias("versions"),
        F.coalesce(*dates).alias("published_at"),
    )
    return map_batches(histories, _choose, CHOICES)


def _choose(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    """Give the place in the inputs of each article's version that holds, and its `LATEST`."""
    rows = pa.RecordBatch.from_struct_array(batch["versions"].flatten())
    facts = list(map(VersionFacts, *(rows[name].to_pylist() for name in VersionFacts._fields)))
    states = {name: pc.or_(rows["has_text"], rows[name].is_valid()).to_pylist() for name in LATEST}
    taken_from: dict[str, list[int | None]] = defaultdict(list)
    merged = []
    ends = accumulate(batch["versions"].value_lengths().to_pylist(), initial=0)
    for start, end in pairwise(ends):
        chosen = holding(facts[start:end])
        merged.append(attributes(facts[start:end]))
        for name in GIVEN:
            taken_from[name].append(None if chosen is None else start + chosen)
        ranked = [start + position for position in ranking(facts[start:end])]
        for name in LATEST:
            taken_from[name].append(next((row for row in ranked if states[name][row]), None))
    chosen_fields = {
        name: rows[name].take(pa.array(taken_from[name], LONG)) for name in (*GIVEN, *LATEST)
    }
    chosen_fields["attributes"] = pa.array(merged, TEXTS)
    return {name: batch[name] for name in ("article_id", "published_at")} | chosen_fields
