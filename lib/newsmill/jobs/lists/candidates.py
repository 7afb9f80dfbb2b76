"""The articles that may be listed, and those that the lists need to know about."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.errors import InputError
from newsmill.inputs.settings import InputSettings
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.plurals import counted
from newsmill.ranking.articles import LISTING_READS, Articles
from newsmill.ranking.candidates import CandidateSettings, Chooser, Moment
from newsmill.ranking.readers import HistorySettings
from newsmill.ranking.rules import RuleSettings
from newsmill.ranking.state import state
from newsmill.ranking.state.article_counts import ArticleCounts
from newsmill.ranking.state.histories import HOUR, NEVER, READ_COLUMNS, UNDATED, Histories, to_times
from newsmill.ranking.state.numbering import Numbering
from newsmill.ranking.state.state import State
from newsmill.settings import Settings
from newsmill.warehouse.forgotten import microseconds
from newsmill.warehouse.readers.histories import HistoryFile, active_files
from newsmill.warehouse.schemas import (
    ARTICLE_COUNTS,
    ARTICLES,
    BLOCKED,
    HISTORIES,
    INTEGER,
    REAL,
    TEXT,
    TIME,
    VECTOR,
    Table,
    columns,
)
from newsmill.warehouse.steering.labels import ArticleLabels, UnknownField
from newsmill.warehouse.steering.placements import PlacementSettings
from newsmill.warehouse.view import View

# `place` counts from the most read.
CANDIDATES = Table("candidates", columns(article_id=TEXT, place=INTEGER, available_at=TIME))
# The articles whose texts and vectors the lists need: the candidates, and active readers' reads.
SNAPSHOT = Table("snapshot", columns(article_id=TEXT))
# One row of totals over all articles, by half-life.
SITE = Table(
    "site",
    columns(counted_at=TIME, last_read_at=TIME, fresh_hours=REAL, clicks=VECTOR, views=VECTOR),
)


@job(
    CANDIDATES,
    SNAPSHOT,
    SITE,
    clock="until",
    reads=(*LISTING_READS, ARTICLE_COUNTS.name, HISTORIES.name),
    sections=(CandidateSettings, RuleSettings, PlacementSettings, InputSettings, *state.SECTIONS),
)
def candidates(view: View, settings: Settings, context: Context) -> tuple[pa.Table, ...]:
    """Choose the most read and the newest of the articles that may be shown."""
    if ARTICLES.name not in view and ARTICLE_COUNTS.name not in view:
        raise NothingToDo("no articles and no dated clicks")
    loaded = State.load(view, settings, microseconds(context.cutoff), [ArticleCounts])
    articles, counts = Articles(loaded.ids, view), loaded[ArticleCounts]
    _check_placements(articles.masks.labels, settings)
    limits = settings[CandidateSettings], settings[RuleSettings].max_age_hours
    chosen = Chooser(counts, articles, *limits).choose(Moment.at(loaded.now))
    if not len(chosen.numbers):
        barred = "barred by [rules], " * (BLOCKED.name in view)
        barred += "spam, " * bool(articles.is_spam.array.any())
        raise NothingToDo(
            f"every article is {barred}cancelled, withheld, expired, embargoed or not yet published"
        )
    ids = loaded.ids.named(chosen.numbers)
    wanted = [ids]
    if articles.has_catalogue and HISTORIES.name in view:
        _report_unknown(counts, articles, chosen.moment.counted, context)
        wanted += _lately_read(view, settings[HistorySettings], context)
    dates = np.where(np.isnan(chosen.dates), UNDATED, np.round(chosen.dates * HOUR)).astype(
        np.int64
    )
    site = {
        "counted_at": [context.cutoff],
        "last_read_at": to_times(np.array([counts.site_last_click])),
        "fresh_hours": [chosen.fresh_hours],
        **{n: [counts.counts[n].totals(chosen.moment.counted)] for n in ("clicks", "views")},
    }
    return (
        pa.table([ids, np.arange(1, len(ids) + 1), to_times(dates)], CANDIDATES.schema.names),
        pa.table({"article_id": pc.unique(pa.chunked_array(wanted))}),
        pa.table(site),
    )


def _check_placements(labels: ArticleLabels, settings: Settings) -> None:
    """No release is published with a placement that the server would have to refuse."""
    for name, placement in settings[PlacementSettings].by_name.items():
        labels.declare(settings[InputSettings].attribute_paths)
        try:
            placement.check(labels)
        except UnknownField as error:
            cure = "An attribute that no article has yet must be in inputs.article_attributes."
            raise InputError(f"[placements.{name}]: {error} {cure}") from None


def _lately_read(view: View, settings: HistorySettings, context: Context) -> list[pa.Array]:
    since = context.cutoff - timedelta(days=settings.active_days)

    def distinct(file: HistoryFile) -> pa.Array:
        ids = Numbering()
        readers = Histories.from_rows(file.active(since, READ_COLUMNS), ids)
        reads = readers.reads.latest(settings.length)
        return ids.named(np.union1d(reads.article, readers.dislikes.article))

    return context.map(distinct, active_files(view))


def _report_unknown(
    counts: ArticleCounts, articles: Articles, now: float, context: Context
) -> None:
    """Say when the logs name articles that the catalogue lacks, as when one uses URLs for ids."""
    is_named, is_article = counts.first_seen.array < NEVER, articles.statuses.array != ""
    unknown, ids = np.flatnonzero(is_named & ~is_article), articles.ids.ids
    context.counters["articles in the logs but not the catalogue"] = len(unknown)
    if len(unknown):
        rates = counts.hourly_clicks(unknown, now)
        example = max(ids[number] for number in unknown[rates == rates.max()])
        usual = min(ids[number] for number in np.flatnonzero(is_article))
        context.notes.append(
            f"The logs name {counted(is_named.sum(), 'article')}, of which "
            f"{counted(len(unknown), 'is', 'are')} not among the articles, and never listed. "
            f"The most read is {example!r}, "
            f"and an article's id looks like {usual!r}."
        )
