"""The search index's size and speed on one core: python -m benchmarks.analysis.search DATA"""

import gzip
import json
import sqlite3
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from newsmill.models.analysis import indexing
from newsmill.models.analysis.cards import COUNTED, Card
from newsmill.models.analysis.index_reader import Index
from newsmill.models.analysis.search import Matches, Query, Source
from newsmill.models.analysis.search_advice import advise
from newsmill.models.analysis.search_terms import Stems

QUERIES, CHANGED = 200, 100


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def search(index: Index, text: str) -> None:
    """Do what `GET /search` does."""
    matches = Matches([Source(index, lambda places: places)], Query(text))
    matches.hits(10)
    advise(matches)
    for kind in COUNTED:
        matches.counts(kind)


def measure(articles: list[dict], path: Path) -> dict[str, str]:
    connection, stems = sqlite3.connect(path), Stems("en")

    def enter(rows: list[dict], **changed: None) -> None:
        changes = (indexing.change_of(Card.model_validate(row), row, stems) for row in rows)
        indexing.update(connection, ({**change, **changed} for change in changes))
        connection.commit()

    old, new = articles[:-CHANGED], articles[-CHANGED:]
    figures = {
        f"index {len(old):,} articles": f"{seconds(partial(enter, old)):.1f} s",
        f"add {CHANGED}": f"{seconds(partial(enter, new)):.2f} s",
        "withdraw one": f"{seconds(partial(enter, new[:1], card=None)):.2f} s",
        "the file": f"{path.stat().st_size / 2**20:.0f} MB",
    }
    headlines = [words for row in old if len(words := (row.get("headline") or "").split()) > 1]
    drawn = [headlines[n] for n in np.random.default_rng(1).choice(len(headlines), QUERIES)]
    figures["open it"] = f"{seconds(lambda: Index(connection).load()):.2f} s"
    index = Index(connection)
    index.load()
    for name, texts in {
        "a headline's first word": [words[0] for words in drawn],
        "its first two words, as a phrase": [f'"{words[0]} {words[1]}"' for words in drawn],
        "its first three letters, as a prefix": [f"{words[0][:3]}*" for words in drawn],
        "its longest word, misspelt": [f"{max(words, key=len)}q" for words in drawn],
        "the word `the`": ["the"] * 20,
    }.items():
        times = [1000 * seconds(partial(search, index, text)) for text in texts]
        median, slow = np.percentile(times, [50, 95])
        figures[f"search for {name}"] = f"{median:.1f} ms (95th percentile {slow:.1f})"
    return figures


def main(data: Path) -> None:
    with gzip.open(data / "reuters/articles.jsonl.gz") as lines:
        articles = [json.loads(line) for line in lines]
    with TemporaryDirectory() as folder:
        figures = measure(articles, Path(folder, "index.sqlite"))
    print("| Reuters-21578 | |\n|---|--:|")
    print("\n".join(f"| {name} | {figure} |" for name, figure in figures.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
