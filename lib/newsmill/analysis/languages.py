"""What summaries and sentiment need to know of an article's language."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import Field
from stop_words import StopWordError, get_stop_words

Language = Annotated[str, Field(pattern="^[a-z]{2,3}$")]


def base_language(tag: str | None, default: str) -> str:
    """Give `de` for `de-AT`."""
    return re.split("[-_]", ((tag or "").strip() or default).lower())[0]


@lru_cache(maxsize=256)
def stop_words(language: str) -> frozenset[str]:
    try:
        return frozenset(get_stop_words(language))
    except StopWordError:
        return frozenset()
