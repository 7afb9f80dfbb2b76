"""TextRank's ranking against networkx's: python -m benchmarks.analysis.summaries DATA"""

import gzip
import json
import math
import sys
import time
from itertools import combinations
from pathlib import Path

import networkx
import numpy as np

from newsmill.models.analysis.textrank import (
    Summariser,
    SummarySettings,
    pagerank,
    ranking,
    similarities,
)


def by_networkx(bags: list[set[str]]) -> np.ndarray:
    graph = networkx.empty_graph(len(bags))
    for (i, left), (j, right) in combinations(enumerate(bags), 2):
        if shared := len(left & right):
            graph.add_edge(i, j, weight=shared / math.log((1 + len(left)) * (1 + len(right))))
    return np.array(list(networkx.pagerank(graph, tol=1e-15, max_iter=1000).values()))


def measure(path: Path) -> list[str]:
    with gzip.open(path) as lines:
        articles = [json.loads(line) for line in lines]
    summariser, started = Summariser(SummarySettings(), "en"), time.process_time()
    summarised = sum(summariser.summary(article) is not None for article in articles)
    seconds = time.process_time() - started
    compared, same, gap = 0, 0, 0.0
    for _, bags in map(summariser.candidates, articles):
        if len(bags) > 2:
            ours, theirs = pagerank(similarities(bags)), by_networkx(bags)
            compared += 1
            same += ranking(ours) == ranking(theirs)
            gap = max(gap, np.abs(ours - theirs).max())
    counts = [f"{count:,}" for count in (len(articles), summarised, compared, same)]
    return [*counts, f"{gap:.0e}", f"{len(articles) / seconds:,.0f}"]


def main(data: Path) -> None:
    print("| Corpus | Articles | Summarised | Compared | Same ranking | Largest gap | Per second |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, folder in (("Reuters-21578", "reuters"), ("10kGNAD", "gnad")):
        print(f"| {name} | {' | '.join(measure(data / folder / 'articles.jsonl.gz'))} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
