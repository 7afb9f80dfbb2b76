"""From the shared flags to settings and inputs."""

from argparse import Namespace
from pathlib import Path
from typing import get_args

from newsmill import catalog
from newsmill.ingest.ledger import Flag
from newsmill.ingest.resources import Resource
from newsmill.mill import Inputs
from newsmill.settings import Settings, Values


def settings_of(arguments: Namespace, base: Values | None = None) -> Settings:
    settings = Settings(catalog.SECTIONS)
    settings.update(base or {}, "the run's record")
    for path in arguments.conf:
        settings.read(Path(path))
    for assignment in arguments.set:
        settings.assign(assignment)
    if getattr(arguments, "synthetic_users", None) is not None:
        settings.set("desks.count", arguments.synthetic_users, "--synthetic-users")
    return settings


def inputs_of(arguments: Namespace) -> Inputs:
    kinds = (*get_args(Flag), *get_args(Resource))
    return [(kind, path) for kind in kinds for path in getattr(arguments, kind.replace("-", "_"))]
