"""Time the delivery of generated lists: python benchmarks/delivery.py READERS [VALKEY_URL]

The keys go under the prefix `benchmark`, and stay there. Give a server that can be thrown away.
"""

import resource
import sys
import tempfile
import time
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from newsmill.releases.delivery import DeliverySettings, deliver
from newsmill.warehouse.columns import with_nulls
from newsmill.warehouse.records import Files, Manifest, Release, Run
from newsmill.warehouse.schemas import ARTICLES, RECOMMENDATIONS
from newsmill.warehouse.store import Warehouse

STORIES = pa.array([f"story-{n}" for n in range(500)])
HEADLINES = pa.array(
    [f"Council approves plan {n} for the harbour after a long night" for n in range(500)]
)
READERS_IN_A_FILE = 20_000


def lists(first: int, last: int) -> pa.Table:
    random, rows = np.random.default_rng(first), np.arange(first * 10, last * 10)
    reasons = pa.array([f"Because you read “{headline}”" for headline in HEADLINES.to_pylist()])
    return pa.table(
        {
            "user_id": pa.array(rows // 10).cast(pa.string()),
            "rank": rows % 10 + 1,
            "article_id": STORIES.take(random.integers(500, size=len(rows))),
            "score": random.random(len(rows)),
            "reason": reasons.take(random.integers(500, size=len(rows))),
        }
    )


def generate(warehouse: Warehouse, readers: int) -> None:
    urls = [f"https://news.example/2025/03/council-approves-plan-{n}" for n in range(500)]
    images = [f"{url}/lead.jpg" for url in urls]
    articles = {"article_id": STORIES, "headline": HEADLINES, "url": urls, "image_url": images}
    articles["status"] = ["usable"] * len(urls)
    paths = []
    for first in range(0, readers, READERS_IN_A_FILE):
        rows = lists(first, min(first + READERS_IN_A_FILE, readers))
        paths += warehouse.write_table(RECOMMENDATIONS, rows).paths
    outputs = {
        "articles": warehouse.write_table(ARTICLES, with_nulls(articles, ARTICLES.schema)),
        "recommendations": Files(paths=paths, rows=readers * 10),
    }
    blank: dict = {
        "inputs": {},
        "settings": {},
        "cutoff": None,
        "code": "",
        "seconds": 0,
        "peak_bytes": 0,
    }
    warehouse.finish(Manifest(job="generated", key="1", outputs=outputs, **blank))
    tables = dict.fromkeys(outputs, "generated/1")
    now = datetime.now(UTC)
    warehouse.runs.create(Run(number=1, commit=0, until=now, settings={}))
    warehouse.releases.create(
        Release(number=1, run=1, until=now, synthetic=True, tables=tables, off={})
    )


def main(readers: str, url: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder:
        warehouse = Warehouse(f"{folder}/warehouse", create=True)
        generate(warehouse, int(readers))
        table = DeliverySettings(folder=f"{folder}/site")
        keys = DeliverySettings(valkey_url=url, valkey_prefix="benchmark")
        # The second time, the server has keys to look through.
        for settings in [table, keys, keys] if url else [table]:
            start = time.perf_counter()
            deliver(warehouse, print, settings)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{time.perf_counter() - start:.1f} s, peak {peak:.0f} MB so far.")


if __name__ == "__main__":
    main(*sys.argv[1:])
