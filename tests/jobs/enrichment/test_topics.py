import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

from newsmill.jobs.enrichment import voted_topics as voting
from newsmill.jobs.enrichment.topics import _labels, topic_classifier, topics
from newsmill.models.analysis import topic_classifier as fitting
from newsmill.models.analysis.topic_classifier import Classifier, Inputs
from newsmill.models.analysis.topic_tree import TopicSettings, TopicTree
from newsmill.models.analysis.topic_vote import Voter
from newsmill.models.text.words import VocabularySettings
from newsmill.pipeline.job import NothingToDo
from newsmill.pipeline.window import WindowSettings
from newsmill.warehouse import schemas
from newsmill.warehouse.schemas import ARTICLE_VECTORS, ARTICLE_WORDS, ARTICLES, VOTED_TOPICS


def table(kind, rows):
    named = [dict(zip(kind.schema.names, row, strict=True)) for row in rows]
    return pa.Table.from_pylist(named, kind.schema)


TREE = table(
    schemas.TOPIC_TREE,
    [
        ("m:sport", None, "en-GB", "sport"),
        ("m:sport", None, "de", "Sport und Spiel"),
        ("m:chess", "m:sport", "en-GB", "chess"),
        ("m:football", "m:sport", "en-US", "soccer"),
        ("m:old", "m:sport", None, None),
        ("m:law", None, "en-GB", "crime, law and justice"),
        ("m:weather", None, "en-GB", "weather"),
    ],
)


class Knowledge:
    language = "en"

    def __init__(self, related=()):
        self.related, self.asked = dict(related), []
        self.titles = {t.lower(): t for t in ("Chess", "Football", "Crime", "Law", "Rain")}
        self.titles["soccer"] = "Football"

    def resolve(self, title):
        return self.titles.get(title.lower())

    def relatedness(self, left, right):
        self.asked += left
        return np.array([[self.related.get((a, b), float(a == b)) for b in right] for a in left])


@pytest.fixture
def mapped(monkeypatch, context):
    monkeypatch.setattr(voting, "KnowledgeBase", lambda shards: Knowledge())

    def run(overrides=(), language="en", **settings):
        given = table(schemas.TOPIC_OVERRIDES, overrides)
        newsroom = VocabularySettings(default_language=language)
        return voting.topic_entities(
            TREE, None, given, TopicSettings(**settings), newsroom, context
        )

    return run


def pick(rows, *names):
    return [tuple(row.values()) for row in rows.select(names).to_pylist()]


def test_topics_map_by_title_redirect_and_parts_and_the_gaps_are_listed(mapped, context):
    assert pick(mapped(language="de"), "topic", "entity", "counts_for_name") == [
        ("m:chess", "Chess", "Sport und Spiel"),
        ("m:football", "Football", "Sport und Spiel"),
        ("m:law", "Crime", "crime, law and justice"),
        ("m:law", "Law", "crime, law and justice"),
        ("m:sport", None, "Sport und Spiel"),
        ("m:weather", None, "weather"),
    ]
    assert context.counters["summary"] == "3 of 5 topics have entities (60%)"


def test_overrides_add_and_take_away_in_any_order_and_unknown_names_get_a_note(mapped, context):
    overrides = [("m:law", "law"), ("m:law", None), ("WEATHER", "rain"), ("m:chess", None)]
    rows = mapped([*overrides, ("wether", "Rain"), ("soccer", "Futbol")])
    assert pick(rows.drop_null(), "topic", "entity", "source") == [
        ("m:football", "Football", "name"),
        ("m:law", "Law", "override"),
        ("m:weather", "Rain", "override"),
    ]
    assert [note.rpartition(": ")[2] for note in context.notes] == ["wether.", "Futbol."]


def test_a_retired_topic_counts_for_the_one_above_it():
    tree = TopicTree(TREE)
    found = [tree.at_level(topic, 2) for topic in ("m:old", "m:chess", "m:law", "m:unknown")]
    assert found == ["m:sport", "m:chess", "m:law", None]


@pytest.mark.parametrize(("level", "topic", "votes"), [(1, "m:sport", 0.6), (2, "m:law", 0.4)])
def test_votes_add_up_at_the_chosen_level(mapped, level, topic, votes):
    voter = Voter(mapped(level=level), Knowledge())
    (found,) = voter.vote([{"Chess": 0.3, "Football": 0.3, "Law": 0.4}])
    assert (found.topic, found.score, found.method) == (topic, pytest.approx(votes / 1.5), "vote")


def test_an_entity_votes_once_for_its_nearest_topic_and_is_looked_up_once(mapped):
    knowledge = Knowledge({("Rook", "Chess"): 0.9, ("Rook", "Law"): 0.8, ("Jury", "Law"): 0.5})
    voter = Voter(mapped(), knowledge)
    found, unrelated, empty = voter.vote([{"Rook": 1, "Jury": 1}, {"Moss": 1}, {}])
    assert found.name == "sport"
    assert found.score == pytest.approx(0.9**4 / (0.9**4 + 0.5**4 + 0.5))
    assert (unrelated, empty) == (None, None)
    assert voter.vote([{"Jury": 1}])[0].topic == "m:law"
    assert sorted(knowledge.asked) == ["Jury", "Moss", "Rook"]


def test_the_vote_is_off_where_no_topic_has_an_entity(mapped, context):
    nothing = mapped([(topic, None) for topic in ("m:law", "chess", "soccer")])
    assert Voter(nothing, Knowledge()).vote([{"Law": 1}]) == [None]
    with pytest.raises(NothingToDo, match="--topic-overrides"):
        voting.voted_topics(None, nothing, None, context)


def test_the_fit_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    words = np.concatenate([np.sort(random.choice(12, 4, replace=False)) for _ in range(90)])
    inputs = Inputs(random.normal(size=(90, 3)), words, np.arange(0, 361, 4))
    labels = random.choice(list("abc"), 90).tolist()
    model = Classifier.fit(inputs, [[label] for label in labels], {t: t for t in "abc"}, 12)
    vectors, bags = inputs.features(model.rarity)
    features = np.hstack([vectors, bags.toarray(), np.ones((90, 1))])
    rival = LogisticRegression(C=1 / fitting.PENALTY, fit_intercept=False, tol=1e-8, max_iter=999)
    chances = rival.fit(features, labels).predict_proba(features)
    assert [p.score for p in model.predict(inputs)] == pytest.approx(chances.max(1), abs=2e-3)


def sample(*groups):
    rows = [{"media_topics": m, "categories": c} for count, m, c in groups for _ in range(count)]
    return pa.Table.from_pylist(rows, ARTICLES.schema)


def test_media_topics_are_learned_where_the_tree_names_them_and_enough_articles_have_them():
    both = [(5, ["m:chess", "m:old", "m:unknown"], ["sp"]), (5, ["m:law"], ["pl", None, " "])]
    tree = TopicTree(TREE)
    assert _labels(sample(*both), tree, 1) == ("media_topics", [{"m:sport"}] * 5 + [{"m:law"}] * 5)
    assert _labels(sample(*both), None, 1) == ("categories", [{"sp"}] * 5 + [{"pl"}] * 5)
    assert _labels(sample(*both, (11, None, ["pl"])), tree, 1)[0] == "categories"


@pytest.mark.parametrize("groups", [[], [(9, None, ["a"]), (4, None, ["b"])]])
def test_one_topic_is_too_little_to_learn(groups):
    with pytest.raises(NothingToDo, match="no two media topics or categories"):
        _labels(sample(*groups), None, 1)


@pytest.mark.parametrize("is_pretrained", [False, True])
def test_unlabelled_articles_get_the_topic_of_their_words(frame, context, is_pretrained):
    entries = ["goal", "judge", "categories:sport", "categories:law"]
    vocabulary = table(schemas.VOCABULARY, [(word, n, 6) for n, word in enumerate(entries)])
    labelled = {f"a{n}": n % 2 for n in range(12)}
    bags = {name: [n, n + 2] for name, n in labelled.items()} | {"s": [0], "l": [1], "blank": []}
    kernel = np.eye(4, dtype=np.float32)
    autoencoder = {"kernel": kernel, "bias": np.zeros(4), "corruption": np.array(0.0)}
    articles = [{"article_id": a, "categories": [("sport", "law")[n]]} for a, n in labelled.items()]
    words = frame(ARTICLE_WORDS, [{"article_id": a, "words": bag} for a, bag in bags.items()])
    vectors = frame(
        ARTICLE_VECTORS,
        [{"article_id": a, "vector": kernel[bag].sum(0)} for a, bag in bags.items()],
    )
    settings = TopicSettings(examples=11)
    models = vocabulary, None if is_pretrained else autoencoder, None
    sections = settings, VocabularySettings(), WindowSettings()
    model = topic_classifier(frame(ARTICLES, articles), words, vectors, *models, *sections, context)
    assert context.counters["summary"] == "2 categories from 11 articles"
    assert not model["word_weights"][2:].any()
    assert model["vector_weights"][2:].any() == is_pretrained
    rows = topics(words, vectors, model, frame(VOTED_TOPICS, []), settings, context).collect()
    found = {row.article_id: (row.topic, row.method) for row in rows}
    assert found.keys() == bags.keys() - {"blank"}
    assert (found["s"], found["l"]) == (("sport", "classifier"), ("law", "classifier"))


def test_without_a_classifier_the_vote_stands_unless_the_setting_forbids_it(frame, context):
    voted = frame(VOTED_TOPICS, [])
    assert topics(None, None, None, voted, TopicSettings(), context) is voted
    with pytest.raises(NothingToDo, match=r"^no topic classifier$"):
        topics(None, None, None, voted, TopicSettings(method="classifier"), context)
    with pytest.raises(NothingToDo, match="--wikipedia and --topic-tree"):
        topics(None, None, None, None, TopicSettings(), context)
