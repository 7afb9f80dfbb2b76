"""The report's section on inputs: the corpus profile and the rejects."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.warehouse.records import Version
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View

SHOWN_CATEGORIES = 12
SHOWN_REASONS = 15
# A reason may quote a value, so there can be as many reasons as rows.
KEPT_REASONS = 1000
TOTALS = {
    "articles": ("articles", "article_id", "rows"),
    "readers": ("clicks", "user_id", "unique"),
    "clicks": ("clicks", "user_id", "rows"),
    "articles clicked": ("clicks", "article_id", "unique"),
    "articles shown in impressions": ("impressions", "article_id", "unique"),
}


@dataclass(frozen=True)
class Profile:
    totals: dict[str, int]
    fields: list[dict]
    """A row for each field of the articles."""
    spreads: list[dict]
    """How each table's rows spread over readers, articles and days."""
    flagged: list[dict]
    categories: list[tuple[str, float]]
    """The commonest, each with the share of the articles that have it."""


@dataclass(frozen=True)
class Rejects:
    total: int
    counts: Counter[str]
    """Of the commonest reasons. Paths are left out, since they may name readers."""

    @property
    def reasons(self) -> list[dict]:
        commonest = self.counts.most_common(SHOWN_REASONS)
        return [{"reason": reason, "count": count} for reason, count in commonest]


def profile(view: View) -> Profile | None:
    if "profile" not in view:
        return None
    rows = view.read("profile").to_pylist()
    by_key = {(row["table"], row["field"]): row for row in rows}
    totals = {
        name: by_key[table, field][column]
        for name, (table, field, column) in TOTALS.items()
        if (table, field) in by_key
    }
    mix = []
    if "category_mix" in view and totals.get("articles"):
        mix = view.read("category_mix").sort_by([("articles", "descending")]).to_pylist()
    return Profile(
        totals,
        fields=[row for row in rows if row["unit"] != "rows"],
        spreads=[row for row in rows if row["unit"] == "rows" and row["filled"]],
        flagged=[row for row in rows if row["flag"]],
        categories=[
            (row["category"], row["articles"] / totals["articles"])
            for row in mix[:SHOWN_CATEGORIES]
        ],
    )


def rejects(view: View) -> Rejects:
    if "rejects" not in view:
        return Rejects(0, Counter())
    return rejects_in(view.warehouse, view.version("rejects"))


def rejects_in(warehouse: Warehouse, version: Version) -> Rejects:
    total, kept = 0, list[pa.Table]()
    for batch in warehouse.batches(version, ["reason"]):
        total += len(batch)
        # A struct type in a reason lists its keys, which may be readers' ids.
        reasons = pc.replace_substring_regex(batch["reason"], "(?s)struct<.*>", "an object")
        rows = pa.table({"reason": reasons, "count": pa.repeat(1, len(batch))})
        kept = [_commonest(pa.concat_tables([*kept, rows]))]
    rows = kept[0].to_pylist() if kept else []
    return Rejects(total, Counter({row["reason"]: row["count"] for row in rows}))


def _commonest(rows: pa.Table) -> pa.Table:
    """Sum the counts by reason, largest first. Ties keep their order."""
    numbered = rows.append_column("row", pa.array(np.arange(len(rows))))
    groups = numbered.group_by("reason").aggregate([("count", "sum"), ("row", "min")])
    groups = groups.sort_by([("count_sum", "descending"), ("row_min", "ascending")])[:KEPT_REASONS]
    return pa.table({"reason": groups["reason"], "count": groups["count_sum"]})
