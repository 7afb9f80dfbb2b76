"""What is wrong with a run's inputs, for the top of its report."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from newsmill.inputs.fields.rejected import INCOMPLETE
from newsmill.inputs.fields.statuses import REPORTED
from newsmill.inputs.ingest.stats import EXPECTED
from newsmill.plurals import counted
from newsmill.releases.report import inputs
from newsmill.releases.report.words import clipped
from newsmill.releases.upkeep import freshness, stored_settings
from newsmill.releases.upkeep.freshness import FreshnessSettings
from newsmill.warehouse.records import Manifest, Release
from newsmill.warehouse.schemas import REJECTS
from newsmill.warehouse.store import Warehouse

# The jobs whose notes are all about trouble, each with a title for them.
JOB_TITLES = {"candidates": "Unknown articles", "crawlers": "Crawlers"}
URL_JOBS = ("click_urls", "impression_urls")
# A live log's last rows may be a little ahead of the run's clock.
AHEAD = timedelta(hours=1)


class Trouble(NamedTuple):
    title: str
    detail: str
    section: str = ""
    """The id of the report's part that says more."""


def troubles(
    warehouse: Warehouse,
    release: Release,
    before: Release | None,
    jobs: list[Manifest],
    rejects: inputs.Rejects,
    profile: inputs.Profile | None,
) -> list[Trouble]:
    flagged = profile.flagged if profile else []
    return [
        *_rejected(_new_rejects(warehouse, release, before, rejects)),
        *_ending_early(warehouse, release, jobs),
        *_misdated(warehouse, release),
        *_from_jobs(jobs),
        *(Trouble(f"{r['table']}.{r['field']}", r["flag"], "corpus") for r in flagged),
    ]


def _new_rejects(
    warehouse: Warehouse, release: Release, before: Release | None, rejects: inputs.Rejects
) -> Counter[str]:
    """Count by reason what came since the last report. A refresh writes none."""
    if before is None or before.trained_run == release.trained_run:
        return rejects.counts
    earlier = warehouse.input_version(REJECTS.name, warehouse.runs.get(before.trained_run).commit)
    return rejects.counts - inputs.rejects_in(warehouse, earlier).counts


def _rejected(counts: Counter[str]) -> Iterator[Trouble]:
    kinds = {
        "": ("Rejected input", "could not be read, and {} not stored"),
        REPORTED: ("Withheld in doubt", "{} stored, but kept from readers"),
        INCOMPLETE: ("Unreadable cells", "{} stored with a cell left empty"),
    }
    by_kind: dict[str, Counter[str]] = {kind: Counter() for kind in kinds}
    for reason, count in counts.items():
        if not reason.startswith(EXPECTED):
            kind = max(filter(reason.startswith, kinds), key=len)
            by_kind[kind][reason.removeprefix(kind).strip()] = count
    for kind, own in by_kind.items():
        if total := own.total():
            title, outcome = kinds[kind]
            what = f"{counted(total, 'record')} or {'file' if total == 1 else 'files'}"
            outcome = outcome.format("was" if total == 1 else "were")
            reason = clipped(own.most_common(1)[0][0], 300)
            cause = "The reason" if len(own) == 1 else "The commonest reason"
            yield Trouble(title, f"{what} {outcome}. {cause}: {reason}", "rejects")


def _ending_early(warehouse: Warehouse, release: Release, jobs: list[Manifest]) -> list[Trouble]:
    run = warehouse.runs.get(release.run)
    limits = stored_settings.sections_of(run, [FreshnessSettings])[FreshnessSettings]
    # The lists' job notes a silence that changes the ranker, even within those limits.
    notes = [note for job in jobs if job.job == "trending" for note in job.notes]
    found = freshness.stale(warehouse, release, limits) or notes
    return [Trouble("An input ends early", sentence) for sentence in found]


def _misdated(warehouse: Warehouse, release: Release) -> Iterator[Trouble]:
    run = warehouse.runs.get(release.run)
    hours = warehouse.hours(freshness.EVENTS, run.commit) if run.has_own_until else []
    if later := sum(hour.rows for hour in hours if hour.last > release.until + AHEAD):
        detail = f"{counted(later, 'row')} of the logs lay far beyond the rest, and did not count"
        yield Trouble("Wrong dates", f"{detail}. Check the senders' clocks, and inputs.timezone")


def _from_jobs(jobs: list[Manifest]) -> Iterator[Trouble]:
    for job in jobs:
        if job.job in JOB_TITLES:
            yield from (Trouble(JOB_TITLES[job.job], note) for note in job.notes)
        elif job.job in URL_JOBS and job.counters.get("matched") != job.counters.get("with a URL"):
            yield from (Trouble("Unknown addresses", note) for note in job.notes)
