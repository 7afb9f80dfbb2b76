"""The server's lists. test_parity.py holds them equal to the batch job's."""

import pytest

from live_site import READERS, Site, article, click
from small_site import NOW, analysis, copy_of, publish_again, table

STORIES = {f"a{number}" for number in range(1, 11)}


@pytest.mark.parametrize("rankers", [[], ["--set", "serve.interleave=popularity,entities"]])
def test_a_storys_third_article_only_fills_a_list(site, rankers):
    storm = {f"a{number}" for number in range(1, 8)}
    site.plant(*analysis({}, dict.fromkeys(storm, "storm")))
    ids = site.serve(*rankers).ids()
    assert set(ids) == STORIES
    assert len(storm.intersection(ids[:5])) == 2


def test_a_release_from_before_entities_and_stories_is_served(site, server):
    expected, runs = server.lists(READERS, NOW), site.warehouse.runs
    run = runs.last().model_copy(update={"number": runs.last_number() + 1}, deep=True)
    del run.settings["weights"]["entities"], run.settings["lists"]["max_per_story"]
    runs.create(run)
    publish_again(site.warehouse, run=run.number)
    assert site.serve().lists(READERS, NOW) == expected


def test_a_click_changes_its_readers_next_list_and_lifts_the_story_for_others(server):
    first, last = server.ids("u0")[0], server.ids()[-1]
    server.post("clicks", click("u0", first, 1))
    assert first not in server.ids("u0")
    server.post("clicks", *(click(f"new-{n}", last, 2) for n in range(30)))
    assert server.ids()[0] == last


def test_a_stranger_gets_what_is_trending(site, server):
    trending = table(site.warehouse, "trending").sort_values("rank")
    items = server.answer("stranger")["items"]
    assert [item["article_id"] for item in items] == trending["article_id"].tolist()
    assert [item["score"] for item in items] == pytest.approx(trending["score"].tolist(), 1e-4)
    assert list(items[0]) == ["article_id", "score", "reason", "headline", "url", "image_url"]


def test_a_click_on_an_unknown_article_counts_and_is_listed_once_the_article_comes(server):
    server.post("clicks", *(click(f"new-{n}", "a20", 1) for n in range(30)))
    assert set(server.ids()) == STORIES
    server.post("articles", article(20))
    assert server.ids()[0] == "a20"
    assert "a20" not in server.ids("new-0")


def test_a_site_without_articles_lists_whatever_is_clicked(trained, store_words, tmp_path):
    with Site(copy_of(trained, tmp_path), tmp_path, *store_words) as site:
        server = site.serve()
        assert set(server.ids()) == STORIES
        server.post("clicks", click("ann", "a20", 1))
        assert set(server.ids()) == STORIES | {"a20"}


def test_k_is_the_length_of_a_list_and_ten_by_default(server):
    server.post("articles", article(11), article(12))
    whole = server.ids()
    assert (len(whole), server.ids(k=3), server.ids(k="")) == (12, whole[:3], whole[:10])


def test_a_category_narrows_the_list_in_any_letter_case(server):
    assert set(server.ids(category="Section-1")) == {"a1", "a3", "a5", "a7", "a9"}
    assert server.ids("u0", category="none such") == []


def test_excluded_articles_are_left_out_with_their_copies(server):
    server.post("articles", article(11, like=3), article(12) | {"article_id": "x,y"})
    left = server.ids(exclude=["a1,a2,unknown", "a3", "x,y"])
    assert set(left) == STORIES - {"a1", "a2", "a3"}


def test_a_reader_who_has_read_everything_gets_an_empty_list(server):
    server.post("clicks", *(click("ann", name, 1) for name in STORIES))
    assert server.ids("ann") == []


def test_ids_may_be_numbers_or_hold_slashes_and_accents(server):
    server.post("clicks", click(7, "a1", 1), click("desk/Zoë ?", "a2", 1))
    assert STORIES - set(server.ids("7")) == {"a1"}
    assert STORIES - set(server.ids("desk%2FZo%C3%AB%20%3F")) == {"a2"}


def test_related_articles_are_those_read_next_by_their_share(server):
    server.post("articles", article(20, headline="Flood"), article(21, like=20))
    for user, then in [("ann", "a1"), ("bob", "a2"), ("cat", "a2"), ("dan", "a21"), ("eve", "a3")]:
        server.post("clicks", click(user, "a20", 1), click(user, then, 2))
    server.post("articles", {"article_id": "a3", "status": "canceled"})
    items = server.get("/articles/a20/related")["items"]
    assert [(item["article_id"], item["score"], item["reason"]) for item in items] == [
        ("a2", pytest.approx(2 / 5), "Often read after “Flood”"),
        ("a1", pytest.approx(1 / 5), "Often read after “Flood”"),
    ]
    assert len(server.get("/articles/a20/related", k=1)["items"]) == 1


@pytest.mark.parametrize("name", ["unknown", "a1"])
def test_an_article_that_is_not_public_has_no_related_ones(server, name):
    server.post("articles", {"article_id": "a1", "status": "withheld"})
    answer = server.client.get(f"/articles/{name}/related")
    assert (answer.status_code, answer.json()["field"]) == (404, "article_id")
