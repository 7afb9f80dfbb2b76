from datetime import UTC, datetime, timedelta

import pytest

from newsmill.inputs.ingest.until import default_until
from newsmill.warehouse.records import Addition, Commit, Hour
from newsmill.warehouse.store import Warehouse

START = datetime(2025, 3, 1, tzinfo=UTC)
BUSY = dict.fromkeys(range(48), 100)


def hours(rows, edited=False):
    return [Hour(rows=n, last=START + timedelta(hours=h), edited=edited) for h, n in rows.items()]


@pytest.mark.parametrize(
    ("clicks", "versions", "last_hour", "strays"),
    [
        pytest.param(BUSY, [], 47, 0, id="a plain log"),
        pytest.param({**BUSY, 300: 2, 600_000: 1}, [], 47, 3, id="a few clicks far ahead"),
        pytest.param({-400_000: 1, **BUSY, 300: 1}, [], 47, 1, id="and one far back"),
        pytest.param({**BUSY, 60: 1}, [], 60, 0, id="a quiet night"),
        pytest.param({**BUSY, 300: 900}, [], 300, 0, id="a log that resumes"),
        pytest.param(dict.fromkeys(range(0, 5000, 100), 1), [], 4900, 0, id="a sparse log"),
        pytest.param(BUSY, hours({0: 50, 80: 1}), 80, 0, id="a new article"),
        pytest.param(BUSY, hours({0: 50, 300: 1}), 47, 1, id="a scheduled article"),
        pytest.param({}, hours({**BUSY, 9000: 3}), 9000, 0, id="an archive and today's wire"),
        pytest.param(BUSY, hours({3000: 1}, edited=True), 3000, 0, id="a lone late correction"),
        pytest.param(BUSY, hours({600_000: 1}, edited=True), 47, 1, id="a mistyped year"),
    ],
)
def test_the_default_until_is_just_after_the_last_real_event(
    tmp_path, clicks, versions, last_hour, strays
):
    expected = START + timedelta(hours=last_hour, seconds=1), strays
    assert until(tmp_path, clicks, versions, START + timedelta(days=36_500)) == expected


@pytest.mark.parametrize(
    ("versions", "hour", "is_present"),
    [([], 47 + 167, True), ([], 47 + 169, False), (hours({80: 50}), 50, True), ([], 20.5, True)],
    ids=["six days old", "over a week old", "with a plan for tomorrow", "with clicks ahead"],
)
def test_it_is_the_present_unless_the_log_is_a_week_old(tmp_path, versions, hour, is_present):
    now, end = START + timedelta(hours=hour), START + timedelta(hours=47, seconds=1)
    assert until(tmp_path, BUSY, versions, now)[0] == (now if is_present else end)


def until(folder, clicks, versions, now):
    warehouse = Warehouse(folder, create=True)
    tables = {"clicks": Addition(hours=hours(clicks)), "article_versions": Addition(hours=versions)}
    warehouse.commits.create(Commit(number=1, tables=tables))
    return default_until(warehouse, 1, now)
