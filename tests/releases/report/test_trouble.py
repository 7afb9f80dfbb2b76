"""The top of a report shows what is wrong with the inputs."""

from datetime import timedelta

import pyarrow as pa

from drafts import NOW
from newsmill.warehouse.records import Addition, Commit, Hour
from newsmill.warehouse.schemas import METRICS, REJECTS, TRENDING


def ingest(draft, reasons=(), clicks=()):
    """Commit rejects, and the hours of some clicks. Give the report's trouble."""
    warehouse, rows = draft.warehouse, [{"reason": reason} for reason in reasons]
    files = warehouse.write_table(REJECTS, pa.Table.from_pylist(rows, REJECTS.schema))
    hours = [Hour(rows=5, last=NOW + timedelta(hours=hour)) for hour in clicks]
    tables = {"rejects": Addition(**dict(files)), "clicks": Addition(hours=hours)}
    number = warehouse.commits.last_number() + 1
    warehouse.commits.create(Commit(number=number, tables=tables))
    draft.tables["rejects"] = f"inputs/{number}"
    return [draft.words(item) for item in draft.page().xpath("//*[@id='trouble']//li")]


def test_only_the_rejects_since_the_last_report_are_trouble(draft):
    reasons = ["time is empty"] * 2 + ["no id", "withheld: odd status", "left out: a picture"]
    assert ingest(draft, reasons) == [
        "Rejected input : 3 records or files could not be read, and were not stored. "
        "The commonest reason: time is empty.",
        "Withheld in doubt : 1 record or file was stored, but kept from readers. "
        "The reason: odd status.",
    ]
    [again] = ingest(draft, ["no id"])
    assert "1 record or file could not be read, and was not stored. The reason: no id." in again
    assert ingest(draft) == []


def test_a_log_that_ends_early_and_rows_far_beyond_it_are_trouble(draft):
    early, misdated = ingest(draft, clicks=[-30, 5000])
    assert early.startswith("An input ends early: The newest click is 30.0 hours older")
    assert misdated.startswith("Wrong dates: 5 rows of the logs")


def test_jobs_tell_of_unknown_articles_but_not_of_urls_that_all_match(draft):
    draft.add(TRENDING, [], job="candidates", notes=["3 of the 9 articles are unknown."])
    counters = {"with a URL": 4, "matched": 4}
    draft.add(METRICS, [], job="click_urls", notes=["All match."], counters=counters)
    assert ingest(draft) == ["Unknown articles: 3 of the 9 articles are unknown."]


def test_a_report_that_scores_the_blend_says_what_it_is(draft):
    draft.add(METRICS, [{"protocol": "lists", "model": "blend", "metric": "mrr", "value": 0.5}])
    assert "The blend is newsmill’s own ranking" in draft.text("verdict")
