"""After `clean`, no file of a warehouse holds a cancelled article's text."""

import html
import itertools
import re
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import newsmill
from indexed import REPORTS, publish_with
from live_site import Site
from models.analysis.test_search import change
from newsmill.releases.upkeep import cleaning
from newsmill.releases.upkeep.retention import RetentionSettings
from newsmill.warehouse import upkeep
from newsmill.warehouse.decisions.log import decide
from newsmill.warehouse.event_log.log_files import LogFile
from newsmill.warehouse.event_log.log_reader import LogReader, LogWriter
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.records import Addition, Commit
from newsmill.warehouse.schemas import ARTICLE_VERSIONS, SUPPLIED_VECTORS
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View
from small_site import LATER, MINUTE, NOW, command, contents, copy_of, story, table

MADE_OF_WORDS = ("article_summaries", "article_words", "entities")


def decoded(path):
    if path.suffix == ".parquet":
        rows = pq.ParquetFile(path).read()
        return repr([column.to_pylist() for column in rows if "string" in str(column.type)])
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return repr([array.tolist() for array in arrays.values() if array.dtype.kind in "US"])
    # SQLite's bytes, since a query would not show its free pages.
    return html.unescape(path.read_bytes().decode(errors="replace"))


def holders(warehouse, pattern):
    """Give the tables and other folders in which some file matches."""
    root = Path(warehouse.root.address)
    files = (p for p in root.rglob("*") if p.is_file() and re.search(pattern, decoded(p), re.I))
    return {str(p.relative_to(root)).removeprefix("data/").split("/")[0] for p in files}


def clean(capsys, warehouse):
    status, printed = command(capsys, "clean", "-w", warehouse.root.address)
    assert status == 0, printed
    return printed


def format_1(folder):
    """A released warehouse with every kind of file. a1 was cancelled after its report."""
    with tarfile.open(Path(__file__).parents[2] / "warehouse/format-1-served.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return Warehouse(folder / "warehouse")


def most_quoted(warehouse):
    reasons = table(warehouse, "recommendations")["reason"]
    return reasons.str.extract(r"“Story (\d+)”")[0].mode()[0]


def test_a_released_warehouse_loses_the_texts_and_keeps_the_rest(tmp_path, capsys):
    warehouse = format_1(tmp_path)
    number = most_quoted(warehouse)
    ids, before = ["a1", f"a{number}", "posted"], table(warehouse, "article_versions")
    bodies = before[before["article_id"].isin(ids)]["body"].dropna()
    texts = "|".join([rf"Story (1|{number})\b", "Ferry sails", *(body[-100:] for body in bodies)])
    warehouse.staging("search_index", "killed").write("changed/part", b"Story 1")
    decide(warehouse, "cancel", ids[1:])
    assert holders(warehouse, texts) >= {
        *("article_versions", "articles", "recommendations", "snapshot"),
        *("search_index", "live", "reports", "staging"),
    }

    assert "3 cancelled texts" in clean(capsys, warehouse)
    assert holders(warehouse, texts) == set()
    assert holders(warehouse, r"Story 39\b") >= {"articles", "search_index", "reports"}
    after = table(warehouse, "article_versions")
    rest = [name for name in before if name not in ("headline", "body")]
    assert after[rest].to_json() == before[rest].to_json()
    # Other articles have the same summaries and mentions, so these are sought by id.
    for release, name in itertools.product(warehouse.releases.all(), MADE_OF_WORDS):
        rows = warehouse.read_table(warehouse.version(name, release.tables[name]))
        assert set(rows["article_id"].to_pylist()) & {*ids, "a39"} == {"a39"}
    for version_id, manifest in upkeep.manifests(warehouse).items():
        for name, files in manifest.outputs.items():
            version = warehouse.version(name, version_id)
            assert files.rows is None or len(warehouse.read_table(version)) == files.rows
            assert files.checksums.keys() in (set(), set(files.paths))

    files = warehouse.root.sizes("data")
    assert "cancelled" not in clean(capsys, warehouse)
    assert warehouse.root.sizes("data") == files


def test_the_search_index_loses_its_words_under_a_running_server(indexed, tmp_path, capsys):
    warehouse = copy_of(indexed, tmp_path)
    rows = pa.Table.from_pylist(REPORTS, ARTICLE_VERSIONS.schema)
    versions = Addition(**dict(warehouse.write_table(ARTICLE_VERSIONS, rows)))
    number = warehouse.commits.last_number() + 1
    warehouse.commits.create(Commit(number=number, tables={"article_versions": versions}))
    # The article is then in both of the index's files, and two releases share the first.
    publish_with(warehouse, change("a1", "More cracks"), change("a2", "More ferries"))
    assert len(View(warehouse, warehouse.releases.last()).database("search_index")) == 2
    with Site(warehouse, tmp_path) as site:
        server = site.serve()
        decide(warehouse, "cancel", ["a1"])
        assert "search_index" in holders(warehouse, "crack")
        clean(capsys, warehouse)
        assert holders(warehouse, "crack|Bridge closes") == set()
        assert [item["article_id"] for item in server.get("/search", q="ferries")["items"]] == [
            "a2"
        ]
        assert [item["article_id"] for item in site.serve().get("/search", q="more")["items"]] == [
            "a2"
        ]
    assert command(capsys, "status", "-w", warehouse.root.address)[0] == 0


def test_the_log_keeps_its_offsets_and_other_lines_under_a_writer(released, tmp_path, capsys):
    warehouse = copy_of(released, tmp_path)
    writer, posted = LogWriter(warehouse, None), {"article_id": 'é"', "updated_at": LATER}
    text = {"headline": "Libel “ü”", "body_html": "<p>Libel\n", "notes": ["Libel"], "version": 2}
    other = {"article_id": "other", "updated_at": LATER, "headline": "Fine"}
    writer.append("articles", [posted | text, other, posted | {"status": "canceled"}])
    cut = '{"article_id":"é\\"","headline":"Libel'.encode()
    warehouse.live.write(LogFile("articles-killed", 0).name, cut)
    clean(capsys, warehouse)
    writer.append("articles", [other])
    assert holders(warehouse, "libel") == set()
    assert LogReader(warehouse, warehouse.releases.last(), None).read()["articles"] == [
        posted | {"headline": " ", "body_html": " ", "notes": [], "version": 2},
        other,
        posted | {"status": "canceled"},
        other,
    ]


def test_a_strangers_cancellation_erases_no_article_that_awaits_its_release(tmp_path, capsys):
    warehouse = format_1(tmp_path)
    number = warehouse.commits.last_number() + 1
    sources = {"ours": "/cms.csv", "theirs": "fetched:https://social.example"}
    stored = [
        {"article_id": name, "headline": f"Text of {name}", "source": source}
        | {"received_at": NOW, "updated_at": NOW, "input_number": number, "input_order": 0}
        for name, source in sources.items()
    ]
    rows = pa.Table.from_pylist(stored, ARTICLE_VERSIONS.schema)
    added = Addition(**dict(warehouse.write_table(ARTICLE_VERSIONS, rows)))
    warehouse.commits.create(Commit(number=number, tables={ARTICLE_VERSIONS.name: added}))
    kill = {"status": "canceled", "source": sources["theirs"], "updated_at": LATER}
    LogWriter(warehouse, None).append("articles", [kill | {"article_id": own} for own in sources])
    clean(capsys, warehouse)
    assert holders(warehouse, "Text of ours") == {"article_versions"}
    assert holders(warehouse, "Text of theirs") == set()


def test_the_same_version_holds_after_its_text_is_gone(stubbed):
    early = story(20, -90, version=1, url="https://news.example/early", headline="Libel")
    late = early | {"version": 2, "url": "https://news.example/late", "notes": ["Libel"]}
    kill = {"id": "a20", "status": "canceled", "version": 3, "updated_at": NOW - MINUTE}
    stubbed.do("refresh", "--until", NOW.isoformat(), articles=[late, early, kill])

    def held():
        return table(stubbed.warehouse, "articles").set_index("article_id").loc["a20"].to_json()

    before = held()
    assert "late" in before
    assert "1 cancelled text" in stubbed.do("clean")
    assert holders(stubbed.warehouse, "libel") == set()
    stubbed.do("refresh", "--until", NOW.isoformat(), articles=[story(21, -5)])
    assert (held(), "a21" in stubbed.listed()) == (before, True)


class Killed(BaseException):
    pass


def test_a_clean_that_is_cut_off_again_and_again_ends_the_same(tmp_path):
    steady, shaky = format_1(tmp_path / "steady"), format_1(tmp_path / "shaky")
    number = most_quoted(steady)
    for warehouse in (steady, shaky):
        decide(warehouse, "cancel", [f"a{number}"])
    cleaning.clean(steady, 3, RetentionSettings())
    write = Folder.write

    def failing(folder, name, content):
        if next(left) < 0:
            raise Killed
        write(folder, name, content)

    for tries in itertools.count(1):
        left = itertools.count(2, -1)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Folder, "write", failing)
            try:
                cleaning.clean(shaky, 3, RetentionSettings())
                break
            except Killed:
                assert tries < 20
                assert newsmill.open(shaky.root.address).table("articles").size
    assert tries > 2
    assert contents(shaky) == contents(steady)
    assert holders(shaky, rf"Story (1|{number})\b") == set()


def test_a_cancelled_articles_supplied_vector_is_removed(tmp_path, capsys):
    warehouse = format_1(tmp_path)
    rows = pa.table({"article_id": ["a1", "a2"], "vector": [[1.0], [2.0]]})
    added = Addition(**dict(warehouse.write_table(SUPPLIED_VECTORS, rows)))
    number = warehouse.commits.last_number() + 1
    warehouse.commits.create(Commit(number=number, tables={SUPPLIED_VECTORS.name: added}))
    clean(capsys, warehouse)
    stored = warehouse.input_version(SUPPLIED_VECTORS.name, warehouse.commits.last_number())
    assert warehouse.read_table(stored).to_pylist() == [{"article_id": "a2", "vector": [2]}]
    assert "supplied_vectors" not in holders(warehouse, "'a1'")
