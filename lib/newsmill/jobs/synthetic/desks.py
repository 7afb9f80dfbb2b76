"""Synthetic readers: client desks that each follow a few labels (Lange 2020, section 3.3)."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_validator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from newsmill.errors import InputError
from newsmill.pipeline.frames import collect, map_batches
from newsmill.pipeline.job import Context, job
from newsmill.pipeline.visibility import is_public
from newsmill.plurals import counted
from newsmill.settings import Section
from newsmill.warehouse.columns import flatten, owners, positions
from newsmill.warehouse.schemas import CLICKS, LABEL_FIELDS, LONG, QUOTED, columns

# If the corpus lacks a field of `desks.shares`, these are the preferred substitutes.
TOPICAL_FIELDS = ("categories", "subjects", "media_topics", "keywords", "countries")
STAND_IN_SHARE = 0.1
UNREAD_TIME = timedelta(days=1)
# The share of articles left unread, to be recommended, where the last day can't be held back.
UNREAD_SHARE = 0.2
# Desks times articles in one task. It caps the clicks that a task holds at once.
PAIRS_PER_TASK = 5_000_000


class DeskSettings(Section):
    """Synthetic readers, for a corpus without clicks."""

    section: ClassVar[str] = "desks"

    count: int = Field(0, ge=0, le=10_000_000)
    """How many desks to invent. `--synthetic-users` sets this."""
    shares: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        default={"keywords": 0.01, "subjects": 0.1, "media_topics": 0.1}
    )
    """For each label field, the share of its values that a desk follows. 0 leaves a field out."""
    noise: float = Field(0, ge=0, le=1)
    """The chance that a desk skips an article with its labels and reads a random one instead."""
    delay_hours: float = Field(0, ge=0, le=24)
    """A desk reads an article up to this long after its release. At 0 nothing is evaluated."""

    @field_validator("shares")
    @classmethod
    def _check_fields(cls, shares: dict[str, float]) -> dict[str, float]:
        if unknown := sorted(shares.keys() - LABEL_FIELDS):
            raise ValueError(f"{unknown[0]} is no label field. Use {', '.join(LABEL_FIELDS)}")
        if not any(shares.values()):
            raise ValueError("give at least one field a share above 0")
        return shares


@dataclass(frozen=True)
class DeskSimulator:
    """Simulates what desks read. Holds the readable articles in reading order, and is broadcast."""

    ids: pa.Array
    times: pa.Array
    fields: list[tuple[sparse.csr_matrix, float]]
    """For each field, a labels-by-articles matrix and the share of labels that a desk follows."""
    noise: float
    delay_hours: float
    seed: int

    def history(self, desk: int) -> np.ndarray:
        """Return the ascending indices of the articles that a desk reads: at least one."""
        random = np.random.default_rng([self.seed, desk])
        read = np.zeros(len(self.ids), bool)
        for labels, share in self.fields:
            count = labels.shape[0]
            followed = random.choice(count, max(1, round(share * count)), replace=False)
            read[labels[followed].indices] = True
        matches = np.flatnonzero(read)
        passed_over = matches[random.random(len(matches)) < self.noise]
        read[passed_over] = False
        read[random.choice(np.flatnonzero(~read), len(passed_over), replace=False)] = True
        return np.flatnonzero(read)

    def delays(self, desk: int) -> np.ndarray:
        """Return the desk's delay for each article. Newer articles don't change older ones'."""
        shares = np.random.default_rng([self.seed, desk, 1]).random(len(self.ids))
        return (shares * self.delay_hours * 3600).astype("timedelta64[s]")

    def clicks(self, desks: list[int]) -> dict[str, Any]:
        histories = [self.history(desk) for desk in desks]
        offsets = np.cumsum([0, *map(len, histories)])
        places, readers = np.concatenate(histories), owners(offsets)
        delays = [self.delays(desk)[read] for desk, read in zip(desks, histories, strict=True)]
        # Undated articles come first, so their positions start at 0.
        is_dated = places >= self.times.null_count
        return {
            "user_id": pa.array([f"synthetic-desk-{desk:04}" for desk in desks]).take(readers),
            "article_id": self.ids.take(places),
            "clicked_at": pc.add(self.times.take(places), pa.array(np.concatenate(delays))),
            "position": pa.array(np.arange(len(places)) - offsets[readers], mask=is_dated),
            **dict.fromkeys(("dwell_seconds", "weight", *QUOTED.names), pa.nulls(len(places))),
        }


@job(CLICKS, clock="until", when=lambda settings: settings[DeskSettings].count > 0)
def desks(articles: DataFrame, settings: DeskSettings, context: Context) -> DataFrame:
    """Simulate desks that read every article with their labels, except those of the last day."""
    released = _released(articles, context.cutoff)
    shares = _shares(released, settings)
    labelled = F.array_max(F.array(*(F.size(field) for field in shares))) > 0
    corpus = collect(released.select("article_id", "time", *shares, labelled.alias("labelled")))
    readable = _readable(corpus, context.cutoff, context.seed)
    fields = [(_by_label(readable[field]), share) for field, share in shares.items()]
    simulator = context.broadcast(
        DeskSimulator(
            ids=readable["article_id"].combine_chunks(),
            times=readable["time"].combine_chunks(),
            fields=[(labels, share) for labels, share in fields if labels.shape[0]],
            noise=settings.noise,
            delay_hours=settings.delay_hours,
            seed=context.seed,
        )
    )

    def lengths(batch: pa.RecordBatch) -> dict[str, list[int]]:
        return {"length": [len(simulator.value.history(desk)) for desk in batch["id"].to_pylist()]}

    tasks = min(settings.count, math.ceil(settings.count * len(readable) / PAIRS_PER_TASK))
    numbers = context.spark.range(1, settings.count + 1, numPartitions=tasks)
    context.counters |= {
        "fields": ", ".join(shares),
        "unread_articles": len(corpus) - len(readable),
    }
    _report(map_batches(numbers, lengths, columns(length=LONG)), settings.count, context)
    return map_batches(
        numbers, lambda b: simulator.value.clicks(b["id"].to_pylist()), CLICKS.schema
    )


def _released(articles: DataFrame, cutoff: datetime) -> DataFrame:
    """Return the public articles, each with the `time` when it became public."""
    time = F.greatest("published_at", "embargoed_until")
    is_out = time.isNull() | (time < F.lit(cutoff))
    usable = articles.where(is_public(cutoff) & is_out)
    labels = [F.array_compact(field).alias(field) for field in LABEL_FIELDS]
    return usable.select("article_id", time.alias("time"), *labels)


def _shares(released: DataFrame, settings: DeskSettings) -> dict[str, float]:
    """Return the share to follow for each label field, substituting for fields that are empty."""
    found = released.agg(*(F.max(F.size(field) > 0).alias(field) for field in LABEL_FIELDS))
    is_filled = found.collect()[0]
    filled = [f for f in LABEL_FIELDS if is_filled[f] and settings.shares.get(f) != 0]
    if not filled:
        raise InputError(
            "Synthetic desks follow labels, and no usable article has any labels. Give articles "
            "with categories or keywords, or give --clicks instead of --synthetic-users."
        )
    fields = [field for field in filled if field in settings.shares]
    if len(fields) < sum(share > 0 for share in settings.shares.values()):
        fields = [field for field in filled if field in (*fields, *TOPICAL_FIELDS)] or filled
    return {field: settings.shares.get(field, STAND_IN_SHARE) for field in fields}


def _readable(corpus: pa.Table, cutoff: datetime, seed: int) -> pa.Table:
    """Put the articles in reading order, and hold back the latest ones as unread."""
    corpus = corpus.sort_by([("time", "ascending"), ("article_id", "ascending")])
    dated = corpus.filter(pc.field("time").is_valid())
    undated = corpus.filter(pc.field("time").is_null())
    undated = undated.take(np.random.default_rng(seed).permutation(len(undated)))
    earlier = dated.filter(pc.less(dated["time"], pa.scalar(cutoff - UNREAD_TIME)))
    if not pc.any(earlier["labelled"]).as_py():
        earlier = _without_tail(dated)
    return pa.concat_tables([_without_tail(undated), earlier])


def _without_tail(corpus: pa.Table) -> pa.Table:
    """Drop the last articles, but never the first that has labels."""
    first_labelled = pc.index(corpus["labelled"], True).as_py()
    return corpus.slice(
        0, max(len(corpus) - math.ceil(UNREAD_SHARE * len(corpus)), first_labelled + 1)
    )


def _by_label(lists: pa.ChunkedArray) -> sparse.csr_matrix:
    entries, offsets = flatten(lists)
    labels = pc.unique(entries).sort()
    places = (positions(entries, labels), owners(offsets))
    return sparse.csr_matrix((np.ones(len(entries), bool), places), (len(labels), len(lists)))


def _report(lengths: DataFrame, count: int, context: Context) -> None:
    figures = [measure("length") for measure in (F.min, F.median, F.mean, F.max)]
    least, median, mean, most = lengths.agg(*figures).collect()[0]
    context.counters |= {
        "history_least": least,
        "history_median": median,
        "history_mean": round(mean, 1),
        "history_most": most,
    }
    context.notes.append(
        f"The readers are synthetic ({count:,} in all, with histories of {least:,} to "
        f"{counted(most, 'article')}, median {median:,.0f}, mean {mean:,.0f}), "
        "so scores on them are no evidence of quality."
    )
