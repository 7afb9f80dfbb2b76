"""Takedowns reach everything that leaves a warehouse, with no refresh and no Java."""

import subprocess
import sys
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pytest

import newsmill
from damaging import first_file
from integration.servers import wait_for
from live_site import DAY, HOUR, Site, article, click
from newsmill.releases.delivery import deliver
from newsmill.warehouse.decisions.arrivals import Arrivals
from newsmill.warehouse.decisions.standings import Standings
from newsmill.warehouse.schemas import (
    ARTICLE_VERSIONS,
    ARTICLES,
    DUPLICATES,
    RECOMMENDATIONS,
    RESTRICTIONS,
)
from small_site import command, copy_of, planted, table


class Newsroom(Site):
    def do(self, *words, status=0):
        result = command(self.capsys, *words, "-w", self.warehouse.root.address)
        assert result[0] == status, result[1]
        return result[1]

    def delivered(self):
        return pd.read_parquet(self.folder / "lists/recommendations")

    def exported(self, name, *flags):
        self.do("export", name, self.folder / "out.parquet", *flags)
        return pd.read_parquet(self.folder / "out.parquet")

    def places(self, name):
        """Name everything that lists an article."""
        results = newsmill.open(self.warehouse.root.address)
        found = {
            "delivered lists": self.delivered(),
            "delivered trending": pd.read_parquet(self.folder / "lists/trending"),
            "export": self.exported("recommendations"),
            "export --latest": self.exported("trending", "--latest"),
            "table": results.table("trending"),
            "recommend": results.recommend("stranger"),
            "similar": results.similar("a9"),
        }
        listing = {place for place, rows in found.items() if name in set(rows["article_id"])}
        searched = f"{name} ·" in self.do("search", "--topic", f"section-{int(name[1:]) % 2}")
        shown = f"article {name} " in self.do("show", "stranger")
        return listing | ({"search"} if searched else set()) | ({"show"} if shown else set())


EVERYWHERE = {
    *("delivered lists", "delivered trending", "export", "export --latest"),
    *("table", "recommend", "similar", "search", "show"),
}


@pytest.fixture
def site(released, tmp_path, capsys):
    with Newsroom(copy_of(released, tmp_path), tmp_path) as site:
        site.capsys = capsys
        site.release_with(delivery={"folder": str(tmp_path / "lists")})
        deliver(site.warehouse, print)
        yield site


def change_articles(site, **changes):
    # Without the copy the index shares its ids with the column, and changing one crashes pandas.
    rows = table(site.warehouse, "articles").set_index("article_id", drop=False).copy()
    for name, fields in changes.items():
        rows.loc[name, list(fields)] = list(fields.values())
    site.plant((ARTICLES, pa.Table.from_pandas(rows, ARTICLES.schema, preserve_index=False)))


def test_a_withdrawn_article_leaves_everything_and_a_restored_one_returns(site):
    before, server = site.delivered(), site.serve()
    assert site.places("a3") == EVERYWHERE
    assert "Withdrew: a3" in site.do("withdraw", " a3")
    assert site.places("a3") == set()
    wait_for(lambda: "a3" not in server.ids())
    assert server.client.get("/articles/a3/related").status_code == 404
    assert "a3" not in site.serve().ids()

    assert "Restored: a3" in site.do("restore", "a3")
    assert site.places("a3") == EVERYWHERE
    pd.testing.assert_frame_equal(site.delivered(), before)
    wait_for(lambda: "a3" in server.ids())


def test_the_other_entries_move_up(site):
    before = table(site.warehouse, "recommendations").sort_values(["user_id", "rank"])
    site.do("withdraw", "a3", "a4")
    left = before[~before["article_id"].isin(["a3", "a4"])]
    ranks = left.groupby("user_id").cumcount() + 1
    for rows in (site.delivered(), table(site.warehouse, "recommendations")):
        rows = rows.sort_values(["user_id", "rank"])
        assert list(rows["article_id"]) == list(left["article_id"])
        assert list(rows["rank"]) == list(ranks)


def test_only_the_delivered_files_that_change_are_written(site):
    def stamps():
        return {path: path.stat().st_ino for path in (site.folder / "lists").rglob("*.parquet")}

    before, lists = stamps(), site.delivered()
    touched = lists[(lists["article_id"] == "a3") | lists["reason"].str.endswith("article a3")]
    site.do("withdraw", "a3")
    written = {path.parent.name for path, stamp in stamps().items() if stamp != before[path]}
    assert written == {"trending", *(f"bucket={n}" for n in touched["bucket"])}


@pytest.mark.parametrize(
    "change",
    [
        {"status": "withheld"},
        {"status": "archived"},
        {"status": "canceled"},
        {"embargoed_until": datetime.now(UTC) + DAY},
        {"published_at": datetime.now(UTC) + DAY},
        {"expires_at": datetime.now(UTC) - HOUR},
    ],
    ids=" ".join,
)
def test_a_posted_takedown_leaves_everything_before_it_is_answered(site, change):
    server, other = site.serve(), site.serve()
    assert server.send("articles", {"article_id": "a3", **change}).status_code == 200
    assert site.places("a3") == set()
    assert "a3" not in server.ids()
    wait_for(lambda: "a3" not in other.ids())


def test_a_posted_correction_never_brings_the_old_text_back(site):
    server = site.serve()
    server.post("articles", {"article_id": "a3", "status": "withheld"})
    server.post("articles", article(3, headline="Corrected", status="usable"))
    assert server.items()["a3"]["headline"] == "Corrected"
    assert "next refresh" in site.do("restore", "a3")
    assert site.places("a3") == set()


@pytest.mark.parametrize("version", [{}, article(3, -200)], ids=["bare", "same text"])
def test_a_posted_status_that_changes_no_text_brings_an_article_back_at_once(site, version):
    server = site.serve()
    for status in ("draft", "published"):
        server.post("articles", {**version, "article_id": "a3", "status": status})
    assert site.places("a3") == EVERYWHERE


def test_no_posted_version_lifts_what_an_editor_withdrew(site):
    site.do("withdraw", "a3")
    server = site.serve()
    server.post("articles", article(3, headline="Update", status="usable"))
    assert "a3" not in server.ids()
    site.do("restore", "a3")
    wait_for(lambda: "a3" in server.ids())


def test_analysts_keep_a_withheld_text_and_lose_a_cancelled_one(site):
    site.do("withdraw", "a3")
    assert "Cancelled for good: a4" in site.do("withdraw", "a4", "--final")
    rows = site.exported("articles").set_index("article_id")
    assert list(rows.loc[["a2", "a3", "a4"], "status"]) == ["usable", "withheld", "canceled"]
    for name in ("articles", "article_versions"):
        rows = site.exported(name)
        assert list(rows[rows["body"].isna()]["article_id"]) == ["a4"]
    assert "a4" in set(site.exported("clicks")["article_id"])
    assert "a4 is cancelled, which is final" in site.do("restore", "a4", status=2)


def test_no_reason_names_a_hidden_article(site):
    long = "Libel " * 30
    change_articles(site, a1={"headline": long}, a2={"headline": "Fine"})
    reasons = [f"Similar to “{long[:119]}…”", "Often read after article a3", "Similar to “Fine”"]
    reasons += [
        "Popular with readers of article https://example.org/draft",
        "More on The article x",
    ]
    rows = [
        {"user_id": "u0", "rank": n, "article_id": f"a{n + 4}", "score": 1.0, "reason": reason}
        for n, reason in enumerate(reasons, 1)
    ]
    site.plant((RECOMMENDATIONS, pa.Table.from_pylist(rows, RECOMMENDATIONS.schema)))
    site.do("withdraw", "a1", "a3")
    expected = [f"{start} an article you read" for start in ("Similar to", "Often read after")]
    expected += [reasons[2], "Popular with readers of an article you read", reasons[4]]
    assert list(site.delivered()["reason"]) == expected
    assert list(site.exported("recommendations")["reason"]) == expected


@pytest.mark.parametrize(
    "typed",
    [
        "https://news.example/straße/flood?id=7",
        "http://www.news.example/stra%C3%9Fe/flood/?utm_source=x&id=7&fbclid=1#top",
        "news.example/straße/flood?id=7",
        "/straße/flood?id=7",
    ],
)
def test_an_address_finds_its_article_as_a_browser_shows_it(site, typed):
    server = site.serve()
    for number, id in [(20, 7), (21, 8)]:
        server.post("articles", article(number, url=f"https://news.example/straße/flood?id={id}"))
    assert "Withdrew: a20" in site.do("withdraw", typed)
    wait_for(lambda: "a20" not in server.ids())
    assert "a21" in server.ids()


def test_a_word_that_matches_nothing_is_named_and_the_rest_are_withdrawn(site):
    printed = site.do("withdraw", "a3", "a33", "https://news.example/", status=2)
    assert "No article has the id or URL 'a33'" in printed
    assert "'https://news.example/'" in printed
    assert site.places("a3") == set()


def test_a_posted_status_for_an_unknown_id_is_named_and_lists_nothing(site):
    server = site.serve()
    body = [{"article_id": name, "status": "usable"} for name in ("a3", "a33")]
    assert server.send("articles", body).json() == {"accepted": 2, "unknown": ["a33"]}
    assert "a33" not in server.ids()


def test_near_duplicates_that_stay_public_are_named(site):
    rows = [{"article_id": name, "canonical_id": "a1"} for name in ("a1", "a2", "a3")]
    site.plant((DUPLICATES, pa.Table.from_pylist(rows, DUPLICATES.schema)))
    printed = site.do("withdraw", "a2", "a3")
    assert "still public: a1 To take them down too: newsmill withdraw a1 -w" in printed


def test_a_kill_reaches_the_copies_that_are_stored_under_an_address(site):
    copies = [f"https://api.ap.org/media/v/content/f00d?qt={n}" for n in "ab"]
    change_articles(site, a1={"article_id": copies[0]}, a2={"article_id": copies[1]})
    site.serve().send("articles", {"article_id": "f00d", "status": "canceled"})
    rows = site.exported("articles")
    assert sorted(rows[rows["body"].isna()]["article_id"]) == copies


def test_a_site_without_articles_can_withdraw_an_id_of_its_logs(trained, tmp_path, capsys):
    with Newsroom(copy_of(trained, tmp_path), tmp_path) as site:
        site.capsys = capsys
        site.do("withdraw", "a3")
        expected = {f"a{number}" for number in range(1, 11)} - {"a3"}
        assert set(site.exported("trending")["article_id"]) == expected
        assert set(site.serve().ids()) == expected


def test_a_failed_delivery_is_made_up_for_by_the_next_command(site):
    (site.folder / "lists").rename(site.folder / "away")
    (site.folder / "lists").write_text("in the way")
    assert "hold everywhere but in the delivered lists" in site.do("withdraw", "a3", status=1)
    (site.folder / "lists").unlink()
    (site.folder / "away").rename(site.folder / "lists")
    site.do("withdraw", "a4")
    assert site.places("a3") == set()


def test_a_damaged_table_keeps_no_withdrawal_from_a_running_server(site):
    server, release = site.serve(), site.warehouse.releases.last()
    version = site.warehouse.version("articles", release.tables["articles"])
    first_file(site.warehouse, version).unlink()
    assert "withdrawn on servers" in site.do("withdraw", "a3", status=1)
    wait_for(lambda: "a3" not in server.ids())


def test_withdrawing_imports_no_spark(site):
    program = "import sys; sys.modules['pyspark'] = None; from newsmill.cli.app import main; main()"
    words = ["withdraw", "a3", "-w", site.warehouse.root.address]
    subprocess.run([sys.executable, "-c", program, *words], check=True, capture_output=True)
    assert site.places("a3") == set()


def test_a_posted_takedown_counts_though_it_is_dated_ahead(site):
    server, ahead = site.serve(), datetime.now(UTC) + DAY
    server.post("articles", {"article_id": "a3", "status": "withheld", "updated_at": ahead})
    assert site.places("a3") == set()
    lifting = {"article_id": "a3", "status": "usable"}
    assert server.send("articles", lifting | {"updated_at": ahead}).status_code == 422
    server.post("articles", lifting | {"updated_at": datetime.now(UTC)})
    assert site.places("a3") == EVERYWHERE


def test_an_address_finds_what_a_feed_gave_with_tracking_and_nothing_more(site):
    server, page = site.serve(), "https://news.example/show"
    server.post("articles", article(20, url=f"{page}?id=7&at_medium=RSS"), article(21, url=page))
    assert "Withdrew: a20" in site.do("withdraw", f"{page}?id=7")
    assert "Was not withheld" in site.do("restore", "a21")


def test_an_address_that_several_articles_share_cancels_none(site):
    address = "https://news.example/weather"
    site.serve().post("articles", *(article(n, url=address) for n in (20, 21)))
    printed = site.do("withdraw", address, "a3", "--final", status=2)
    assert "Withdrew: a20 Withdrew: a21 Cancelled for good: a3" in printed
    assert "is the address of 2 articles" in printed
    assert "Restored: a21" in site.do("restore", "a21")


def test_a_site_without_articles_can_withdraw_what_only_its_server_knows(trained, tmp_path, capsys):
    with Newsroom(copy_of(trained, tmp_path), tmp_path) as site:
        site.capsys, server = capsys, site.serve()
        server.post("clicks", click("u0", "a99", 1))
        assert "a99" in server.ids()
        site.do("withdraw", "a99")
        wait_for(lambda: "a99" not in server.ids())


@pytest.mark.parametrize("failing", ["decided", "posted", "stored"])
def test_a_failed_read_loses_no_takedown_and_holds_up_no_other(site, monkeypatch, failing):
    def fail():
        raise OSError("The disk is away.")

    standings = Standings(site.warehouse, site.warehouse.releases.last())
    site.do("withdraw", "a3")
    site.serve().post("articles", {"article_id": "a4", "status": "withheld"})
    with monkeypatch.context() as patch:
        patch.setattr(standings._arrivals, failing, fail)
        with pytest.raises(OSError, match="away"):
            standings.follow()
    assert standings.are_public(["a3"])[0] == (failing == "decided")
    standings.follow()
    assert not standings.are_public(["a3", "a4"]).any()


def test_a_takedown_waits_for_no_search_of_the_stored_versions(site, monkeypatch):
    server = site.serve()
    server.post("articles", article(4, headline="Update"))
    monkeypatch.delattr(Arrivals, "histories")
    server.post("articles", *({"article_id": name, "status": "withheld"} for name in ("a3", "a4")))
    assert site.places("a3") == site.places("a4") == set()


def test_restore_says_when_the_release_was_built_without_the_article(site):
    rows = [{"article_id": "a3", "status": "withheld", "is_described": True}]
    site.plant((RESTRICTIONS, pa.Table.from_pylist(rows, RESTRICTIONS.schema)))
    assert "returns to stored lists and search with the next refresh" in site.do("restore", "a3")


def test_a_bare_status_never_brings_back_a_text_that_was_corrected_elsewhere(site):
    server, other = site.serve(), site.serve()
    other.post("articles", article(3, headline="Corrected", status="withheld"))
    wait_for(lambda: "a3" not in server.ids())
    server.post("articles", {"article_id": "a3", "status": "usable"})
    # On a slow machine, the correction has come through the log by now.
    item = server.items().get("a3")
    assert item is None or item["headline"] == "Corrected"


def test_the_latest_lists_quote_no_headline_that_newer_articles_have_lost(site):
    """A run has failed after it built `articles`."""
    listed = {"user_id": "u0", "rank": 1, "article_id": "a5", "reason": "Similar to “Libel”"}
    tables = {
        RECOMMENDATIONS: [listed],
        ARTICLE_VERSIONS: [{"article_id": "a1", "headline": "Libel"}],
        ARTICLES: [{"article_id": "a1", "status": "canceled"}],
    }
    for kind, rows in tables.items():
        [id] = planted(site.warehouse, (kind, pa.Table.from_pylist(rows, kind.schema))).values()
        site.warehouse.mark_latest(site.warehouse.version(kind.name, id))
    reasons = site.exported("recommendations", "--latest")["reason"]
    assert list(reasons) == ["Similar to an article you read"]


def test_no_reason_names_a_blocked_id_that_only_the_server_knows(trained, tmp_path):
    with Site(copy_of(trained, tmp_path), tmp_path) as site:
        site.release_with(rules={"blocked_ids": ["a99"]})
        server = site.serve()
        server.post("clicks", click("u0", "a99", 1), click("u0", "a98", 2))
        related = server.get("/articles/a99/related")["items"]
        assert {item["reason"] for item in related} == {"Often read after an article you read"}


@pytest.mark.parametrize("typed", ["f00d", "https://api.ap.org/media/v/content/f00d?qt=c"])
def test_an_agencys_id_or_any_address_of_it_cancels_every_copy(site, typed):
    copies = [f"https://api.ap.org/media/v/content/f00d?qt={n}" for n in "ab"]
    site.serve().post("articles", *({"article_id": name, "headline": "Flood"} for name in copies))
    assert site.do("withdraw", typed, "--final").count("Cancelled for good") == 2
