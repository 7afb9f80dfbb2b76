"""Both ways to predict topics, beside TF-IDF with logistic regression.

python -m benchmarks.analysis.topics DATA [events] [gnad] [triplets]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline

from benchmarks.analysis.entities import write_dump
from benchmarks.workshop import Site, site
from newsmill.releases.run_session import Inputs
from newsmill.warehouse.columns import to_matrix
from newsmill.warehouse.view import View

SPLIT = "2026-01"
# Model-labelled: the first two digits of the top-level Media Topics that each section covers.
SECTIONS = {
    "Armed conflicts and attacks": {"16"},
    "Arts and culture": {"01"},
    "Business and economy": {"04"},
    "Disasters and accidents": {"03"},
    "Health and environment": {"06", "07"},
    "International relations": {"11"},
    "Law and crime": {"02"},
    "Politics and elections": {"11"},
    "Science and technology": {"13"},
    "Sports": {"15"},
    "Etat": {"01"},
    "Inland": {"11"},
    "International": {"11", "16"},
    "Kultur": {"01"},
    "Panorama": {"02", "03", "08", "14"},
    "Sport": {"15"},
    "Web": {"13"},
    "Wirtschaft": {"04"},
    "Wissenschaft": {"13"},
}
# Model-labelled: what editors might write in a few minutes, by the same two digits.
OVERRIDES = {
    "01": ["Film", "Music", "Museum", "Academy Awards", "Television"],
    "02": ["Murder", "Arrest", "Life imprisonment", "Mass shooting", "Mass stabbing"],
    "03": ["Traffic collision", "Bus", "Explosion", "Capsizing", "Flash flood"],
    "04": ["Company", "Mergers and acquisitions", "Stock market", "Bank", "United States dollar"],
    "07": ["World Health Organization", "Vaccine", "Measles", "Cholera", "Outbreak"],
    "11": ["Election", "Prime minister", "Political party", "Parliament", "European Union"],
    "13": ["NASA", "Satellite", "Artificial intelligence", "SpaceX", "Species"],
    "15": ["Association football", "Olympic Games", "FIFA", "Formula One", "Overtime (sports)"],
    "16": ["Airstrike", "Drone warfare", "Ceasefire", "Missile", "Improvised explosive device"],
}


def read_events(data: Path) -> pd.DataFrame:
    events = _read(data / "wikipedia/events.jsonl.gz")
    return events.assign(language="en", held_out=events["published_at"] >= SPLIT)


def read_gnad(data: Path) -> pd.DataFrame:
    articles = _read(data / "gnad/articles.jsonl.gz")
    return articles.assign(section=articles["categories"].str[0], held_out=articles.index % 3 == 0)


def _read(path: Path) -> pd.DataFrame:
    return pd.read_json(path, lines=True, dtype=False, convert_dates=False)


def resources(data: Path, folder: Path) -> Inputs:
    """Give the topic tree, and the earlier events as a dump."""
    dump = write_dump(read_events(data).query("not held_out"), folder / "wikipedia.xml")
    return [("wikipedia", str(dump)), ("topic-tree", str(data / "iptc/mediatopics-2019.json"))]


def overrides(folder: Path) -> Inputs:
    rows = [(f"medtop:{code}000000", title) for code, own in OVERRIDES.items() for title in own]
    pd.DataFrame(rows, columns=["topic", "entity"]).to_csv(folder / "overrides.csv", index=False)
    return [("topic-overrides", str(folder / "overrides.csv"))]


def staged(articles: pd.DataFrame, folder: Path) -> Inputs:
    """Write the articles. No job sees the section of one that is held out."""
    labels = [[] if row.held_out else [row.section] for row in articles.itertuples()]
    shown = articles.filter(["article_id", "published_at", "language", "body"])
    shown.assign(categories=labels).to_json(folder / "news.jsonl", orient="records", lines=True)
    return [("articles", str(folder / "news.jsonl"))]


def predicted(own: Site, table: str, articles: pd.DataFrame) -> pd.Series:
    is_built = table in View(own.run_session.warehouse, None)
    rows = own.table(table).to_pylist() if is_built else []
    topics = {row["article_id"]: row["topic"] for row in rows}
    return pd.Series([topics.get(name, "") for name in articles["article_id"]], articles.index)


def compare(articles: pd.DataFrame, data: Path, folder: Path) -> None:
    articles = articles[articles["section"].isin(SECTIONS)]
    known, news = articles[~articles["held_out"]], articles[articles["held_out"]]
    with site(folder / "warehouse") as own:
        own.build("topics", [*staged(articles, folder), *resources(data, folder)])
        classified, voted = (predicted(own, table, news) for table in ("topics", "voted_topics"))
        print(own.outcomes["topic_entities"].counters["summary"])
        own.build("voted_topics", overrides(folder))
        overridden = predicted(own, "voted_topics", news)
    rival = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(max_iter=300))
    search = GridSearchCV(rival, {"logisticregression__C": [10, 100, 1000]}, cv=3)
    search.fit(known["body"], known["section"])
    results = {
        "the commonest section": pd.Series(known["section"].mode()[0], news.index),
        "TF-IDF with logistic regression": pd.Series(search.predict(news["body"]), news.index),
        "classifier (the default)": classified,
        "vote": voted,
        "vote, with overrides": overridden,
    }
    print(f"{len(known):,} labelled, {len(news):,} held out\n")
    print("| Method | Answered | Right section | Right IPTC topic |\n|---|---|---|---|")
    for method, answers in results.items():
        topics = [SECTIONS.get(answer, {answer[7:9]}) for answer in answers]
        shares = [bool(a & SECTIONS[b]) for a, b in zip(topics, news["section"], strict=True)]
        section = "" if method.startswith("vote") else f"{(answers == news['section']).mean():.1%}"
        print(f"| {method} | {(answers != '').mean():.1%} | {section} | {np.mean(shares):.1%} |")


def without_labels(data: Path, folder: Path) -> None:
    """Train on the later events alone, unlabelled, without and then with voted topics."""
    news = read_events(data).query("held_out").sort_values("article_id")
    sections = news["section"].to_numpy()
    print("| Triplets | Of the ten nearest events, in the same section |\n|---|---|")
    with site(folder / "warehouse") as own:
        for name, given in [("none", staged(news, folder)), ("voted", resources(data, folder))]:
            own.build("article_vectors", given)
            vectors = to_matrix(own.table("article_vectors").sort_by("article_id")["vector"])
            index = NearestNeighbors(n_neighbors=10, metric="cosine").fit(vectors)
            nearest = index.kneighbors(return_distance=False)
            print(f"| {name} | {(sections[nearest] == sections[:, None]).mean():.1%} |")
        print(f"\n{own.outcomes['triplets'].counters['anchors']:,} of {len(news):,} are anchors")


def main(data: Path, parts: list[str]) -> None:
    for part in parts or ["events", "gnad", "triplets"]:
        print(f"\n## {part}\n")
        with TemporaryDirectory() as folder:
            if part == "triplets":
                without_labels(data, Path(folder))
            else:
                compare({"events": read_events, "gnad": read_gnad}[part](data), data, Path(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
