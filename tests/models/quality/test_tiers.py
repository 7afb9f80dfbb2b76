import pytest

from newsmill.models.quality.links import MAX_LINKS, links_of
from newsmill.models.quality.origins import QualitySettings, domain_of, is_fetched, site_of
from newsmill.models.quality.tiers import Judge

SALES = '<a href="//a.example">best casinos</a> and <a href="//b.example">payday loans</a>'
BAIT = "You won’t believe this"
JUNK = {"article_id": "j", "url": "https://www.junk.example/1", "headline": BAIT}
JUNK["body_html"] = SALES
OWN = ["home.example"]
POST = {"article_id": "x:1", "provider": "X", "creators": ["@Desk"], "url": "https://x.com/i/1"}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"source": f"/news/{'a' * 24}/{'0' * 24}.xml"}, True),
        ({"source": "fetched:https://paper.example/feed"}, True),
        ({"source": "/data/crawl (new)/1.html"}, True),
        (POST, True),
        ({"source": "https://agency.example/wire.xml"}, False),
        ({"source": "/export/feed.xml", "article_id": "x:1"}, False),
        ({"source": "/cms.csv", "provider": "crawl (new)"}, False),
    ],
)
def test_only_what_is_known_to_be_fetched_counts_so(row, expected):
    assert is_fetched(row, QualitySettings(fetched_sources=["crawl (new)"])) == expected


def test_a_posts_site_is_its_account_and_subdomains_share_an_owner():
    assert [site_of(POST), site_of(JUNK), site_of({"url": "/path"})] == [
        *("@desk", "junk.example", "(unknown)")
    ]
    assert site_of({"url": "https://(own)/1"}) == "(unknown)"
    hosts = ["news.bbc.co.uk", "a.b.paper.de", "10.0.0.1"]
    assert list(map(domain_of, hosts)) == ["bbc.co.uk", "paper.de", "10.0.0.1"]


def test_links_keep_their_anchor_and_whether_they_vouch():
    markup = """<a href="/2#top">the <b>next</b>
        part</a> <a href="https://ad.example" rel="Sponsored">ad</a> <a href="#note">1</a>
        <a href="javascript:alert(1)">x</a> <a href="mailto:a@b.de">x</a> <a href="//[">x</a>"""
    assert links_of(JUNK | {"body_html": markup}) == [
        ("https://www.junk.example/2", "junk.example", "the next part", False),
        ("https://ad.example", "ad.example", "ad", True),
    ]
    said = POST | {"body": "Read https://paper.example/a."}
    assert links_of(said) == [("https://paper.example/a", "paper.example", None, True)]
    many = "".join(f'<a href="/{n}">x</a>' for n in range(1000))
    assert len(links_of(JUNK | {"body_html": many})) == MAX_LINKS


@pytest.mark.parametrize(
    ("changes", "is_copy", "tier"),
    [
        ({}, False, "spam"),
        ({"headline": "Casino bill passes"}, False, "low"),
        ({"body_html": SALES.replace("<a ", '<a rel="sponsored" ')}, False, "low"),
        ({"body_html": None}, True, "low"),
        ({"body_html": None, "body": "cheap flights to Rome and " * 9}, False, "spam"),
        ({"body_html": None, "headline": "Bridge opens"}, False, "standard"),
    ],
)
def test_spam_needs_a_deliberate_mark_and_a_second(changes, is_copy, tier):
    assert Judge([], OWN).verdict(JUNK | changes, is_copy).tier == tier


@pytest.mark.parametrize(("share", "tier"), [(None, "low"), (0.7, "low"), (0.8, "spam")])
def test_until_the_own_sites_are_named_only_a_site_of_spam_loses_articles(share, tier):
    sites = [{"site": "junk.example", "tier": "standard", "spam_share": share}] if share else []
    assert Judge(sites).verdict(JUNK, True).tier == tier


@pytest.mark.parametrize(
    ("site", "tier", "expected"),
    [("sport.junk.example", "own", "own"), ("junk.example", "high", "low")],
)
def test_no_marks_make_spam_of_an_own_or_a_trusted_site(site, tier, expected):
    assert Judge([{"site": site, "tier": tier}], OWN).verdict(JUNK, True).tier == expected


def test_a_named_site_is_own_though_an_earlier_run_found_it_spam():
    judge = Judge([{"site": "junk.example", "tier": "spam"}], ["www.junk.example"])
    assert judge.verdict(JUNK, True).tier == "own"


@pytest.mark.parametrize(
    ("spam", "not_spam", "tier"),
    [
        (["https://www.Blogs.example/"], [], "spam"),
        (["blogs.example"], ["one.blogs.example"], "standard"),
        (["https://one.blogs.example/1"], ["blogs.example"], "spam"),
        (["https://one.blogs.example/2", "logs.example"], [], "standard"),
    ],
)
def test_the_narrowest_of_the_editors_names_holds(spam, not_spam, tier):
    row = dict.fromkeys(["article_id", "url"], "https://one.blogs.example/1")
    assert Judge([], OWN, spam, not_spam).verdict(row, False).tier == tier


BURNED = "feedburner.com/home"
TOOT = {"article_id": "mastodon:1", "provider": "Mastodon", "creators": ["@desk@home.example"]}


@pytest.mark.parametrize(
    ("sender", "changes", "named", "tier"),
    [
        ("feeds.home.example/rss", {}, {}, "own"),
        ("liar.example/rss", {}, {}, "spam"),
        ("liar.example/rss", {}, {"not_spam": ["home.example"]}, "spam"),
        ("liar.example/rss", {}, {"not_spam": ["liar.example"]}, "standard"),
        ("links.example/rss", {"headline": "Plain"}, {}, "low"),
        ("links.example/rss", {"headline": "Plain"}, {"spam": ["home.example"]}, "spam"),
        (BURNED, {}, {}, "spam"),
        (BURNED, {}, {"own_sites": [f"home.example via {BURNED}"]}, "own"),
        (f"{BURNED}2", {}, {"own_sites": [f"home.example via {BURNED}"]}, "spam"),
        ("home.example", TOOT, {"own_sites": ["@desk@home.example"]}, "own"),
        ("liar.example", TOOT, {"own_sites": ["@desk@home.example"]}, "low"),
        (
            f"{BURNED}2",
            TOOT | {"creators": [f"home.example via {BURNED}"]},
            {"own_sites": [f"home.example via {BURNED}"]},
            "low",
        ),
    ],
)
def test_only_a_sites_own_sender_has_its_standing(sender, changes, named, tier):
    row = JUNK | {"url": "https://home.example/1", "source": f"fetched:https://{sender}"} | changes
    assert Judge([], **{"own_sites": OWN} | named).verdict(row, False).tier == tier
