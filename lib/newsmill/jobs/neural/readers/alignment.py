"""Turns tonight's principal components to face as the last model's did.

A user model's weights belong to its components. Those swap places and signs from night to night,
and the article vectors under them move too.
"""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from scipy.linalg import orthogonal_procrustes

from newsmill.jobs.neural.articles.article_vectors import nonzero
from newsmill.jobs.neural.readers.known_articles import numbers
from newsmill.pipeline.frames import collect
from newsmill.pipeline.job import Context
from newsmill.warehouse.columns import to_matrix
from newsmill.warehouse.schemas import Arrays

SAMPLE = 5000
# The least cosine between the articles' old and new inputs at which the old weights still fit.
AGREEMENT = 0.8


def aligned(
    components: Arrays, known: pa.Table, model: Arrays, its_vectors: DataFrame, context: Context
) -> Arrays | None:
    """Give components under which the articles look as they did to `model`, if there are any."""
    sample = known.take(np.arange(0, len(known), len(known) // SAMPLE + 1))
    shared = collect(nonzero(its_vectors).join(numbers(sample, context), "article_id", "inner"))
    if not shared or components["projection"].shape != model["projection"].shape:
        return None
    shared = shared.sort_by("article")
    now = inputs(to_matrix(sample["vector"].take(shared["article"])), components)
    then = inputs(to_matrix(shared["vector"]), model)
    rotation, overlap = orthogonal_procrustes(now, then)
    if overlap <= AGREEMENT * np.linalg.norm(now) * np.linalg.norm(then):
        return None
    return components | {"projection": (components["projection"] @ rotation).astype(np.float32)}


def inputs(vectors: np.ndarray, components: Arrays) -> np.ndarray:
    """Give articles as a user model sees them."""
    return vectors @ components["projection"] - components["centre"] @ components["projection"]
