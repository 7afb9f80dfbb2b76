"""Decides whether a run's models may replace the current ones."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from newsmill.jobs.neural.articles.supplied_vectors import VECTOR_FORMAT
from newsmill.models.inference.health import degenerate
from newsmill.plurals import counted
from newsmill.ranking.replay.metrics import HEADLINES, interval
from newsmill.ranking.scorer import LEARNED, MOST_READ
from newsmill.settings import Section
from newsmill.warehouse.columns import to_matrix
from newsmill.warehouse.records import Check, Release
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View, published_rankers

# Fewer give no interval that could be trusted.
LEAST_MOMENTS = 5
LEAST_REQUESTS = 100
SAMPLED_VECTORS = 5000


class GateSettings(Section):
    """When a run is held back."""

    section: ClassVar[str] = "gate"

    tolerance: float = Field(0.05, ge=0, le=1)
    """The share by which the blend may trail a baseline. For AUC, it is of the part above 0.5."""


def judge(
    warehouse: Warehouse, draft: Release, current: pa.Table | None, settings: GateSettings
) -> list[Check]:
    """Check a run's tables. `current` is `moment_metrics` of the current release's models."""
    view = View(warehouse, draft)
    checks = [_vectors(view)] if "article_vectors" in view else []
    if "moment_metrics" not in view:
        reason = draft.off.get("moment_metrics", "there is no holdout")
        return [*checks, Check(name="lists", passed=None, detail=f"Not evaluated: {reason}.")]
    sums = view.read("moment_metrics")
    rivals = {MOST_READ: _headlines(sums, dict.fromkeys(HEADLINES, MOST_READ))}
    if current is not None:
        theirs = _published(View(warehouse, warehouse.releases.last()))
        rivals["the current release"] = _headlines(current, theirs)
    ours = _headlines(sums, _published(view))
    for name, theirs in rivals.items():
        paired = ours.merge(theirs, on=["protocol", "at", "requests"], suffixes=("", "_rival"))
        checks += [compare(str(p), name, rows, settings) for p, rows in paired.groupby("protocol")]
    return checks


def compare(protocol: str, rival: str, moments: pd.DataFrame, settings: GateSettings) -> Check:
    """Fail where the blend trails by more than the tolerance, and by more than chance."""
    name, metric = f"{protocol} against {rival}", HEADLINES[protocol]
    requests = moments["requests"].to_numpy()
    ours, theirs = (moments[column].sum() / requests.sum() for column in ("total", "total_rival"))
    figures = f"This run's {metric} is {ours:.3f}, and that of {rival} {theirs:.3f}"
    lead, low, high = interval((moments["total"] - moments["total_rival"]).to_numpy(), requests)
    if high is None or len(moments) < LEAST_MOMENTS or requests.sum() < LEAST_REQUESTS:
        detail = (
            f"{figures}, but {counted(requests.sum(), 'request')} at "
            f"{counted(len(moments), 'moment')} are too few."
        )
        return Check(name=name, passed=None, detail=detail)
    margin = settings.tolerance * abs(theirs - (0.5 if metric == "auc" else 0))
    detail = f"{figures}: a difference of {low:+.3f} to {high:+.3f}."
    return Check(name=name, passed=bool(high >= 0 or lead >= -margin), detail=detail)


def _published(view: View) -> dict[str, str]:
    chosen = published_rankers(view)
    return dict.fromkeys(HEADLINES, chosen.get("lists", LEARNED)) | chosen


def _headlines(sums: pa.Table, models: dict[str, str]) -> pd.DataFrame:
    """Give the rows of one model for each protocol."""
    rows = sums.to_pandas()
    return rows[
        (rows["model"] == rows["protocol"].map(models))
        & (rows["metric"] == rows["protocol"].map(HEADLINES))
    ]


def _vectors(view: View) -> Check:
    version = view.version("article_vectors")
    step = -(-(version.rows or 1) // SAMPLED_VECTORS)
    batches = view.warehouse.batches(version, ["vector"])
    sample = [to_matrix(batch["vector"])[::step].copy() for batch in batches if len(batch)]
    # Vectors from elsewhere may be bits, such as labels or a picture's hash.
    is_supplied = VECTOR_FORMAT.name in view
    fault = degenerate(np.concatenate(sample), may_be_binary=is_supplied) if sample else None
    detail = f"{fault[0].upper()}{fault[1:].rstrip('.')}." if fault else "They are spread out."
    return Check(name="article vectors", passed=fault is None, detail=detail)
