"""Hermes's topics, which need no labels: an article's entities vote for their nearest topics."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.models.analysis.knowledge import KnowledgeBase, opened
from newsmill.models.analysis.topic_tree import TopicSettings, TopicTree, as_columns
from newsmill.models.analysis.topic_vote import Voter, map_topics
from newsmill.models.text.words import VocabularySettings
from newsmill.pipeline.frames import map_batches
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.plurals import counted
from newsmill.warehouse.databases import Shards
from newsmill.warehouse.schemas import TEXT, VOTED_TOPICS, Table, columns

# A topic without an entity has a row too, so that an export shows editors the gaps.
# `counts_for` is the topic at `topics.level` that gets its votes.
TOPIC_ENTITIES = Table(
    "topic_entities",
    columns(topic=TEXT, name=TEXT, entity=TEXT, source=TEXT, counts_for=TEXT, counts_for_name=TEXT),
)
NAMED_IN_A_NOTE = 20


@job(TOPIC_ENTITIES, trains=True, optional=True)
def topic_entities(
    topic_tree: pa.Table,
    knowledge_base: Shards,
    topic_overrides: pa.Table | None,
    settings: TopicSettings,
    newsroom: VocabularySettings,
    context: Context,
) -> pa.Table:
    """Map each topic to the entities that bear its name, and to those that editors chose."""
    tree, knowledge = TopicTree(topic_tree), KnowledgeBase(knowledge_base)
    found = map_topics(tree, knowledge, topic_overrides.to_pylist() if topic_overrides else [])
    rows = []
    for topic, entities in sorted(found.entities.items()):
        above = tree.at_level(topic, settings.level)
        own = {
            "topic": topic,
            "name": tree.name(topic, newsroom.default_language),
            "counts_for": above,
            "counts_for_name": above and tree.name(above, newsroom.default_language),
        }
        rows += [own | {"entity": e, "source": entities[e]} for e in sorted(entities)] or [own]

    covered, total = sum(map(bool, found.entities.values())), len(found.entities)
    context.counters |= {
        "topics": total,
        "topics with entities": covered,
        "topics with overrides": sum("override" in e.values() for e in found.entities.values()),
        "unknown topics": len(set(found.unknown_topics)),
        "unknown entities": len(set(found.unknown_entities)),
        "summary": f"{covered:,} of {counted(total, 'topic has', 'topics have')} entities "
        f"({covered / (total or 1):.0%})",
    }
    for what, names in [
        ("topics that the tree lacks", found.unknown_topics),
        ("entities that the knowledge base lacks", found.unknown_entities),
    ]:
        if names:
            context.notes.append(f"--topic-overrides names {what}: {_listed(names)}.")
    if not any(tree.names(topic, knowledge.language) for topic in tree.current):
        context.notes.append(
            f"The topic tree has no names in the knowledge base's language ({knowledge.language}),"
            " so only --topic-overrides gives topics their entities."
        )
    return pa.Table.from_pylist(rows, TOPIC_ENTITIES.schema)


@job(VOTED_TOPICS, per_article=True, optional=True)
def voted_topics(
    entities: DataFrame, topic_entities: pa.Table, knowledge_base: Shards, context: Context
) -> DataFrame:
    """Give each article the topic that most of its entities are closest to."""
    if not topic_entities.drop_null().num_rows:
        raise NothingToDo("no topic has an entity: give some with --topic-overrides")
    shared = context.broadcast(topic_entities)
    # Each task gets its own copy of this list, so its voter's cache lasts from batch to batch.
    voters: list[Voter] = []

    def vote(batch: pa.RecordBatch) -> dict[str, Any]:
        if not voters:
            voters.append(Voter(shared.value, opened(knowledge_base)))
        own = [{e["entity"]: e["score"] for e in found} for found in batch["found"].to_pylist()]
        return as_columns(batch["article_id"].to_pylist(), voters[0].vote(own))

    found = F.collect_list(F.struct("entity", "score")).alias("found")
    return map_batches(entities.groupBy("article_id").agg(found), vote, VOTED_TOPICS.schema)


def _listed(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - NAMED_IN_A_NOTE
    return "; ".join(distinct[:NAMED_IN_A_NOTE]) + (f"; and {more:,} more" if more > 0 else "")
