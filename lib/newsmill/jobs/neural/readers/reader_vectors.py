"""Gives every active reader a vector, without TensorFlow."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.jobs.neural.articles.article_vectors import nonzero
from newsmill.models.inference import user_models
from newsmill.pipeline.frames import collect, map_batches
from newsmill.pipeline.job import Context, job
from newsmill.warehouse.columns import flatten, from_matrix, positions, to_matrix
from newsmill.warehouse.schemas import READER_VECTORS, Arrays


@job(READER_VECTORS)
def reader_vectors(
    histories: DataFrame, article_vectors: DataFrame, user_model: Arrays, context: Context
) -> DataFrame:
    """Run the user model over each active reader's history."""
    model = user_models.load(user_model)
    active = histories.where("active").select("user_id", "article_ids")
    read = active.select(F.explode("article_ids").alias("article_id")).distinct()

    # One row for each article, so that no vector is shuffled once for each of its clicks.
    known = collect(nonzero(article_vectors).join(read, "article_id", "left_semi"))
    vectors = to_matrix(known["vector"]).reshape(len(known), len(model.centre))
    shared = context.broadcast((known["article_id"].combine_chunks(), model.project(vectors)))

    def encode(batch: pa.RecordBatch) -> dict[str, pa.Array]:
        known_ids, inputs = shared.value
        ids, offsets = flatten(batch["article_ids"])
        clicks = positions(ids, known_ids)
        offsets = np.concatenate([[0], np.cumsum(clicks >= 0)])[offsets]
        has_clicks = np.diff(offsets) > 0
        vectors = model.encode(inputs, clicks[clicks >= 0], offsets)[has_clicks]
        readers = batch["user_id"].filter(pa.array(has_clicks))
        return {"user_id": readers, "vector": from_matrix(vectors)}

    # Histories are small on disk and slow to run through, so Spark would use too few tasks.
    spread = active.repartition(context.spark.sparkContext.defaultParallelism)
    return map_batches(spread, encode, READER_VECTORS.schema)
