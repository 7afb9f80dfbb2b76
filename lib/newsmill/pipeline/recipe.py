"""All that decides a job's result, and the key that it hashes to."""

import hashlib
import json
import sys
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib import resources

from newsmill.settings import Values

# Any job may compute with these packages, so their source is part of every key.
SHARED_PACKAGES = ("decisions", "inference", "pipeline", "similarity", "text", "warehouse")
STANDS_ON = {
    "newsmill.enrichment": ("analysis",),
    "newsmill.evaluation": ("collaborative", "ranking"),
}


@dataclass(frozen=True)
class Recipe:
    job: str
    inputs: dict[str, str]
    settings: Values
    cutoff: datetime | None
    code: str

    @property
    def key(self) -> str:
        fields = vars(self) | {"cutoff": self.cutoff and self.cutoff.isoformat()}
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]


@cache
def source_digest(module: str) -> str:
    """Hash the package that holds a module, and the shared packages."""
    name = sys.modules[module].__package__ or module
    own, others = resources.files(name), (*SHARED_PACKAGES, *STANDS_ON.get(name, ()))
    digest = hashlib.sha256()
    for package in (own, *(resources.files("newsmill") / other for other in others)):
        for file in sorted(package.iterdir(), key=lambda file: file.name):
            if file.name.endswith(".py"):
                digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
