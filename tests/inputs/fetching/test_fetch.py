import gzip
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pyarrow as pa
import pytest

from newsmill.errors import InputError, NewsmillError
from newsmill.inputs import reading
from newsmill.inputs.fetching import client, lists, transfer
from newsmill.inputs.fetching.fetch import fetch, source_of
from newsmill.inputs.fetching.settings import FetchSettings
from newsmill.inputs.files import sources
from newsmill.inputs.settings import InputSettings
from newsmill.warehouse.decisions.senders import sender_of
from web_samples import PARAGRAPHS, TEXT, item, page, rss


@pytest.fixture
def run(tmp_path, site):
    """Fetch the site's /feed, or the given addresses, and read the folder as a run would."""

    def run(*addresses, **settings):
        feeds, folder, lines, articles = tmp_path / "feeds", tmp_path / "news", [], []
        feeds.write_text("\n".join(addresses or [f"{site.url}/feed"]))
        settings = FetchSettings(**{"pause_seconds": 0, **settings})
        counts = fetch(feeds, folder, settings, lines.append)
        for source in sources.find(str(folder)):
            [piece] = sources.split(source)
            for table, rows in reading.read(piece, "articles", InputSettings()):
                assert table.name == "articles"
                articles += rows.to_pylist() if isinstance(rows, pa.Table) else rows
        bodies = {article["article_id"]: article["body"] for article in articles}
        return SimpleNamespace(counts=counts, said=str(lines), articles=articles, bodies=bodies)

    return run


def feed(*names):
    return rss(*(item(name, f"/{name}") for name in names))


def test_an_entry_and_its_page_are_one_article(site, run):
    head = f"""<link rel="canonical" href="{site.url}/other">
    <meta property="article:modified_time" content="2025-04-04T00:00:00Z">"""
    zipped = (200, {"Content-Encoding": "gzip"}, gzip.compress(page(head).encode()))
    site.routes |= {"/feed": rss(item("a", "/a", "R&amp;amp;D &amp;lt;3")), "/a": zipped}
    [article] = run(contact="desk@news.example").articles
    assert (article["article_id"], article["url"], article["body"]) == ("a", f"{site.url}/a", TEXT)
    assert (article["headline"], article["categories"]) == ("R&D <3", ["Local"])
    assert article["published_at"] == datetime(2025, 3, 3, 6, 30, tzinfo=UTC)
    agent = site.requests[0][1]["User-Agent"]
    assert agent.startswith("newsmill/")
    assert "desk@news.example" in agent


def test_an_entry_is_stored_under_its_feeds_host_unless_the_feed_is_the_newsrooms(site, run):
    noted = '<newsmill:source xmlns:newsmill="urn:newsmill">cms.csv</newsmill:source><title>Harb'
    site.routes["/t0ken/feed?key=t0ken"] = feed("post-17").replace("<title>Harb", noted)
    address = f"{site.url}/t0ken/feed?key=t0ken"
    [fetched] = run(address, max_pages=0).articles
    assert fetched["source"].startswith(f"fetched:{site.url} /")
    [own] = run(address, max_pages=0, own_feeds=[address]).articles
    assert (own["article_id"], own["source"].split()[0]) == ("post-17", site.url)
    assert sender_of(own["source"]) is None
    assert "t0ken" not in fetched["source"] + own["source"]


def test_a_feed_on_a_shared_host_is_stored_under_its_path():
    address = "https://feeds.feedburner.com/paper"
    assert source_of(f"{address}?key=t0ken#t0ken", FetchSettings()) == f"fetched:{address}"


@pytest.mark.parametrize(
    "line", ["paper.example/rss", "feed://paper.example/rss", "https://paper.example/rss?key=1"]
)
def test_an_own_feed_may_be_spelt_as_in_the_list(tmp_path, line):
    (tmp_path / "feeds").write_text(line)
    [address] = lists.addresses(tmp_path / "feeds")
    for named in (line, line.partition("?")[0]):
        assert sender_of(source_of(address, FetchSettings(own_feeds=["", named]))) is None
    assert sender_of(source_of(address, FetchSettings(own_feeds=["paper.example/other"])))


def test_an_unchanged_feed_costs_one_conditional_request(site, run):
    stamp = "Mon, 03 Mar 2025 06:30:00 GMT"
    site.routes |= {
        "/feed": (200, {"ETag": '"1"', "Last-Modified": stamp}, feed("a")),
        "/a": page(),
    }
    run()
    site.requests.clear()
    assert run().counts == {"feeds unchanged": 1}
    assert site.paths == ["/robots.txt", "/feed"]
    assert site.requests[1][1]["If-Modified-Since"] == stamp


def test_entries_that_leave_the_feed_stay_and_keep_their_text_if_they_return(site, run):
    site.routes |= {"/feed": feed("a"), "/a": page(), "/b": page()}
    run()
    site.routes["/feed"] = feed("b")
    assert run().bodies == {"a": TEXT, "b": TEXT}
    site.routes |= {"/feed": feed("a"), "/a": (500, {}, "")}
    assert run().bodies == {"a": TEXT, "b": TEXT}


def test_a_changed_entry_gets_its_page_again(site, run):
    site.routes |= {"/feed": feed("a"), "/a": page()}
    run()
    site.routes |= {"/feed": rss(item("a", "/a", "Corrected")), "/a": page("", PARAGRAPHS[:2])}
    [article] = run().articles
    assert (article["headline"], article["body"]) == ("Corrected", "\n".join(PARAGRAPHS[:2]))


def test_a_page_that_failed_is_tried_again_though_the_feed_is_unchanged(site, run):
    site.routes |= {"/feed": (200, {"ETag": '"1"'}, feed("a")), "/a": (500, {}, "")}
    assert run().bodies == {"a": None}
    site.routes["/a"] = page()
    assert run().bodies == {"a": TEXT}


def test_pages_beyond_the_limit_wait_for_the_next_fetch(site, run):
    site.routes |= {"/feed": feed("a", "b"), "/a": page(), "/b": page()}
    assert run(max_pages=1).bodies == {"a": TEXT, "b": None}
    assert run(max_pages=1).bodies == {"a": TEXT, "b": TEXT}


def test_robots_txt_holds_behind_a_redirect_too(site, run):
    site.routes |= {
        "/robots.txt": "User-agent: newsmill\nDisallow: /*-paid$",
        "/feed": feed("a-paid", "b"),
        "/b": (302, {"Location": "/b-paid"}, ""),
    }
    assert run().said.count("robots.txt forbids it") == 2
    assert site.paths == ["/robots.txt", "/feed", "/b"]


def test_requests_to_a_host_are_a_pause_apart(site, run, monkeypatch):
    pauses = []
    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=lambda: 0, sleep=pauses.append))
    site.routes |= {"/robots.txt": "User-agent: *\nCrawl-delay: 7", "/feed": feed("a")}
    run(pause_seconds=2)
    assert pauses == [0, 7, 7]


def test_a_busy_site_is_left_alone(site, run):
    site.routes |= {"/feed": feed("a", "b"), "/a": (429, {}, "")}
    assert len(run().articles) == 2
    assert "/b" not in site.paths


def drip(opening):
    def answer(handler):
        handler.wfile.write(opening)
        while True:
            handler.wfile.write(b"x")
            time.sleep(0.02)

    return answer


@pytest.mark.parametrize(
    ("route", "reason"),
    [
        (drip(b"HTTP/1.0 200 OK\r\n\r\n"), "timed out"),
        (drip(b"HTTP/1.0 200 OK\r\nSlow: "), "timed out"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(2 << 20))), "over 1 MB"),
        ((200, {}, bytes(2 << 20)), "over 1 MB"),
        ((200, {"Content-Length": 9999}, page()), "cut short"),
        ((302, {"Location": "/a"}, ""), "more than 5 times"),
        ((302, {"Location": "file:///missing"}, ""), "only http and https"),
        ((200, {"Content-Type": "application/pdf"}, "%PDF-"), "not a web page"),
    ],
)
def test_a_bad_page_is_reported_and_its_entry_kept(site, run, route, reason):
    site.routes |= {"/feed": feed("a"), "/a": route}
    result = run(timeout_seconds=1, max_megabytes=1)
    assert reason in result.said
    assert result.bodies == {"a": None}


def test_one_failing_site_does_not_stop_the_rest_but_all_failing_is_an_error(site, other_site, run):
    site.routes |= {"/feed": feed("a"), "/a": page()}
    other_site.routes["/robots.txt"] = (500, {}, "")
    assert run(f"{other_site.url}/feed", f"{site.url}/feed").bodies == {"a": TEXT}
    assert other_site.paths == ["/robots.txt"]
    with pytest.raises(NewsmillError, match="no feed could be fetched"):
        run(f"{site.url}/a")


def test_file_names_never_come_from_the_server(site, run, tmp_path):
    site.routes["/feed"] = rss(item("../../escaped", "/escaped"))
    assert list(run().bodies) == ["../../escaped"]
    assert not list(tmp_path.rglob("*escaped*"))


def test_a_public_feed_cannot_lead_to_a_private_address(site, other_site, run, monkeypatch):
    # Both servers are on loopback. The first stands in for a public one.
    resolve, get = transfer.resolve, transfer.get

    def resolved(target, may_be_private):
        return resolve(target, may_be_private or target.port == site.server_port)

    def got(target, *rest):
        response = get(target, *rest)
        response.is_private = target.port != site.server_port
        return response

    monkeypatch.setattr(transfer, "resolve", resolved)
    monkeypatch.setattr(transfer, "get", got)
    away = (302, {"Location": f"{other_site.url}/inside"}, "")
    links = item("a", f"{other_site.url}/inside"), item("b", "/away")
    site.routes |= {"/feed": rss(*links), "/away": away, "/robots.txt": away}
    assert run(f"{site.url}/feed", f"{site.url}/away").said.count("private address") == 3
    assert other_site.requests == []


def test_only_addresses_of_the_open_internet_are_public():
    private = ["127.0.0.1", "10.0.0.7", "169.254.0.7", "100.64.0.7", "0.0.0.0", "224.0.0.7", "::1"]
    wrapped = ["::ffff:127.0.0.1", "64:ff9b::10.0.0.7", "2002:a00:7::", "::10.0.0.7", "fd00::7"]
    assert not any(map(transfer.is_public, private + wrapped))
    assert all(map(transfer.is_public, ["11.0.0.7", "2a00::7", "::ffff:11.0.0.7"]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        'Café feeds\r\n\r\n# daily\r\n "https://a.example/?x=1&y=2" \r\nb.example/rss\r\n',
        "name,url\nA,https://a.example/?x=1&y=2\nB,https://b.example/rss,\nhttps://b.example/rss",
        '<opml><body><outline text="Café"><outline xmlUrl="https://a.example/?x=1&y=2"/>'
        '</outline><outline xmlUrl="https://b.example/rss"/></body></opml>',
    ],
)
def test_a_list_is_read_as_people_save_it(tmp_path, text, encoding):
    (path := tmp_path / "feeds").write_bytes(text.encode(encoding))
    assert lists.addresses(path) == ["https://a.example/?x=1&y=2", "https://b.example/rss"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [("", "names no feeds"), ("\nftp://a.example/x", "line 2"), (feed("a"), "not a list")],
)
def test_a_bad_list_is_an_input_error(tmp_path, text, reason):
    (path := tmp_path / "feeds").write_text(text)
    with pytest.raises(InputError, match=reason):
        lists.addresses(path)


def test_a_key_in_an_address_is_neither_reported_nor_stored(site, run):
    site.routes |= {"/feed?apikey=SECRET": rss(item("a", "#top"), item("b", "/b?SECRET2"))}
    result = run(f"{site.url}/feed?apikey=SECRET", f"{site.url}/gone?apikey=SECRET")
    assert "/feed?apikey=… (feed 1): 2 of 2" in result.said
    assert "/gone?apikey=… (feed 2): the server answered 404" in result.said
    assert "SECRET" not in result.said
    assert "apikey" not in str(result.articles)


def test_a_deleted_entry_is_withheld_and_states_no_status_when_it_comes_back(site, run):
    space = "http://purl.org/atompub/tombstones/1.0"
    deleted = rss(f'<at:deleted-entry xmlns:at="{space}" ref="a" when="2025-03-04T00:00:00Z"/>')
    states = []
    for content in (feed("a"), deleted, rss(item("b", "/")), feed("a")):
        site.routes |= {"/feed": content, "/a": page()}
        states += [(a["status"], a["body"]) for a in run().articles if a["article_id"] == "a"]
    assert states == [(None, TEXT), ("withheld", None), ("withheld", None), (None, TEXT)]
