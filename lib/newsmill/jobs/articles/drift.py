"""Detects data drift by comparing the corpus profile with the last release's.

One night's rows barely move a year's totals, so the checks use the difference of the profiles.
"""

import math

from newsmill.plurals import counted

# Below this many rows, any change may be chance.
FEW = 10
EMPTY = 0.1
COLLAPSE = 0.25
DRIFT = 0.25


def flags(
    rows: list[dict], before: list[dict], mix: dict[str, int], mix_before: dict[str, int]
) -> dict[tuple[str, str], str]:
    """Return a finding for each (table, field) that has one."""
    earlier = {(row["table"], row["field"]): row for row in before}
    found = {("articles", "categories"): _drifted(mix, mix_before)}
    for row in rows:
        key = row["table"], row["field"]
        if key in earlier and earlier[key]["until"] <= row["until"]:
            rule = _collapsed if row["field"] == "day" else _gone_empty
            found[key] = rule(row, earlier[key]) or found.get(key)
    return {key: finding for key, finding in found.items() if finding}


def _gone_empty(row: dict, before: dict) -> str | None:
    if before["filled"] >= FEW and row["filled"] < before["filled"] / 2:
        return (
            f"gone empty. It is filled in {counted(row['filled'], 'row')}, "
            f"and was in {before['filled']:,}"
        )
    new, filled = row["rows"] - before["rows"], row["filled"] - before["filled"]
    expected = new * before["filled_share"]
    if expected >= FEW / 2 and filled <= EMPTY * expected:
        return (
            f"gone empty. It is filled in {max(filled, 0):,} of {counted(new, 'new row')}, "
            f"and was in {before['filled_share']:.0%} before"
        )
    return None


def _collapsed(row: dict, before: dict) -> str | None:
    if before["last_day"] >= 2 * FEW and row["last_day"] < COLLAPSE * before["last_day"]:
        return (
            f"volume has collapsed. The last 24 hours have {counted(row['last_day'], 'row')}, "
            f"and the last release's had {before['last_day']:,}"
        )
    return None


def _drifted(mix: dict[str, int], before: dict[str, int]) -> str | None:
    new = {category: max(count - before.get(category, 0), 0) for category, count in mix.items()}
    count, count_before = sum(new.values()), sum(before.values())
    if min(count, count_before) < 2 * FEW:
        return None
    shares = {c: (new.get(c, 0) / count, before.get(c, 0) / count_before) for c in mix | before}
    moved = sum(abs(now - then) for now, then in shares.values()) / 2
    # The total variation distance expected by chance if both samples came from one distribution.
    chance = sum(math.sqrt(then * (1 - then)) for _, then in shares.values())
    chance *= math.sqrt((1 / count + 1 / count_before) / (2 * math.pi))
    if moved <= DRIFT + chance:
        return None
    category, (now, then) = max(shares.items(), key=lambda item: abs(item[1][0] - item[1][1]))
    return f"the mix has drifted. {category} is {now:.0%} of the new articles, and was {then:.0%}"
