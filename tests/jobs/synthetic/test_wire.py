import re
from collections import Counter
from datetime import date
from itertools import combinations
from random import Random
from statistics import mean, median

import pyarrow as pa
import pytest

from newsmill.inputs.files.sources import Piece
from newsmill.inputs.reading import read
from newsmill.inputs.settings import InputSettings
from newsmill.jobs.synthetic import sentence_templates
from newsmill.jobs.synthetic.versions import Wire
from newsmill.jobs.synthetic.wire import WireSettings, generate, write_articles
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.schemas import ARTICLES

WIRE = Wire(seed=1, articles=1500, days=7, start=date(2025, 3, 3))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("wire")
    return root, write_articles(Folder(str(root)), WIRE, range(WIRE.articles))


@pytest.fixture(scope="module")
def versions(written):
    """Every file, as the parser reads it."""
    rows = []
    for path in sorted(written[0].glob("*/*.xml")):
        for table, part in read(Piece(str(path), path.stat().st_size), "articles", InputSettings()):
            assert table.name != "rejects"
            rows += part.to_pylist() if isinstance(part, pa.Table) else part
    return rows


@pytest.fixture(scope="module")
def latest(versions):
    ordered = sorted(versions, key=lambda row: row["version"])
    return {int(row["article_id"].rpartition("-")[2]): row for row in ordered}


def words(row):
    return re.findall(r"\w+", f"{row['headline']} {row['body']}".lower())


def shingles(row):
    text = words(row)
    return {tuple(text[start : start + 5]) for start in range(len(text) - 4)}


def jaccard(one, other):
    return len(one & other) / len(one | other)


def contents(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.glob("*/*")}


def test_the_executors_write_the_same_bytes_as_one_process_in_reverse(spark, tmp_path):
    settings = WireSettings(articles=60, days=3)
    counters = generate(spark, Folder(str(tmp_path / "spark")), settings, seed=5)
    write_articles(Folder(str(tmp_path / "plain")), Wire(5, 60, 3, settings.start), range(60)[::-1])

    files = contents(tmp_path / "spark")
    assert files == contents(tmp_path / "plain")
    assert {name.partition("/")[0] for name in files} == {f"2025-03-0{day}" for day in (3, 4, 5)}
    assert (counters["articles"], counters["files"]) == (60, len(files))


def test_another_seed_gives_other_stories():
    other = Wire(2, WIRE.articles, WIRE.days, WIRE.start)

    assert other.versions(0)[0].report != WIRE.versions(0)[0].report


def test_the_parser_fills_every_column_of_a_wire_and_finds_no_private_note(written, versions):
    empty = [name for name in ARTICLES.schema.names if not any(r.get(name) for r in versions)]
    assert empty == ["expires_at", "attributes"]
    assert b"duty-desk@example.org" in next(written[0].glob("*/*.xml")).read_bytes()
    assert "duty-desk" not in str(versions)


def test_the_counters_agree_with_the_files(written, versions, latest):
    counters = written[1]
    statuses = Counter(row["status"] for row in latest.values())

    assert (counters["articles"], counters["files"]) == (len(latest), len(versions))
    assert counters["canceled"] == statuses["canceled"] > 0
    assert counters["withheld"] == statuses["withheld"] > 0
    assert counters["embargoed"] == sum(bool(r["embargoed_until"]) for r in latest.values()) > 0


def test_a_correction_is_later_and_changes_the_text(versions):
    by_version = {(row["article_id"], row["version"]): row for row in versions}
    corrections = [row for row in versions if row["version"] > 1 and row["status"] == "usable"]
    pairs = [(by_version[row["article_id"], row["version"] - 1], row) for row in corrections]

    assert len(pairs) > 100
    assert all(old["updated_at"] < new["updated_at"] for old, new in pairs)
    assert all(old["body"] != new["body"] for old, new in pairs)


@pytest.mark.parametrize(
    ("field", "share", "entries"),
    [
        ("keywords", 0.684, 2.01),
        ("slugline", 1, 4.18),
        ("media_topics", 0.753, 1.31),
        ("places", 0.395, 4.05),
        ("contributors", 0.997, 1.69),
        ("services", 1, 3.64),
        ("locations", 0.655, 1.16),
        ("notes", 1, 4.79),
    ],
)
def test_labels_are_as_frequent_as_in_langes_table(latest, field, share, entries):
    lengths = [len(row[field]) for row in latest.values() if row[field]]

    assert len(lengths) / len(latest) == pytest.approx(share, abs=0.04)
    assert mean(lengths) == pytest.approx(entries, rel=0.07)


def test_texts_are_as_long_as_in_langes_table(latest):
    bodies = [len(row["body"].split()) for row in latest.values() if row.get("body")]
    headlines = [row["headline"] for row in latest.values() if row["status"] != "canceled"]

    assert mean(bodies) == pytest.approx(294.6, rel=0.07)
    assert median(bodies) < 0.9 * mean(bodies)
    assert mean(len(headline.split()) for headline in headlines) == pytest.approx(8.77, rel=0.07)
    assert len(set(headlines)) > 0.98 * len(headlines)


def test_reruns_are_near_duplicates_and_other_stories_on_their_topic_are_not(latest):
    sets = {number: shingles(row) for number, row in latest.items() if row["status"] == "usable"}
    reruns = {n: WIRE.original(n) for n in sets if WIRE.original(n) != n}
    fresh = [n for n in sets if n not in reruns]
    alike = [
        (a, b)
        for a, b in combinations(fresh, 2)
        if latest[a]["slugline"][0] == latest[b]["slugline"][0]
    ]

    assert len(reruns) > 30
    assert all(latest[b]["published_at"] <= latest[a]["published_at"] for a, b in reruns.items())
    assert min(jaccard(sets[a], sets[b]) for a, b in reruns.items() if b in sets) > 0.8
    assert max(jaccard(sets[a], sets[b]) for a, b in alike) < 0.4


def test_a_storys_words_give_away_its_topic(latest):
    rows = [row for n, row in latest.items() if row.get("body") and WIRE.original(n) == n]
    bags = [(row["slugline"][0], set(words(row))) for row in rows]
    hits = [
        topic == max(bags[50:], key=lambda other: jaccard(bag, other[1]))[0]
        for topic, bag in bags[:50]
    ]

    assert mean(hits) > 0.8


@pytest.mark.parametrize("kind", ["town", "brand", "country"])
def test_each_number_has_its_own_name(kind):
    count = sentence_templates.name_count(kind)

    assert len({sentence_templates.invented(kind, number) for number in range(count)}) == count


def test_every_template_makes_a_whole_sentence_on_every_theme():
    facts = {"town": "Teaselby", "other_town": "Rudderby", "brand": "Corvela", "day": "Monday"}
    fault = re.compile(r"[\[\]{}|]|  |\b[Aa] [aeio]|\b[Aa]n [^aeiouAEIOU]|\b(\w+) \1\b")
    for topic in sentence_templates.topics():
        templates = [*(t for event in topic.events for t in event), *topic.details]
        for seed, theme in enumerate(topic.themes):
            writer = sentence_templates.Writer(
                Random(seed), topic.slots, {**facts, "theme": theme.name}
            )
            sentences = map(writer.sentence, [*templates, *topic.background])

            assert [sentence for sentence in sentences if fault.search(sentence)] == []
