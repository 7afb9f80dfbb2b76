"""refresh, clean and forget, beside a server that is logging."""

import pytest

import newsmill
import small_site
from newsmill.releases.upkeep import forgetting
from newsmill.releases.upkeep.served import drop_counted
from newsmill.warehouse.event_log import log_writer
from newsmill.warehouse.event_log.log_files import LogFile, listed
from newsmill.warehouse.event_log.log_lines import encode
from newsmill.warehouse.event_log.log_reader import LogReader, LogWriter
from newsmill.warehouse.store import Warehouse
from served import at, click, release_after, shown, take

LINE = len(encode(click("ann", "a", 1)))


@pytest.fixture
def warehouse(tmp_path):
    return Warehouse(tmp_path / "w", create=True)


def uncounted(warehouse, until=0):
    return LogReader(warehouse, release_after(warehouse, at(until)), None).read()


def test_forget_blanks_lines_under_a_writer_even_where_only_the_digest_is_known(warehouse):
    writer = LogWriter(warehouse, None)
    writer.append("clicks", [click("bob", "a", 1), click("ann", "a", 2), click("eve", "a", 3)])
    writer.append("impressions", [shown("bob", "ab", 1)])
    warehouse.live.write(LogFile("clicks-killed", 0).name, b'{"user_id":"bob","artic')
    warehouse.forgotten.add("eve")
    warehouse.forgotten.add("bob")
    assert forgetting.erase(warehouse, warehouse.forgotten.pending(), ["bob"]) == 4
    writer.append("clicks", [click("ann", "b", 4)])
    assert uncounted(warehouse)["clicks"] == [click("ann", "a", 2), click("ann", "b", 4)]
    assert not any(b"bob" in warehouse.live.read(file.name) for file in listed(warehouse.live))
    assert listed(warehouse.live, f"clicks-{writer.id}")[0].size == 4 * LINE


def test_clean_keeps_what_is_late_untaken_or_open(warehouse, monkeypatch):
    monkeypatch.setattr(log_writer, "FILE_BYTES", 1)
    writer = LogWriter(warehouse, None)

    def left(until):
        drop_counted(warehouse, release_after(warehouse, at(until)))
        return [file.start // LINE for file in listed(warehouse.live)]

    for minutes in (1, 20, 2, 3):
        writer.append("clicks", [click("ann", "a", minutes)])
        take(warehouse, writer, at(minutes))
    assert left(until=20) == [1, 3]
    writer.append("clicks", [click("ann", "a", 4)])
    writer.close()
    assert left(until=20) == [1, 4]
    assert [event["at"] for event in uncounted(warehouse, 20)["clicks"]] == [at(20), at(4)]
    assert left(until=21) == [4]


def test_clean_removes_a_killed_writers_stream_with_its_half_line(warehouse):
    writer = LogWriter(warehouse, None)
    writer.append("clicks", [click("ann", "a", 1)])
    take(warehouse, writer, at(1))
    writer.close()
    [file] = listed(warehouse.live)
    warehouse.live.write(file.name, warehouse.live.read(file.name) + b'{"user')
    drop_counted(warehouse, release_after(warehouse, at(2)))
    assert warehouse.live.names() == []


def test_a_refresh_without_files_publishes_what_was_logged(released, tmp_path, capsys):
    warehouse, now = small_site.copy_of(released, tmp_path), small_site.NOW
    writer, later = LogWriter(warehouse, None), now + small_site.MINUTE
    writer.append("impressions", [shown("new", ["a2", "a3"], 0) | {"at": now}])
    writer.append("clicks", [click("new", "a3", 0) | {"at": later}])
    writer.append(
        "articles",
        [
            {"article_id": "a1", "status": "canceled", "updated_at": later},
            {"article_id": "fresh", "headline": "Ferry strike ends", "updated_at": later},
        ],
    )
    writer.close()
    newsmill.refresh(warehouse.root.address, quiet=True)
    release = warehouse.releases.last()
    assert (release.until - later).total_seconds() == 1
    assert not any(LogReader(warehouse, release, None).read().values())

    def column(table, name):
        version = warehouse.version(table, release.tables[table])
        return warehouse.read_table(version).sort_by("article_id")[name].to_pylist()

    assert column("impressions", "clicked") == [False, True]
    assert "new" in column("recommendations", "user_id")
    assert "fresh" in column("trending", "article_id")
    assert "a1" not in column("trending", "article_id")
    for name in ("clean", "status"):
        assert small_site.command(capsys, name, "-w", warehouse.root.address)[0] == 0
    assert warehouse.live.names() == []
