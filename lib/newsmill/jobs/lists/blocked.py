"""The articles that the editors' rules keep out of the lists."""

from datetime import timedelta

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from newsmill.pipeline.frames import or_empty, with_missing
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.ranking.rules import REGION_FIELDS, RuleSettings
from newsmill.settings import Settings
from newsmill.warehouse.schemas import ARTICLE_COUNTS, ARTICLES, BLOCKED, LABEL_FIELDS


def _bars_any(settings: Settings) -> bool:
    rules = settings[RuleSettings]
    named = rules.blocked_ids or rules.blocked_labels or rules.languages or rules.regions
    return bool(named or rules.max_age_hours)


@job(BLOCKED, clock="until", when=_bars_any)
def blocked(
    articles: DataFrame | None,
    article_counts: DataFrame | None,
    duplicates: DataFrame | None,
    rules: RuleSettings,
    context: Context,
) -> DataFrame:
    """Find the articles that the editors' rules bar."""
    if articles is None and article_counts is None:
        raise NothingToDo("no articles and no dated clicks")
    seen = or_empty(context.spark, article_counts, ARTICLE_COUNTS)
    seen = seen.select("article_id", "first_seen_at")
    known = with_missing(seen, ARTICLES.schema) if articles is None else articles
    ids = rules.blocked_ids + _twins(duplicates, rules.blocked_ids)
    language = F.concat(F.lower("language"), F.lit("-"))
    spoken = F.exists(
        _array(rules.languages), lambda tag: language.startswith(F.concat(tag, F.lit("-")))
    )
    regions = _labels(REGION_FIELDS)
    is_abroad = (F.size(regions) > 0) & ~F.arrays_overlap(regions, _array(rules.regions))
    oldest = context.cutoff - timedelta(hours=rules.max_age_hours)
    barred = {
        "blocked_ids": F.col("article_id").isin(ids),
        "blocked_labels": F.arrays_overlap(_labels(LABEL_FIELDS), _array(rules.blocked_labels)),
        "languages": ~spoken,
        "regions": is_abroad,
        "max_age_hours": available_at() < F.lit(oldest),
    }
    in_force = [name for name in barred if getattr(rules, name)]
    rule = F.coalesce(*(F.when(barred[name], name) for name in in_force)).alias("rule")
    rows = known.join(seen, "article_id", "left").select("article_id", rule)
    rows = context.cache(rows.where(F.col("rule").isNotNull()))
    context.counters |= dict.fromkeys(in_force, 0) | dict(rows.groupBy("rule").count().collect())
    matched = known.join(rows, "article_id", "semi")
    ids_found = matched.select(F.col("article_id").alias("name"))
    labels_found = matched.select(F.explode(_labels(LABEL_FIELDS)).alias("name"))
    _note_idle("blocked_ids", rules.blocked_ids, ids_found, context)
    _note_idle("blocked_labels", [n.lower() for n in rules.blocked_labels], labels_found, context)
    return rows


def _note_idle(rule: str, names: list[str], found: DataFrame, context: Context) -> None:
    used = found.where(F.col("name").isin(names)).distinct().collect() if names else []
    if idle := sorted(set(names) - {row.name for row in used}):
        more = f" and {len(idle) - 3:,} more" if idle[3:] else ""
        listed = ", ".join(idle[:3])
        context.notes.append(f"In rules.{rule}, no article has {listed}{more}. Check the spelling.")


def available_at() -> Column:
    """Date rows of `articles` with `first_seen_at`: an undated one by the logs."""
    return F.greatest(F.coalesce("published_at", "first_seen_at"), "embargoed_until")


def _twins(duplicates: DataFrame | None, ids: list[str]) -> list[str]:
    if duplicates is None or not ids:
        return []
    groups = duplicates.where(F.col("article_id").isin(ids)).select("canonical_id")
    return [row.article_id for row in duplicates.join(groups, "canonical_id", "semi").collect()]


def _labels(fields: tuple[str, ...]) -> Column:
    return F.transform(F.flatten(F.array_compact(F.array(*fields))), lambda label: F.lower(label))


def _array(names: list[str]) -> Column:
    return F.array([F.lit(name.lower()) for name in names]).cast("array<string>")
