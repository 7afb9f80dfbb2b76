"""Filters, placements, pins and boosts in the server's lists."""

from datetime import UTC, datetime, timedelta

import pytest

from live_site import article, click

PAID, FREE = {"a21", "a23"}, {"a20", "a22"}
PLACEMENTS = {
    "free": {"length": 3, "without": ["paid:true"]},
    "section": {"length": 4, "require": ["category:{article.category}"]},
    "mixed": {"max_per_category": 2, "category_caps": {"section-1": 1}},
    "odd": {"boosts": {"category:section-1": 100}},
    "leaky": {"without": ["payd:true"]},
    "members": {"require": ["paid:false", "paid:{reader.member}"]},
}


@pytest.fixture
def server(site):
    site.release_with(placements=PLACEMENTS, exploration={"share": 0})
    server = site.serve()
    server.post(
        "articles", *(article(n, -n, attributes={"paid": n % 2 == 1}) for n in range(20, 24))
    )
    return server


def put(server, path, **body):
    answer = server.client.put(path, json=body)
    assert answer.status_code == 200, answer.text


def pin(server, name, position, **more):
    until = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    put(server, f"/pins/{name}", position=position, until=until, **more)


def test_a_request_filters_by_attributes_labels_and_age(server):
    everything = server.ids()
    assert set(server.ids(without="paid:true")) == set(everything) - PAID
    assert set(server.ids(require=["paid:*", "category:Section-0"])) == FREE
    assert set(server.ids(max_age_hours=21.5 / 60)) == {"a20", "a21"}
    assert set(server.ids(without="category:section-0, paid:true")) == {
        "a1",
        "a3",
        "a5",
        "a7",
        "a9",
    }
    server.post("articles", article(20, -20, attributes={"paid": True}))
    assert "a20" not in server.ids(without="paid:true")


def test_commas_separate_labels_and_values_but_may_be_part_of_one(server):
    tag = "tag:example.com,2025:7"
    server.post("articles", article(24, category="Paris, Texas") | {"article_id": tag})
    server.post("articles", article(25, category="Paris"))
    assert server.ids(require=f"id:{tag}") == server.ids(require="category:Paris, Texas") == [tag]
    assert set(server.ids(without="category:section-0,section-1")) == {tag, "a25"}
    assert not PAID & set(server.ids(without="paid:true,"))


def test_a_narrow_filter_fills_its_list_from_beyond_the_usual_candidates(site):
    site.release_with(candidates={"most_read": 1, "newest": 4})
    server = site.serve()
    server.post("articles", *(article(n, -1, category="new") for n in range(20, 26)))
    assert len(server.ids(k=4, require="category:section-1")) == 4


def test_related_articles_take_filters_and_a_reader(server):
    def related(**query):
        return {item["article_id"] for item in server.get("/articles/a1/related", **query)["items"]}

    assert {"a2", "a3"} <= (every := related(k=50))
    assert related(require="category:section-0") == {n for n in every if int(n[1:]) % 2 == 0}
    server.post("clicks", click("new", "a2", 0))
    assert related(k=50, user_id="new", exclude="a3") == every - {"a2", "a3"}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"without": "payd:true"}, "without: Articles have no field 'payd'. Did you mean paid?"),
        ({"require": "sport"}, "require: write 'sport' as field:value, such as category:sport."),
        (
            {"without": "paid:true,payd:1"},
            "without: Articles have no field 'payd'. Did you mean paid?",
        ),
        ({"max_age_hours": "nan"}, "max_age_hours: give a number above 0."),
        (
            {"placement": "leaky"},
            "placement: mend [placements.leaky]. Articles have no field 'payd'. Did you mean paid?",
        ),
        ({"placement": "fre"}, "placement: there is none named 'fre': give free."),
        ({"placement": "section"}, "article: the placement section stands under one: give its id."),
    ],
)
def test_a_faulty_query_is_refused(server, query, message):
    answer = server.client.get("/users/u0/recommendations", params=query)
    assert (answer.status_code, answer.json()["detail"]) == (422, message)


def test_a_placement_has_its_length_and_filters_and_a_request_cannot_widen_them(server):
    answer = server.get("/users/u0/recommendations", placement="free")
    assert (len(answer["items"]), answer["release"]) == (
        3,
        server.service.server_state.release.number,
    )
    assert not PAID & set(server.ids(placement="free"))
    assert server.ids(placement="free", require="paid:true") == []


def test_a_placement_has_its_caps_and_boosts(server):
    assert sorted(int(name[1:]) % 2 for name in server.ids(placement="mixed")) == [0, 0, 1]
    assert [int(name[1:]) % 2 for name in server.ids(placement="odd")] == [1] * 7 + [0] * 7


def test_a_placement_follows_the_readers_attributes(server):
    assert set(server.ids("u0", placement="members")) == FREE
    put(server, "/users/u0", attributes={"member": True})
    assert set(server.ids("u0", placement="members")) == FREE | PAID


def test_the_article_above_fills_the_filter_and_steers_the_list(server):
    box = server.ids(placement="section", article="a3")
    assert set(box) == {"a1", "a5", "a7", "a9"} | PAID
    pairs = [("a20", "a9"), ("a22", "a7")]
    reads = [(f"{first}-{n}", (first, then)) for first, then in pairs for n in range(8)]
    server.post("clicks", *(click(u, name, m) for u, own in reads for m, name in enumerate(own)))
    for first, then in pairs:
        assert server.ids(article=first, require=["id:a9", "id:a7"])[0] == then
    assert server.reads("stranger") == []


def test_an_article_that_is_not_public_steers_nothing(server):
    server.post("articles", {"article_id": "a3", "status": "withheld"})
    assert server.ids(placement="section", article="a3") == []
    assert server.ids(article="a3") == server.ids(article="unheard of") == server.ids()


def test_pins_take_their_positions_and_the_rest_keep_their_order(server):
    *rest, second, fourth = before = server.ids()
    pin(server, second, 2)
    pin(server, fourth, 4)
    items = server.answer("stranger", k=5)["items"]
    assert [item["article_id"] for item in items] == [rest[0], second, rest[1], fourth, rest[2]]
    assert [item.get("pinned", False) for item in items] == [False, True, False, True, False]
    assert sorted((scores := [item["score"] for item in items]), reverse=True) == scores
    assert server.ids(k=3) == [rest[0], second, rest[1]]
    for name in (second, fourth):
        server.client.delete(f"/pins/{name}")
    assert server.ids() == before


def test_a_placements_own_pin_keeps_the_last_position_from_one_for_all_lists(server):
    *others, own, general = server.ids(placement="free")
    pin(server, own, 3, placement="free")
    pin(server, general, 3)
    assert server.ids(placement="free", k=3) == [*others[:2], own]
    assert server.ids(placement="free", k=4) == [*others[:2], own, general]


def test_a_pin_overrides_no_filter_read_or_takedown(server):
    pin(server, "a21", 1)
    assert server.ids("new")[0] == "a21"
    for query in [{"placement": "free"}, {"max_age_hours": 0.34}, {"exclude": "a21"}]:
        assert "a21" not in server.ids("new", **query)
    server.post("clicks", click("new", "a21", 0))
    assert "a21" not in server.ids("new")
    server.post("articles", {"article_id": "a21", "embargoed_until": "2100-01-01T00:00:00Z"})
    assert "a21" not in server.ids()


def test_a_pin_for_one_placement_holds_there_alone_and_counts_for_its_caps(server):
    last = next(name for name in server.ids()[::-1] if int(name[1:]) % 2)
    pin(server, last, 2, placement="mixed")
    assert server.ids()[1] != last
    assert [name for name in server.ids(placement="mixed") if int(name[1:]) % 2] == [last]


@pytest.mark.parametrize(("rank", "factor", "expected"), [(9, 3, 3), (2, 0.5, 4), (12, 100, 1)])
def test_a_boost_divides_the_rank(server, rank, factor, expected):
    others = server.ids()
    name = others.pop(rank - 1)
    put(server, f"/boosts/id:{name}", factor=factor)
    assert server.ids() == [*others[: expected - 1], name, *others[expected - 1 :]]
    server.post("clicks", click("new", name, 0))
    assert name not in server.ids("new")
