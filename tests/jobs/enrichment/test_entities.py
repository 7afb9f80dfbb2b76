import gzip
import math
from itertools import product

import pytest

from dumps import dump, page
from newsmill.errors import InputError
from newsmill.inputs.files import sources
from newsmill.inputs.ingest import wikipedia
from newsmill.jobs.enrichment import anchors
from newsmill.jobs.enrichment import knowledge_base as building
from newsmill.jobs.enrichment.entities import entities, relevance
from newsmill.models.analysis import knowledge as look_ups
from newsmill.models.analysis.knowledge import KnowledgeBase
from newsmill.models.analysis.linking import EntitySettings, Link, Linker
from newsmill.models.analysis.phrases import phrase
from newsmill.models.analysis.relevance import RelevanceSettings
from newsmill.pipeline.job import Context, NothingToDo
from newsmill.warehouse.databases import Shards
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.schemas import ARTICLES, ENTITIES

PLANET, METAL = "Mercury (planet)", "Mercury (element)"
PAGES = {
    "Orbit": f"[[{PLANET}|Mercury]] and [[Venus]] circle the [[Sun]]. So does [[Venus]].",
    "Transit": f"[[{PLANET}|Mercury]] or [[Morning star|Venus]] crosses the Sun.",
    "Probe": f"It passed [[{PLANET}|Mercury]] and the [[Sun]].",
    "Amalgam": f"[[{METAL}|Mercury]] and [[tin]], says the [[World Health Organization|WHO]].",
    "Mirror": f"Those who made them used [[{METAL}|Mercury]] and [[tin]].",
    "Hymn": "Venus, who sings in [[New York]] and in [[York]] of a [[Ring]].",
    **{f"Filler {number}": "For those who wait, [[time]] passes." for number in range(14)},
    **{f"Common {number}": "In [[time]], says the [[clock]]." for number in range(20)},
}
REDIRECTS = {"Morning star": "Hesperus", "Hesperus": "Venus", "Ring": "Loop", "Loop": "Ring"}
IN_LINKS = {
    PLANET: {"Orbit", "Transit", "Probe"},
    METAL: {"Amalgam", "Mirror"},
    "Venus": {"Orbit", "Transit"},
    "Sun": {"Orbit", "Probe"},
    "Tin": {"Amalgam", "Mirror"},
}
SAMPLED = 16


def milne_witten(left, right):
    a, b = IN_LINKS[left], IN_LINKS[right]
    if not a & b:
        return 0
    smaller, larger = sorted([len(a), len(b)])
    return 1 - math.log(larger / len(a & b)) / math.log(len(PAGES) / smaller)


def ingest(spark, folder, **files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return wikipedia.read(sources.find(str(folder)), spark, Folder(str(folder / ".staging")))


@pytest.fixture(scope="module")
def shards(spark, tmp_path_factory):
    dated = "<revision><timestamp>2025</timestamp><text>{}</text></revision>"
    pages = ingest(
        spark,
        tmp_path_factory.mktemp("dump"),
        first=dump(*(page(title, extra=dated.format(text)) for title, text in PAGES.items())),
        second=dump(
            page("Probe", "An older [[Venus]]."),
            *(page(title, f"#REDIRECT [[{target}]]") for title, target in REDIRECTS.items()),
        ),
        **{"multistream-index.txt.bz2": b"no dump"},
    )
    staging = Folder(str(tmp_path_factory.mktemp("staging")))
    context = Context(lambda: spark, 1, staging, staging)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(building, "PAGES_PER_SHARD", 15)
        patch.setattr(anchors, "COUNTED_PAGES", 3)
        patch.setattr(building, "MAX_IN_LINKS", SAMPLED)
        names = building.knowledge_base(pages, context)
    context.release()
    assert len(names) == 3
    return Shards(staging, tuple(names))


@pytest.fixture(scope="module")
def knowledge(shards):
    return KnowledgeBase(shards)


def linked(knowledge, text, **settings):
    links = Linker(knowledge, EntitySettings(**settings)).link(text)
    return {link.mention: link.entity for link in links}


def test_an_anchor_counts_pages_and_follows_redirects(knowledge):
    key, shape = phrase("Venus")
    anchor = knowledge.anchors([key, phrase("circle")[0]]).pop(key)
    assert (anchor.uses, anchor.links) == ({shape: 3}, {shape: 2})
    # Two pages, and the title.
    assert anchor.senses == {"Venus": 3}


def test_titles_resolve_in_any_case_and_need_no_page(knowledge):
    titles = ["morning_STAR", "mercury (Planet)", "orbit", "Ring", "Pluto"]
    assert list(map(knowledge.resolve, titles)) == ["Venus", PLANET, "Orbit", None, None]


def test_relatedness_is_milne_and_wittens(knowledge):
    found = knowledge.relatedness(list(IN_LINKS), list(IN_LINKS))
    assert found.ravel() == pytest.approx([milne_witten(*p) for p in product(IN_LINKS, repeat=2)])
    assert knowledge.relatedness(["Pluto"], ["Pluto", "Sun"]).tolist() == [[1, 0]]
    assert knowledge.relatedness([], ["Sun"]).shape == (0, 1)


def test_many_in_links_are_sampled(knowledge, monkeypatch):
    monkeypatch.setattr(look_ups, "MAX_IN_LINKS", SAMPLED)
    in_links = knowledge.in_links("Time")
    assert in_links.count == 34
    assert 8 < len(in_links.pages) < 24
    exact = 1 - math.log(34 / 20) / math.log(40 / 20)
    assert knowledge.relatedness(["Time"], ["Clock"])[0, 0] == pytest.approx(exact, abs=0.25)


def test_the_other_mentions_choose_the_sense(knowledge):
    assert linked(knowledge, "Mercury")["Mercury"] == PLANET
    assert linked(knowledge, "Mercury in tin")["Mercury"] == METAL
    assert linked(knowledge, "Mercury in tin", vote_margin=1)["Mercury"] == PLANET


def test_the_score_is_the_mean_of_the_links_chance_and_its_coherence(knowledge):
    # Each is linked on two of the three pages that use it.
    chance = (2 + 2.5 / 4) / 4
    score = pytest.approx((chance + milne_witten("Sun", "Venus")) / 2)
    links = Linker(knowledge, EntitySettings()).link("The Sun, Venus and the Sun")
    assert links == [Link("Sun", "Sun", score), Link("Venus", "Venus", score)]


def test_letter_case_is_evidence_except_in_a_styled_headline(knowledge):
    assert linked(knowledge, "The WHO warns") == {"WHO": "World Health Organization"}
    assert linked(knowledge, "The man who warns") == {}
    assert linked(knowledge, "THOSE WHO WARN PEOPLE") == {}


def test_the_longest_mention_wins_and_a_redirect_is_a_name(knowledge):
    assert linked(knowledge, "New York, Hesperus") == {"New York": "New York", "Hesperus": "Venus"}


def test_the_work_on_a_text_is_bounded(knowledge):
    assert linked(knowledge, "") == {}
    assert linked(knowledge, "Sun and tin", max_mentions=1) == {"tin": "Tin"}
    assert linked(knowledge, "Sun and tin", max_characters=4) == {"Sun": "Sun"}


def test_articles_in_another_language_are_skipped_and_counted(shards, frame, context):
    rows = [
        {"article_id": "a", "language": "en-GB", "headline": "Sun", "body": "Venus"},
        {"article_id": "b", "description": "tin"},
        {"article_id": "c", "language": "de", "body": "Venus"},
        {"article_id": "canceled", "language": "de"},
    ]
    found = entities(frame(ARTICLES, rows), shards, EntitySettings(), context).collect()
    assert sorted(row[:2] for row in found) == [("a", "Sun"), ("a", "Venus"), ("b", "Tin")]
    assert context.counters == {"other_language": 1}


def test_relevance_is_the_weighted_power_mean_of_relatedness(shards, frame, context):
    scores = {"Sun": 0.75, "Tin": 0.25}
    given = frame(ENTITIES, [{"article_id": "a", "entity": e, "score": scores[e]} for e in scores])
    settings = RelevanceSettings(targets=("hesperus", "Pluto"))
    (row,) = relevance(given, shards, settings, context).collect()
    mean = (0.75 * milne_witten("Venus", "Sun") ** 1.8) ** (1 / 1.8)
    assert tuple(row) == ("a", "Venus", pytest.approx(mean))
    assert "has no 'Pluto'" in context.notes[0]
    with pytest.raises(NothingToDo, match="has no 'Pluto'"):
        relevance(given, shards, RelevanceSettings(targets=("Pluto",)), context)


def test_a_fault_that_a_task_finds_names_the_file(spark, tmp_path):
    with pytest.raises(InputError, match="part: the dump is cut off"):
        ingest(spark, tmp_path, part=gzip.compress(dump(page("A", "a"))[:-5]))


def test_parts_in_two_languages_are_refused(spark, tmp_path):
    with pytest.raises(InputError, match="b: its language is de"):
        ingest(spark, tmp_path, a=dump(), b=dump(language="de"))
