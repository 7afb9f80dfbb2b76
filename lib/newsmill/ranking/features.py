"""What the learned blend sees of a reader and a candidate. None depends on other requests."""

import numpy as np

from newsmill.ranking.reader_rows import ReaderRows
from newsmill.ranking.readers import Pairs, Readers
from newsmill.ranking.signals import SIGNALS
from newsmill.ranking.snapshot import Snapshot, appeal
from newsmill.warehouse.schemas import COUNTS, HALF_LIFE_HOURS

Features = dict[str, np.ndarray]

SPANS = tuple(HALF_LIFE_HOURS)
# Features whose place within a shown list counts too.
RANKED = (
    *("view share 5m", "view share 15m", "view share 1h", "click share 1h", "click share 6h"),
    *("appeal 1h", "age", "times seen"),
)


def of_candidates(snapshot: Snapshot, chosen: np.ndarray | slice) -> Features:
    """Give what holds for all readers. Shares and ratios carry over from night to noon."""
    clicks, views, taken, expected = (snapshot.counts[name][chosen].T for name in COUNTS)
    shares, seen = snapshot.shares(clicks, "clicks"), snapshot.shares(views, "views")
    appeals, trends = appeal(taken, expected), (shares[:-1] + 1e-4) / (shares[1:] + 1e-4)
    features = {
        "age": snapshot.ages[chosen],
        "hours since read": snapshot.now - snapshot.last_read_at[chosen],
        "clicks 15m": clicks[SPANS.index("15m")],
        "clicks 1w": clicks[-1],
        "views 1w": views[-1],
        # It falls as the mean age of the clicks grows.
        "youth of clicks": (clicks[-2] + 0.1) / (clicks[-1] + 0.2),
    }
    for n, span in enumerate(SPANS):
        features[f"click share {span}"] = shares[n]
        features[f"view share {span}"] = seen[n]
        features[f"appeal {span}"] = appeals[n]
        if n:
            features[f"trend {SPANS[n - 1]}"] = trends[n - 1]
    return features


def of_pairs(
    snapshot: Snapshot, readers: Readers, signals: dict[str, np.ndarray], pairs: Pairs
) -> Features:
    reader, candidate = pairs
    features = of_candidates(snapshot, candidate)
    nothing = np.zeros(len(reader), np.float32)
    features |= {name: signals[name][pairs] if name in signals else nothing for name in SIGNALS}
    # Its half-life moves with the site, and age says the same.
    del features["freshness"]
    weight, idle = readers.weight[reader], readers.idle_hours[reader]
    lift = readers.lift[pairs]
    usual = features["click share 1h"] + 1e-4
    has_text = snapshot.has_text
    return features | {
        "reads": readers.lengths[reader],
        "idle hours": idle,
        "age over idle hours": features["age"] / (idle + 0.01),
        "fame of reads": readers.summed(snapshot.fame)[reader] / weight,
        "covisits": features["covisits"] / weight,
        "covisits of last read": readers.of_last_read(pairs, snapshot.covisit_shares),
        "log covisit lift": lift,
        "mean covisit lift": lift / np.sqrt(weight),
        "plsi lift": features["plsi"] / usual,
        "similarity": features["similarity"] / weight,
        "mean cosine": readers.summed(snapshot.cosines)[pairs] / weight if has_text else nothing,
        "best cosine": _best(readers, snapshot.cosines, pairs) if has_text else nothing,
    }


def of_shown(snapshot: Snapshot, readers: ReaderRows, signals: dict[str, np.ndarray]) -> Features:
    """Add what the reader did with the article before, and how it compares within its list."""
    pairs = readers.shown
    reader, sizes = pairs[0], np.bincount(pairs[0])[pairs[0]]
    features = of_pairs(snapshot, readers, signals, pairs) | {
        "already read": readers.read[pairs],
        "hours since own read": readers.since("article_ids", "clicked_at")[pairs],
        "times seen": readers.times("seen_ids").toarray()[pairs],
        "hours since seen": readers.since("seen_ids", "seen_at")[pairs],
    }
    # Readers scroll until they click, so what is mostly seen in long lists is far down the page.
    depths = np.log((snapshot.counts["views"] + 0.1) / (snapshot.counts["expected"] + 0.01))
    depth = {span: depths[pairs[1], SPANS.index(span)] for span in ("15m", "1h", "6h")}
    features |= {f"depth {span}": column for span, column in depth.items()}
    of_reader = ("reads", "idle hours", "fame of reads")
    means = {n: _means(reader, column) for n, column in features.items() if n not in of_reader}
    features |= {f"{name} within list": features[name] - mean for name, mean in means.items()}
    features |= {f"depth {span} over length": depth[span] - np.log(sizes) for span in depth}
    for name in RANKED:
        column, most = np.nan_to_num(features[name]), np.zeros(len(readers))
        np.maximum.at(most, reader, column)
        features[f"{name} of list"] = means[name]
        features[f"{name} over best"] = column / (most[reader] + 1e-4)
        features[f"{name} rank"] = _ranks(reader, column) / sizes
    away = readers.idle("seen_at")[reader]
    return features | {
        "list length": sizes,
        "hours since last list": away,
        "seen before last list": features["hours since seen"] - away,
    }


def _means(reader: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Give each entry the mean of its reader's, leaving NaN out."""
    column = column.astype(np.float64)
    known = np.bincount(reader, ~np.isnan(column))
    return (np.bincount(reader, np.nan_to_num(column)) / np.maximum(known, 1))[reader]


def _ranks(reader: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Count the reader's entries below each, and half of those that equal it."""
    keys = reader * len(column) + np.unique(column, return_inverse=True)[1]
    ordered = np.sort(keys)
    both = np.searchsorted(ordered, keys, "left") + np.searchsorted(ordered, keys, "right")
    return both / 2 - np.searchsorted(reader, reader)


def _best(readers: Readers, affinity: np.ndarray, pairs: Pairs) -> np.ndarray:
    pair, _, closeness = readers.behind(pairs, affinity)
    best = np.zeros(len(pairs[0]), np.float32)
    np.maximum.at(best, pair, closeness)
    return best
