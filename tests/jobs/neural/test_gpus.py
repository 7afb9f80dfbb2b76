"""Which GPU a worker takes. Spark's tasks and nvidia-smi are imitated."""

from types import SimpleNamespace

import pytest

from newsmill.errors import NewsmillError
from newsmill.jobs.neural.training import gpus, tasks
from newsmill.jobs.neural.training.plan import GpuDemand
from newsmill.jobs.neural.training.worker import choose_gpu

FREE = GpuDemand(is_required=False, is_assigned=False)
REQUIRED = GpuDemand(is_required=True, is_assigned=False)
ASSIGNED = GpuDemand(is_required=True, is_assigned=True)


def task_with(address):
    return SimpleNamespace(resources=lambda: {"gpu": SimpleNamespace(addresses=[address])})


@pytest.fixture
def _one_gpu(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text('#!/bin/sh\n[ "$1" = --id=0 ] && echo GPU-7c1e\n')
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.usefixtures("_one_gpu")
def test_a_gpu_is_known_by_its_uuid_and_not_by_its_index():
    assert gpus.assigned(task_with("0")) == "GPU-7c1e"
    assert gpus.assigned(task_with("MIG-52")) == "MIG-52"
    assert gpus.assigned(SimpleNamespace(resources=dict)) is None
    with pytest.raises(NewsmillError, match=r"assigned GPU 1 on .*nvidia-smi doesn't find it"):
        gpus.assigned(task_with("1"))


def test_two_workers_on_one_gpu_are_named():
    gpus.check_distinct(["GPU-a", "GPU-b"])
    with pytest.raises(NewsmillError, match="workers 0 and 2 the same GPU, GPU-a"):
        gpus.check_distinct(["GPU-a", "GPU-b", "GPU-a"])


@pytest.mark.parametrize(
    ("visible", "demand", "chosen"),
    [(0, FREE, [None, None]), (2, FREE, [0, 1]), (4, REQUIRED, [0, 1]), (1, ASSIGNED, [0, 0])],
)
def test_two_workers_on_a_machine_take_a_gpu_each_or_none(visible, demand, chosen):
    assert [choose_gpu(visible, demand, rank, 2) for rank in (0, 1)] == chosen


@pytest.mark.parametrize(
    ("visible", "demand", "message"),
    [
        (0, ASSIGNED, "asked for GPUs, but TensorFlow sees none"),
        (0, REQUIRED, "asked for GPUs, but TensorFlow sees none"),
        (1, FREE, "each need a GPU, but TensorFlow sees 1"),
    ],
)
def test_a_worker_that_lacks_its_gpu_does_not_train(visible, demand, message):
    with pytest.raises(NewsmillError, match=message):
        choose_gpu(visible, demand, 0, 2)


def test_slots_on_one_gpu_are_not_enough_for_two_workers(monkeypatch):
    processes = ["driver", "executor"]
    scala = SimpleNamespace(
        isLocal=lambda: False,
        resourceProfileManager=lambda: SimpleNamespace(defaultResourceProfile=lambda: None),
        maxNumConcurrentTasks=lambda _: 4,
        statusTracker=lambda: SimpleNamespace(getExecutorInfos=lambda: processes),
    )
    conf = {"spark.executor.resource.gpu.amount": "1"}
    spark = SimpleNamespace(_jsc=SimpleNamespace(sc=lambda: scala), getConf=lambda: conf)
    monkeypatch.setattr(tasks, "EXECUTOR_WAIT_SECONDS", 0)
    with pytest.raises(NewsmillError, match="GPUs number only 1"):
        tasks.check_workers(spark, 2)
    processes.append("executor")
    tasks.check_workers(spark, 2)
