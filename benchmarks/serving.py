"""Replay a day of Globo through the server. The status is 1 if a list's time misses its bar.

python -m benchmarks.serving DATA [--store URL]

Give a Valkey or Redis server that is empty, and can be thrown away.
"""

import argparse
import json
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import psutil

from benchmarks.inputs import GLOBO
from benchmarks.workshop import command

NIGHT = pd.Timestamp("2017-10-10T03:00Z")
# A list is asked for before every so many clicks, by the reader of the next.
BATCH = 25
# The most that a list may take, in empty requests, by percentile.
BARS = {50: 10, 99: 30}
CONNECTIONS, REQUESTS = 4, 4000

Request = tuple[str, object]


@dataclass
class Day:
    lists: list[float] = field(default_factory=list)
    empties: list[float] = field(default_factory=list)
    batches: list[float] = field(default_factory=list)
    megabytes: list[str] = field(default_factory=list)

    def ratio(self, percentile: int) -> float:
        return float(np.percentile(self.lists, percentile) / np.median(self.empties))


def timed(http: HTTPConnection, path: str, body: object = None) -> float:
    content = None if body is None else json.dumps(body).encode()
    started = time.perf_counter()
    http.request("POST" if content else "GET", path, content, {"Content-Type": "application/json"})
    answer = http.getresponse()
    text, seconds = answer.read(), time.perf_counter() - started
    if answer.status != 200 or b'"degraded"' in text or b'"items":[]' in text:
        sys.exit(f"{path} answered {answer.status}: {text[:200]!r}")
    return seconds


def list_before(click: dict) -> str:
    return f"/users/{click['user_id']}/recommendations?at={quote(click['at'])}"


@contextmanager
def server(warehouse: Path, store: str | None) -> Iterator[tuple[psutil.Process, int]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = ["-w", str(warehouse), "--port", str(port), *(["--store", store] if store else [])]
    process = psutil.Popen([sys.executable, "-m", "benchmarks.server", *words])
    try:
        while process.poll() is None:
            with suppress(ConnectionError):
                timed(HTTPConnection("127.0.0.1", port), "/health")
                break
            time.sleep(0.2)
        yield process, port
    finally:
        process.terminate()
        process.wait()


def memory(process: psutil.Process, store: str | None) -> str:
    own = f"{process.memory_info().rss / 2**20:.0f}"
    if not store:
        return own
    import valkey

    figures: dict = valkey.Valkey.from_url(store).info("memory")  # type: ignore[assignment]
    return f"{own} + {figures['used_memory'] / 2**20:.0f}"


def replay(clicks: list[dict], process: psutil.Process, port: int, store: str | None) -> Day:
    day, http = Day(megabytes=[memory(process, store)]), HTTPConnection("127.0.0.1", port)
    for quarter in np.array_split(np.arange(0, len(clicks), BATCH), 4):
        for start in quarter:
            day.lists.append(timed(http, list_before(clicks[start])))
            day.empties.append(timed(http, "/empty"))
            day.batches.append(timed(http, "/clicks", clicks[start : start + BATCH]))
        day.megabytes.append(memory(process, store))
    return day


def per_second(port: int, requests: Sequence[Request]) -> float:
    def send(first: int) -> None:
        http = HTTPConnection("127.0.0.1", port)
        for request in requests[first::CONNECTIONS]:
            timed(http, *request)

    started = time.perf_counter()
    with ThreadPoolExecutor(CONNECTIONS) as threads:
        list(threads.map(send, range(CONNECTIONS)))
    return len(requests) / (time.perf_counter() - started)


def measure(warehouse: Path, clicks: list[dict], store: str | None) -> tuple[Day, dict[str, str]]:
    """The day's last clicks are kept back, and sent one by one."""
    last = clicks[-REQUESTS:]
    with server(warehouse, store) as (process, port):
        day = replay(clicks[:-REQUESTS], process, port, store)
        lists = per_second(port, [(list_before(click), None) for click in last])
        singles = per_second(port, [("/clicks", click) for click in last])
    started = time.monotonic()
    with server(warehouse, store):
        restart = time.monotonic() - started
    return day, {
        "empty route, median": f"{np.median(day.empties) * 1000:.2f} ms",
        **{
            f"list, percentile {p}": f"{np.percentile(day.lists, p) * 1000:.2f} ms, "
            f"{day.ratio(p):.1f} ×"
            for p in BARS
        },
        "lists a second": f"{lists:,.0f}",
        f"clicks a second, {BATCH} in a request": f"{BATCH / np.mean(day.batches):,.0f}",
        "clicks a second, one in a request": f"{singles:,.0f}",
        "MB at the start, and after each quarter": ", ".join(day.megabytes),
        "a restart with the day's log": f"{restart:.0f} s",
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--store", metavar="URL", help="measure with Valkey or Redis too")
    parser.add_argument("--warehouse", type=Path, help="keep the night's run here for next time")
    given = parser.parse_args()
    log = pd.read_parquet(given.data / GLOBO).sort_values("click_timestamp", kind="stable")
    times = pd.to_datetime(log["click_timestamp"], unit="ms", utc=True)
    is_of_day = times.between(NIGHT, NIGHT + pd.Timedelta(days=1), "left")
    columns = log["user_id"][is_of_day], log["click_article_id"][is_of_day], times[is_of_day]
    clicks = [
        {"user_id": str(user), "article_id": str(article), "at": at.isoformat()}
        for user, article, at in zip(*columns, strict=True)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        night = given.warehouse or Path(scratch, "night")
        if not (night / "releases").exists():
            log[times < NIGHT].to_parquet(past := Path(scratch, "past.parquet"), index=False)
            command("run", "--clicks", past, "--until", NIGHT.isoformat(), "-w", night)
        results = [
            measure(Path(shutil.copytree(night, f"{scratch}/{number}")), clicks, store)
            for number, store in enumerate([None, given.store] if given.store else [None])
        ]
    print(f"| {len(clicks):,} clicks | In the process |" + " In the store |" * bool(given.store))
    print("|---" * (len(results) + 1) + "|")
    for name in results[0][1]:
        print(f"| {name} | {' | '.join(figures[name] for _, figures in results)} |")
    return 0 if all(results[0][0].ratio(p) <= bar for p, bar in BARS.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
