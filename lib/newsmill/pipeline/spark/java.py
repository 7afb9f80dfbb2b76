"""The Java that Spark runs on."""

import os
import re
import shutil
import subprocess
from contextlib import suppress

import pyspark
from pyspark import SparkContext
from pyspark.sql import SparkSession

from newsmill.errors import NewsmillError

# The Java versions that Spark supports, from each of these releases on.
SUPPORTED = {(3, 5): ("8", "11", "17"), (4, 0): ("17", "21"), (4, 2): ("17", "21", "25")}
CURE = (
    "Install Java 17 (apt-get install openjdk-17-jre-headless, or brew install openjdk@17), "
    "and set JAVA_HOME to its folder."
)
# The exit status that -XX:+ExitOnOutOfMemoryError gives.
OUT_OF_MEMORY = 3
# Java's connections close a moment before its process ends.
ENDING_SECONDS = 0.5


def find_java() -> str | None:
    """Give the program that Spark's scripts would start."""
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=f"{home}/bin" if home else None)


def check_installed() -> str:
    """Describe the Java that Spark would start. Raise if there is none, or Spark can't use it."""
    java = find_java()
    if java is None:
        home = os.environ.get("JAVA_HOME")
        place = f"in JAVA_HOME, {home}" if home else "on the PATH"
        raise NewsmillError(f"Spark needs Java, and none was found {place}. {CURE}")
    said = subprocess.run([java, "-version"], capture_output=True, errors="replace").stderr
    found = re.search(r'version "([^"]+)"', said)
    if not found:
        cause = said.strip().partition("\n")[0].rstrip(".") or "it prints no version"
        raise NewsmillError(f"Spark needs Java, and {java} doesn't run: {cause}. {CURE}")
    return _supported(found[1], java)


def check_running() -> None:
    """Raise if spark-submit or a notebook has started Spark on a Java that it can't use."""
    SparkContext._ensure_initialized()
    assert SparkContext._jvm
    system = SparkContext._jvm.java.lang.System
    _supported(system.getProperty("java.version"), system.getProperty("java.home"))


def ran_out_of_memory() -> bool:
    """Tell whether the Java that this process launched has ended because its heap was full."""
    process = _process()
    with suppress(subprocess.TimeoutExpired):
        return process is not None and process.wait(ENDING_SECONDS) == OUT_OF_MEMORY
    return False


def ending() -> str | None:
    """Say how the Java that this process launched has ended, if it has."""
    if (process := _process()) is None or (status := process.poll()) is None:
        return None
    return f"Java has ended with {f'signal {-status}' if status < 0 else f'status {status}'}"


def forget_if_ended() -> None:
    """Let PySpark launch a new Java. By itself it keeps calling the one that has ended."""
    if (process := _process()) and process.poll() is not None:
        if context := SparkContext._active_spark_context:
            context._jsc = None
            context.stop()
        SparkContext._gateway = SparkContext._jvm = None
        SparkSession._instantiatedSession = SparkSession._activeSession = None


def _process() -> subprocess.Popen[bytes] | None:
    """Give Java's process, unless it was spark-submit that launched this one."""
    return getattr(SparkContext._gateway, "proc", None)


def _supported(version: str, place: str) -> str:
    # Java 8 calls itself 1.8.
    major = re.split(r"\D", version.removeprefix("1."))[0]
    spark = tuple(map(int, pyspark.__version__.split(".")[:2]))
    if major not in SUPPORTED[max(release for release in SUPPORTED if release <= spark)]:
        raise NewsmillError(
            f"Spark {spark[0]}.{spark[1]} doesn't support Java {major or version}, at {place}. "
            f"{CURE}"
        )
    return f"{major} at {place}"
