"""`newsmill doctor`: what this machine has, and how to get what it lacks."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from argparse import Namespace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from rich.console import Console
from rich.text import Text

from newsmill.cli.options import settings_of
from newsmill.cli.words import warehouse_of
from newsmill.errors import NewsmillError
from newsmill.jobs.neural.training.horovod_build import install_line
from newsmill.pipeline.spark import java, session
from newsmill.plurals import counted
from newsmill.releases.formatting import gigabytes
from newsmill.settings import Settings
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.store import Warehouse

REINSTALL = "Install again: make setup."
GPUS = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
HOROVOD = "import horovod.tensorflow as hvd; hvd.gloo_built() or exit('built without Gloo')"


def doctor(arguments: Namespace) -> None:
    settings, console, faults = settings_of(arguments), Console(highlight=False), 0
    checks = {
        "Machine": _machine,
        "Warehouse": lambda: _warehouse(warehouse_of(arguments)),
        "Java": java.check_installed,
        "Spark": lambda: _spark(settings, Folder.at(warehouse_of(arguments))),
        "LightGBM": _lightgbm,
        "TensorFlow": _tensorflow,
        "Petastorm": _petastorm,
        "Horovod": lambda: _horovod(settings.values()["training"]["workers"]),
    }
    for name, check in checks.items():
        try:
            mark, finding = ("✓", "green"), check()
        except NewsmillError as fault:
            mark, finding, faults = ("✗", "red"), str(fault), faults + 1
        console.print(Text.assemble(mark, f" {name:11} {finding}"), soft_wrap=True)
    if faults:
        raise NewsmillError(f"{faults} of {len(checks)} checks failed.")


def _machine() -> str:
    memory = gigabytes(session.machine_memory())
    cores = counted(session.machine_cores(), "core")
    return f"{cores}, {memory} of memory, Python {sys.version.split()[0]}"


def _warehouse(address: str) -> str:
    folder = Folder.at(address)
    if not folder.is_local:
        return _remote_warehouse(folder)
    path = Path(folder.address)
    if path.exists() and (path.is_file() or any(path.iterdir())):
        Warehouse(address)
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    if not os.access(nearest, os.W_OK):
        raise NewsmillError(f"{nearest} can't be written. Give -w another folder.")
    return f"{path}, {gigabytes(shutil.disk_usage(nearest).free)} free"


def _remote_warehouse(folder: Folder) -> str:
    if folder.names():
        Warehouse(folder.address)
    probe = f".doctor-{uuid.uuid4().hex}"
    created = [folder.create(probe, b"first"), folder.create(probe, b"second")]
    folder.remove(probe)
    if created != [True, False]:
        raise NewsmillError(
            f"{folder.address} ignores conditional writes (If-None-Match), so one run could "
            "overwrite another's release. Upgrade the store, or give -w another."
        )
    return f"{folder.address} can be read and written"


def _spark(settings: Settings, warehouse: Folder) -> str:
    log = Path(tempfile.mkdtemp(prefix="newsmill-doctor-"), "spark.log")
    spark = session.start(settings[session.SparkSettings], log, warehouse)
    try:
        spark.range(1).mapInArrow(lambda batches: batches, "id long").collect()
        heap = spark.sparkContext.getConf().get("spark.driver.memory")
        found = f"{spark.version} on {spark.sparkContext.master}, with a heap of {heap}"
    except Exception:
        raise NewsmillError(f"a Python task failed. See {log}.") from None
    finally:
        spark.stop()
    shutil.rmtree(log.parent)
    return found


def _lightgbm() -> str:
    cure = "It needs OpenMP: apt-get install libgomp1, or brew install libomp."
    _python("import lightgbm", cure)
    return version("lightgbm")


def _tensorflow() -> str:
    gpus = int(_python(GPUS).split()[-1])
    return f"{version('tensorflow')}, {counted(gpus, 'GPU')}"


def _petastorm() -> str:
    _python("import newsmill.jobs.neural.training.petastorm_adapter")
    return f"{version('petastorm')} on pyarrow {version('pyarrow')}"


def _horovod(workers: int) -> str:
    if find_spec("horovod"):
        _python(HOROVOD, f"Compile it for this TensorFlow: {install_line()}")
        return version("horovod")
    if workers > 1:
        raise NewsmillError(f"training.workers is {workers}, which needs it: {install_line()}")
    return "not installed; only training.workers above 1 needs it"


def _python(code: str, cure: str = REINSTALL) -> str:
    """Run code in a process of its own, since a broken native library may abort it."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise NewsmillError(f"{cause}. {cure}")
    return done.stdout.strip()
