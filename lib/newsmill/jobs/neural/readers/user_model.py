"""Trains the model that turns a reader's clicks into the reader's vector."""

from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from newsmill import memory
from newsmill.jobs.neural.readers.alignment import aligned, inputs
from newsmill.jobs.neural.readers.known_articles import known_articles, numbers
from newsmill.jobs.neural.readers.positions import position_bias
from newsmill.jobs.neural.readers.windows import numbered_clicks, windows
from newsmill.jobs.neural.training.plan import NetworkSettings, Plan, TrainingSettings
from newsmill.jobs.neural.training.trainer import prepare, train, validated, warmed
from newsmill.jobs.reader_logs import for_training
from newsmill.models.inference.health import at_chance
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.pipeline.warm_start import WarmStartSettings, predecessor, warm_counters
from newsmill.pipeline.window import WindowSettings, log_start, since
from newsmill.ranking.state.interest import InterestSettings
from newsmill.settings import Settings
from newsmill.warehouse.columns import to_matrix
from newsmill.warehouse.schemas import ARTICLE_VECTORS, USER_MODEL, Arrays

NETWORK = "newsmill.jobs.neural.readers.user_network:UserNetwork"
# The share of readers held out for validation. With fewer than LEAST_VALIDATION windows, early
# stopping would be decided by noise, so it is turned off.
VALIDATION_SHARE = 0.1
LEAST_VALIDATION, MOST_VALIDATION = 50, 1000

# The kinds that read the articles' vectors. The job `ncf` trains the other.
Kind = Literal["average", "decay", "rnn", "lstm", "gru", "attention"]


class SessionSettings(NetworkSettings):
    """The settings of every network that learns from windows of readers' clicks."""

    patience: int = Field(4, ge=0)
    """Stop after this many validations without gain, of 20 in all. 0 turns validation off."""
    temperature: float = Field(1, gt=0)
    """Training divides scores by this. Lower it if long histories average out to small scores."""
    window: int = Field(50, ge=2)
    """The longest sequence of clicks in one training example."""
    session_minutes: int = Field(30, ge=1)
    """Without impressions, a session is a reader's clicks in one time slot of this length."""
    negatives: int = Field(8, ge=1, le=1000)
    """Articles that each click is compared with, drawn anew in each epoch."""
    live_hours: float = Field(48, gt=0, le=24 * 3650)
    """Without impressions, negatives are articles that were at most this old at the click."""
    max_clicks: int = Field(1000, ge=2)
    """Only this many of each reader's latest clicks are used in training."""
    max_articles: int = Field(200_000, ge=2)
    """The most articles used in training, clicked and recent ones first. The driver holds them."""


class UserModelSettings(SessionSettings):
    """The network that learns reader vectors. An example is one window of a reader's clicks."""

    section: ClassVar[str] = "user_model"

    kind: Literal[Kind, "ncf"] = "attention"
    """How clicks become a reader's vector. All kinds but "ncf" need article vectors."""
    decay: float = Field(0.9, gt=0, le=1)
    """For the kind "decay", a click's weight relative to the next click's (Okura's beta)."""
    keep: float = Field(0.95, gt=0, lt=1)
    """The share of its state that an untrained "rnn", "lstm" or "gru" keeps at each click."""
    learning_rate: float = Field(0.002, gt=0)
    """The initial learning rate. It falls to zero over the second half of training."""
    epochs: int = Field(3, ge=1)
    """Passes over the windows, within `min_steps` and `max_steps`."""
    batch_size: int = Field(64, ge=1)
    """Windows in a step, over all workers together."""
    units: int = Field(128, ge=1, le=4096)
    """The size of the hidden layer, and how many principal components of an article it sees."""
    whitening: float = Field(0.5, ge=0, le=1)
    """How far the components are evened out. At 0 broad topics dominate; 1 amplifies noise."""
    factors: int = Field(16, ge=2, le=256)
    """For "ncf", the size of an article's embedding in each of the network's two branches."""
    min_readers: int = Field(5, ge=1)
    """For "ncf", an article with fewer readers in training is treated like a new one."""


def is_ncf(settings: Settings) -> bool:
    return settings[UserModelSettings].kind == "ncf"


@job(USER_MODEL, clock="fit_until", trains=True, when=lambda settings: not is_ncf(settings))
def user_model(
    clicks: DataFrame,
    impressions: DataFrame | None,
    articles: DataFrame | None,
    article_vectors: DataFrame,
    settings: UserModelSettings,
    training: TrainingSettings,
    window: WindowSettings,
    warm: WarmStartSettings,
    aliases: DataFrame | None,
    interest: InterestSettings,
    context: Context,
) -> Arrays:
    """Train the user model to score what a reader clicks above what the reader passes over."""
    clicks, impressions = within_window(clicks, impressions, window)
    clicks, impressions = for_training(clicks, impressions, aliases, interest)
    known = known_articles(
        articles, article_vectors, clicks, impressions, context.cutoff, settings.max_articles
    )
    plan, components = plan_training(known, clicks, impressions, settings, training, warm, context)
    weights = train(plan, training, context)
    require_learning(
        context.counters,
        "If clicks do follow the articles' text, try another learning_rate in [autoencoder] or "
        "[user_model]",
    )
    return components | weights


def require_learning(counters: dict[str, Any], cure: str) -> None:
    """Switch the model off, and so its signal, if it ranks no better than chance."""
    if fault := at_chance(counters):
        raise NothingToDo(
            f"the user model learned nothing, so its signal is left out: {fault}. {cure}"
        )


def within_window(
    clicks: DataFrame, impressions: DataFrame | None, window: WindowSettings
) -> tuple[DataFrame, DataFrame | None]:
    start = log_start(clicks, "clicked_at", window)
    shown = None if impressions is None else impressions.where(since("shown_at", start))
    return clicks.where(since("clicked_at", start)), shown


def plan_training(
    known: pa.Table,
    clicks: DataFrame,
    impressions: DataFrame | None,
    settings: UserModelSettings,
    training: TrainingSettings,
    warm: WarmStartSettings,
    context: Context,
) -> tuple[Plan, Arrays]:
    """Write the examples, and return the plan and principal components, which suit any kind."""
    rows, validation = training_windows(
        clicks, impressions, numbers(known, context), settings, context
    )
    memory.release_unused()
    vectors = to_matrix(known["vector"])
    centre, projection = principal_components(vectors, settings.units, settings.whitening)
    components, start = {"centre": centre, "projection": projection}, None
    if earlier := predecessor(rows.count(), warm, context):
        model = earlier.model(USER_MODEL)
        if turned := aligned(components, known, model, earlier.table(ARTICLE_VECTORS), context):
            components, start = turned, model
            context.counters |= warm_counters(earlier)
    constants = {
        "inputs": inputs(vectors, components),
        "minutes": known["minute"].to_numpy(),
        "clicks": known["clicks"].to_numpy(),
    }
    plan = plan_windows(
        NETWORK, rows, validation, constants, impressions, settings, training, context
    )
    context.counters["articles"] = len(known)
    return warmed(plan, start, warm) if start else plan, components


def training_windows(
    clicks: DataFrame,
    impressions: DataFrame | None,
    numbered: DataFrame,
    settings: SessionSettings,
    context: Context,
) -> tuple[DataFrame, DataFrame | None]:
    """Return the windows of clicks on the numbered articles, to train on and to validate on."""
    known = context.cache(numbered_clicks(clicks, impressions, numbered, settings.max_clicks))
    rows = context.cache(windows(known, settings.window, settings.session_minutes))
    return split(rows, context.seed) if settings.patience else (rows, None)


def plan_windows(
    network: str,
    rows: DataFrame,
    validation: DataFrame | None,
    constants: Arrays,
    impressions: DataFrame | None,
    settings: SessionSettings,
    training: TrainingSettings,
    context: Context,
) -> Plan:
    """Write the windows as a network's examples, and add the position bias to its constants."""
    bias, context.counters["positions"] = position_bias(impressions)
    constants = constants | {"position_bias": bias}
    plan = prepare(network, rows.drop("user_id"), constants, settings, training, context)
    if not plan.rows:
        raise NothingToDo("no reader has clicked articles that the model knows in two sessions")
    if validation is not None:
        plan = validated(plan, validation.drop("user_id"), settings.patience, training)
    return plan


def split(rows: DataFrame, seed: int) -> tuple[DataFrame, DataFrame | None]:
    """Set some readers' windows aside for validation, if there are enough."""
    total = rows.count()
    share = min(VALIDATION_SHARE, MOST_VALIDATION / max(total, 1))
    is_aside = F.pmod(F.xxhash64("user_id", F.lit(seed)), 2**30) < share * 2**30
    if not LEAST_VALIDATION <= rows.where(is_aside).count() <= total / 2:
        return rows, None
    return rows.where(~is_aside), rows.where(is_aside)


def principal_components(
    vectors: np.ndarray, count: int, whitening: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the vectors' mean, and a PCA projection scaled to give a typical norm of two."""
    centre = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = vectors - centre
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(vectors))
    variances, axes = variances[::-1][:count].clip(0), axes[:, ::-1][:, :count]
    scales = (variances + 1e-4 * variances[0] + 1e-12) ** (-whitening / 2)
    length = np.sqrt(variances @ scales**2) or 1
    return centre, (2 * axes * scales / length).astype(np.float32)
