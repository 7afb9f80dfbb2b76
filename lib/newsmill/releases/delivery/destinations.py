"""Delivery: writes the current release's public lists to every destination."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress

import pyarrow as pa
from pydantic import BaseModel

from newsmill.errors import NewsmillError
from newsmill.plurals import counted
from newsmill.releases.delivery import files, keys
from newsmill.releases.delivery.lists import Lists, trending_list
from newsmill.releases.delivery.ownership import identity
from newsmill.releases.delivery.settings import DeliverySettings
from newsmill.warehouse.decisions.public_view import PublicView
from newsmill.warehouse.decisions.standings import Standings
from newsmill.warehouse.integrity import sealed
from newsmill.warehouse.integrity.damage import DamagedFile
from newsmill.warehouse.records import Release
from newsmill.warehouse.schemas import PLACEMENT_LISTS, RECOMMENDATIONS
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import current_release

DELIVERED = "delivery/delivered.json"
TABLES = (RECOMMENDATIONS, PLACEMENT_LISTS)
Tell = Callable[[str], None]


class Delivered(BaseModel):
    """What all destinations hold. The record is absent during a delivery and after a failed one."""

    release: int
    settings: DeliverySettings
    taken_down: list[str]
    steering: str = ""
    restated: str = ""
    lost_pictures: list[str] = []


def deliver(warehouse: Warehouse, tell: Tell, settings: DeliverySettings | None = None) -> None:
    """Write every list of the release that is current once the delivery lock is acquired."""
    if not (settings or _settings_of(warehouse, current_release(warehouse))).is_on:
        return
    with warehouse.locks.hold("delivery", "a delivery", tell):
        release = current_release(warehouse)
        settings = settings or _settings_of(warehouse, release)
        if fault := _write(PublicView(warehouse, release), release, settings, None, tell):
            raise NewsmillError(
                f"Release {release.number} is published, but its delivery failed. {fault} Once "
                "that is mended, running again delivers it. After a rollback use newsmill "
                "refresh, since another would go further back."
            )


def deliver_takedowns(warehouse: Warehouse, tell: Tell, standings: Standings | None = None) -> None:
    """Rewrite the delivered lists that decisions have changed since the last delivery."""
    release = warehouse.releases.last()
    if release is None or not _settings_of(warehouse, release).is_on:
        return
    with warehouse.locks.hold("delivery", "a delivery", tell):
        if release.number != warehouse.releases.last_number():
            release = current_release(warehouse)
        if standings is not None and standings.release == release:
            standings.follow()
        else:
            standings = None
        view, settings = PublicView(warehouse, release, standings), _settings_of(warehouse, release)
        changed, before = None, _delivered(warehouse)
        # A pin or a boost may change any list.
        same = release.number, settings, view.steering_of_lists()
        if before and (before.release, before.settings, before.steering) == same:
            decided = set(before.taken_down) ^ set(view.taken_down.to_pylist())
            changed = sorted(decided | set(before.lost_pictures) ^ set(view.lost_pictures))
            if not changed and before.restated == view.restated_summary():
                return
        if fault := _write(view, release, settings, changed, tell):
            raise NewsmillError(
                f"The decisions hold everywhere but in the delivered lists. {fault} Once that is "
                "mended, running again delivers them."
            )


def _write(
    view: PublicView,
    release: Release,
    settings: DeliverySettings,
    changed: list[str] | None,
    tell: Tell,
) -> str:
    """Write the lists that involve the `changed` articles, or all. Return any error message."""
    root, faults = view.warehouse.root, []
    touched = {t: None if changed is None else view.lists_touched_by(t, changed) for t in TABLES}
    root.remove(DELIVERED)
    destinations: dict[str, Callable[[pa.Table, list[Lists]], list[int]]] = {
        settings.valkey_url: lambda top, rest: keys.write(
            top, rest, settings, identity(view.warehouse)
        ),
        settings.folder: lambda top, rest: files.write(
            top, rest, settings, identity(view.warehouse)
        ),
    }
    try:
        with ExitStack() as scratch:
            trending = trending_list(view)
            tables = [
                Lists(view, table, scratch.enter_context(tempfile.TemporaryFile()), touched[table])
                for table in TABLES
            ]
            # If one destination is down, the other must still lose its withdrawn articles.
            for address in filter(None, destinations):
                try:
                    counts = destinations[address](trending, tables)
                except (NewsmillError, OSError) as error:
                    faults.append(f"{address}: {str(error).rstrip('. ')}.")
                else:
                    counts = counts if changed is None else [len(t.changed or ()) for t in tables]
                    tell(f"Delivered {_in_words(*counts)} to {address}.")
    except OSError as error:
        faults.append(f"Sorting its lists in {tempfile.gettempdir()} (TMPDIR) failed: {error}.")
    if not faults:
        record = Delivered(
            release=release.number,
            settings=settings,
            taken_down=view.taken_down.to_pylist(),
            steering=view.steering_of_lists(),
            restated=view.restated_summary(),
            lost_pictures=view.lost_pictures,
        )
        root.write(DELIVERED, sealed.encode(record))
    return " ".join(faults)


def _in_words(own: int, placed: int) -> str:
    lists = counted(own, "reader's list", "readers' lists")
    more = counted(placed, "placement list")
    return f"trending, {lists} and {more}" if placed else f"trending and {lists}"


def _settings_of(warehouse: Warehouse, release: Release) -> DeliverySettings:
    stored = warehouse.runs.get(release.run).settings
    return DeliverySettings(**stored.get(DeliverySettings.section, {}))


def _delivered(warehouse: Warehouse) -> Delivered | None:
    with suppress(FileNotFoundError, DamagedFile):
        return sealed.read(warehouse.root, DELIVERED, Delivered)
    return None
