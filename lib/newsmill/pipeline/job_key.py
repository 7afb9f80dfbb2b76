"""All that decides a job's result, and the key that it hashes to."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime

from newsmill.settings import Values


@dataclass(frozen=True)
class JobKey:
    job: str
    inputs: dict[str, str]
    settings: Values
    cutoff: datetime | None
    code: str

    @property
    def key(self) -> str:
        fields = vars(self) | {"cutoff": self.cutoff and self.cutoff.isoformat()}
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]
