"""Ingest takes in the server's log."""

import pytest

from newsmill.inputs.ingest import served
from newsmill.inputs.ingest import store as ingest
from newsmill.inputs.ingest.until import default_until
from newsmill.inputs.settings import InputSettings
from newsmill.pipeline.runner import Watcher
from newsmill.releases.upkeep.folding import fold
from newsmill.warehouse.event_log.log_files import LogFile
from newsmill.warehouse.event_log.log_lines import encode
from newsmill.warehouse.event_log.log_reader import LogReader, LogWriter
from newsmill.warehouse.event_log.request_ids import issue
from newsmill.warehouse.schemas import QUOTED
from newsmill.warehouse.store import Warehouse
from served import at, click, release_after, shown

LINE = encode(click("ann", "a", 1))


class Notes(Watcher):
    def finished(self, outcome):
        self.outcome = outcome


@pytest.fixture
def warehouse(tmp_path):
    return Warehouse(tmp_path / "w", create=True)


@pytest.fixture
def store(warehouse, spark):
    def take(*given, synthetic=False):
        # The log is in UTC and has its own names, whatever these say.
        settings = InputSettings(timezone="Asia/Tokyo", max_reject_share=0)
        watcher = Notes()
        ingest.store(warehouse, list(given), settings, lambda: spark, watcher, synthetic)
        return watcher.outcome

    return take


def stored(warehouse, table, *columns):
    version = warehouse.input_version(table, warehouse.commits.last_number())
    rows = warehouse.read_table(version, list(columns)).to_pylist()
    return sorted((tuple(row.values()) for row in rows), key=str)


def test_what_events_quote_is_stored_once_though_a_repeat_leaves_it_out(store, warehouse):
    id = issue(3, "home", [{"article_id": "a", "pinned": True}, {"article_id": "b", "chance": 0.1}])
    writer, first = LogWriter(warehouse, None), shown("bob", "ab", 3, [])
    writer.append("impressions", [first | {"request_id": id}])
    writer.append("clicks", [click("ann", "b", 1) | {"placement": "mail"}])
    store()
    writer.append("impressions", [first | {"at": at(4), "clicked": ["b"]}])
    store()
    assert stored(warehouse, "impressions", "article_id", "clicked", *QUOTED.names) == [
        ("a", False, id, "home", True, None),
        ("b", True, id, "home", False, 0.1),
    ]
    assert stored(warehouse, "clicks", "user_id", "placement") == [("ann", "mail"), ("bob", None)]


def test_the_log_is_taken_once_in_the_commit_of_the_given_files(store, warehouse, tmp_path):
    writer, file = LogWriter(warehouse, None), tmp_path / "clicks.csv"
    file.write_text("user_id,article_id,time\ncy,c,2025-03-01T09:00\n")
    writer.append("clicks", [click("ann", "a", 1), click("gone", "a", 2)])
    writer.append("impressions", [shown("bob", "ab", 3, ["b"]), shown("bob", "c", 4)])
    writer.append("articles", [{"article_id": "a", "updated_at": at(5), "headline": "Ferry"}])
    warehouse.forgotten.add("gone")
    outcome = store(("clicks", str(file)))
    assert (outcome.rows["files"], outcome.rows["log_streams"]) == (1, 3)
    assert stored(warehouse, "clicks", "user_id", "article_id", "clicked_at") == [
        ("ann", "a", at(1)),
        ("bob", "b", at(3)),
        ("cy", "c", at(0)),
    ]
    assert stored(warehouse, "impressions", "article_id", "shown_at", "position", "clicked") == [
        ("a", at(3), 0, False),
        ("b", at(3), 1, True),
        ("c", at(4), 0, None),
    ]
    assert stored(warehouse, "article_versions", "headline", "keywords") == [("Ferry", [])]
    assert default_until(warehouse, 1, at(100_000)) == (at(5 + 1 / 60), 0)

    writer.append("articles", [{"article_id": "a", "updated_at": at(9), "status": "canceled"}])
    assert store().rows == {"log_streams": 1, "article_versions": 1}
    fold(warehouse, {2})
    assert store(("clicks", str(file))).state == "skipped"
    uncounted = LogReader(warehouse, release_after(warehouse, at(4)), None).read()
    assert [len(uncounted[kind]) for kind in ("clicks", "impressions", "articles")] == [0, 1, 2]


def test_damage_is_rejected_once_and_half_a_line_waits(store, warehouse):
    damaged = b'{"user_id":"ann"}\n\xff\0\n' + LINE.replace(b"ann", rb"\ud800") + b"   \n"
    warehouse.live.write(LogFile("clicks-w", 0).name, damaged + LINE)
    last = LogFile("clicks-w", len(damaged + LINE) + 7).name
    warehouse.live.write(last, LINE + LINE[:20])
    assert store().rows == {"log_streams": 1, "rejects": 4, "clicks": 1}
    assert stored(warehouse, "rejects", "position", "reason") == [
        ("byte 0", "a line of the server's log is damaged: its article_id is missing or wrong"),
        ("byte 18", "a line of the server's log is damaged: it is no JSON object"),
        ("byte 21", "a line of the server's log is damaged: it is no JSON object"),
        (None, "the 7 bytes before it in the server's log are missing"),
    ]
    assert store().state == "skipped"
    warehouse.live.write(last, LINE + LINE)
    assert served.not_ingested(warehouse, 1) == [
        served.Part(
            LogFile("clicks-w", len(damaged + LINE) + 7, 2 * len(LINE)),
            len(damaged) + 2 * len(LINE) + 7,
        )
    ]


def test_beside_synthetic_readers_only_articles_are_taken(store, warehouse):
    writer = LogWriter(warehouse, None)
    writer.append("clicks", [click("ann", "a", 1)])
    writer.append("articles", [{"article_id": "a", "updated_at": at(5)}])
    outcome = store(synthetic=True)
    assert outcome.rows == {"log_streams": 1, "article_versions": 1}
    assert "stay in its log" in outcome.notes[0]
    assert [part.file.kind for part in served.not_ingested(warehouse, 1)] == ["clicks"]
