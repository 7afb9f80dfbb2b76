"""Trains neural collaborative filtering, the user model that needs clicks and no text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from newsmill.jobs.neural.readers.known_articles import numbers
from newsmill.jobs.neural.readers.user_model import (
    UserModelSettings,
    is_ncf,
    plan_windows,
    require_learning,
    training_windows,
    within_window,
)
from newsmill.jobs.neural.training.plan import TrainingSettings
from newsmill.jobs.neural.training.trainer import train, warmed
from newsmill.jobs.reader_logs import for_training
from newsmill.models.inference.ncf import PRIOR_READS, audiences
from newsmill.pipeline.frames import collect
from newsmill.pipeline.job import Context, NothingToDo, Predecessor, job
from newsmill.pipeline.warm_start import WarmStartSettings, predecessor, warm_counters
from newsmill.pipeline.window import WindowSettings
from newsmill.plurals import counted
from newsmill.ranking.state.audiences import mean_embeddings
from newsmill.ranking.state.interest import InterestSettings
from newsmill.warehouse.columns import flatten, from_matrix, owners, to_matrix
from newsmill.warehouse.schemas import ARTICLE_EMBEDDINGS, USER_MODEL, Arrays

NETWORK = "newsmill.jobs.neural.readers.ncf_network:NcfNetwork"
# The windows that the driver holds, to draw negatives from and to fit the fold-in on.
SAMPLE = 50_000
# The fold-in's penalty, as a share of the audiences' mean variance.
RIDGE = 0.1


@job(USER_MODEL, ARTICLE_EMBEDDINGS, clock="fit_until", trains=True, when=is_ncf)
def ncf(
    clicks: DataFrame,
    impressions: DataFrame | None,
    settings: UserModelSettings,
    training: TrainingSettings,
    window: WindowSettings,
    warm: WarmStartSettings,
    aliases: DataFrame | None,
    interest: InterestSettings,
    context: Context,
) -> tuple[Arrays, pa.Table]:
    """Train neural collaborative filtering as the user model, and an embedding for each article."""
    clicks, impressions = within_window(clicks, impressions, window)
    clicks, impressions = for_training(clicks, impressions, aliases, interest)
    clicks = context.cache(_first_clicks(clicks))
    known = _most_read(clicks, settings)
    rows, validation = training_windows(
        clicks, impressions, numbers(known, context), settings, context
    )
    sample = _sample(rows)
    constants = {
        "articles": np.array(len(known)),
        "clicks": known["count"].to_numpy().sum(),
        "click_minutes": flatten(sample["minute"])[0].to_numpy(),
        "click_articles": flatten(sample["article"])[0].to_numpy(),
    }
    plan = plan_windows(
        NETWORK, rows, validation, constants, impressions, settings, training, context
    )
    context.counters["articles"] = len(known)
    if (earlier := predecessor(plan.rows, warm, context)) and (start := _start(earlier, known)):
        plan = warmed(plan, start, warm)
        context.counters |= warm_counters(earlier)
    weights = train(plan, training, context)
    cure = "If readers do differ in what they click, try another user_model.learning_rate"
    require_learning(context.counters, cure)
    embeddings = weights.pop("embeddings")
    table = pa.table({"article_id": known["article_id"], "embedding": from_matrix(embeddings)})
    return weights | fit_fold_in(embeddings, sample), table


def _first_clicks(clicks: DataFrame) -> DataFrame:
    """Drop rereads, from which the model would learn that an article follows itself."""
    in_turn = Window.partitionBy("user_id", "article_id").orderBy("clicked_at", "position")
    return clicks.withColumn("turn", F.row_number().over(in_turn)).where("turn = 1").drop("turn")


def _most_read(clicks: DataFrame, settings: UserModelSettings) -> pa.Table:
    """Return the articles that get an embedding of their own, with their `count` of readers."""
    read = clicks.groupBy("article_id").count().where(F.col("count") >= settings.min_readers)
    known = collect(read.orderBy(F.desc("count"), "article_id").limit(settings.max_articles))
    if len(known) < 2:
        raise NothingToDo(
            f"fewer than two articles have {counted(settings.min_readers, 'reader')} "
            "(user_model.min_readers)"
        )
    return known.sort_by("article_id")


def _sample(rows: DataFrame) -> pa.Table:
    lot = F.xxhash64("user_id", "history", "article")
    return collect(rows.orderBy(lot).limit(SAMPLE).select("history", "before", "article", "minute"))


def _start(earlier: Predecessor, known: pa.Table) -> Arrays | None:
    """Return the earlier weights, or None if they lack half of the articles."""
    trained = collect(earlier.table(ARTICLE_EMBEDDINGS)).sort_by("article_id")
    rows = pc.index_in(trained["article_id"], known["article_id"].combine_chunks())
    if len(kept := trained.filter(rows.is_valid())) < len(known) / 2:
        return None
    shared = {"rows": rows.drop_null().to_numpy(), "embeddings": to_matrix(kept["embedding"])}
    return earlier.model(USER_MODEL) | shared


def fit_fold_in(embeddings: np.ndarray, windows: pa.Table) -> Arrays:
    """Fit the map from an article's audience to its embedding, by ridge regression."""
    (history, starts), (before, offsets) = flatten(windows["history"]), flatten(windows["before"])
    starts = starts[owners(offsets)]
    readers = mean_embeddings(embeddings, history.to_numpy(), starts, starts + before.to_numpy())
    sums = np.zeros((len(embeddings), 1 + embeddings.shape[1]))
    clicked = flatten(windows["article"])[0].to_numpy()
    np.add.at(sums, clicked, np.column_stack([np.ones(len(readers)), readers]))
    given, trust = audiences(sums, sums.sum(0)), sums[:, 0] / (sums[:, 0] + PRIOR_READS)
    centre, weighted = np.average(embeddings, 0, sums[:, 0]), given.T * trust
    gram = weighted @ given
    gram += (RIDGE * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
    kernel = np.linalg.solve(gram, weighted @ (embeddings - centre))
    return {"fold_kernel": kernel.astype(np.float32), "fold_bias": centre.astype(np.float32)}
