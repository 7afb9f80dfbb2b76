"""How a warehouse is doing, for people and for monitors."""

from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from newsmill.releases.upkeep import freshness
from newsmill.releases.upkeep.freshness import FreshnessSettings
from newsmill.releases.upkeep.integrity import find_damage
from newsmill.warehouse.markers import microseconds
from newsmill.warehouse.records import Release
from newsmill.warehouse.store import Warehouse

SHOWN_FAILURES = 3
# By then, a server or the night's `clean` should have erased a forgotten reader's rows.
ERASED_WITHIN = timedelta(hours=26)


class Condition(BaseModel):
    """What `status --json` prints. docs/guides/operating.md describes it."""

    warehouse: str
    ok: bool
    problems: list[str]
    stale: list[str]
    damaged: list[str]
    warnings: list[str]
    at_work: list[str]
    release: int | None = None
    until: datetime | None = None
    age_seconds: int | None = None
    newest: dict[str, datetime | None] = {}


def condition(
    warehouse: Warehouse, current: Release | None, settings: FreshnessSettings
) -> Condition:
    now = datetime.now(UTC)
    working = [str(holder) for holder in warehouse.locks.holders().values() if holder.is_alive]
    damaged = list(map(str, find_damage(warehouse, current)))
    stale, others, facts = [], ["There is no release yet. Publish one with newsmill run."], {}
    if current:
        stale = freshness.old_lists(current, settings, now)
        stale += freshness.stale(warehouse, current, settings)
        others = []
        facts = {
            "release": current.number,
            "until": current.until,
            "age_seconds": round((now - current.until).total_seconds()),
            "newest": freshness.moments(warehouse, current),
        }
    if _has_overdue_erasure(warehouse, now):
        others.append("A forgotten reader's rows have waited for over a day. Run newsmill clean.")
    problems = stale + others + damaged
    return Condition(
        warehouse=warehouse.root.address,
        ok=not problems,
        problems=problems,
        stale=stale,
        damaged=damaged,
        warnings=_warnings(warehouse, current, bool(working)),
        at_work=working,
        **facts,
    )


def _has_overdue_erasure(warehouse: Warehouse, now: datetime) -> bool:
    if not warehouse.forgotten.has_pending():
        return False
    batches = warehouse.forgotten.pending().batches.values()
    return any(batch.rows["last"].min() < microseconds(now - ERASED_WITHIN) for batch in batches)


def _warnings(warehouse: Warehouse, current: Release | None, is_at_work: bool) -> list[str]:
    summaries = sorted(warehouse.summaries.all(), key=lambda summary: summary.written_at)
    warnings, since = [], current and warehouse.runs.get(current.trained_run).recorded_at
    for summary in summaries:
        if since and summary.written_at < since:
            continue
        if summary.status == "running" and not is_at_work:
            warnings.append(f"{summary.name} was cut off. Running again resumes.")
        elif summary.exit_status:
            warnings.append(f"{summary.name} stopped: {summary.message}")
    warnings = warnings[-SHOWN_FAILURES:]
    warnings += [failure for last in summaries[-1:] for failure in last.failures]
    if warehouse.forgotten.has_pending():
        warnings.append("A forget has not ended. Run it again, or newsmill clean, which ends it.")
    return warnings
