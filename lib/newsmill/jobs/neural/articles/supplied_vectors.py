"""Uses the vectors of `--article-vectors` in place of an encoder's."""

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill.errors import InputError
from newsmill.models.inference.encoders import uses
from newsmill.pipeline.job import Context, job
from newsmill.plurals import counted
from newsmill.warehouse.decisions.rules import CANCELED
from newsmill.warehouse.schemas import ARTICLE_VECTORS, Arrays, Model

# A refresh keeps it as it keeps any model, so the user model gets vectors that it can read.
VECTOR_FORMAT = Model("vector_format")


@job(VECTOR_FORMAT, clock="until", trains=True, when=uses("supplied"))
def vector_format(
    supplied_vectors: DataFrame,
    articles: DataFrame | None,
    clicks: DataFrame | None,
    context: Context,
) -> Arrays:
    """Check that the supplied vectors are of the site's articles, and record their length."""
    [first] = supplied_vectors.select(F.size("vector")).head(1)
    context.counters["dimensions"] = first[0]
    if (source := clicks if articles is None else articles) is not None:
        what = "clicked articles" if articles is None else "articles"
        _compare_ids(supplied_vectors, source.select("article_id").distinct(), what, context)
    return {"dimensions": np.array(first[0])}


@job(ARTICLE_VECTORS, clock="until", per_article=True, when=uses("supplied"))
def supplied_article_vectors(
    supplied_vectors: DataFrame,
    vector_format: Arrays,
    articles: DataFrame | None,
    restrictions: DataFrame | None,
) -> DataFrame:
    """Take the supplied vectors of the articles that exist and are not cancelled."""
    length, size = int(vector_format["dimensions"]), F.size("vector")
    for [other] in supplied_vectors.select(size).where(size != length).head(1):
        raise InputError(
            f"The release's models know vectors of {counted(length, 'number')}, and those of "
            f"--article-vectors now have {other}. Train new models with newsmill run."
        )
    vectors = supplied_vectors.select(ARTICLE_VECTORS.schema.names)
    if articles is not None:
        vectors = vectors.join(articles, "article_id", "left_semi")
    if restrictions is not None:
        canceled = restrictions.where(F.col("status") == CANCELED)
        vectors = vectors.join(canceled, "article_id", "left_anti")
    return vectors


def _compare_ids(vectors: DataFrame, known: DataFrame, what: str, context: Context) -> None:
    sides = vectors.select("article_id", F.lit(1).alias("side")).union(
        known.select("article_id", F.lit(2))
    )
    by_id = sides.groupBy("article_id").agg(F.sum("side").alias("sides"))
    groups = by_id.groupBy("sides").agg(F.count("*"), F.min("article_id")).collect()
    found = {side: (count, example) for side, count, example in groups}
    (unknown, stray), (lacking, bare), (matched, _) = (found.get(n, (0, "")) for n in (1, 2, 3))
    if not matched:
        raise InputError(
            f"--article-vectors: none of its {counted(unknown, 'id')}, such as {stray!r}, is among "
            f"the {what}, such as {bare!r}. Give the vectors under the articles' ids, or set "
            "encoder.kind to do without them."
        )
    context.counters |= {"unknown ids": unknown, f"{what} without a vector": lacking}
    known_ones = counted(matched + lacking, f"{what.removesuffix('s')} has", f"{what} have")
    context.counters["summary"] = f"{matched:,} of {known_ones} a vector"
    if unknown:
        context.notes.append(
            f"Ids of --article-vectors that are not among the {what}: {unknown:,}, such as "
            f"{stray!r}. Their vectors are kept, in case the articles come later."
        )
    if lacking:
        context.notes.append(
            f"{what.capitalize()} without a vector: {lacking:,}, such as {bare!r}. They are ranked "
            "by the signals that need none."
        )
