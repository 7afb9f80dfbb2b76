"""Kills and races. Whatever happens, the release is whole, and each click is stored once."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import newsmill
from newsmill.warehouse.store import Warehouse
from small_site import LATER, MINUTE, SETS, SMALL, click, contents, table, write

# Kills its own processes, Java's too, when it is about to create a certain record.
DOOMED = """
import os, signal, sys
import pytest
from newsmill.cli.app import main
from newsmill.warehouse.folder import Folder
from stubs import jobs

def create(folder, name, content, real=Folder.create):
    if f"/{sys.argv[1]}/" in f"{folder.address}/{name}":
        os.killpg(os.getpid(), signal.SIGKILL)
    return real(folder, name, content)

Folder.create = create
jobs.install(pytest.MonkeyPatch())
main(sys.argv[2:])
"""

# Fills Java's heap from a thread that nothing waits for, while a job waits in Spark.
HUNGRY = """
import logging, sys, threading
from newsmill.cli.app import main
from newsmill.pipeline.work import Work

def do(work):
    # From its first Python task on, Java has a connection to PySpark's accumulators.
    work._context.map(abs, [0])
    java = work._context.spark._jvm
    allocate = java.java.nio.ByteBuffer.allocate
    threading.excepthook = lambda raised: None
    threading.Timer(1, allocate, [2**31 - 100]).start()
    java.Thread.sleep(600_000)

logging.basicConfig()
Work.do = do
main(sys.argv[1:])
"""

KILLS_JAVA = """
import sys
from newsmill.cli.app import main
from newsmill.pipeline.work import Work

def do(work):
    work._context.map(abs, [0])
    java = work._context.spark.sparkContext._gateway.proc
    java.kill()
    java.wait()
    work._context.spark.range(1).count()

Work.do = do
main(sys.argv[1:])
"""

# As in a notebook. The lists could do without the job that fails, but not without Java.
FILLS_HEAP_ONCE = """
import sys
import newsmill
from newsmill.errors import NewsmillError
from newsmill.pipeline.work import Work

def do(work, real=Work.do):
    if work._job.name == "crawlers":
        Work.do = real
        work._context.spark._jvm.java.nio.ByteBuffer.allocate(2**31 - 100)
    return real(work)

Work.do = do
settings = {"spark.memory_gb": 1, "spark.jobs_at_once": 1}
try:
    newsmill.run(sys.argv[2], clicks=sys.argv[1], settings=settings)
except NewsmillError as error:
    print(error)
newsmill.run(sys.argv[2], clicks=sys.argv[1], settings=settings)
"""


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (HUNGRY, "Java ran out of memory. Raise spark.memory_gb"),
        (KILLS_JAVA, "Java has ended with signal 9. The details are in"),
    ],
    ids=["full heap", "killed"],
)
def test_the_end_of_java_ends_the_run_with_a_message_and_no_traceback(tmp_path, script, message):
    log = write(tmp_path / "clicks.jsonl", [click("newcomer", 1, 5)])
    words = ["run", "--clicks", log, "--set=spark.memory_gb=1", "-w", tmp_path / "warehouse"]
    ended = subprocess.run(
        [sys.executable, "-c", script, *words], capture_output=True, text=True, timeout=240
    )
    assert ended.returncode == 1
    assert message in ended.stderr.splitlines()[-1]
    assert "Traceback" not in ended.stderr


def test_after_a_full_java_heap_the_same_process_can_run_again(tmp_path):
    log = write(tmp_path / "clicks.jsonl", [click("newcomer", 1, 5)])
    words = [sys.executable, "-c", FILLS_HEAP_ONCE, log, tmp_path / "warehouse"]
    ended = subprocess.run(words, capture_output=True, text=True, timeout=240)
    assert ended.returncode == 0, ended.stderr
    assert "crawlers failed: Java ran out of memory" in ended.stdout
    assert Warehouse(tmp_path / "warehouse").releases.last_number() == 1


def test_a_run_that_is_killed_at_each_stage_resumes(stubbed, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    warehouse, before = stubbed.warehouse, contents(stubbed.warehouse)
    log = write(tmp_path / "new.jsonl", [click("newcomer", 1, 5)])
    words = ["run", "--clicks", str(log), "--name", "night", *SETS]
    for stage in ("inputs", "manifests/plsi", "releases"):
        doomed = [sys.executable, "-c", DOOMED, stage, *words, "-w", stubbed.address]
        assert subprocess.run(doomed, start_new_session=True).returncode == -signal.SIGKILL
        assert contents(warehouse) == before
        assert warehouse.summaries.get("night").status == "running"
    assert "was cut off" in stubbed.do("status")

    assert "0 built" in stubbed.do(*words)
    assert warehouse.releases.numbers() == [1, 2]
    assert len(table(warehouse, "clicks")) == len(before["clicks"]) + 1
    assert "newcomer" in stubbed.readers()


def test_two_runs_and_a_refresh_at_once_lose_and_double_nothing(stubbed, tmp_path):
    warehouse, address = stubbed.warehouse, stubbed.address
    both = click("both", 1, 1)
    early, late, fresh = (
        write(tmp_path / f"{user}.jsonl", [both, click(user, 2, 2)])
        for user in ("early", "late", "fresh")
    )
    shared = {"settings": SMALL, "quiet": True}
    with ThreadPoolExecutor(3) as pool:
        started = [
            pool.submit(newsmill.run, address, clicks=early, until=LATER, **shared),
            pool.submit(newsmill.run, address, clicks=late, until=LATER + MINUTE, **shared),
            pool.submit(
                newsmill.refresh, address, clicks=fresh, until=LATER + 2 * MINUTE, **shared
            ),
        ]
    assert [future.exception() for future in started] == [None] * 3

    stored = warehouse.input_version("clicks", warehouse.commits.last_number())
    readers = warehouse.read_table(stored)["user_id"].to_pylist()
    assert sorted(r for r in readers if r[0] != "u") == ["both", "early", "fresh", "late"]
    releases = warehouse.releases.all()
    trained_until = [warehouse.runs.get(release.trained_run).until for release in releases]
    assert (sorted(trained_until), trained_until[-1]) == (trained_until, LATER + MINUTE)
    assert releases[-1].until == LATER + 2 * MINUTE
    assert {"both", "fresh", "late"} < stubbed.readers()
    assert warehouse.root.names("locks") == []
