"""Which Java a session accepts, and what it is given on a cluster. No test here starts Spark."""

import os
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest
from pyspark import SparkConf, SparkContext

from newsmill.cli.app import main
from newsmill.errors import NewsmillError
from newsmill.pipeline.spark import java, session
from newsmill.warehouse.records import Run
from newsmill.warehouse.store import Warehouse
from served import at, release_after

REFUSAL = "doesn't support Java 19, at {}/bin/java. Install Java 17"
NEWSMILL = [sys.executable, "-m", "newsmill"]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make JAVA_HOME a folder whose java says this, and leaves the file `asked`."""

    def write(said):
        program = tmp_path / "jdk/bin/java"
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(f"#!/bin/sh\n: >'{tmp_path}/asked'\necho '{said}' >&2\n")
        program.chmod(0o755)
        monkeypatch.setenv("JAVA_HOME", str(tmp_path / "jdk"))
        return tmp_path / "jdk"

    return write


@pytest.mark.parametrize(
    ("said", "major"),
    [
        ('java version "1.8.0_392"', 8),
        ('Picked up JAVA_TOOL_OPTIONS: -Xss4m\nopenjdk version "11.0.2" 2019-01-15', 11),
        ('openjdk version "17" 2021-09-14', 17),
    ],
)
def test_a_supported_java_is_described(install, monkeypatch, said, major):
    monkeypatch.setattr("pyspark.__version__", "3.5.6")
    home = install(said)
    assert java.check_installed() == f"{major} at {home}/bin/java"


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ('openjdk version "24-ea"', "doesn't support Java 24, at"),
        ('java version "1.7.0_80"', "doesn't support Java 7, at"),
        ("Unable to locate a Java Runtime.", "doesn't run: Unable to locate a Java Runtime. Inst"),
    ],
)
def test_any_other_java_is_named(install, said, message):
    install(said)
    with pytest.raises(NewsmillError, match=message):
        java.check_installed()


@pytest.mark.parametrize(
    ("spark", "javas"),
    [("3.5.6+amzn.1", [11, 17]), ("4.1.0.dev1", [17, 21]), ("4.3.0", [17, 21, 25])],
)
def test_each_spark_takes_its_own_versions_of_java(install, monkeypatch, spark, javas):
    monkeypatch.setattr("pyspark.__version__", spark)
    for major in (11, 17, 21, 25, 26):
        install(f'openjdk version "{major}.0.4"')
        refusal = f"Spark {spark[:3]} doesn't support Java {major}"
        with nullcontext() if major in javas else pytest.raises(NewsmillError, match=refusal):
            java.check_installed()


def test_an_empty_java_home_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(NewsmillError, match=f"none was found in JAVA_HOME, {tmp_path}"):
        java.check_installed()


@pytest.mark.parametrize(
    "command",
    [
        [*NEWSMILL, "run", "--clicks=clicks.csv"],
        [*NEWSMILL, "demo"],
        [sys.executable, "-c", "import newsmill; newsmill.run('w', clicks='clicks.csv')"],
    ],
    ids=["run", "demo", "python"],
)
def test_whatever_needs_spark_names_an_unsupported_java(install, tmp_path, command):
    home = install('openjdk version "19.0.2" 2024-07-16')
    (tmp_path / "clicks.csv").write_text("user_id,article_id,clicked_at\nu,a,2025-03-10T10:00Z\n")
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert REFUSAL.format(home) in done.stderr


def test_a_refresh_names_an_unsupported_java_though_spark_starts_early(install, tmp_path):
    home, warehouse = install('openjdk version "19.0.2"'), Warehouse(tmp_path / "w", create=True)
    warehouse.runs.create(Run(number=1, commit=0, until=at(0), settings={}))
    warehouse.releases.create(release_after(warehouse, at(0)))
    (tmp_path / "clicks.csv").write_text("user_id,article_id,clicked_at\nu,a,2025-03-10T10:00Z\n")
    command = [*NEWSMILL, "refresh", "-w", "w", "--clicks=clicks.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert REFUSAL.format(home) in done.stderr


def test_a_refresh_starts_spark_with_the_settings_of_files_and_flags(tmp_path, monkeypatch):
    def started_early(settings, log, warehouse):
        sys.exit(f"{settings.cores} {settings.memory_gb}")

    monkeypatch.setattr("newsmill.cli.refreshing.started_early", started_early)
    Warehouse(tmp_path / "w", create=True)
    (tmp_path / "site.toml").write_text("[lists]\nlength = 5\n[spark]\ncores = 3\nmemory_gb = 4")
    flags = ["--conf", tmp_path / "site.toml", "--set=lists.length=6", "--set=spark.memory_gb=5"]
    with pytest.raises(SystemExit, match="3 5"):
        main(["refresh", "-w", str(tmp_path / "w"), *map(str, flags)])


def test_a_spark_that_is_half_started_is_not_taken_for_a_notebooks(tmp_path, monkeypatch):
    half = SimpleNamespace(stop=lambda: None)
    monkeypatch.setattr(SparkContext, "_active_spark_context", None)
    monkeypatch.setattr(session, "_start_local", lambda *given, is_short: None)
    with session.started_early(session.SparkSettings(), tmp_path / "log", None):
        monkeypatch.setattr(SparkContext, "_active_spark_context", half)
        assert session.found_context() is None
    assert session.found_context() is half


@pytest.mark.parametrize(("clicks", "is_short"), [(10, True), (60_000, False)])
def test_a_run_tunes_java_for_the_size_of_its_inputs(tmp_path, monkeypatch, clicks, is_short):
    monkeypatch.setattr(session, "start", lambda *given: sys.exit(f"short: {given[-1]}"))
    rows = "".join(f"reader-{n},a1,2025-03-01T06:00Z\n" for n in range(clicks))
    (tmp_path / "clicks.csv").write_text(f"user_id,article_id,clicked_at\n{rows}")
    with pytest.raises(SystemExit, match=f"short: {is_short}"):
        main(["run", "--clicks", str(tmp_path / "clicks.csv"), "-w", str(tmp_path / "w")])


def test_what_needs_no_spark_never_asks_for_java(install, tmp_path, released):
    install('openjdk version "19.0.2" 2024-07-16')
    subprocess.run([*NEWSMILL, "status", "-w", released.root.address], check=True)
    assert not (tmp_path / "asked").exists()


@pytest.mark.parametrize("context", [None, "a notebook's"])
def test_a_java_that_others_started_is_checked_too(monkeypatch, context):
    system = SimpleNamespace(getProperty={"java.version": "19.0.2", "java.home": "/jdk"}.get)
    jvm = SimpleNamespace(java=SimpleNamespace(lang=SimpleNamespace(System=system)))
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "unused")
    monkeypatch.setattr(SparkContext, "_ensure_initialized", lambda: None)
    monkeypatch.setattr(SparkContext, "_jvm", jvm)
    monkeypatch.setattr(SparkContext, "_active_spark_context", context)
    with pytest.raises(NewsmillError, match="doesn't support Java 19, at /jdk"):
        session.start(session.SparkSettings(), os.devnull)


@pytest.mark.parametrize(("given", "limit"), [({}, "0"), ({"maxResultSize": "4g"}, "4g")])
def test_a_driver_on_a_cluster_collects_without_a_limit_unless_given_one(monkeypatch, given, limit):
    class Context:
        _ensure_initialized = staticmethod(lambda: None)
        _accumulatorServer = SimpleNamespace(handle_error=None)

        def __init__(self, conf):
            started.append(conf)

    started = []
    monkeypatch.setattr(session, "SparkContext", Context)
    monkeypatch.setattr(session, "SparkConf", partial(SparkConf, loadDefaults=False))
    conf = {"spark.master": "yarn", "spark.driver": given}
    session._start_submitted(session.SparkSettings(conf=conf))
    assert started[0].get("spark.driver.maxResultSize") == limit
    assert not started[0].contains("spark.driver.host")
