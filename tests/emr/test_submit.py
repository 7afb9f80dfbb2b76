"""A step's script, with stand-ins for spark-submit and yarn. A file is a running application."""

import os
import subprocess
import time
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "emr/submit.sh"
YARN = r"""
if [[ $2 == -list ]]; then
  printf 'Total number of applications:1\n      Application-Id\tApplication-Name\n'
  for file in $(grep -lsx "spark.yarn.tags=$4" application_*); do printf '  %s\tjob\n' $file; done
else
  rm "${@:3}"
fi
"""


@pytest.fixture
def step(tmp_path):
    def start(spark_submit, *arguments):
        for name, text in {"yarn": YARN, "spark-submit": spark_submit}.items():
            (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
            (tmp_path / name).chmod(0o755)
        variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.Popen(["bash", SCRIPT, *arguments], cwd=tmp_path, env=variables)

    return start


@pytest.mark.parametrize("status", [0, 1])
def test_a_step_passes_on_its_arguments_and_its_status(step, tmp_path, status):
    assert step(f'printf "%s\\n" "$@" >words; exit {status}', "a b", "$c*").wait(60) == status
    assert (tmp_path / "words").read_text().splitlines()[2:] == ["a b", "$c*"]


def test_cancelling_a_step_ends_its_application_and_its_client(step, tmp_path):
    running = step(
        'echo $$ >client; echo "$2" >draft; sleep 0.2; mv draft application_1; exec sleep 60'
    )
    while not (tmp_path / "application_1").exists():
        assert running.poll() is None
        time.sleep(0.02)
    running.terminate()
    assert running.wait(60) == 143
    assert not (tmp_path / "application_1").exists()
    assert not Path("/proc", (tmp_path / "client").read_text().strip(), "exe").exists()


def test_a_step_first_ends_what_an_earlier_one_left_and_nothing_else(step, tmp_path):
    assert step('echo "$2" >application_1').wait(60) == 0
    (tmp_path / "application_2").write_text("spark.yarn.tags=others\n")
    assert step("echo application_* >seen").wait(60) == 0
    assert (tmp_path / "seen").read_text() == "application_2\n"
