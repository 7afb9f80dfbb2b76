"""New articles are tried in a few lists."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from live_site import DAY, article, click, shown
from small_site import MINUTE, NOW, publish_again

OLD = [f"a{number}" for number in range(1, 11)]
ALWAYS = "--set", "exploration.share=1"


def serve(site, *words):
    """The site's ten articles are read, and no longer new."""
    return site.serve("--set", "exploration.max_age_hours=3", *words)


def tried(server, readers, name="stranger", **query):
    """Give the items that are being tried in so many readers' lists."""
    lists = (server.answer(f"{name}-{n}", **{"k": 10, **query})["items"] for n in range(readers))
    return [item for items in lists for item in items if "chance" in item]


def chances(items):
    return {item["article_id"]: item["chance"] for item in items}


def test_a_new_article_takes_the_fifth_place_and_the_rest_keep_their_order(site):
    server = serve(site, *ALWAYS)
    before = server.ids(k=10)
    server.post("articles", article(20))
    items = server.items(k=10)
    assert list(items) == [*before[:4], "a20", *before[4:9]]
    assert (items["a20"]["reason"], items["a20"]["chance"]) == ("Just published", 1)


def test_by_default_a_tenth_of_lists_explore_and_half_for_an_urgent_article(site):
    server = serve(site)
    server.post("articles", article(20))
    found = tried(server, 100)
    assert chances(found) == {"a20": pytest.approx(0.1)}
    assert 3 <= len(found) <= 20
    server.post("articles", article(21, urgency=2))
    assert chances(tried(server, 100)) == pytest.approx({"a20": 0.05, "a21": 0.45})
    assert chances(tried(server, 100, k=2))["a21"] == pytest.approx(0.09)


def test_the_chance_is_how_often_it_is_shown(site):
    server = serve(site, "--set", "exploration.share=0.3", "--set", "exploration.urgent_factor=2")
    server.post("articles", article(20), article(21, -30), article(22, -30, urgency=1))
    found, expected = tried(server, 400), {"a20": 0.15, "a21": 0.075, "a22": 0.375}
    assert chances(found) == pytest.approx(expected)
    for name, times in Counter(item["article_id"] for item in found).items():
        assert times == pytest.approx(400 * expected[name], abs=3 * (400 * expected[name]) ** 0.5)


def test_a_reload_gives_the_same_list_and_another_period_a_new_draw(site):
    server = serve(site, "--set", "exploration.share=0.5")
    server.post("articles", article(20), article(21))

    def lists(minutes):
        at = (NOW + minutes * MINUTE).isoformat()
        return [chances(tried(server, 1, f"reader-{n}", at=at)).keys() for n in range(20)]

    assert lists(1) == lists(2) != lists(31)


def test_it_obeys_filters_reads_and_takedowns(site):
    server = serve(site, *ALWAYS)
    server.post("articles", article(20, genres=["opinion"]))
    assert tried(server, 1)
    assert not tried(server, 1, without="genre:opinion") + tried(server, 1, exclude="a20")
    server.post("clicks", click("reader-0", "a20", 0))
    assert "a20" not in server.ids("reader-0")
    server.post("articles", {"article_id": "a20", "status": "withheld"})
    assert not tried(server, 1)


def test_it_obeys_caps(site):
    site.release_with(rules={"max_per_category": 1})
    server = serve(site, *ALWAYS)
    server.post("articles", article(20), article(21))
    lists = [server.ids(f"stranger-{n}") for n in range(30)]
    assert {"a20", "a21"} & {name for ids in lists for name in ids}
    assert all(sorted(int(name[1:]) % 2 for name in ids) == [0, 1] for ids in lists)


def test_it_moves_no_pin_and_leaves_out_what_editors_lowered(site):
    server, until = serve(site, *ALWAYS), (datetime.now(UTC) + DAY).isoformat()
    server.post("articles", article(20, genres=["opinion"]))
    for name, position in [("a1", 5), ("a2", 6), ("a3", 10)]:
        server.client.put(f"/pins/{name}", json={"position": position, "until": until})
    ids = server.ids(k=10)
    assert (ids[4:7], ids[9]) == (["a1", "a2", "a20"], "a3")
    server.client.put("/boosts/genre:opinion", json={"factor": 0.5})
    assert not tried(server, 1)


def test_a_reader_who_ignores_it_is_left_alone(site):
    server = serve(site, *ALWAYS)
    server.post("articles", article(20))
    server.post("impressions", *(shown("bored-0", ["a20"], n / 10) for n in range(3)))
    assert tried(server, 1)
    assert not tried(server, 1, "bored")


def test_it_ends_after_enough_impressions(site):
    server = serve(site, *ALWAYS, "--set", "exploration.showings=5")
    server.post("articles", article(20))
    server.post("impressions", *(shown(f"early-{n}", ["a20"], 0) for n in range(4)))
    assert len(tried(server, 10)) == 10
    server.post("impressions", *(shown(f"late-{n}", ["a20"], 0) for n in range(2)))
    assert not tried(server, 10)


def test_without_impressions_it_ends_after_enough_lists_whatever_the_release(site):
    server = serve(site, *ALWAYS, "--set", "exploration.showings=5")
    server.post("articles", article(20))
    assert all(tried(server, 1, "reloader") for _ in range(10))
    assert len(tried(server, 10)) == 4
    publish_again(site.warehouse)
    server.wait_until(release=site.warehouse.releases.last_number())
    assert not tried(server, 10, "later")


def test_an_article_that_is_clicked_goes_on_in_more_lists(site):
    server = serve(site, "--set", "exploration.showings=5")
    server.post("articles", article(20), article(21))
    server.post("clicks", *(click(f"fan-{n}", name, -1) for n in range(20) for name in OLD))
    for n in range(8):
        clicked = ["a20"] if n < 4 else ["a1"]
        server.post("impressions", shown(f"u{n}", [*OLD[:8], "a20", "a21"], 0, clicked=clicked))
    assert chances(tried(server, 30, k=5)) == {"a20": pytest.approx(0.2)}


def test_a_burst_from_a_wire_counts_as_three_articles(site):
    server = serve(site, *ALWAYS)
    server.post("articles", article(20), *(article(n, provider="dpa") for n in range(21, 81)))
    found = chances(tried(server, 40))
    assert found.pop("a20") == pytest.approx(1 / 4)
    assert list(found.values()) == pytest.approx([3 / 4 / 60] * len(found))


def test_a_click_on_it_is_no_vote_in_an_interleaving_trial(site):
    server = serve(site, *ALWAYS, "--set", "serve.interleave=fixed,popularity")
    server.post("articles", article(20))
    assert tried(server, 1)
    server.post("clicks", click("stranger-0", "a20", 0))
    assert server.get("/interleaving")["wins"] == [0, 0]
