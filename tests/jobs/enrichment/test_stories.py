import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from newsmill.jobs.enrichment import story_clusters
from newsmill.jobs.enrichment.stories import PAST_STORIES, stories, story_centres
from newsmill.jobs.enrichment.story_ids import inherited, new_id
from newsmill.models.analysis.stories import StoryFinder, StorySettings
from newsmill.models.analysis.story_spaces import Description, TextSpace, lead_words
from newsmill.models.text.words import VocabularySettings, WordSplitter
from newsmill.pipeline.job import NothingToDo
from newsmill.warehouse.schemas import ARTICLE_VECTORS, ARTICLES, ENTITIES, STORIES, TRIPLETS

NOW = datetime(2025, 3, 10, 12, tzinfo=UTC)
DAY = timedelta(days=1)
FLOOD, STRIKE, FINAL = ["Elbe", "Flood"], ["Railway", "Strike"], ["Cup", "Final"]


def article(name, entities=(), days=1, **more):
    row = {
        "article_id": name,
        "status": "usable",
        "headline": "",
        "published_at": NOW - days * DAY if days else None,
    }
    return row | {"entities": entities} | more


@pytest.fixture
def tables(frame):
    def make(rows):
        links = [row | {"entity": e, "score": 0.5} for row in rows for e in row["entities"]]
        vectors = [row for row in rows if "vector" in row]
        return {
            "articles": frame(ARTICLES, rows),
            "entities": frame(ENTITIES, links) if links else None,
            "article_vectors": frame(ARTICLE_VECTORS, vectors) if vectors else None,
            "vocabulary": VocabularySettings(),
        }

    return make


@pytest.fixture
def night(tables, frame, context):
    """Run both jobs, publish the result to the next call, and give each article's story."""

    def run(rows, later=(), triplets=None, **settings):
        model, past = story_centres(
            **tables(rows), settings=StorySettings(**settings), context=context, triplets=triplets
        )
        found = stories(
            **tables([*rows, *later]),
            story_centres=model,
            past_stories=frame(PAST_STORIES, past.to_pylist()) if past else None,
            context=context,
        ).collect()
        published = pa.Table.from_pylist([row.asDict() for row in found], STORIES.schema)
        context.previous = lambda table: published
        context.declared_cutoff += DAY
        assert len(found) == len({row.article_id for row in found})
        return {row.article_id: row.story_id for row in found}

    return run


def groups(found):
    return sorted(sorted(a for a in found if found[a] == story) for story in set(found.values()))


def test_public_recent_articles_make_stories_that_later_ones_join(night):
    rows = [
        article("flood-1", [*FLOOD, "Germany"]),
        article("flood-2", [*FLOOD, "Germany"], days=None),
        article("flood-old", FLOOD, days=30),
        article("strike-1", [*STRIKE, "Germany"]),
        article("strike-2", [*STRIKE, "Germany"]),
        article("alone", ["Opera", "Germany"]),
        article("blank"),
        article("final", FINAL),
        article("embargoed", FINAL, embargoed_until=NOW + DAY),
        article("withheld", FINAL, status="withheld"),
        article("tomorrow", FINAL, days=-1),
    ]
    later = [
        article("flood-3", FLOOD, days=-0.1),
        article(
            "far",
            ["Elbe", "Cod", "Eel", "Pike", "Carp", "Roach", "Perch", "Bream", "Tench", "Dace"],
        ),
    ]
    assert groups(night(rows, later)) == [
        ["flood-1", "flood-2", "flood-3"],
        ["strike-1", "strike-2"],
    ]


def test_stories_keep_their_ids_and_their_old_articles(night):
    about = {"flood": FLOOD, "strike": STRIKE, "final": FINAL}
    days = {"flood": (9, 8, 1), "strike": (9, 8, 1), "final": (9, 8)}
    rows = [article(f"{s}-{n}", about[s], n) for s in about for n in days[s]]
    first = night(rows)
    assert len(groups(first)) == 3

    rows[0] |= {"status": "canceled"}
    rows += [article("flood-new", FLOOD), article("replay-1", FINAL), article("replay-2", FINAL)]
    second = night(rows, days=3)
    replay = second["replay-1"]
    assert replay not in first.values()
    del first["flood-9"]
    assert second == first | {"flood-new": first["flood-1"], "replay-1": replay, "replay-2": replay}
    assert night(rows, days=3) == second


WIRE = {
    "quake-1": ("Earthquake halts Ecuador's oil exports", "A pipeline broke near Quito."),
    "quake-2": ("Ecuador to mend pipeline", "Quito says that the earthquake stopped oil exports."),
    "vote": ("Ecuador elects a parliament", "Turnout was high, officials said on Sunday."),
    "bid-1": ("Norvik bids for Aldane", "Norvik offers 30 dollars a share for Aldane."),
    "bid-2": ("Aldane rejects Norvik", "The board of Aldane calls the bid too low."),
    "blank": ("", "..."),
} | {
    firm: (f"{firm} sets quarterly dividend", "It pays 5 cents a share in April.")
    for firm in ("Alder Mills", "Birch Foods", "Cedar Bank", "Elm Motors", "Fir Steel", "Oak Air")
}


@pytest.mark.parametrize("known", [(), ("Ecuador", "Quito", "parliament", "Aldane")])
def test_a_shared_country_or_formula_makes_no_story(night, known):
    rows = [
        article(name, [e for e in known if e in headline + body], headline=headline, body=body)
        for name, (headline, body) in WIRE.items()
    ]
    later = [article("quake-3", headline="Quito pipeline reopens after earthquake")]
    assert groups(night(rows, later)) == [["bid-1", "bid-2"], ["quake-1", "quake-2", "quake-3"]]


def test_the_job_and_a_single_text_get_the_same_score_however_long_the_text(tables, context):
    rows = [article(name, headline=text, body=body) for name, (text, body) in WIRE.items()]
    model, _ = story_centres(**tables(rows), settings=StorySettings(), context=context)
    long = {"description": "Quito 🛢 pipeline " * 9, "body": "Earthquake in Ecuador. " * 30 + "Cod"}
    given = tables([article("long", **long)])
    [row] = stories(**given, story_centres=model, past_stories=None, context=context).collect()
    words = lead_words(long, WordSplitter(VocabularySettings()))
    found = StoryFinder.load(model).find(Description(words))
    assert found == (row.story_id, pytest.approx(row.score))
    assert not any("pipelin" in str(array.tolist()) for array in model.values())


def test_a_section_that_fills_the_vectors_is_no_story(night, frame):
    rng = np.random.default_rng(0)
    sections, events = 2 * rng.normal(size=(2, 200)), rng.normal(size=(60, 200))
    vectors = sections.repeat(90, axis=0) + events.repeat(3, axis=0)
    vectors += 0.3 * rng.normal(size=vectors.shape)
    rows = [article(f"a{n:03}", vector=vector.tolist()) for n, vector in enumerate(vectors)]
    found = night(rows, triplets=frame(TRIPLETS, []), by="vectors")
    assert groups(found) == [[f"a{n + m:03}" for m in range(3)] for n in range(0, 180, 3)]


def test_stories_can_be_found_by_vectors(night):
    rng = np.random.default_rng(1)
    common, themes = rng.normal(size=64), rng.normal(size=(8, 64))
    vectors = common + themes.repeat(5, axis=0) + 0.3 * rng.normal(size=(40, 64))
    rows = [article(f"a{n:02}", vector=vector.tolist()) for n, vector in enumerate(vectors)]
    rows += [article("zeros", FLOOD, vector=[0] * 64), article("none", FLOOD)]
    assert groups(night(rows, by="vectors")) == [
        [f"a{5 * s + n:02}" for n in range(5)] for s in range(8)
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([article("a", vector=[1, 0])], []),
        ([article("a", vector=[1, 0]), article("b", vector=[0, 1])], []),
        ([article(name, vector=[1, 2], days=None) for name in "abc"], [["a", "b", "c"]]),
    ],
)
def test_a_tiny_corpus_has_a_story_only_of_like_articles(night, rows, expected):
    assert groups(night(rows, by="vectors")) == expected


def test_the_job_is_off_without_texts(tables, context):
    with pytest.raises(NothingToDo, match="has a text"):
        story_centres(
            **tables([article("a", headline=None)]), settings=StorySettings(), context=context
        )


def test_the_newest_articles_give_the_same_model_under_any_partitioning(tables, context):
    rng = np.random.default_rng(2)
    rows = [article(f"a{n}", set(rng.choice(list("ABCDEFGHIJKL"), 3)), n % 3) for n in range(60)]
    turned = tables(rows[::-1])
    turned |= {name: turned[name].repartition(3) for name in ("articles", "entities")}
    one, other = (
        story_centres(**given, settings=StorySettings(articles=50), context=context)[0]
        for given in (tables(rows), turned)
    )
    assert context.counters["articles clustered"] == 50
    assert len(one["story_ids"]) > 1
    np.testing.assert_equal(one, other)


def test_k_means_agrees_with_scikit_learn(spark):
    points, seeds = np.random.default_rng(3).normal(size=(80, 4)), [0, 1, 2, 3, 4]
    theirs = KMeans(5, init=points[seeds], n_init=1, max_iter=story_clusters.ROUNDS, tol=0)
    ours = story_clusters.k_means(points, seeds, spark.sparkContext)
    assert ours.tolist() == theirs.fit_predict(points).tolist()


def test_all_stories_are_found_despite_the_limits_on_centres(spark, monkeypatch):
    monkeypatch.setattr(story_clusters, "MAX_CENTRES", 3)
    monkeypatch.setattr(story_clusters, "MAX_DIMENSIONS", 4)
    planted = np.repeat(np.arange(5), [9, 8, 7, 2, 2])
    labels = story_clusters.clusters(sparse.csr_array(np.eye(5)[planted]), 0.5, spark.sparkContext)
    assert adjusted_rand_score(planted, labels) == 1


def test_an_article_is_its_ten_best_entities_by_score_and_rarity():
    many = {f"E{n:02}": 1 - n / 20 for n in range(12)}
    assert TextSpace.of([Description(entities=many)]).entities.terms.tolist() == list(many)[:10]

    space = TextSpace.of([Description(entities=own) for own in ({"A": 1, "B": 1}, {"A": 1})])
    a, b, unknown = (s**0.5 * math.log(r) ** 1.5 for s, r in [(0.8, 2), (0.4, 3), (0.2, 3)])
    given = [{"A": 0.8, "B": 0.4, "C": 0.2}, {}, {"A": 0}]
    placed = space.place([Description(entities=own) for own in given]).toarray()
    expected = np.array([[a, b], [0, 0], [0, 0]]) / math.hypot(a, b, unknown)
    np.testing.assert_allclose(placed, expected)


def test_entities_make_15_per_cent_of_a_cosine_in_the_stored_model(context):
    flood = Description({"flood": 1}, {"Elbe": 1})
    space = TextSpace.of([flood])
    made = StoryFinder(space, space.place([flood]), np.array(["flood"]), 0.3, NOW.timestamp())
    context.staging.write_arrays("model.npz", made.arrays())
    finder = StoryFinder.load(context.staging.read_arrays("model.npz"))
    assert finder.find(Description({"flood": 1}, {"Rhine": 1})) == ("flood", 0.85)
    assert finder.find(Description({"opera": 1}, {"Elbe": 1})) is None
    assert finder.find(Description(vector=np.ones(2))) is None
    rows, _, _ = finder.find_all([flood] * 2, NOW.timestamp() + np.array([-1, 0]))
    assert rows.tolist() == [1]


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        ({"x": "abcde"}, ["de", "abc"], {1: "x"}),
        ({"x": "ab", "y": "cde"}, ["abcde"], {0: "y"}),
        ({"x": "abcde", "y": "fg"}, ["abc", "defg"], {0: "x", 1: "y"}),
        ({"x": "ab"}, ["abcdefgh"], {0: "x"}),
        ({"x": "abcd"}, ["aefg"], {}),
    ],
    ids=["split", "merge", "split and merge", "growth", "stray"],
)
def test_an_id_follows_most_of_its_articles(before, now, expected):
    stories_before = {name: story for story, names in before.items() for name in names}
    assert inherited([list(names) for names in now], stories_before) == expected


def test_a_new_id_is_none_that_was_given_before():
    first = new_id(["a", "b"], NOW, [])
    assert first == new_id(["b", "a"], NOW, [])
    others = new_id(["a", "b"], NOW, [first]), new_id(["a", "b"], NOW + DAY / 24, [])
    assert len({first, *others, new_id(["a", "c"], NOW, [])}) == 4
