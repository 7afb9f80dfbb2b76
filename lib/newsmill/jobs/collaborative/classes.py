"""Readers' PLSI classes as of now, and what each class is reading."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.sparse import csr_matrix

from newsmill.jobs.collaborative.decay import decayed, horizon
from newsmill.models.inference.plsi import fold_in
from newsmill.pipeline.frames import map_batches
from newsmill.pipeline.job import Context, job
from newsmill.warehouse.columns import flatten, from_matrix, owners, positions, to_matrix
from newsmill.warehouse.schemas import CLASS_COUNTS, READER_CLASSES, TEXT, VECTOR, columns


@job(READER_CLASSES)
def reader_classes(histories: DataFrame, story_classes: pa.Table, context: Context) -> DataFrame:
    """Fold each active reader's history into PLSI's classes, whether or not it was trained on."""
    shared = context.broadcast((story_classes["article_id"], to_matrix(story_classes["classes"])))

    def fold(batch: pa.RecordBatch) -> dict[str, Any]:
        ids, stories = shared.value
        articles, offsets = flatten(batch["article_ids"])
        story = positions(articles, ids)
        known = story >= 0
        pairs = owners(offsets)[known], story[known]
        clicks = csr_matrix((np.ones(known.sum(), bool), pairs), (len(batch), len(stories)))
        placed = np.flatnonzero(np.diff(clicks.indptr))
        classes = from_matrix(fold_in(clicks[placed], stories))
        return {"user_id": batch["user_id"].take(placed), "classes": classes}

    readers = histories.where("active").select("user_id", "article_ids")
    return map_batches(readers, fold, READER_CLASSES.schema)


@job(CLASS_COUNTS, clock="until")
def class_counts(
    histories: DataFrame, reader_classes: DataFrame, pace: pa.Table, context: Context
) -> DataFrame:
    """Share each click among its reader's PLSI classes, and count them with decay."""
    now, half_life = context.cutoff, pace["half_life_hours"][0].as_py()
    reads = F.arrays_zip("article_ids", "clicked_at")
    recent = F.filter(reads, lambda read: read["clicked_at"] >= F.lit(horizon(now, half_life)))
    readers = histories.select("user_id", recent.alias("reads")).where(F.size("reads") > 0)
    weighted = readers.join(reader_classes, "user_id", "inner").select(
        F.col("reads.article_ids").alias("article_ids"),
        F.transform("reads.clicked_at", lambda at: decayed(at, now, half_life)).alias("weights"),
        "classes",
    )
    # Each batch is summed first, so a viral story brings one row for each batch, not each reader.
    sums = map_batches(weighted, _sum_by_story, columns(article_id=TEXT, clicks=VECTOR))
    parts = F.collect_list("clicks")
    zero = F.transform(parts[0], lambda _: F.lit(0.0))
    total = F.aggregate(
        parts, zero, lambda so_far, part: F.zip_with(so_far, part, lambda a, b: a + b)
    )
    return sums.groupBy("article_id").agg(total.alias("clicks"), F.lit(now).alias("counted_at"))


def _sum_by_story(batch: pa.RecordBatch) -> dict[str, Any]:
    articles, offsets = flatten(batch["article_ids"])
    stories = pc.dictionary_encode(articles)
    weights = flatten(batch["weights"])[0].to_numpy()
    shape = len(batch), len(stories.dictionary)
    clicks = csr_matrix((weights, stories.indices.to_numpy(), offsets), shape)
    sums = clicks.T @ to_matrix(batch["classes"])
    return {"article_id": stories.dictionary, "clicks": from_matrix(sums.astype(np.float32))}
