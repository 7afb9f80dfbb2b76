"""Entity linking against the links that Wikipedia's editors set in its current events."""

import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.sax.saxutils import escape

import pandas as pd

from benchmarks.workshop import site
from newsmill.models.analysis.knowledge import KnowledgeBase
from newsmill.models.analysis.linking import EntitySettings, Linker
from newsmill.warehouse.view import View

SPLIT = "2026-01"
LINK = re.compile(r"\[\[([^|\]]+)\|([^\]]+)\]\]")
BASELINE_WORDS = 6
VARIANTS = {
    "defaults": EntitySettings(),
    "`vote_margin = 1`: no vote": EntitySettings(vote_margin=1),
    "`min_score = 0.35`": EntitySettings(min_score=0.35),
}

Pairs = set[tuple[str, str]]


def write_dump(events: pd.DataFrame, path: Path) -> Path:
    """Make a page of each event."""
    page = "<page><title>Event {}</title><ns>0</ns><revision><text>{}</text></revision></page>"
    pages = map(page.format, events["article_id"], map(escape, events["wikitext"]))
    path.write_text(f'<mediawiki xml:lang="en">{"".join(pages)}</mediawiki>', "utf-8")
    return path


def commonest_targets(known: pd.DataFrame, news: pd.DataFrame) -> Iterator[Pairs]:
    """Link the longest known phrases from left to right, at each of five link probabilities."""
    targets: dict[str, Counter[str]] = defaultdict(Counter)
    for target, anchor in LINK.findall("\n".join(known["wikitext"])):
        targets[" ".join(re.findall(r"\w+", anchor.lower()))][target] += 1

    def spots(text: str) -> list[tuple[int, int, str]]:
        words = re.findall(r"\w+", text.lower())
        return [
            (start, end, phrase)
            for start in range(len(words))
            for end in range(min(start + BASELINE_WORDS, len(words)), start, -1)
            if (phrase := " ".join(words[start:end])) in targets
        ]

    uses = Counter(phrase for text in known["body"] for *_, phrase in spots(text))
    for least in (0.1, 0.2, 0.3, 0.4, 0.5):
        pairs = set()
        for event in news.itertuples():
            free = 0
            for start, end, phrase in spots(event.body):
                if start >= free and targets[phrase].total() >= least * uses[phrase]:
                    pairs.add((event.article_id, targets[phrase].most_common(1)[0][0]))
                    free = end
        yield pairs


def quality(found: Pairs, gold: Pairs) -> tuple[float, float, float]:
    """Give F1, precision and recall."""
    right = len(found & gold)
    return 2 * right / (len(found) + len(gold)), right / len(found), right / len(gold)


def compare(data: Path, folder: Path) -> None:
    events = pd.read_json(data / "wikipedia/events.jsonl.gz", lines=True, convert_dates=False)
    known, news = events.query("published_at < @SPLIT"), events.query("published_at >= @SPLIT")
    gold = {
        (e.article_id, title) for e in news.itertuples() for title, _ in LINK.findall(e.wikitext)
    }
    knowledge = build(write_dump(known, folder / "events.xml"), folder / "events")
    rows = {"commonest target": max(quality(p, gold) for p in commonest_targets(known, news))}
    for name, settings in VARIANTS.items():
        link = Linker(knowledge, settings).link
        found = {(e.article_id, each.entity) for e in news.itertuples() for each in link(e.body)}
        rows[name] = quality(found, gold)
    unknown = sum(not knowledge.in_links(title).count for _, title in gold) / len(gold)
    print(f"{len(known):,} pages, {len(news):,} articles, {unknown:.0%} of their links unknown\n")
    print("| Linker | Precision | Recall | F1 | Ratio |\n|---|--:|--:|--:|--:|")
    for name, (f1, precision, recall) in rows.items():
        ratio = f1 / rows["commonest target"][0]
        print(f"| {name} | {precision:.3f} | {recall:.3f} | {f1:.3f} | {ratio:.3f} |")


def time_linking(data: Path, folder: Path) -> None:
    knowledge = build(data / "wikipedia/enwiki-sample.xml.bz2", folder / "sample")
    texts = pd.read_json(data / "reuters/articles.jsonl.gz", lines=True, nrows=1000)[
        "body"
    ].dropna()
    linker, started = Linker(knowledge, EntitySettings()), time.process_time()
    links = sum(len(linker.link(text)) for text in texts)
    rate = len(texts) / (time.process_time() - started)
    print(f"\n{rate:,.0f} Reuters articles a second, with {links / len(texts):.1f} entities each")


def build(dump: Path, folder: Path) -> KnowledgeBase:
    with site(folder) as opened:
        opened.build("knowledge_base", [("wikipedia", str(dump))])
        return KnowledgeBase(View(opened.run_session.warehouse, None).database("knowledge_base"))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        compare(Path(sys.argv[1]), Path(scratch))
        time_linking(Path(sys.argv[1]), Path(scratch))
