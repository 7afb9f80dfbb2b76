"""Judges the blend, each signal and the baselines on the end of the holdout."""

from typing import ClassVar

import pandas as pd
import pyarrow as pa
from pydantic import Field

from newsmill.jobs.collaborative.clusters import ClusterCountSettings
from newsmill.jobs.collaborative.covisits import CovisitSettings
from newsmill.jobs.evaluation.baselines import BLEND, MOST_READ
from newsmill.jobs.evaluation.judging import EVERYONE, MOMENT_METRICS, REACH, Judge
from newsmill.jobs.evaluation.learning import STEPS_PER_MOMENT, BlendSettings
from newsmill.jobs.evaluation.log import HOUR, Log, micros
from newsmill.jobs.evaluation.metrics import HEADLINES, interval
from newsmill.jobs.evaluation.moments import GRID, Period
from newsmill.jobs.evaluation.replay import Replay
from newsmill.jobs.evaluation.slices import in_slices
from newsmill.jobs.lists.candidates import CandidateSettings
from newsmill.jobs.readers.histories import HistorySettings
from newsmill.pipeline.job import Context, NothingToDo, job
from newsmill.ranking.blend import from_arrays
from newsmill.ranking.rules import ListSettings, RuleSettings
from newsmill.ranking.scorer import Scoring
from newsmill.ranking.weights import WeightSettings
from newsmill.settings import Section
from newsmill.warehouse.schemas import METRICS, SEGMENT_METRICS, Arrays

KEYS = ["segment", "protocol", "model", "metric"]


class EvaluationSettings(Section):
    """The replay that judges a run."""

    section: ClassVar[str] = "evaluation"

    moments: int = Field(24, ge=1, le=10_000)
    """Times in the holdout's last part at which lists are made."""
    requests: int = Field(3000, ge=1)
    """The most requests of each protocol."""
    new_hours: float = Field(6, gt=0, le=24 * 3650)
    """An article younger than this is in the segment "new articles"."""


@job(METRICS, SEGMENT_METRICS, MOMENT_METRICS, clock="until")
def evaluation(
    holdout: pa.Table,
    replay_reads: pa.Table,
    replay_impressions: pa.Table | None,
    replay_stories: pa.Table,
    replay_clusters: pa.Table | None,
    stories: pa.Table | None,
    pace: pa.Table,
    user_model: Arrays | None,
    blend: Arrays | None,
    settings: EvaluationSettings,
    blending: BlendSettings,
    weights: WeightSettings,
    lists: ListSettings,
    rules: RuleSettings,
    histories: HistorySettings,
    covisits: CovisitSettings,
    cluster_counts: ClusterCountSettings,
    candidates: CandidateSettings,
    context: Context,
) -> tuple[pa.Table, pa.Table, pa.Table]:
    """Score the blend, each signal and the baselines, by replaying the end of the holdout."""
    log = Log(replay_reads, replay_impressions, replay_stories, replay_clusters, stories)
    fit_until, start = (int(micros(holdout[name])[0]) for name in ("fit_until", "test_from"))
    counting = histories, covisits, cluster_counts, candidates
    replay = Replay(
        log, fit_until, pace["half_life_hours"][0].as_py(), user_model, *counting, rules
    )
    # A log that ends early would leave the last lists with nothing to be judged by.
    end = int(max(log.reads.at.max(), log.shown.at.max(initial=start))) + 1
    period, each = Period(log, start, end, context.seed), -(-settings.requests // settings.moments)
    clicks = period.next_clicks(settings.moments, each, GRID)
    if 2 * sum(len(moment.readers) for moment in clicks) < settings.requests:
        # On a quiet site, few reads fall within minutes of a moment.
        clicks = period.next_clicks(settings.moments * STEPS_PER_MOMENT, each, GRID)
    context.counters["list hours"] = round(period.span(blending.list_hours) / HOUR, 2)
    moments = [
        *clicks,
        *period.lists(
            settings.moments, each, blending.list_hours, histories.active_days, once=True
        ),
        *period.impressions(settings.moments * STEPS_PER_MOMENT, settings.requests),
    ]
    scoring = Scoring(weights, lists, rules, from_arrays(blend))
    judge = Judge(replay, scoring, settings.new_hours, context.seed)
    sums = pa.concat_tables(
        [MOMENT_METRICS.schema.empty_table(), *in_slices(judge, moments, context)]
    )
    if not len(sums):
        raise NothingToDo("nothing could be listed at the end of the holdout")
    rows = _with_best_most_read(_without_silent_signals(sums.to_pandas()), context)
    table = summarise(rows)
    overall = table[table["segment"] == EVERYONE]
    headlines = overall[overall["metric"] == overall["protocol"].map(HEADLINES)]
    values = headlines.set_index(["protocol", "model"])["value"]
    context.counters["summary"] = "blend against most read: " + ", ".join(
        f"{protocol} {values[protocol, BLEND]:.3f} / {values[protocol, MOST_READ]:.3f}"
        for protocol in headlines["protocol"].unique()
    )
    parts = overall, table[table["segment"] != EVERYONE], rows[rows["segment"] == EVERYONE]
    first, second, third = (pa.Table.from_pandas(part, preserve_index=False) for part in parts)
    return first, second, third


def summarise(sums: pd.DataFrame) -> pd.DataFrame:
    """Turn rows of `moment_metrics` into means with their intervals."""
    rows = [
        (*key, *interval(group["total"].to_numpy(), group["requests"].to_numpy()))
        for key, group in sums.groupby(KEYS, sort=False)
    ]
    table = pd.DataFrame(rows, columns=[*KEYS, "value", "low", "high"])
    return table.astype({"low": float, "high": float}).sort_values("protocol", kind="stable")


def _without_silent_signals(sums: pd.DataFrame) -> pd.DataFrame:
    reach = sums["total"].where(sums["metric"] == REACH, 0)
    has_reach = reach.groupby([sums["protocol"], sums["model"]]).transform("sum") > 0
    return sums[has_reach | ~sums["model"].str.startswith("signal")]


def _with_best_most_read(sums: pd.DataFrame, context: Context) -> pd.DataFrame:
    """Keep, for each protocol, the half-life that turned out best."""
    is_most_read = sums["model"].str.startswith(MOST_READ)
    is_headline = sums["metric"] == sums["protocol"].map(HEADLINES)
    judged = sums[is_most_read & is_headline & (sums["segment"] == EVERYONE)]
    best = {
        p: rows.groupby("model")["total"].sum().idxmax() for p, rows in judged.groupby("protocol")
    }
    context.counters |= {f"{p}, best half-life": model.split()[-1] for p, model in best.items()}
    kept = sums.assign(model=sums["model"].mask(is_most_read, MOST_READ))
    return kept[~is_most_read | (sums["model"] == sums["protocol"].map(best))]
