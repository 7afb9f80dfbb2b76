"""How far a release lags behind the present, and the inputs and the models behind the release."""

from datetime import datetime, timedelta
from typing import ClassVar

from pydantic import Field

from newsmill.settings import Section
from newsmill.warehouse.records import Release
from newsmill.warehouse.store import Warehouse

HOUR = timedelta(hours=1)
EVENTS = ("clicks", "impressions", "published")


class FreshnessSettings(Section):
    """The ages at which `status` and a run's summary warn. 0 turns a check off."""

    section: ClassVar[str] = "freshness"

    list_hours: float = Field(2, ge=0)
    """The greatest age of the lists by the wall clock, for `status` and `/health`. The other ages
    are measured from the lists' `--until`."""
    click_hours: float = Field(6, ge=0)
    """The greatest age of the newest click, impression or client's article."""
    article_hours: float = Field(24, ge=0)
    """The greatest age of the newest version of an article."""
    model_hours: float = Field(72, ge=0)
    """The greatest age of the run that trained the models."""


def newest(warehouse: Warehouse, release: Release, tables: tuple[str, ...]) -> datetime | None:
    """Return the time of the last dated row that a release has seen, to within an hour."""
    times = (hour.last for hour in warehouse.hours(tables, warehouse.runs.get(release.run).commit))
    # An hour that extends past `until` may still have rows before it.
    seen = (t for t in times if t.replace(minute=0, second=0, microsecond=0) < release.until)
    return max((min(time, release.until) for time in seen), default=None)


def moments(warehouse: Warehouse, release: Release) -> dict[str, datetime | None]:
    return {
        "click": newest(warehouse, release, EVENTS),
        "article": newest(warehouse, release, ("article_versions",)),
        "model": warehouse.runs.get(release.trained_run).until,
    }


def old_lists(release: Release, settings: FreshnessSettings, now: datetime) -> list[str]:
    """Return a sentence if the lists are too old, as when refreshes have stopped."""
    age, limit = (now - release.until) / HOUR, settings.list_hours
    if not limit or age <= limit:
        return []
    return [
        f"Release {release.number} is {age:,.1f} hours old, and freshness.list_hours is {limit:g}. "
        "Check that newsmill refresh is running, and gets new inputs."
    ]


def stale(warehouse: Warehouse, release: Release, settings: FreshnessSettings) -> list[str]:
    """Return a sentence for each thing that is too old."""
    found = []
    for kind, moment in moments(warehouse, release).items():
        limit = getattr(settings, f"{kind}_hours")
        if moment and limit and (age := (release.until - moment) / HOUR) > limit:
            cure = "the nightly run" if kind == "model" else f"the feed of {kind}s"
            found.append(
                f"The newest {kind} is {age:,.1f} hours older than the lists, and "
                f"freshness.{kind}_hours is {limit:g}. Check {cure}."
            )
    return found
