"""Stories against those that Wikipedia's editors gave its current events, beside TF-IDF.

python -m benchmarks.analysis.stories DATA [--by entities|autoencoder|MODEL] [--start 2026-01]
"""

from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

from benchmarks.analysis.entities import write_dump
from benchmarks.workshop import Site, site
from newsmill.jobs.enrichment.stories import stories, story_centres
from newsmill.models.analysis.stories import StorySettings
from newsmill.pipeline.frames import collect
from newsmill.pipeline.job import Context
from newsmill.releases.run_session import Inputs
from newsmill.warehouse.folder import Folder

# The rival's k, as multiples of the true number of stories.
MULTIPLES = (0.1, 0.25, 0.5, 1, 1.25)
SEEDS, NIGHTS = 3, 4


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--by", default="entities", help="or autoencoder, or a sentence encoder")
    parser.add_argument("--start", default="2026-01", help="the first of three months")
    args = parser.parse_args()
    events = pd.read_json(args.data / "wikipedia/events.jsonl.gz", lines=True, dtype=False)
    start = pd.Timestamp(args.start, tz="UTC")
    end = start + pd.DateOffset(months=3)
    known, news = events[events["published_at"] < start], between(events, start, end)
    table = "entities" if args.by == "entities" else "article_vectors"
    changes = {} if args.by in ("entities", "autoencoder") else {"sentences.model": args.by}
    fortnights = list(pairwise(pd.date_range(start, end, freq="14D")))

    with TemporaryDirectory() as scratch, site(Path(scratch, "w"), changes) as opened:
        given: Inputs = [("articles", write_news(news, Path(scratch, "news.jsonl")))]
        if table == "entities":
            given = [*given, ("wikipedia", str(write_dump(known, Path(scratch, "wikipedia.xml"))))]
        opened.build(table, given)
        print(f"| Window | Stories by {args.by} | In a story |", *rival_headings())
        for name, windows in [("three months", [(start, end)]), ("14 days", fortnights)]:
            figures = np.mean([scores(opened, table, news, *window) for window in windows], axis=0)
            print(f"| {name} |", *(f"{figure:.3f} |" for figure in figures), flush=True)
        kept = np.mean(list(kept_ids(opened, table, end)))
        print(f"\nOf the articles in a story on two nights running, {kept:.1%} keep its id.")


def between(events: pd.DataFrame, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    return events[events["published_at"].between(start, end, inclusive="left")]


def write_news(news: pd.DataFrame, path: Path) -> str:
    rows = news[["article_id", "published_at", "body"]].assign(language="en")
    rows.to_json(path, orient="records", lines=True, date_format="iso")
    return str(path)


def night(
    opened: Site, table: str, until: pd.Timestamp, days: int, previous: pa.Table | None = None
) -> pa.Table:
    """Run the two jobs as of a time. Only the window's articles are to be judged by the result."""
    unused = Folder("unused")
    context = Context(lambda: opened.run_session.spark, 1, unused, unused, until.to_pydatetime())
    context.previous = lambda _: previous
    tables = {"entities": None, "article_vectors": None, table: opened.frame(table)}
    articles = opened.frame("articles").where(f"published_at < '{until.isoformat()}'")
    # All events are dated at noon, and the window reaches back from the newest.
    settings = StorySettings(days=days - 0.5)
    model, _ = story_centres(articles, **tables, settings=settings, context=context)
    return collect(stories(articles, model, None, **tables, context=context))


def story_of(found: pa.Table) -> pd.Series:
    return found.to_pandas().set_index("article_id")["story_id"]


def scores(
    opened: Site, table: str, news: pd.DataFrame, start: pd.Timestamp, end: pd.Timestamp
) -> list[float]:
    """Cluster all of a window's events, and judge those that the editors gave a story."""
    news = between(news, start, end)
    found = news["article_id"].map(story_of(night(opened, table, end, (end - start).days)))
    labelled, truth = news["story"].notna(), news["story"].dropna()
    ours = adjusted_rand_score(truth, found.fillna(news["article_id"])[labelled])
    words = TfidfVectorizer(stop_words="english", sublinear_tf=True, min_df=2)
    matrix = words.fit_transform(news["body"])

    def rival(k: int, seed: int) -> float:
        labels = KMeans(k, n_init=1, random_state=seed).fit_predict(matrix)
        return adjusted_rand_score(truth, labels[labelled])

    ks = [round(multiple * truth.nunique()) for multiple in MULTIPLES]
    theirs = [sum(rival(k, seed) for seed in range(SEEDS)) / SEEDS for k in ks]
    return [ours, found.notna().mean(), *theirs]


def rival_headings() -> list[str]:
    return [f"TF-IDF, {multiple} k |" for multiple in MULTIPLES]


def kept_ids(opened: Site, table: str, end: pd.Timestamp) -> Iterator[bool]:
    previous = None
    for until in pd.date_range(end=end, periods=NIGHTS + 1):
        found = night(opened, table, until, 14, previous)
        if previous:
            then, now = story_of(previous).align(story_of(found), join="inner")
            yield from then == now
        previous = found


if __name__ == "__main__":
    main()
