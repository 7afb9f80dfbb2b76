"""Every run that a warehouse has kept, with its settings, metrics and lineage."""

from functools import cache, partial
from typing import Any

import pandas as pd

from newsmill.ranking.replay.metrics import HEADLINES
from newsmill.ranking.scorer import LEARNED
from newsmill.releases.upkeep import stored_settings
from newsmill.warehouse.schemas import METRICS
from newsmill.warehouse.store import Warehouse

# The column of each of the blend's headline metrics, and its key in `metrics`.
SCORES = {f"{p} {metric}": f"{p}/{LEARNED}/{metric}" for p, metric in HEADLINES.items()}
COLUMNS = [
    *("run", "name", "status", "release", "trained_run", "recorded_at", "until", "commit"),
    *(*SCORES, "settings", "metrics", "lineage"),
]


def runs(warehouse: Warehouse) -> pd.DataFrame:
    """Give a row for each run, oldest first."""
    releases = {release.run: release for release in warehouse.releases.all()[::-1]}
    summaries = {n: s for s in warehouse.summaries.all() for n in (s.run, *s.versions)}
    # Refreshes share most of their versions.
    origin, metrics_in = cache(partial(_origin, warehouse)), cache(partial(_metrics, warehouse))
    rows = []
    for run in warehouse.runs.all():
        release, summary = releases.get(run.number), summaries.get(run.number)
        built = summary.versions.get(run.number, {}) if summary else {}
        tables = release.tables if release else built
        metrics = metrics_in(tables[METRICS.name]) if METRICS.name in tables else {}
        settings = stored_settings.of_run(run)
        rows.append(
            {
                "run": run.number,
                **run.model_dump(include={"name", "recorded_at", "until", "commit"}),
                "status": "published" if release else summary and summary.status,
                "release": release and release.number,
                "trained_run": release and (release.trained_run or release.run),
                **{column: metrics.get(key) for column, key in SCORES.items()},
                "settings": {f"{s}.{k}": v for s, own in settings.items() for k, v in own.items()},
                "metrics": dict(metrics),
                "lineage": {table: origin(version) for table, version in tables.items()},
            }
        )
    types = {"release": "Int64", "trained_run": "Int64", **dict.fromkeys(SCORES, "float64")}
    return pd.DataFrame(rows, columns=COLUMNS).astype(types)


def _origin(warehouse: Warehouse, version_id: str) -> dict[str, Any]:
    made = warehouse.maker(version_id)
    found = made.model_dump(include={"run", "code", "inputs"}) if made else {}
    return {"version": version_id, **found}


def _metrics(warehouse: Warehouse, version_id: str) -> dict[str, float]:
    # `clean` may have removed the tables of a run whose record it keeps.
    if warehouse.maker(version_id) is None:
        return {}
    rows = warehouse.read_table(warehouse.version(METRICS.name, version_id)).to_pylist()
    return {f"{r['protocol']}/{r['model']}/{r['metric']}": r["value"] for r in rows}
