"""The id of an answer, which impressions and clicks can quote."""

import secrets
from collections.abc import Sequence
from typing import Any


def issue(release: int, placement: str | None, items: Sequence[dict[str, Any]]) -> str:
    return f"{release}.{secrets.token_urlsafe(9)}.{placement or ''}"
