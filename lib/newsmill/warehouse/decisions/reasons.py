"""How a reason names an article, and how the name is removed when that article is hidden."""

import re
from collections.abc import Callable, Collection, Iterable

import numpy as np
import pyarrow as pa

from newsmill.warehouse.columns import Column
from newsmill.warehouse.schemas import TEXT

HEADLINE_LENGTH = 120
UNNAMED = "an article you read"
_NAMING = re.compile(r"(?!More on )(.*? )(?:“(.*)”|article (?!you read$)(.*))", re.DOTALL)


def named(article_id: str, headline: str | None) -> str:
    return f"article {article_id}" if headline is None else f"“{shortened(headline)}”"


def shortened(headline: str) -> str:
    is_long = len(headline) > HEADLINE_LENGTH
    return f"{headline[: HEADLINE_LENGTH - 1]}…" if is_long else headline


def quoted(reasons: Iterable[str]) -> set[str]:
    """Give the shortened headlines that these reasons quote."""
    return {match[2] for match in map(_NAMING.fullmatch, reasons) if match and match[2]}


def without_names(
    reasons: Column, headlines: Collection[str], are_hidden: Callable[[list[str]], np.ndarray]
) -> Column:
    """Reword the reasons that quote one of these shortened headlines, or name a hidden id."""
    coded = pa.chunked_array([reasons], TEXT) if isinstance(reasons, pa.Array) else reasons
    coded = coded.combine_chunks().dictionary_encode()
    texts = coded.dictionary.to_pylist()
    found = {n: match for n, text in enumerate(texts) if (match := _NAMING.fullmatch(text))}
    ids = [match[3] for match in found.values() if match[3] is not None]
    hidden = {name for name, is_hidden in zip(ids, are_hidden(ids), strict=True) if is_hidden}
    naming = {n: match for n, match in found.items() if match[2] in headlines or match[3] in hidden}
    for place, match in naming.items():
        texts[place] = match[1] + UNNAMED
    return pa.array(texts, TEXT).take(coded.indices) if naming else reasons
