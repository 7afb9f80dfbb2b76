from datetime import UTC, datetime

import networkx
import pyarrow as pa
import pytest

from newsmill.jobs.quality.fetched import own_sites
from newsmill.jobs.quality.link_graph import link_graph
from newsmill.jobs.quality.links import LINKS
from newsmill.jobs.quality.quality import quality
from newsmill.models.quality.origins import QualitySettings
from newsmill.pipeline.frames import conform
from newsmill.pipeline.job import Context, NothingToDo
from newsmill.ranking.rules import RuleSettings
from newsmill.warehouse.decisions.canceled import without_texts
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.schemas import ARTICLE_VERSIONS, ARTICLES, DUPLICATES
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View
from small_site import planted

BAIT = "What happened next will shock you"
FARM = ["f0", "f1", "f2"]


def page(site, number, *targets, **more):
    links = "".join(f'<a href="https://{to}">see {to}</a>' for to in targets)
    return {
        "article_id": f"{site}/{number}",
        "url": f"https://www.{site}.example/{number}",
        "headline": f"Report {number}",
        "body": f"The text of {site}, number {number}.",
        "body_html": links,
        "source": f"fetched:https://feeds.{site}.example",
        "status": "usable",
    } | more


ROWS = [
    page("home", 1, "good.example/1/?utm_source=x", "city.example", source="/cms.csv"),
    page("home", 2, "good.example/2", "home.example/1", headline=BAIT),
    page("wire", 1, url=None, source="/wire.xml", headline=BAIT),
    page("good", 1, "far.example/1", "sport.good.example", *["home.example/1"] * 3),
    page("good", 2, body_html='<a rel="nofollow" href="https://f0.example/0">a farm</a>'),
    page("good", 3, "f1.example/0", status="withheld"),
    page("far", 1, *(f"other{n}.example" for n in range(3))),
    page("gone", 1, "good.example/1", status="canceled"),
    *(page("wall", n, body="Subscribe to read on, for one euro.") for n in range(3)),
    *(page("scraper", n, headline=BAIT if n else "Plain") for n in range(5)),
    *(
        page(site, n, f"{FARM[place - 1]}.example/0", headline=BAIT if n else "Plain")
        for place, site in enumerate(FARM)
        for n in range(3)
    ),
]
# The scraper has dated its copies back.
COPIES = [f"scraper/{n}" for n in range(5)] + ["wire/1"]


def view_of(folder, rows):
    warehouse = Warehouse(folder / "w", create=True)
    table = pa.Table.from_pylist(rows, ARTICLES.schema)
    return View.of(warehouse, planted(warehouse, (ARTICLES, table)))


@pytest.fixture(scope="module")
def build(spark, frame, tmp_path_factory):
    def build(rows, partitions, groups=(COPIES,), own=("home.example",)):
        folder, settings = tmp_path_factory.mktemp("graph"), QualitySettings(own_sites=list(own))
        staging = Folder(str(folder))
        context = Context(lambda: spark, 1, staging, staging, datetime(2025, 1, 1, tzinfo=UTC))
        articles = frame(ARTICLES, rows).repartition(partitions)
        members = [{"article_id": n, "canonical_id": group[0]} for group in groups for n in group]
        twins = frame(DUPLICATES, members)
        view = view_of(folder, rows)
        links, sites, evidence = link_graph(articles, articles, twins, view, settings, context)
        tiers = quality(sites, articles, evidence, settings, RuleSettings(), context)
        built = (
            sorted(conform(links, LINKS).collect()),
            {row["site"].removesuffix(".example"): row for row in sites.to_pylist()},
            {row.article_id: row for row in tiers.collect()},
        )
        context.release()
        return built

    return build


@pytest.fixture(scope="module")
def built(build):
    return build(ROWS, 1)


def test_links_name_their_article_and_go_with_a_cancelled_text(built):
    rows = [row.asDict() for row in built[0]]
    own = [(r["target_id"], r["anchor"]) for r in rows if r["article_id"] == "home/1"]
    assert own == [(None, "see city.example"), ("good/1", "see good.example/1/?utm_source=x")]
    left = without_texts("links", pa.Table.from_pylist(rows, LINKS.schema), pa.array(["home/1"]))
    assert not {"home/1", "gone/1"} & set(left["article_id"].to_pylist())


def test_pagerank_is_that_of_networkx_on_the_votes_between_sites(built):
    _, sites, tiers = built
    votes = [("home", "good"), ("home", "city"), ("good", "far"), ("good", "home")]
    graph = networkx.DiGraph(votes + [("far", f"other{n}") for n in range(3)])
    expected = networkx.pagerank(graph, personalization={"home": 1}, tol=1e-15, max_iter=1000)
    for site, row in sites.items():
        assert row["pagerank"] == pytest.approx(expected.get(site, 0), abs=1e-12)
    assert tiers["good/1"].pagerank == pytest.approx(expected["good"] / 2)
    assert [tiers[name].linking_sites for name in ("good/1", "far/1", "f0/0")] == [1, 1, 0]


def test_each_fetched_article_has_its_tier_and_reason(built):
    tiers = built[2]
    expected = {"home/2": "own", "far/1": "high", "f0/0": "low", "f0/1": "spam", "wall/0": "low"}
    expected |= {"good/1": "high", "scraper/0": "spam"}
    assert {name: tiers[name].tier for name in expected} == expected
    assert not {"home/1", "wire/1", "gone/1"} & tiers.keys()
    assert tiers["f0/1"].reason == "Its site is in a link farm; its headline is clickbait."
    assert tiers["wall/0"].reason == "Most of its text is repeated across its site."
    assert tiers["scraper/0"].copy_of == "wire/1"


def test_the_order_and_the_partitions_change_nothing(build, built):
    assert build(ROWS[::-1], 3) == built


def test_by_default_nothing_demotes_a_paper_that_may_be_the_newsrooms(build):
    sales = '<a href="//a.example">best casinos</a> <a href="//b.example">payday loans</a>'
    junk = {"headline": BAIT, "body_html": sales}
    forged = junk | {"source": f"/news/{'a' * 24}/{'0' * 24}.xml"}
    sisters = [[f"{site}/{n}" for site in FARM] for n in range(5)]
    rows = [
        page("home", 1, source="/cms.csv"),
        *(page("home", 2), page("scraper", 1), page("junk", 1, **junk)),
        *(page("paper", 0, **junk), page("paper", 1)),
        *(page("paper", n, **forged) for n in range(2, 12)),
        *(page(s, n, f"{FARM[p - 1]}.example") for p, s in enumerate(FARM) for n in range(5)),
    ]
    _, sites, tiers = build(rows, 1, [["scraper/1", "home/2"], *sisters], own=())
    assert [name for name, row in tiers.items() if row.tier == "spam"] == ["junk/1"]
    assert (sites["paper"]["spam_share"], sites["f1"]["in_farm"]) == (0.5, True)
    assert {name: row.copy_of for name, row in tiers.items() if row.copy_of} == {
        "scraper/1": "home/2"
    }


def test_a_feed_that_gives_other_sites_addresses_neither_shares_nor_harms_their_standing(
    build, built
):
    forged = {"source": "fetched:https://liar.example/feed"}
    rows = [
        page("home", 7, "scraper.example/0", **forged),
        page("good", 1, article_id="a/1", **forged),
        *(page("far", n, headline=f"{BAIT} {n}", body="Again.", **forged) for n in range(2, 9)),
    ]
    _, sites, tiers = build(ROWS + rows, 1)
    # Its link counts as any unranked site's.
    assert sites["scraper"]["linking_sites"] == 1
    sites["scraper"]["linking_sites"] = 0
    assert {name: sites[name] for name in built[1]} == built[1]
    for name, row in built[2].items():
        assert all(tiers[name][key] == row[key] for key in ("tier", "reason", "pagerank"))
    assert [(tiers[name].site, tiers[name].tier) for name in ("home/7", "a/1")] == [
        ("home.example via liar.example", "standard"),
        ("good.example via liar.example", "standard"),
    ]


def test_a_lone_fetched_site_is_the_newsrooms_own(frame):
    wire = frame(ARTICLE_VERSIONS, [page("wire", 1, url="/1", source="/wire.xml")])
    alone = {"paper.example", "sport.paper.example"}
    assert own_sites(wire, [*alone, "@someone"], QualitySettings()) == alone
    assert not own_sites(wire, [*alone, "other.example"], QualitySettings())


def test_without_fetched_articles_spark_is_not_asked(tmp_path):
    view = view_of(tmp_path, [page("home", 1, source="/cms.csv"), page("home", 2, source=None)])
    with pytest.raises(NothingToDo, match="no fetched articles"):
        link_graph(None, None, None, view, QualitySettings(), None)
