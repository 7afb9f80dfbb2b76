"""What is worked out from a release when it is asked for: readers' tables, `similar` and `rank`."""

import numpy as np
import pandas as pd
import pytest

import newsmill
from drafts import Draft
from newsmill.ranking.state.state import COUNTERS
from newsmill.warehouse import schemas
from newsmill.warehouse.decisions.log import decide
from small_site import command, planted, write
from states import INSTANT, Ranker, ago, crowd, only, reading

TABLES = [*vars(schemas).values(), *(counter.table for counter in COUNTERS)]
TABLES = {table.name: table for table in TABLES if isinstance(table, schemas.Table)}
DECAY = {
    "kind": np.array("decay"),
    "centre": np.ones(2, np.float32),
    "projection": np.eye(2, dtype=np.float32),
    "decays": np.array([0.5], np.float32),
    "scales": np.ones((1, 2), np.float32),
}
ARTICLES = {
    "a": {"vector": [1, 0], "classes": [0.5, 0]},
    "b": {"vector": [4, 3], "classes": [0.5, 0]},
    "c": {"vector": [0, 1], "classes": [0, 1]},
    "blank": {"vector": [0, 0]},
}
EVENTS = [
    *reading("plain", a=2, b=1),
    *reading("mixed", unknown=None, a=4, blank=3, b=2),
    *reading("all", a=3, b=2, c=1),
    *reading("unknown", unknown=2, blank=1),
    *reading("gone", a=8 * 24),
]


def release(folder, events=EVENTS, articles=ARTICLES, settings=None, model=DECAY):
    ranker, draft = Ranker(events, articles), Draft(folder)
    tables = ranker.view.contents | ranker.state.save()
    for name, rows in (tables | {"histories": ranker.state.readers.save()}).items():
        draft.add(TABLES[name], rows.to_pylist())
    if model:
        draft.tables |= planted(draft.warehouse, (schemas.Model("user_model"), model))
    draft.tables |= dict.fromkeys(["clicks", "impressions"], "inputs/0")
    draft.release(settings=settings, off={} if model else {"user_model": "no articles"})
    return newsmill.open(folder)


def by_reader(results, name, column):
    return {user: list(own) for user, own in results.table(name)[["user_id", column]].to_numpy()}


def test_only_active_readers_of_articles_with_vectors_get_a_vector(tmp_path):
    vectors = by_reader(release(tmp_path), "reader_vectors", "vector")
    assert set(vectors) == {"plain", "mixed", "all"}
    for user in ("plain", "mixed"):
        assert vectors[user] == pytest.approx([(1 + 2 * 4) / 3 - 1, (0 + 2 * 3) / 3 - 1])


def test_a_reader_is_folded_into_the_classes_by_the_share_of_their_known_reads(tmp_path):
    classes = by_reader(release(tmp_path), "reader_classes", "classes")
    assert set(classes) == {"plain", "mixed", "all"}
    assert classes["mixed"] == pytest.approx([1, 0], abs=1e-6)
    assert classes["all"] == pytest.approx([2 / 3, 1 / 3])


def test_the_readers_tables_follow_the_settings_of_their_release(tmp_path):
    settings = {"minhash": {"groups": 3, "min_readers": 2}, "histories": {"active_days": 9}}
    clusters = release(tmp_path, settings=settings).table("reader_clusters")
    expected = dict.fromkeys(["plain", "mixed", "all", "unknown", "gone"], 3)
    assert clusters["user_id"].value_counts().to_dict() == expected


@pytest.mark.parametrize("name", schemas.READER_TABLES)
def test_a_readers_table_without_rows_still_has_its_columns(tmp_path, capsys, name):
    columns = list(release(tmp_path / "w", events=[]).table(name))
    assert command(capsys, "export", name, tmp_path / "out.csv", "-w", tmp_path / "w")[0] == 0
    assert columns == list(pd.read_csv(tmp_path / "out.csv"))
    assert columns[0] == "user_id"


def test_an_export_of_one_row_says_so_in_the_singular(tmp_path, capsys, monkeypatch):
    release(tmp_path / "w", events=[])
    monkeypatch.setattr("newsmill.warehouse.export.export", lambda *_: 1)
    _, said = command(capsys, "export", "histories", tmp_path / "out.csv", "-w", tmp_path / "w")
    assert said.startswith("Wrote 1 row of histories to ")


def test_without_its_model_a_readers_table_says_why_it_is_missing(tmp_path):
    with pytest.raises(newsmill.InputError, match="no user_model: no articles"):
        release(tmp_path, model=None).table("reader_vectors")


def test_similar_takes_turns_between_the_closest_and_those_read_next(tmp_path):
    events = crowd(3, a=1 + INSTANT, c=1) + crowd(1, a=1 + INSTANT, blank=1)
    found = release(tmp_path, events).similar("a")
    assert found["article_id"].tolist() == ["c", "b", "blank"]
    assert found["score"].tolist() == pytest.approx([3 / 4, 4 / 5, 1 / 4])
    assert found["rank"].tolist() == [1, 2, 3]


def test_similar_refuses_an_article_of_which_nothing_is_known(tmp_path):
    with pytest.raises(newsmill.InputError, match="no text and no covisits"):
        release(tmp_path).similar("unheard")


def ranked(folder, capsys, lists, settings):
    shown = [
        {"impression_id": name, "user_id": "ann", "article_id": article.lower()}
        | {"clicked": article.isupper(), "shown_at": ago(hours)}
        for name, (hours, articles) in lists.items()
        for article in articles
    ]
    words = "--impressions", write(folder / "shown.jsonl", shown), "--out", folder / "out.csv"
    sets = (f"--set={name}={value}" for name, value in settings.items())
    status, said = command(capsys, "rank", *words, *sets, "-w", folder / "w")
    assert status == 0, said
    rows = pd.read_csv(folder / "out.csv")
    assert len(rows) == len(shown)
    return {(name, article): score for name, article, score in rows.to_numpy() if score}


@pytest.mark.parametrize("hours_ago", [-1, 5], ids=["after the release", "before it"])
def test_rank_puts_first_what_shares_one_of_its_best_entities(tmp_path, capsys, hours_ago):
    others = {f"Place {number}": 0.5 for number in range(10)}
    entities = {"a": {"Kiel": 1}, "b": others | {"Kiel": 0.1}, "c": {"Kiel": 0.1}, "d": {}}
    release(tmp_path / "w", [], {name: {"entities": own} for name, own in entities.items()})
    lists = {"first": (hours_ago, "A"), "second": (hours_ago - 1, "bcd")}
    assert list(ranked(tmp_path, capsys, lists, only(entities=1))) == [("second", "c")]


def test_rank_knows_the_stored_reads_and_counts(tmp_path, capsys):
    events = crowd(5, a=2, c=1) + crowd(5, b=2, blank=1) + reading("ann", a=700)
    release(tmp_path / "w", events)
    found = ranked(tmp_path, capsys, {"only": (0, ["c", "blank"])}, only(covisits=1))
    assert list(found) == [("only", "c")]


def test_a_spark_frame_has_the_same_rows_and_follows_later_takedowns(tmp_path, spark):
    def rows(frame):
        return sorted(map(str, frame.map(lambda cell: np.asarray(cell).tolist()).to_numpy()))

    results = release(tmp_path / "derived")
    for name in ("reader_vectors", "reader_clusters", "article_vectors"):
        assert rows(results.table(name, spark=spark).toPandas()) == rows(results.table(name))

    draft = Draft(tmp_path / "listed")
    listed = [{"user_id": "u", "rank": n, "article_id": id} for n, id in enumerate("abc", 1)]
    draft.add(schemas.RECOMMENDATIONS, listed)
    draft.add(
        schemas.ARTICLES, [{"article_id": id, "status": "usable", "body": id} for id in "abc"]
    )
    draft.release()
    results = newsmill.open(tmp_path / "listed")
    lists, articles = (results.table(name, spark=spark) for name in ("recommendations", "articles"))
    decide(draft.warehouse, "cancel", ["b"])
    assert [(row["rank"], row["article_id"]) for row in lists.collect()] == [(1, "a"), (2, "c")]
    assert [row["body"] for row in articles.collect()] == ["a", None, "c"]
