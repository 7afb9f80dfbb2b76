"""The server's lists, beside the batch job's."""

import numpy as np
import pytest

import newsmill
from live_site import READERS, Site, article, batch_lists, click, shown
from newsmill.pipeline.refreshing import trained_tables
from newsmill.releases import publisher
from small_site import LATER, MINUTE, NOW, analysis, copy_of, planted, publish_again, table

STORIES = {f"a{number}" for number in range(1, 11)}


@pytest.mark.parametrize("name", ["trained", "released", "refreshed"])
def test_at_a_releases_moment_every_reader_gets_the_batch_jobs_list(
    name, request, store_words, tmp_path
):
    warehouse = copy_of(request.getfixturevalue(name), tmp_path)
    expected = batch_lists(warehouse)
    assert len(expected) >= 40
    with Site(warehouse, tmp_path, *store_words) as site:
        assert site.serve().lists(expected, warehouse.releases.last().until) == expected


def test_lists_after_events_are_those_of_the_refresh_that_takes_them_in(site, server):
    rng = np.random.default_rng(2)
    server.post(
        "articles",
        article(11, 1, headline="New"),
        article(12, 2, like=3),
        article(13, 3, embargoed_until=LATER + MINUTE),
        article(14, 2),
        article(4, -200, like=44, headline="Corrected", updated_at=NOW + MINUTE),
        {"article_id": "a1", "status": "canceled", "updated_at": NOW + 2 * MINUTE},
        {"article_id": "a2", "status": "withheld", "updated_at": NOW + 2 * MINUTE},
    )
    for number, user in enumerate([*READERS[:25], "newcomer", "newcomer"]):
        minutes, seen = 3 + number / 3, server.ids(user, k=4, at=NOW.isoformat())
        chosen = str(rng.choice(seen))
        said = {"clicked": [chosen]} if number % 3 == 0 else {}
        for _ in range(1 + number % 2):
            server.post("impressions", shown(user, seen, minutes, **said))
            server.post("clicks", click(user, chosen, minutes + 0.1))
    server.post("clicks", click("u30", "unknown", 13), click("u31", "a14", -20))
    users = [*READERS, "newcomer"]
    before = server.lists(users, LATER)
    counted = {
        (name, kind): server.count(name, kind, 15)
        for name in STORIES
        for kind in ("clicks", "views", "taken", "expected")
    }

    newsmill.refresh(site.warehouse.root.address, until=LATER, quiet=True)
    counts = table(site.warehouse, "article_counts").set_index("article_id")
    for place, values in counted.items():
        assert values == pytest.approx(counts.loc[place]), place
    assert before == batch_lists(site.warehouse)
    server.wait_until(release=site.warehouse.releases.last_number())
    assert server.lists(users, LATER) == before


def test_with_entities_and_stories_the_lists_are_still_those_of_the_refresh(site, monkeypatch):
    rng = np.random.default_rng(3)

    def drawn():
        """Some have more entities than count, and scores tie."""
        names = rng.choice(30, rng.integers(15), replace=False)
        return {"Earth": 1.0} | {f"Place {name}": rng.integers(1, 4) / 4 for name in names}

    entities = {f"a{number}": drawn() for number in range(1, 10)}
    stories = {f"a{number}": "storm" if number < 7 else "vote" for number in range(1, 10)}
    site.release_with(weights={"entities": 2})
    site.plant(*analysis(entities, stories))
    server = site.serve()
    server.post(
        "articles",
        article(11, 1),
        article(12, 2),
        article(4, -200, like=44, updated_at=NOW + MINUTE),
        {"article_id": "a1", "status": "canceled", "updated_at": NOW + 2 * MINUTE},
        {"article_id": "a2", "status": "withheld", "updated_at": NOW + 2 * MINUTE},
    )
    del entities["a1"], stories["a1"]
    article_index = server.server_state.article_index
    for name, story in [("a11", "vote"), ("a12", "strike"), ("a4", None)]:
        entities[name], stories[name] = drawn() | {"Atlantis": 0.9}, story
        article_index.set_analysis(article_index.numbers[name], entities[name], story)
    server.post("clicks", click("u1", "a11", 5), click("newcomer", "a12", 6))
    users = [*READERS, "newcomer"]
    before = server.lists(users, LATER)
    reasons = {reason for items in before.values() for _, reason in items}
    assert "More on Atlantis" in reasons
    assert "More on Earth" not in reasons

    tables = planted(site.warehouse, *analysis(entities, stories))
    monkeypatch.setattr(publisher, "trained_tables", lambda *given: trained_tables(*given) | tables)
    newsmill.refresh(site.warehouse.root.address, until=LATER, quiet=True)
    assert before == batch_lists(site.warehouse)
    server.wait_until(release=site.warehouse.releases.last_number())
    assert server.lists(users, LATER) == before
    trending = table(site.warehouse, "trending").sort_values("rank")["article_id"].tolist()
    assert server.ids(at=LATER.isoformat()) == trending
    # The storm has three articles left, and the vote four.
    assert sorted(stories[name] for name in trending[-3:]) == ["storm", "vote", "vote"]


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
    assert server.answer("ann") == {"items": []}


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
