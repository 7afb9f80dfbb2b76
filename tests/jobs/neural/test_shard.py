import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from newsmill.errors import NewsmillError
from newsmill.jobs.neural.training.shard import Shard
from newsmill.warehouse.folder import Folder


@pytest.fixture
def shard(tmp_path):
    """Make a shard of the numbers below 100. Row n holds n, n % 3 + 1 times."""
    folder = Folder(str(tmp_path / "odd #1? name"))
    for name, numbers in {"a.parquet": range(70), "b.parquet": range(70, 100)}.items():
        cells = [np.full(n % 3 + 1, n, "<i4").tobytes() for n in numbers]
        with folder.writing(name) as file:
            pq.write_table(pa.table({"n": cells}), file, row_group_size=16)
    (tmp_path / "scratch").mkdir()
    return lambda files: Shard(folder, files, tmp_path / "scratch")


def numbers(batches):
    return [int(row["n"][0]) for batch in batches for row in batch]


def test_each_epoch_reads_every_row_once_in_a_new_order(shard):
    whole = shard({"a.parquet": 70, "b.parquet": 30})
    first, second = list(whole.epoch(7, seed=0)), list(whole.epoch(7, seed=1))
    assert sorted(numbers(first)) == sorted(numbers(second)) == list(range(100))
    assert numbers(first) != numbers(second)
    assert numbers(first) == numbers(whole.epoch(7, seed=0))
    assert {len(batch) for batch in first} == {14, 15}
    assert all(len(row["n"]) == row["n"][0] % 3 + 1 for batch in first for row in batch)


@pytest.mark.parametrize("files", [{}, {"b.parquet": 30}])
def test_a_short_shard_takes_as_many_steps_as_any_other(shard, files):
    batches = list(shard(files).epoch(40, seed=1))
    assert len(batches) == 40
    assert len(numbers(batches)) == sum(files.values())


@pytest.mark.filterwarnings("error")
def test_reading_prints_nothing(shard, capfd):
    assert len(numbers(shard({"b.parquet": 30}).epoch(4, seed=1))) == 30
    assert capfd.readouterr() == ("", "")


def test_missing_rows_are_an_error(shard):
    with pytest.raises(NewsmillError, match="only 30 of 31"):
        list(shard({"b.parquet": 31}).epoch(4, seed=1))


def test_no_rows_are_lost_if_work_is_handed_out_while_the_pool_looks_idle(shard, monkeypatch):
    from petastorm.workers_pool.thread_pool import ThreadPool
    from petastorm.workers_pool.ventilator import ConcurrentVentilator

    is_done, ventilate = ThreadPool.current_worker_done, ConcurrentVentilator._ventilate

    def hand_out_just_after_answering(pool, worker):
        answer = is_done(pool, worker)
        if not pool._ventilator.completed():
            ventilate(pool._ventilator)
        return answer

    monkeypatch.setattr(ConcurrentVentilator, "_ventilate", lambda ventilator: None)
    monkeypatch.setattr(ThreadPool, "current_worker_done", hand_out_just_after_answering)
    assert sorted(numbers(shard({"b.parquet": 30}).epoch(3, seed=1))) == list(range(70, 100))
