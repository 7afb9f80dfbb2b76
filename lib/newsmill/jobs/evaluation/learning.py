"""Learns the blend from requests that are later than all that its input models saw."""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from newsmill import memory
from newsmill.jobs.evaluation import replay
from newsmill.jobs.evaluation.slices import in_slices
from newsmill.pipeline.job import Context, job
from newsmill.plugins.loading import PluginSignalSettings
from newsmill.plurals import counted
from newsmill.ranking import features
from newsmill.ranking.blend import BLEND, PURPOSES, Blend, Purpose, Trees, to_arrays
from newsmill.ranking.readers import HistorySettings
from newsmill.ranking.replay.moments import Period, Requests
from newsmill.ranking.replay.replay import Replay
from newsmill.ranking.scorer import Scorer, Scoring
from newsmill.ranking.state.histories import micros
from newsmill.ranking.weights import WeightSettings
from newsmill.settings import Section, Settings
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.records import Version
from newsmill.warehouse.schemas import Arrays
from newsmill.warehouse.view import View

# Steps of the grid from which impressions are drawn, for each of `blend.moments`.
STEPS_PER_MOMENT = 6
# Times at which next clicks are drawn, for each of `blend.moments`.
CLICK_MOMENTS = 2
# LightGBM refuses longer queries.
MAX_QUERY = 10_000
REPORTED_FEATURES = 15
REQUESTS_PER_LEAF = 600


class BlendSettings(Section):
    """How the signals become one score."""

    section: ClassVar[str] = "blend"

    kind: Literal["learned", "fixed"] = "learned"
    """LambdaRank over all signals, or Das's sum with `[weights]`."""
    shortlist: int = Field(40, ge=2, le=1000)
    """A reader's best candidates by the fixed weights, which the learned blend then orders."""
    list_hours: float = Field(3, gt=0, le=24 * 365)
    """A list is trained on, and judged by, what its reader reads in this time."""
    moments: int = Field(240, ge=1, le=10_000)
    """Times in the holdout at which lists are made to learn from."""
    requests: int = Field(30_000, ge=1)
    """The most requests that each of its models learns from: lists, next clicks and impressions."""
    min_requests: int = Field(300, ge=1)
    """With fewer lists that hold a click, or fewer such impressions, it uses the fixed weights."""
    trees: int = Field(80, ge=1, le=10_000)
    """Trees for lists, whose scoring takes time in proportion. Impressions get three times more."""


@dataclass(frozen=True)
class Examples:
    """The requests of one moment in which something was clicked."""

    purpose: Purpose
    names: list[str]
    matrix: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    silence: float


@dataclass(frozen=True)
class Collector:
    replay: Replay
    scoring: Scoring
    shortlist: int

    def __call__(self, moments: Sequence[Requests]) -> list[Examples]:
        found = []
        for requests, readers, shown, _ in self.replay.walk(moments):
            snapshot = readers.snapshot
            first = Scorer(snapshot, self.scoring, requests.protocol).weigh(readers, shown)
            pairs = shown or first.shortlist(self.shortlist)
            known = (features.of_shown if shown else features.of_listed)(first, pairs)
            labels, sizes = requests.labels(self.replay.log, snapshot)[pairs], np.bincount(pairs[0])
            teaches = (np.bincount(pairs[0], labels) > 0) & (sizes <= MAX_QUERY)
            kept, names = teaches[pairs[0]], list(known)
            matrix = np.stack([known[name][kept] for name in names], 1).astype(np.float32)
            found.append(
                Examples(
                    requests.protocol, names, matrix, labels[kept], sizes[teaches], snapshot.silence
                )
            )
        return found


def _is_learned(settings: Settings) -> bool:
    return settings[BlendSettings].kind == "learned"


@job(
    BLEND,
    clock="until",
    trains=True,
    when=_is_learned,
    reads=replay.READS,
    sections=(*replay.SECTIONS, WeightSettings, PluginSignalSettings),
)
def blend(
    holdout: pa.Table,
    replay_reads: Version,
    settings: BlendSettings,
    histories: HistorySettings,
    view: View,
    sections: Settings,
    context: Context,
) -> Arrays:
    """Learn to blend the signals, by replaying the first part of the holdout."""
    found = _examples(holdout, settings, histories, view, sections, context)
    # The replay is no longer needed, and on a large log it is as big as the examples.
    context.release()
    memory.release_unused()
    learned: Blend = {}
    for purpose in PURPOSES[: 2 + (replay.REPLAY_IMPRESSIONS.name in view)]:
        examples = [part for part in found if part.purpose == purpose]
        requests = context.counters[purpose] = sum(len(part.sizes) for part in examples)
        if requests >= settings.min_requests:
            learned[purpose], gains = fit(examples, settings, context.seed)
            strongest = Counter(gains).most_common(REPORTED_FEATURES)
            context.counters |= {f"gain: {purpose}: {name}": gain for name, gain in strongest}
        elif purpose != "next click":
            few = counted(requests, purpose.removesuffix("s"), purpose)
            context.notes.append(
                f"The holdout has only {few} with a click, and the blend needs "
                f"{settings.min_requests:,}. So it is not learned for {purpose}."
            )
    return to_arrays(learned)


def _examples(
    holdout: pa.Table,
    settings: BlendSettings,
    histories: HistorySettings,
    view: View,
    sections: Settings,
    context: Context,
) -> list[Examples]:
    # Without `rules.max_age_hours`, which a refresh can change.
    replayed, end = replay.load_replay(view, sections), int(micros(holdout["test_from"])[0])
    period = Period(replayed.log, replayed.start, end, context.seed)
    each = -(-settings.requests // settings.moments)
    moments = [
        *period.lists(settings.moments, each, settings.list_hours, histories.active_days),
        # Only the first few reads after a moment find its counts as fresh as a server's.
        *period.next_clicks(settings.moments * CLICK_MOMENTS, -(-each // CLICK_MOMENTS)),
        *period.impressions(settings.moments * STEPS_PER_MOMENT, settings.requests),
    ]
    collector = Collector(replayed, Scoring.fixed(view, sections), settings.shortlist)
    context.staging.remove()  # A failed attempt may have left its files.
    slices = in_slices(partial(staged, collector, context.staging), moments, context)
    return [part for name, found in slices for part in restored(context.staging, name, found)]


def staged(
    collector: Collector, staging: Folder, moments: Sequence[Requests]
) -> tuple[str, list[Examples]]:
    """Give a file's name, and the examples without their matrices, which are in that file.

    As a task's result they would be some hundred MB, of which Java holds several copies.
    """
    found, name = collector(moments), f"{uuid.uuid4().hex}.npz"
    staging.write_arrays(name, {str(n): part.matrix for n, part in enumerate(found)})
    return name, [replace(part, matrix=np.empty(0)) for part in found]


def restored(staging: Folder, name: str, found: list[Examples]) -> list[Examples]:
    matrices = staging.read_arrays(name)
    return [replace(part, matrix=matrices[str(n)]) for n, part in enumerate(found)]


def fit(
    examples: list[Examples], settings: BlendSettings, seed: int
) -> tuple[Trees, dict[str, float]]:
    """Give the trees, and each feature's share of their gain."""
    import lightgbm

    varies = _varying([part.matrix for part in examples if len(part.matrix)])
    matrix = np.concatenate([part.matrix.compress(varies, 1) for part in examples])
    names = [name for name, used in zip(examples[0].names, varies, strict=True) if used]
    sizes = np.concatenate([part.sizes for part in examples])
    labels = np.concatenate([part.labels for part in examples])
    data = lightgbm.Dataset(matrix, labels, group=sizes)
    is_shown = examples[0].purpose == "impressions"
    parameters = {
        "objective": "lambdarank",
        "learning_rate": 0.1,
        # Few requests get small trees. Those for lists stay small, since they score every reader.
        "num_leaves": int(np.clip(len(sizes) // REQUESTS_PER_LEAF, 4, 31 if is_shown else 15)),
        "lambdarank_truncation_level": 100 if is_shown else 30,
        "lambda_l2": 10,
        "min_data_in_leaf": int(np.clip(len(matrix) // 200, 20, 200)),
        "feature_fraction": 0.4 if is_shown else 0.7,
        "max_bin": 63,
        # Random thresholds keep the trees from learning the holdout's few big stories by heart.
        "extra_trees": is_shown,
        "seed": seed,
        "deterministic": True,
        "force_row_wise": True,
        "verbose": -1,
    }
    booster = lightgbm.train(parameters, data, settings.trees * (3 if is_shown else 1))
    gains = booster.feature_importance("gain")
    shares = {
        name: round(gain / gains.sum(), 4) for name, gain in zip(names, gains, strict=True) if gain
    }
    silence = max(part.silence for part in examples)
    return Trees(booster.model_to_string(), names, settings.shortlist, silence), shares


def _varying(matrices: list[np.ndarray]) -> np.ndarray:
    """A feature that never varies, such as text on a site without any, need not be passed later."""
    first = np.nan_to_num(matrices[0][0], nan=-1)
    varies = np.arange(len(first)) == 0
    for matrix in matrices:
        rest = np.flatnonzero(~varies)
        varies[rest] = (np.nan_to_num(matrix[:, rest], nan=-1) != first[rest]).any(axis=0)
    return varies
