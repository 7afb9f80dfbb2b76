"""Measures how EB-NeRD's click rate falls with a reader's earlier ignored showings of an article.

python -m benchmarks.fatigue DATA
"""

import sys
from pathlib import Path

import pandas as pd

MOST_SHOWINGS, ROUNDS = 8, 25


def showings(folder: Path) -> pd.DataFrame:
    """Give each shown article up to the reader's first click on it."""
    lists = pd.read_parquet(folder / "behaviors.parquet").sort_values("impression_time")
    rows = lists.explode("article_ids_inview", ignore_index=True)
    rows["article"] = rows["article_ids_inview"].astype(int)
    entries = zip(rows["article"], rows["article_ids_clicked"], strict=True)
    rows["clicked"] = [article in clicked for article, clicked in entries]
    own = rows.groupby(["user_id", "article"])
    rows["ignored"] = own.cumcount().clip(upper=MOST_SHOWINGS)
    return rows[own["clicked"].cumsum() == rows["clicked"]]


def adjusted(rows: pd.DataFrame) -> pd.Series:
    """Fit clicks as a product of factors: the list, the article in its three hours, and `ignored`.

    Otherwise an article's ageing would pass for fatigue.
    """
    period = rows.groupby(["article", rows["impression_time"].dt.floor("3h")]).ngroup()
    clicked, ignored = rows["clicked"], rows["ignored"]
    fitted, factors = pd.Series(1.0, rows.index), pd.Series(1.0, range(MOST_SHOWINGS + 1))
    for _ in range(ROUNDS):
        for group in (rows["impression_id"], period, ignored):
            step = (clicked.groupby(group).sum() / fitted.groupby(group).sum()).fillna(0)
            fitted *= group.map(step)
        factors *= step
    return factors / factors[0]


def main() -> None:
    rows = showings(Path(sys.argv[1]) / "ebnerd")
    found = rows.groupby("ignored")["clicked"].agg(showings="size", clicks="sum", rate="mean")
    print(found.assign(adjusted=adjusted(rows)).round(3).to_string())


if __name__ == "__main__":
    main()
