import pyarrow as pa
import pytest

from newsmill.errors import InputError
from newsmill.inputs.ingest import resources
from newsmill.pipeline.runner import Watcher
from newsmill.releases.upkeep.folding import fold
from newsmill.warehouse.schemas import TOPIC_OVERRIDES
from newsmill.warehouse.store import Warehouse


@pytest.fixture
def warehouse(tmp_path):
    return Warehouse(tmp_path / "w", create=True)


@pytest.fixture
def give(warehouse, tmp_path, monkeypatch):
    """Store a resource whose files list entities."""

    def read(files, *_):
        words = [word for file in files for word in (tmp_path / file.path).read_text().split()]
        return pa.Table.from_pylist([{"entity": word} for word in words], TOPIC_OVERRIDES.schema)

    def store(*texts):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.txt").write_text(text)
        given = [("topic-overrides", str(tmp_path / f"{n}.txt")) for n in range(len(texts))]
        resources.store(warehouse, [("clicks", "elsewhere.csv"), *given], lambda: None, Watcher())
        return warehouse.commits.last_number()

    monkeypatch.setitem(resources.READERS, "topic-overrides", (TOPIC_OVERRIDES, read))
    return store


def stored(warehouse, commit):
    version = warehouse.input_version("topic_overrides", commit)
    return warehouse.read_table(version)["entity"].to_pylist()


def test_a_resource_holds_until_another_replaces_it(warehouse, give):
    assert [give("a", "b"), give("a", "b"), give(), give("c"), give(""), give("a", "b")] == [
        *(1, 1, 1, 2, 3, 4)
    ]
    assert [stored(warehouse, n) for n in range(5)] == [[], ["a", "b"], ["c"], [], ["a", "b"]]


@pytest.mark.parametrize("last", ["c", ""])
def test_folding_keeps_only_the_last_one_and_still_knows_it(warehouse, give, last):
    give("a")
    fold(warehouse, {give(last)})
    assert (stored(warehouse, 2), give(last)) == (last.split(), 2)


def test_a_large_file_is_known_by_its_size_and_ends(give, monkeypatch):
    monkeypatch.setattr(resources, "END_BYTES", 2)
    assert [give(text) for text in ("aa x bb", "aa x bb", "aa x bc", "aa xx bc")] == [1, 1, 2, 3]


def test_a_missing_file_is_found_before_anything_is_read(warehouse, tmp_path):
    (tmp_path / "tree.json").write_text("{}")
    given = [("topic-tree", str(tmp_path / "tree.json")), ("wikipedia", str(tmp_path / "dump"))]
    with pytest.raises(InputError, match="dump: there is no such file"):
        resources.store(warehouse, given, None, Watcher())
