"""What runs, refreshes and rollbacks make of takedowns, of the time and of lasting settings."""

from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from newsmill.errors import HeldBack
from newsmill.releases import publisher
from small_site import LATER, MINUTE, NOW, SMALL, click, publish_again, story, table
from stubs.site import ARTICLES

DAY = timedelta(days=1)


def delivered(site):
    return set(pd.read_parquet(site.folder / "lists/trending")["article_id"])


def deliver_to_folder(site):
    site.do("refresh", settings={"delivery.folder": str(site.folder / "lists")})


def hold_back(monkeypatch):
    def admit(*arguments):
        raise HeldBack("The gate objects.")

    monkeypatch.setattr(publisher, "_admit", admit)


def go_live(site, *more):
    """Give a click of a minute ago, so that the log is no replay."""
    recent = [click(f"u{n}", 1, 0) | {"clicked_at": datetime.now(UTC) - MINUTE} for n in range(30)]
    return site.attempt("run", *more, clicks=recent, settings=SMALL)


def test_no_until_force_or_rollback_undoes_a_takedown(stubbed):
    stubbed.do("withdraw", "a1")
    ahead = {"id": "a2", "status": "withheld", "updated_at": datetime.now(UTC) + DAY}
    new_version = story(1, -200, status="published", updated_at=NOW + MINUTE)
    stubbed.do("run", "--until", LATER, articles=[ahead, new_version], settings={"plsi.classes": 3})
    left = ARTICLES - {"a1", "a2"}
    for words in [("rollback",), ("run", "--force", "--until", NOW - 30 * MINUTE)]:
        stubbed.do(*words)
        stored = stubbed.warehouse.version("trending", stubbed.release.tables["trending"])
        assert set(stubbed.warehouse.read_table(stored)["article_id"].to_pylist()) == left
    stubbed.do("restore", "a1", "a2")
    stubbed.do("refresh")
    assert stubbed.listed() == ARTICLES


def test_a_takedown_waits_neither_for_the_gate_nor_for_a_broken_file(stubbed, monkeypatch):
    deliver_to_folder(stubbed)
    broken = [click("u0", 1, 0) | {"clicked_at": "never"}] * 9
    kill = {"id": "a1", "status": "canceled"}
    assert stubbed.attempt("refresh", articles=[kill], clicks=broken)[0] == 2
    assert stubbed.listed() == delivered(stubbed) == ARTICLES - {"a1"}
    hold_back(monkeypatch)
    assert (
        stubbed.attempt("run", "--until", LATER, articles=[{"id": "a2", "deleted_at": NOW}])[0] == 3
    )
    assert stubbed.listed() == delivered(stubbed) == ARTICLES - {"a1", "a2"}
    statuses = table(stubbed.warehouse, "articles").set_index("article_id")["status"]
    assert list(statuses[["a1", "a2", "a3"]]) == ["canceled", "withheld", "usable"]


def test_a_takedown_that_was_lifted_stays_lifted_after_a_clean(stubbed):
    for status in ["draft", "published"]:
        stubbed.do("refresh", articles=[{"id": "a1", "status": status}])
    stubbed.do("refresh", articles=[{"id": "a77", "status": "published"}])
    stubbed.do("clean", "--keep", 1)
    assert stubbed.listed() == ARTICLES


def test_a_live_site_runs_as_of_the_present_whatever_is_scheduled_or_asked(stubbed):
    start = datetime.now(UTC)
    later = [
        story(11, -200, embargoed_until=start + DAY),
        story(12, 0, published_at=start + 2 * DAY),
    ]
    stubbed.do("refresh", articles=later)
    assert stubbed.release.until == NOW
    assert go_live(stubbed)[0] == 0
    assert start < stubbed.release.until < datetime.now(UTC)
    assert "ends at the present" in stubbed.do("refresh", "--until", start + 3 * DAY)
    assert stubbed.listed() == ARTICLES


def test_a_release_that_is_dated_ahead_blocks_no_refresh_and_no_run(stubbed):
    runs, ahead = stubbed.warehouse.runs, datetime.now(UTC) + DAY
    number = runs.last_number() + 1
    runs.create(runs.last().model_copy(update={"number": number, "until": ahead}))
    publish_again(stubbed.warehouse, run=number, trained_run=number, until=ahead)
    stubbed.do("refresh", "--until", datetime.now(UTC))
    assert stubbed.release.until < datetime.now(UTC)
    assert go_live(stubbed)[0] == 0
    assert stubbed.release.trained_run > number


def test_a_repeat_with_nothing_new_keeps_its_until_and_trains_nothing(stubbed, monkeypatch):
    with monkeypatch.context() as patch:
        hold_back(patch)
        assert go_live(stubbed)[0] == 3
    held = stubbed.warehouse.runs.last()
    stubbed.do("run", "--name", "again", settings=SMALL)
    assert stubbed.release.until == held.until
    stubbed.do("run", "--name", "once-more", settings=SMALL)
    assert stubbed.summary("once-more")["status"] == "unchanged"

    monkeypatch.setattr(publisher, "MOST_LAG", timedelta(0))
    stubbed.do("run", "--name", "next-night", settings=SMALL)
    assert stubbed.release.until > held.until
    for name in ("again", "next-night"):
        assert stubbed.summary(name)["jobs"]["plsi"]["state"] == "skipped"


@pytest.mark.parametrize("command", ["run", "refresh"])
def test_the_editors_and_operators_settings_stay_until_they_are_mentioned(stubbed, command):
    conf = stubbed.folder / "site.toml"
    conf.write_text('[rules]\nblocked_ids = ["a1"]\n[inputs]\ntimezone = "Europe/Berlin"')
    stubbed.do("refresh", "--conf", conf, settings={"inputs.date_order": "dmy"})
    deliver_to_folder(stubbed)

    printed = stubbed.do(
        command, "--until", NOW, settings={**SMALL, "rules.blocked_labels": ["section-0"]}
    )
    assert 'Kept from the current release: rules.blocked_ids = ["a1"]; inputs.timezone' in printed
    assert stubbed.listed() == delivered(stubbed) == {"a3", "a5", "a7", "a9"}
    inputs = stubbed.warehouse.runs.last().settings["inputs"]
    assert (inputs["timezone"], inputs["date_order"]) == ("Europe/Berlin", "auto")

    conf.write_text("[rules]")
    stubbed.do(command, "--until", NOW, "--conf", conf, settings=SMALL)
    assert delivered(stubbed) == ARTICLES
