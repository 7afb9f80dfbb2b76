"""Checks what a user's own function returns as the scores of some articles."""

import reprlib

import numpy as np
import pandas as pd

from newsmill.errors import InputError
from newsmill.plurals import counted


def checked(returned: object, ids: list[str], after: list[str], who: str, place: str) -> np.ndarray:
    """Give one number for each of `ids`. `after` is the function's own list of them, as it left it.

    An error says `who` is at fault, and in what `place`.
    """
    if list(after) != ids:
        raise InputError(f"{who} changed request.article_ids {place}. Change only a copy.")
    if isinstance(returned, pd.Series) and returned.index.is_unique:
        places = returned.index.get_indexer(pd.Index(ids))
        returned = returned.iloc[places] if (places >= 0).all() else returned

    cure = "Return one number for each of request.article_ids, in that order."
    if (scores := _numbers(returned)) is None:
        kind = type(returned).__name__
        raise InputError(
            f"{who} returned no list of numbers {place}, but this {kind}: "
            f"{reprlib.repr(returned)}. {cure}"
        )
    if len(scores) != len(ids):
        counts = f"{counted(len(scores), 'score')} for {counted(len(ids), 'article')}"
        raise InputError(f"{who} returned {counts}, {place}. {cure}")
    if (is_missing := np.isnan(scores)).any():
        raise InputError(
            f"{who} returned NaN for article {ids[is_missing.argmax()]}, {place}. "
            "Give a number, such as 0, where it knows nothing."
        )
    return scores


def _numbers(returned: object) -> np.ndarray | None:
    """Give a flat array in which None is NaN. Text is refused, even ids that read as numbers."""
    try:
        values = np.asarray(returned)
        if values.ndim != 1 or any(isinstance(value, str) for value in values[:1]):
            return None
        return values if values.dtype.kind in "iu" else values.astype(np.float64)
    except (TypeError, ValueError):
        return None
