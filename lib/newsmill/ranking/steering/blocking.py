"""Which of the editors' rules an article breaks. The `blocked` job and the server both ask here.

`rules.max_age_hours` is not judged here, because its answer changes with the time.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.ranking.rules import REGION_FIELDS, RuleSettings
from newsmill.warehouse.schemas import ARTICLES, LABEL_FIELDS, TEXT

# The columns of `articles` that the rules read.
COLUMNS = pa.schema(ARTICLES.schema.field(n) for n in ("article_id", "language", *LABEL_FIELDS))


def broken_rules(articles: pa.RecordBatch, rules: RuleSettings) -> pa.Array:
    """Name the first rule that each article breaks, or give null if it breaks none."""
    broken = {}
    if rules.blocked_ids:
        ids = pa.array(rules.blocked_ids, TEXT)
        broken["blocked_ids"] = np.asarray(pc.is_in(articles["article_id"], ids))
    if rules.blocked_labels:
        broken["blocked_labels"] = _has_label(articles, LABEL_FIELDS, _one_of(rules.blocked_labels))
    if rules.languages:
        # With the hyphen, "de" covers "de-AT" but not "den".
        tags = tuple(f"{tag.lower()}-" for tag in rules.languages)
        broken["languages"] = _test(
            articles["language"], lambda tag: not f"{tag}-".startswith(tags)
        )
    if rules.regions:
        is_local = _has_label(articles, REGION_FIELDS, _one_of(rules.regions))
        broken["regions"] = _has_label(articles, REGION_FIELDS, bool) & ~is_local
    names = np.full(len(articles), None)
    for name in reversed(broken):
        names[broken[name]] = name
    return pa.array(names, TEXT)


def broken_rule(row: Mapping[str, Any], rules: RuleSettings) -> str | None:
    """Judge one row of `articles`, which may lack columns."""
    name: str | None = broken_rules(pa.RecordBatch.from_pylist([row], COLUMNS), rules)[0].as_py()
    return name


def _one_of(names: Collection[str]) -> Callable[[str], bool]:
    lowered = {name.lower() for name in names}
    return lambda name: name in lowered


def _has_label(
    articles: pa.RecordBatch, fields: Collection[str], condition: Callable[[str], bool]
) -> np.ndarray:
    """Tell which articles have a label, in any of these fields, that meets the condition."""
    found = np.zeros(len(articles), bool)
    for field in fields:
        rows = pc.list_parent_indices(articles[field]).to_numpy()
        found[rows[_test(articles[field].flatten(), condition)]] = True
    return found


def _test(texts: pa.Array, condition: Callable[[str], bool]) -> np.ndarray:
    """Tell which texts meet the condition in lower case. A missing text never does."""
    # Arrow lowers a few letters, such as a final sigma, differently from Python.
    met = [text for text in texts.unique().to_pylist() if text and condition(text.lower())]
    return np.asarray(pc.is_in(texts, pa.array(met, TEXT)))
