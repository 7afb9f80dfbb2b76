"""Stories: found among the recent articles each night, and joined by new ones in between."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.jobs.enrichment.story_clusters import clusters, means, stacked
from newsmill.jobs.enrichment.story_ids import inherited, new_id
from newsmill.models.analysis.stories import STORY_CENTRES, StoryFinder, StorySettings, nearest
from newsmill.models.analysis.story_spaces import (
    LEAD_CHARACTERS,
    Description,
    Points,
    TextSpace,
    VectorSpace,
    lead_words,
)
from newsmill.models.text.words import TEXT_FIELDS, VocabularySettings, WordSplitter
from newsmill.pipeline.frames import collect, map_batches, or_empty
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.pipeline.visibility import is_public
from newsmill.plurals import counted
from newsmill.warehouse.columns import to_matrix
from newsmill.warehouse.schemas import ARTICLE_VECTORS, STORIES, Arrays, Table

# The previous release's story assignments, for articles outside this training run's window.
PAST_STORIES = Table("past_stories", STORIES.schema)


@job(STORY_CENTRES, PAST_STORIES, clock="until", trains=True, optional=True)
def story_centres(
    articles: DataFrame,
    entities: DataFrame | None,
    article_vectors: DataFrame | None,
    settings: StorySettings,
    vocabulary: VocabularySettings,
    context: Context,
    triplets: DataFrame | None = None,
) -> tuple[Arrays, pa.Table]:
    """Cluster the recent articles into stories. A continuing story keeps its id."""
    public = articles.where(is_public(context.cutoff))
    vectors = or_empty(context.spark, article_vectors, ARTICLE_VECTORS)
    newest = _newest(public, entities, vectors, settings)
    since, in_window = _window(newest, settings)
    described, recent = _descriptions(newest, vocabulary), newest.filter(in_window)
    clustered, ids = list(compress(described, in_window)), recent["article_id"].to_pylist()
    space, closeness, basis = _space(clustered, described, settings, triplets is not None)
    points, min_score = space.place(clustered), closeness**2

    previous = context.previous(STORIES) or STORIES.schema.empty_table()
    is_recent = pc.is_in(previous["article_id"], recent["article_id"])
    past = previous.filter(pc.invert(is_recent))
    before = {row["article_id"]: row["story_id"] for row in previous.filter(is_recent).to_pylist()}
    older = set(past["story_id"].unique().to_pylist())

    labels = clusters(points, closeness, context.spark.sparkContext)
    centres, story_ids = _named(points, labels, min_score, ids, before, older, context)
    context.counters["articles clustered"] = len(ids)
    context.counters["summary"] = (
        f"{counted(len(story_ids), 'story', 'stories')} among "
        f"{counted(len(ids), 'article')}, by {basis}"
    )
    return StoryFinder(space, centres, np.array(story_ids, str), min_score, since).arrays(), past


@job(STORIES, per_article=True, optional=True)
def stories(
    articles: DataFrame,
    story_centres: Arrays,
    past_stories: DataFrame | None,
    entities: DataFrame | None,
    article_vectors: DataFrame | None,
    vocabulary: VocabularySettings,
    context: Context,
) -> DataFrame:
    """Put each recent article into the nearest story, if it is close. Older ones keep theirs."""
    finder = StoryFinder.load(story_centres)
    if finder.reads_entities and entities is None:
        # The next run takes the stories' ids from the last release that has them.
        raise NothingToDo("no entities, by which the stories were found")
    shared = context.broadcast(finder)

    def assign(batch: pa.RecordBatch) -> dict[str, Any]:
        seconds = batch["seconds"].to_numpy(zero_copy_only=False)
        rows, story_ids, scores = shared.value.find_all(_descriptions(batch, vocabulary), seconds)
        return {
            "article_id": batch["article_id"].take(rows),
            "story_id": story_ids,
            "score": scores,
        }

    standing = articles.where(F.col("status") != "canceled")
    joining = _leads(standing).where(F.col("seconds").isNull() | (F.col("seconds") >= finder.since))
    if past_stories is not None:
        joining = joining.join(past_stories, "article_id", "left_anti")
    if finder.reads_vectors:
        described = _with_vector(joining, or_empty(context.spark, article_vectors, ARTICLE_VECTORS))
    else:
        described = _with_entities(joining, entities)
    found = map_batches(described, assign, STORIES.schema)
    if past_stories is None:
        return found
    return found.unionByName(past_stories.join(standing, "article_id", "left_semi"))


def _newest(
    articles: DataFrame, entities: DataFrame | None, vectors: DataFrame, settings: StorySettings
) -> pa.Table:
    """Return the newest articles in order of id, with their entities or vectors."""
    # The hash makes the sample of an undated corpus a random one.
    order = F.desc_nulls_last("seconds"), F.xxhash64("article_id"), F.col("article_id")
    newest = _leads(articles).orderBy(*order).limit(settings.articles)
    by_text = settings.by == "text"
    rows = collect(_with_entities(newest, entities) if by_text else _with_vector(newest, vectors))
    if not rows:
        raise NothingToDo(f"no recent public article has {'a text' if by_text else 'a vector'}")
    return rows.sort_by("article_id")


def _window(articles: pa.Table, settings: StorySettings) -> tuple[float, np.ndarray]:
    """Return the window's start time, and which articles are in it. Undated ones are."""
    latest = pc.max(articles["seconds"]).as_py()
    since = -np.inf if latest is None else latest - timedelta(days=settings.days).total_seconds()
    return since, ~(articles["seconds"].to_numpy() < since)


def _space(
    recent: list[Description], newest: list[Description], settings: StorySettings, from_labels: bool
) -> tuple[TextSpace | VectorSpace, float, str]:
    """Return the space to cluster the `recent` articles in, its closeness, and what it compares.

    Rarity is counted in all the `newest`, since a big story makes its own names common for a while.
    """
    if settings.by == "vectors":
        return VectorSpace.of(recent, from_labels), settings.vector_closeness, "vectors"
    # Few articles have entities if the knowledge base is in another language than most of them.
    if 2 * sum(bool(article.entities) for article in recent) >= len(recent):
        return TextSpace.of(newest), settings.entity_closeness, "words and entities"
    words = [Description(article.words) for article in newest]
    return TextSpace.of(words), settings.word_closeness, "words"


def _named(
    points: Points,
    labels: np.ndarray,
    min_score: float,
    ids: list[str],
    before: Mapping[str, str],
    older: Collection[str],
    context: Context,
) -> tuple[Points, list[str]]:
    """Return the centres of the clusters that count as stories, and their story ids.

    `before` maps recent articles to their previous stories, and `older` lists the stories that have
    articles outside the window. A story needs two articles, unless it continues one of `older`.
    """
    centres = means(points, labels)
    # Assign members by nearest centre, exactly as the job `stories` will.
    labels, _ = nearest(points, centres, min_score)
    centres = centres[np.flatnonzero(np.bincount(labels[labels >= 0]) > 1)]
    labels, _ = nearest(points, centres, min_score)
    groups = [[ids[row] for row in np.flatnonzero(labels == n)] for n in range(centres.shape[0])]
    heirs = inherited(groups, before)
    used = {*older, *before.values()}
    story_ids = [heirs.get(n) or new_id(g, context.cutoff, used) for n, g in enumerate(groups)]

    ending = set(older) - set(story_ids)
    lone = {before[ids[r]]: r for r in np.flatnonzero(labels < 0) if before.get(ids[r]) in ending}
    context.counters["stories continued"] = len(heirs) + len(lone)
    context.counters["articles in no story"] = int((labels < 0).sum()) - len(lone)
    return stacked(centres, points[list(lone.values())]), [*story_ids, *lone]


def _leads(articles: DataFrame) -> DataFrame:
    """Return the time of each article that has a text, and as much of the text as is read."""
    seconds = F.greatest("published_at", "embargoed_until").cast("double")
    starts = [F.substring(field, 1, LEAD_CHARACTERS).alias(field) for field in TEXT_FIELDS]
    with_text = articles.where(F.coalesce(*TEXT_FIELDS).isNotNull())
    return with_text.select("article_id", seconds.alias("seconds"), "language", *starts)


def _with_entities(articles: DataFrame, entities: DataFrame | None) -> DataFrame:
    if entities is None:
        return articles
    by_article = articles.join(entities, "article_id", "left").groupBy(*articles.columns)
    link = F.when(F.col("entity").isNotNull(), F.struct("entity", "score"))
    return by_article.agg(F.collect_list(link).alias("entities"))


def _with_vector(articles: DataFrame, vectors: DataFrame) -> DataFrame:
    says_something = vectors.where("array_max(vector) > 0 OR array_min(vector) < 0")
    return articles.join(says_something, "article_id", "inner")


def _descriptions(
    rows: pa.Table | pa.RecordBatch, vocabulary: VocabularySettings
) -> list[Description]:
    if "vector" in rows.schema.names:
        return [Description(vector=vector) for vector in to_matrix(rows["vector"])]
    splitter = WordSplitter(vocabulary)
    return [
        Description(
            lead_words(row, splitter),
            {link["entity"]: link["score"] for link in row.get("entities", ())},
        )
        for row in rows.to_pylist()
    ]
