"""A refresh amends only what is new in the logs, and still gives the full build's result."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from newsmill.jobs.collaborative.counts import counts
from newsmill.jobs.readers.attribution import impression_clicks
from newsmill.jobs.readers.pickup_clicks import pickup_clicks
from newsmill.jobs.readers.pickups import PICKUPS
from newsmill.jobs.readers.urls import click_urls, impression_urls
from newsmill.pipeline.job import job
from newsmill.pipeline.runner import Runner, Watcher
from newsmill.ranking.state.event_kinds import OPEN
from newsmill.ranking.state.events import Events
from newsmill.ranking.state.histories import to_times
from newsmill.ranking.state.numbering import Numbering
from newsmill.releases.upkeep.cleaning import clean
from newsmill.releases.upkeep.retention import RetentionSettings
from newsmill.sections import SECTIONS
from newsmill.settings import Settings
from newsmill.warehouse.records import Addition, Commit, Release, Run
from newsmill.warehouse.schemas import ARTICLES, INPUTS
from newsmill.warehouse.store import Warehouse
from served import at

DAY = 24 * 60


@job(ARTICLES, clock="until")
def articles(article_versions: pa.Table) -> pa.Table:
    return article_versions


@job(PICKUPS, clock="until")
def pickups(published: pa.Table) -> pa.Table:
    """Each provider's last row is its one pickup."""
    rows = {
        row["provider"]: row | {"user_id": row["provider"], "clicked_at": row["published_at"]}
        for row in published.to_pylist()
    }
    return pa.Table.from_pylist(list(rows.values()), PICKUPS.schema)


class Site:
    def __init__(self, folder, spark, jobs):
        self.warehouse, self._spark, self._jobs = Warehouse(folder, create=True), spark, jobs

    def publish(self, minutes, is_refresh=True, **inputs):
        warehouse, tables = self.warehouse, {}
        for name, rows in inputs.items():
            table = INPUTS[name]
            files = warehouse.write_table(table, pa.Table.from_pylist(rows, table.schema))
            tables[name] = Addition(**dict(files))
        number = warehouse.releases.last_number() + 1
        warehouse.commits.create(Commit(number=number, tables=tables))
        run = Run(number=number, commit=number, until=at(minutes), settings={})
        warehouse.runs.create(run)
        runner = Runner(warehouse, run, Settings(SECTIONS), lambda: self._spark, Watcher())
        with warehouse.shared("a test", print):
            runner.keep({"pace": None} if is_refresh else {})
            self.outcomes = {step.name: runner.run(step) for step in self._jobs}
        self.versions = {name: warehouse.input_version(name, number) for name in INPUTS}
        self.versions |= runner.built
        ids = {name: version.id for name, version in self.versions.items()}
        facts = {"until": run.until, "synthetic": False, "tables": ids, "off": {}}
        warehouse.releases.create(Release(number=number, run=number, **facts))

    def rows(self, table, *columns):
        found = self.warehouse.read_table(self.versions[table], list(columns) or None)
        assert len(found) == self.versions[table].rows or self.versions[table].patch_files
        return sorted((tuple(row.values()) for row in found.to_pylist()), key=str)

    def paths(self, table):
        return set(self.versions[table].paths)

    def remove(self, paths):
        for path in paths:
            Path(self.warehouse.root.address, path).unlink()

    @property
    def has_counted_on(self):
        return "new event" in self.outcomes["counts"].counters.get("summary", "")


@pytest.fixture
def open_site(tmp_path_factory, spark):
    return lambda *jobs: Site(tmp_path_factory.mktemp("site"), spark, jobs)


def click(article, minutes, user="ann"):
    return {"user_id": user, "article_id": article, "clicked_at": minutes and at(minutes)}


def shown(ids, minutes, user="ann", clicked=None):
    visit = {"impression_id": f"{user}@{minutes}", "user_id": user, "shown_at": at(minutes)}
    return [
        visit | {"article_id": id, "position": n, "clicked": clicked} for n, id in enumerate(ids)
    ]


def labels_by_the_state(clicks, impressions, until):
    ids, logs = Numbering(), {"clicks": clicks, "impressions": impressions}
    before = (
        pa.Table.from_pylist(
            [r for r in rows if r[INPUTS[n].time_column] < until], INPUTS[n].schema
        )
        for n, rows in logs.items()
    )
    events = Events.of(ids, *before)
    rows = events.by_reader
    columns = ids.named(rows.article), to_times(rows.at), pa.array(rows.is_clicked)
    labelled = zip(
        (events.users[n] for n in rows.reader), *(c.to_pylist() for c in columns), strict=True
    )
    return sorted(
        (row for row, kind in zip(labelled, rows.events["kind"], strict=True) if kind >= OPEN),
        key=str,
    )


def test_late_and_early_events_give_the_labels_and_counts_of_a_full_build(open_site):
    site, random = open_site(impression_clicks, counts), np.random.default_rng(1)
    cutoffs, batches = [300, 315, 330, 400], [{"clicks": [], "impressions": []} for _ in range(4)]

    def batch(minutes):
        """Most events arrive at the first refresh after them, and the others at any."""
        return batches[
            np.searchsorted(cutoffs, minutes) if random.random() < 0.7 else random.integers(4)
        ]

    for minutes in random.uniform(1, 400, 150).tolist():
        user, ids = (
            f"u{random.integers(4)}",
            random.choice(list("abcdef"), 3, replace=False).tolist(),
        )
        batch(minutes)["impressions"] += shown(ids, minutes, user)
        later = min(minutes + random.uniform(0, 45), 400)
        batch(later)["clicks"].append(click(ids[0], later, user))
    clicks, impressions = [], []
    for until, new in zip(cutoffs, batches, strict=True):
        site.publish(until, **new)
        clicks, impressions = clicks + new["clicks"], impressions + new["impressions"]
        labels = site.rows("impressions", "user_id", "article_id", "shown_at", "clicked")
        assert labels == labels_by_the_state(clicks, impressions, at(until))
        assert site.has_counted_on == (until > 300)

    def state():
        counted = site.warehouse.read_table(site.versions["article_counts"]).sort_by("article_id")
        figures = [counted[name].to_pylist() for name in ("clicks", "views")]
        return site.rows("histories"), np.array(figures)

    histories, figures = state()
    site = open_site(counts)
    site.publish(400, clicks=clicks, impressions=impressions)
    assert not site.has_counted_on
    assert state()[0] == histories
    np.testing.assert_allclose(state()[1], figures, 1e-4, 1e-4)


def test_a_refresh_opens_no_file_of_earlier_days(open_site):
    site = open_site(articles, click_urls, impression_urls, impression_clicks, counts)
    catalogue = [{"article_id": "a", "url": "/a"}]
    site.publish(DAY, article_versions=catalogue, impressions=shown("a", 1), clicks=[click("a", 2)])
    old = site.paths("clicks") | site.paths("impressions")
    old |= set(site.warehouse.input_version("impressions", 1).paths)
    site.publish(DAY + 15, impressions=shown("a", DAY + 1), clicks=[click("b", DAY + 2)])
    site.remove(old)
    site.publish(DAY + 30, clicks=[click("a", DAY + 20)])
    assert site.has_counted_on
    version = site.versions["impressions"]
    newer = site.warehouse.read_table(version.only(sorted(site.paths("impressions") - old)))
    assert (version.rows, newer["clicked"].to_pylist()) == (2, [True])


def test_a_log_of_ids_is_not_searched_for_urls_again_after_clean(open_site):
    site = open_site(articles, click_urls)
    site.publish(10, article_versions=[{"article_id": "a"}], clicks=[click("a", 1)])
    site.publish(20)
    clean(site.warehouse, 1, RetentionSettings())
    site.remove(site.paths("clicks"))
    site.publish(30, clicks=[click("a", 21)])
    assert site.outcomes["click_urls"].state == "needless"


def test_a_log_is_amended_from_the_refresh_that_first_needs_it(open_site):
    site = open_site(impression_clicks)
    site.publish(100, impressions=shown("a", 1, clicked=False), clicks=[click("a", 2)])
    site.publish(200, impressions=shown("b", 101), clicks=[click("b", 102)])
    site.publish(300, impressions=shown("c", 201, clicked=True))
    assert site.rows("impressions", "article_id", "clicked") == [
        ("a", False),
        ("b", True),
        ("c", True),
    ]


def test_urls_are_matched_anew_only_if_an_article_changes_an_earlier_match(open_site):
    site = open_site(articles, click_urls, counts)
    first = [click("/a?utm_source=x", 1), click("/late", 2), click("/a", None, "bob")]
    site.publish(10, article_versions=[{"article_id": "a", "url": "/a"}], clicks=first)
    paths = site.paths("clicks")
    more = [click("/a?utm_source=y", 1), click("/b", 11), click("/b", 3), click("/b", None, "bob")]
    site.publish(20, article_versions=[{"article_id": "b", "url": "/b"}], clicks=more)
    assert site.has_counted_on
    assert site.paths("clicks") > paths
    known = [("a", at(1)), ("a", None), ("b", at(11)), ("b", at(3)), ("b", None)]
    assert site.rows("clicks", "article_id", "clicked_at") == sorted(
        [*known, ("/late", at(2))], key=str
    )

    site.publish(30, article_versions=[{"article_id": "c", "url": "/late"}])
    assert not site.has_counted_on
    assert site.rows("clicks", "article_id", "clicked_at") == sorted(
        [*known, ("c", at(2))], key=str
    )


def test_pickups_add_to_the_earlier_files_until_one_is_lost_or_the_models_are_new(open_site):
    def picked(client, article, minutes):
        return [{"provider": client, "article_id": article, "published_at": at(minutes)}]

    site = open_site(pickups, pickup_clicks)
    site.publish(100, clicks=[click("a", 1), click("b", 90)], published=picked("x", "c", 50))
    paths = site.paths("clicks")
    site.publish(200, clicks=[click("d", 150)], published=picked("y", "e", 50))
    assert site.paths("clicks") > paths
    assert site.rows("clicks", "article_id") == [(id,) for id in "abcde"]
    site.publish(300, published=picked("x", "f", 250))
    assert site.rows("clicks", "article_id") == [(id,) for id in "abdef"]
    paths = site.paths("clicks")
    site.publish(400, is_refresh=False)
    assert not site.paths("clicks") & paths
