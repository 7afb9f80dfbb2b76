"""Stories against those that Wikipedia's editors gave its current events, beside TF-IDF.

python -m benchmarks.analysis.stories DATA [--vectors autoencoder|MODEL] [--start 2026-01]
"""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import harmonic_mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import functions as F
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.analysis.entities import write_dump
from benchmarks.workshop import Site, site
from newsmill.jobs.enrichment.stories import stories, story_centres
from newsmill.models.analysis.stories import StorySettings
from newsmill.models.text.words import VocabularySettings
from newsmill.pipeline.frames import collect
from newsmill.pipeline.job import Context
from newsmill.releases.run_session import Inputs
from newsmill.warehouse.folder import Folder

NIGHTS = 4
MEASURES = [f"{kind} {name}" for kind in ("Pairwise", "B-cubed") for name in ("P", "R", "F1")]


@dataclass(frozen=True)
class Method:
    """What the jobs are given."""

    has_words: bool = True
    has_entities: bool = True
    settings: dict[str, Any] = field(default_factory=dict)


METHODS = {
    "Words and entities": Method(),
    "Words alone": Method(has_entities=False),
    "Entities alone": Method(has_words=False, settings={"entity_closeness": 0.5}),
}
BY_VECTORS = Method(has_entities=False, settings={"by": "vectors"})


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--vectors", help="also try these: autoencoder, or a sentence encoder")
    parser.add_argument("--start", default="2026-01", help="the first of three months")
    args = parser.parse_args()
    events = pd.read_json(args.data / "wikipedia/events.jsonl.gz", lines=True, dtype=False)
    start = pd.Timestamp(args.start, tz="UTC")
    end = start + pd.DateOffset(months=3)
    known, news = events[events["published_at"] < start], between(events, start, end)
    changes = {} if args.vectors in (None, "autoencoder") else {"sentences.model": args.vectors}

    with TemporaryDirectory() as scratch, site(Path(scratch, "w"), changes) as opened:
        given: Inputs = [
            ("articles", write_news(news, Path(scratch, "news.jsonl"))),
            ("wikipedia", str(write_dump(known, Path(scratch, "wikipedia.xml")))),
        ]
        opened.build("entities", given)
        if args.vectors:
            opened.build("article_vectors")
        methods = METHODS | ({f"Vectors of {args.vectors}": BY_VECTORS} if args.vectors else {})
        report(opened, methods, news, start, end)


def report(
    opened: Site,
    methods: dict[str, Method],
    news: pd.DataFrame,
    start: pd.Timestamp,
    end: pd.Timestamp,
) -> None:
    """Cluster each fortnight's events, and print the means of the fortnights' scores."""
    fortnights = list(pairwise(pd.date_range(start, end, freq="14D")))

    def show(name: str, cluster: Callable[[pd.DataFrame, pd.Timestamp], pd.Series]) -> None:
        windows = ((between(news, since, until), until) for since, until in fortnights)
        figures = [scores(events, cluster(events, until)) for events, until in windows]
        print(f"| {name} |", *(f"{each:.3f} |" for each in np.mean(figures, axis=0)), flush=True)

    print("| |", *(f"{heading} |" for heading in [*MEASURES, "In a story"]))
    for name, method in methods.items():
        show(name, partial(our_stories, opened, method))
    show("k-means on TF-IDF, with the true k", lambda events, _: rival_stories(events))
    kept = np.mean(list(kept_ids(opened, end)))
    print(f"\nOf the articles in a story on two nights running, {kept:.1%} keep its id.")


def between(events: pd.DataFrame, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    return events[events["published_at"].between(start, end, inclusive="left")]


def write_news(news: pd.DataFrame, path: Path) -> str:
    rows = news[["article_id", "published_at", "body"]].assign(language="en")
    rows.to_json(path, orient="records", lines=True, date_format="iso")
    return str(path)


def night(
    opened: Site, method: Method, until: pd.Timestamp, previous: pa.Table | None = None
) -> pa.Table:
    """Run the two jobs as of a time. Only the window's articles are to be judged by the result."""
    unused = Folder("unused")
    context = Context(lambda: opened.run_session.spark, 1, unused, unused, until.to_pydatetime())
    context.previous = lambda _: previous
    # All events are dated at noon, and the window reaches back from the newest.
    settings = StorySettings(days=13.5, **method.settings)
    articles = opened.frame("articles").where(f"published_at < '{until.isoformat()}'")
    given = {
        "articles": articles if method.has_words else articles.withColumn("body", F.lit("")),
        "entities": opened.frame("entities") if method.has_entities else None,
        "article_vectors": opened.frame("article_vectors") if settings.by == "vectors" else None,
        "vocabulary": VocabularySettings(),
        "context": context,
    }
    model, _ = story_centres(**given, settings=settings)
    return collect(stories(**given, story_centres=model, past_stories=None))


def story_of(found: pa.Table) -> pd.Series:
    return found.to_pandas().set_index("article_id")["story_id"]


def our_stories(
    opened: Site, method: Method, events: pd.DataFrame, until: pd.Timestamp
) -> pd.Series:
    return events["article_id"].map(story_of(night(opened, method, until)))


def rival_stories(events: pd.DataFrame) -> pd.Series:
    words = TfidfVectorizer(stop_words="english", sublinear_tf=True, min_df=2)
    # An event that the editors gave no story is one of its own.
    k = events["story"].fillna(events["article_id"]).nunique()
    labels = KMeans(k, n_init=1, random_state=0).fit_predict(words.fit_transform(events["body"]))
    return pd.Series(labels.astype(str), events.index).where(np.bincount(labels)[labels] > 1)


def scores(events: pd.DataFrame, found: pd.Series) -> list[float]:
    """Judge the events that the editors gave a story. One that is in no cluster stands alone."""
    judged = events.assign(found=found.fillna(events["article_id"])).dropna(subset="story")
    both, ours, theirs = (
        judged.groupby(by)["article_id"].transform("size")
        for by in (["found", "story"], "found", "story")
    )
    pairs = [(both - 1).sum() / (sizes - 1).sum() for sizes in (ours, theirs)]
    b_cubed = [(both / sizes).mean() for sizes in (ours, theirs)]
    return [*pairs, harmonic_mean(pairs), *b_cubed, harmonic_mean(b_cubed), found.notna().mean()]


def kept_ids(opened: Site, end: pd.Timestamp) -> Iterator[bool]:
    previous = None
    for until in pd.date_range(end=end, periods=NIGHTS + 1):
        found = night(opened, Method(), until, previous)
        if previous:
            then, now = story_of(previous).align(story_of(found), join="inner")
            yield from then == now
        previous = found


if __name__ == "__main__":
    main()
