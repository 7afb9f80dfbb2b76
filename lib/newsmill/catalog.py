"""Every job. A new one is a module and a line here, and a script in jobs/."""

import difflib

from newsmill.audience.attribution import impression_clicks
from newsmill.audience.crawlers import crawlers
from newsmill.audience.histories import histories
from newsmill.audience.holdout import holdout
from newsmill.audience.pickup_clicks import pickup_clicks
from newsmill.audience.pickups import pickups
from newsmill.audience.reads import reads
from newsmill.audience.urls import click_urls, impression_urls
from newsmill.collaborative.article_counts import article_counts
from newsmill.collaborative.classes import class_counts, reader_classes
from newsmill.collaborative.clusters import cluster_counts, reader_clusters
from newsmill.collaborative.covisits import covisits
from newsmill.collaborative.pace import pace
from newsmill.collaborative.plsi import plsi
from newsmill.corpus.articles import articles
from newsmill.corpus.duplicates import article_signatures, duplicates
from newsmill.corpus.profile import corpus_profile
from newsmill.corpus.triplets import triplets
from newsmill.corpus.vocabulary import article_words, vocabulary
from newsmill.delivery import DeliverySettings
from newsmill.enrichment.entities import entities, relevance
from newsmill.enrichment.knowledge_base import knowledge_base
from newsmill.enrichment.search_index import search_index
from newsmill.enrichment.sentiment import lexicon, sentiment
from newsmill.enrichment.stories import stories, story_centres
from newsmill.enrichment.summaries import article_summaries
from newsmill.enrichment.topics import topic_classifier, topics
from newsmill.enrichment.voted_topics import topic_entities, voted_topics
from newsmill.errors import InputError
from newsmill.evaluation.gate import GateSettings
from newsmill.evaluation.learning import blend
from newsmill.evaluation.sample import replay
from newsmill.evaluation.scoreboard import evaluation
from newsmill.fetching.settings import FetchSettings
from newsmill.formats.settings import InputSettings
from newsmill.neural.article_vectors import article_vectors
from newsmill.neural.autoencoder import autoencoder
from newsmill.neural.reader_vectors import reader_vectors
from newsmill.neural.sentence_encoder import sentence_encoder
from newsmill.neural.sentence_vectors import sentence_vectors
from newsmill.neural.user_model import user_model
from newsmill.neural.user_model_metrics import user_model_metrics
from newsmill.operations.freshness import FreshnessSettings
from newsmill.operations.retention import RetentionSettings
from newsmill.pipeline.job import Job
from newsmill.pipeline.runner import RunSettings
from newsmill.pipeline.session import SparkSettings
from newsmill.ranking.blocked import blocked
from newsmill.ranking.candidates import candidates
from newsmill.ranking.gathering import snapshot
from newsmill.ranking.lists import recommendations, trending
from newsmill.serving.settings import ServeSettings
from newsmill.settings import Section
from newsmill.synthetic.desks import desks
from newsmill.synthetic.wire import WireSettings
from newsmill.warehouse.schemas import INPUTS

JOBS: tuple[Job, ...] = (
    articles,
    desks,
    click_urls,
    impression_urls,
    article_signatures,
    duplicates,
    pickups,
    pickup_clicks,
    impression_clicks,
    corpus_profile,
    crawlers,
    knowledge_base,
    entities,
    relevance,
    topic_entities,
    voted_topics,
    vocabulary,
    article_words,
    triplets,
    autoencoder,
    article_vectors,
    sentence_encoder,
    sentence_vectors,
    topic_classifier,
    topics,
    story_centres,
    stories,
    article_summaries,
    lexicon,
    sentiment,
    search_index,
    reads,
    histories,
    holdout,
    user_model,
    reader_vectors,
    pace,
    article_counts,
    covisits,
    reader_clusters,
    cluster_counts,
    plsi,
    reader_classes,
    class_counts,
    blocked,
    replay,
    blend,
    evaluation,
    candidates,
    snapshot,
    trending,
    recommendations,
    user_model_metrics,
)
# What a release holds. The rest is built only on request.
RELEASED = tuple(job for job in JOBS if job is not user_model_metrics)

SECTIONS: tuple[type[Section], ...] = (
    RunSettings,
    SparkSettings,
    InputSettings,
    FetchSettings,
    *dict.fromkeys(section for job in JOBS for section in job.sections.values()),
    GateSettings,
    DeliverySettings,
    ServeSettings,
    FreshnessSettings,
    RetentionSettings,
    WireSettings,
)

TABLES = (*INPUTS, *(output.name for job in JOBS for output in job.writes))


def writers(table: str) -> list[Job]:
    """Give the jobs that write a table. An input table needs none."""
    if table not in TABLES:
        close = difflib.get_close_matches(table, TABLES, 1)
        cure = f"Did you mean {close[0]}?" if close else "newsmill build --list names them all."
        raise InputError(f"There is no table {table}. {cure}")
    return [job for job in JOBS if any(output.name == table for output in job.writes)]
