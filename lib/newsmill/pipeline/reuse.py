"""Finds a job's stored result, or the key to build it under.

A damaged result is never replaced in place, since a model that is trained again has other weights.
It is built under the next of `KEY`, `KEY-1`, `KEY-2`, so that what read it is built again too, and
servers and deliveries see a new release.
"""

from collections.abc import Collection
from dataclasses import dataclass

from newsmill.pipeline.job_key import JobKey
from newsmill.warehouse.integrity.damage import DamagedFile
from newsmill.warehouse.records import Manifest
from newsmill.warehouse.store import Warehouse


@dataclass(frozen=True)
class Stored:
    key: str
    manifest: Manifest | None
    """None if the job must be built."""
    damage: DamagedFile | None
    """What was wrong with the result before this one."""


def look_up(warehouse: Warehouse, job_key: JobKey, published: Collection[str]) -> Stored:
    """`published` has the version ids of the current release."""
    # `clean` may have removed the damaged results that came before the published one.
    prefix = f"{job_key.job}/{job_key.key}-"
    rebuilds = (int(id.removeprefix(prefix)) for id in published if id.startswith(prefix))
    number, damage = max(rebuilds, default=0), None
    while True:
        key = f"{job_key.key}-{number}" if number else job_key.key
        version_id = f"{job_key.job}/{key}"
        try:
            if warehouse.maker(version_id) is None and version_id not in published:
                return Stored(key, None, damage)
            return Stored(key, warehouse.verified_manifest(version_id), damage)
        except DamagedFile as found:
            number, damage = number + 1, found
