"""What the DAGs ask of YARN itself, with a shell script in place of the driver's Python."""

import os
import shlex
import shutil
import sys
from datetime import UTC, datetime

import pytest

from integration.hadoop import JAVA_HOME, LIGHT_JVM, SPARK_HOME, Hadoop
from integration.scheduling import Airflow, spark_at, valkey_with
from integration.servers import ROOT, running, wait_for

PASSWORD = "open-sesame-7"


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    """A cluster of this module's own, since these tests end applications."""
    cluster = Hadoop(tmp_path_factory.mktemp("hadoop"))
    with cluster.hdfs(), cluster.yarn():
        yield cluster
    for name in ("tmp", "spark"):
        shutil.rmtree(cluster.folder / name, ignore_errors=True)


@pytest.fixture
def variables(hadoop, tmp_path):
    """A client's environment. Maven's Hadoop has no scripts, so this makes `yarn application`."""
    java = [
        f"{JAVA_HOME}/bin/java",
        *LIGHT_JVM.split(),
        "-cp",
        f"{hadoop.conf}:{SPARK_HOME}/jars/*",
    ]
    client = shlex.join([*java, "org.apache.hadoop.yarn.client.cli.ApplicationCLI"])
    script(tmp_path / "yarn", f'exec {client} "$@"')
    path = f"{tmp_path}:{SPARK_HOME}/bin:{os.environ['PATH']}"
    return {"PATH": path, "SPARK_HOME": str(SPARK_HOME), **hadoop.variables}


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def properties(hadoop, driver):
    return {
        "spark.pyspark.python": str(driver),
        "spark.yarn.jars": f"local:{hadoop.folder}/spark/*",
        "spark.yarn.maxAppAttempts": 1,
        "spark.yarn.am.waitTime": "10min",
        "spark.driver.extraJavaOptions": LIGHT_JVM,
    }


def newest_state(hadoop):
    return max(hadoop.ask("apps")["apps"]["app"], key=lambda app: app["id"])["state"]


def test_cancelling_a_step_of_emr_ends_its_application(hadoop, variables, tmp_path):
    driver = script(tmp_path / "driver", f"touch {tmp_path}/started; exec sleep 600")
    flags = [f"--conf={key}={value}" for key, value in properties(hadoop, driver).items()]
    command = ["bash", ROOT / "emr/submit.sh", "--master=yarn", "--deploy-mode=cluster", *flags]
    command.append(ROOT / "jobs/ingest.py")
    with running(command, tmp_path / "step.log", env=os.environ | variables) as step:
        wait_for((tmp_path / "started").exists, step)
        step.terminate()
        assert step.wait(300) == 143, step.log.read_text()
    assert newest_state(hadoop) == "KILLED"


def test_the_driver_gets_the_password_and_no_log_does(hadoop, variables, tmp_path):
    seen = tmp_path / "seen"
    driver = script(tmp_path / "driver", f'cat "$NEWSMILL_VALKEY_PASSWORD_FILE" >{seen}; exit 1')
    (tmp_path / "empty").mkdir()
    yarn = {
        "schedule": "0 2 * * *",
        "retries": 0,
        "jobs": ROOT / "jobs",
        "environment": shutil.make_archive(str(tmp_path / "packed"), "gztar", tmp_path / "empty"),
        "properties": properties(hadoop, driver),
    }
    config = {"warehouse": tmp_path / "w", "inputs": {}, "python": sys.executable, "yarn": yarn}
    outcome = Airflow(tmp_path / "airflow").test(
        "newsmill_yarn",
        datetime(2025, 3, 10, 2, tzinfo=UTC),
        config | {"valkey_connection": "valkey"},
        **spark_at("yarn") | valkey_with(PASSWORD) | variables,
    )
    assert seen.read_text() == PASSWORD
    logs = [path for path in hadoop.folder.glob("node-*/logs/**/*") if path.is_file()]
    assert logs
    assert not any(PASSWORD.encode() in path.read_bytes() for path in logs)
    assert PASSWORD not in f"{outcome.log}{outcome.alerts}"
