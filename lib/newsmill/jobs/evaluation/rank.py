"""Scores the shown lists of a file, as a release would have when each was shown. No Spark."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.jobs.collaborative.clusters import ClusterCountSettings
from newsmill.jobs.collaborative.covisits import CovisitSettings
from newsmill.jobs.collaborative.pace import LONGEST_HOURS
from newsmill.jobs.evaluation.log import (
    REPLAY_IMPRESSIONS,
    REPLAY_READS,
    REPLAY_STORIES,
    Log,
    micros,
    to_times,
)
from newsmill.jobs.evaluation.moments import on_grid
from newsmill.jobs.evaluation.replay import Replay
from newsmill.jobs.evaluation.sample import LEAD_IN, OLDER_READS
from newsmill.jobs.lists.candidates import CandidateSettings
from newsmill.jobs.lists.snapshot_job import TOPIC_FIELDS
from newsmill.jobs.readers.histories import HistorySettings
from newsmill.ranking.blend import from_arrays
from newsmill.ranking.entities import best_entities
from newsmill.ranking.row_scorer import RowScorer
from newsmill.ranking.rules import RuleSettings
from newsmill.ranking.scorer import Scoring
from newsmill.ranking.weights import WeightSettings
from newsmill.settings import Settings
from newsmill.warehouse.columns import flatten, owners, positions, to_lists, with_nulls
from newsmill.warehouse.records import Release
from newsmill.warehouse.schemas import REAL, TEXT, Arrays, columns
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View

RANKED = columns(impression_id=TEXT, article_id=TEXT, score=REAL)
DATES = ("published_at", "embargoed_until")
LIST = ["impression_id", "user_id", "shown_at"]


@dataclass(frozen=True)
class Ranked:
    rows: pa.Table
    notes: list[str]


def rank(
    warehouse: Warehouse, release: Release, settings: Settings, shown: pa.Table, clicks: pa.Table
) -> Ranked:
    """Take a file's rows of `impressions` and `clicks`, and give rows of `RANKED`."""
    view = View(warehouse, release)

    def model(name: str) -> Arrays | None:
        stored = name in view and warehouse.version(name, release.tables[name])
        return warehouse.read_model(stored) if stored else None

    shown = shown.group_by([*LIST, "article_id"], use_threads=False).aggregate([("clicked", "any")])
    shown = shown.rename_columns([*LIST, "article_id", "clicked"])
    reads, earlier = _stored_events(view, release, shown)
    reads = pa.concat_tables([reads, _as_reads(clicks, "clicked_at", clicks["position"])])
    # The file's own rows come last, where `is_given` finds them.
    impressions = pa.concat_tables([_as_impressions(earlier), _as_impressions(shown)])
    named = pa.chunked_array([*reads["article_id"].chunks, *impressions["article_id"].chunks])
    clusters = view.read("reader_clusters") if "reader_clusters" in view else None
    log = Log(reads, impressions, _stories(view, pc.unique(named)), clusters)
    is_given = log.impressions.rows >= len(earlier)

    replay = Replay(
        log,
        int(micros(shown["shown_at"]).min()),
        view.read("pace")["half_life_hours"][0].as_py() if "pace" in view else LONGEST_HOURS,
        model("user_model"),
        settings[HistorySettings],
        settings[CovisitSettings],
        settings[ClusterCountSettings],
        settings[CandidateSettings],
        RuleSettings(),
    )
    scoring = Scoring(settings[WeightSettings], blend=from_arrays(model("blend")))
    parts, unlearned = [], 0
    for moment, snapshot, rows in replay.walk(on_grid(log, np.flatnonzero(is_given))):
        scorer = RowScorer(snapshot, scoring)
        events, offsets = moment.shown(log)
        ids = log.impressions.ids.take(moment.impressions).take(owners(offsets))
        scores = scorer.blended_shown(scorer.first_pass(rows, shown=True)).astype(np.float64)
        parts.append(pa.table([ids, log.ids(log.shown.article[events]), scores], schema=RANKED))
        unlearned += 0 if scorer.trees("impressions") else len(rows)
    return Ranked(pa.concat_tables(parts), _notes(view, shown, scoring, unlearned))


def _stored_events(view: View, release: Release, shown: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Give the release's reads and impressions that bear on the file, without the file's own."""
    since = min(pc.min(shown["shown_at"]).as_py(), release.until) - LEAD_IN
    reads = REPLAY_READS.schema.empty_table()
    if "reads" in view:
        recent = view.read("reads", where=pc.field("read_at") >= since)
        # Histories place readers in PLSI's classes, so all whose clicks count need theirs.
        users = pa.chunked_array([*shown["user_id"].chunks, *recent["user_id"].chunks]).unique()
        is_theirs = pc.field("user_id").isin(users)
        is_older = (pc.field("read_at") < since) & (pc.field("recency") <= OLDER_READS)
        dated = pa.concat_tables([recent, view.read("reads", where=is_theirs & is_older)])
        undated = view.read("clicks", where=is_theirs & pc.field("clicked_at").is_null())
        reads = pa.concat_tables(
            [
                _as_reads(dated, "read_at", pc.negate(dated["recency"])),
                _as_reads(undated, "clicked_at", undated["position"]),
            ]
        )
    is_recent = (pc.field("shown_at") >= since) & (pc.field("shown_at") < release.until)
    earlier = view.read("impressions", where=is_recent)
    return reads, earlier.join(shown.select(LIST), LIST, join_type="left anti")


def _as_reads(rows: pa.Table, time: str, order: pa.ChunkedArray) -> pa.Table:
    given = [
        rows["user_id"],
        rows["article_id"],
        rows[time],
        order.fill_null(0),
        np.ones(len(rows)),
    ]
    return pa.table(given, REPLAY_READS.schema.names).cast(REPLAY_READS.schema)


def _as_impressions(rows: pa.Table) -> pa.Table:
    weighted = rows.append_column("weight", [np.ones(len(rows))])
    return weighted.select(REPLAY_IMPRESSIONS.schema.names).cast(REPLAY_IMPRESSIONS.schema)


def _stories(view: View, named: pa.Array) -> pa.Table:
    """Give rows of `replay_stories` for the named articles and for the catalogue."""

    def facts(table: str, column: str, ids: pa.Array) -> pa.ChunkedArray:
        rows = view.read(table, ["article_id", column], pc.field("article_id").isin(named))
        return rows[column].take(pc.index_in(ids, value_set=rows["article_id"]))

    ids, found = named, {"listable": np.ones(len(named), bool)}
    if "articles" in view:
        fields = ["status", *DATES, "categories", *TOPIC_FIELDS]
        usable = view.read("articles", ["article_id", *fields], pc.field("status") == "usable")
        ids = pc.unique(pa.chunked_array([named, *usable["article_id"].chunks]))
        rows = usable.take(pc.index_in(ids, value_set=usable["article_id"]))
        found = {
            "listable": rows["status"].is_valid(),
            "available_at": to_times(np.maximum(*(micros(rows[time]) for time in DATES))),
            "categories": rows["categories"],
            "topics": _joined([rows[field] for field in TOPIC_FIELDS]),
        }
        if "entities" in view:
            is_usable = pc.field("article_id").isin(usable["article_id"].combine_chunks())
            best = best_entities(view.read("entities", where=is_usable))
            row = pc.index_in(ids, value_set=best["article_id"])
            found["entities"] = best["entities"].take(row)
    for name, table, column in [
        ("group_id", "duplicates", "canonical_id"),
        ("vector", "article_vectors", "vector"),
        ("classes", "story_classes", "classes"),
    ]:
        if table in view:
            found[name] = facts(table, column, ids)
    return with_nulls({"article_id": ids, **found}, REPLAY_STORIES.schema)


def _joined(lists: list[pa.ChunkedArray]) -> pa.Array:
    entries, offsets = zip(*map(flatten, lists), strict=True)
    order = np.argsort(np.concatenate([owners(own) for own in offsets]), kind="stable")
    return to_lists(pa.concat_arrays(entries).take(order), np.sum(offsets, axis=0))


def _notes(view: View, shown: pa.Table, scoring: Scoring, unlearned: int) -> list[str]:
    notes = []
    if unlearned:
        cause = "the release has no blend learned from impressions"
        if "impressions" in scoring.blend:
            cause = "they come long after the last click"
        notes.append(f"{unlearned:,} impressions were ranked by the fixed weights: {cause}.")
    if "articles" in view:
        ids = pc.unique(shown["article_id"])
        is_new = positions(ids, view.read("articles", ["article_id"])["article_id"]) < 0
        if is_new.any():
            notes.append(
                f"{is_new.sum():,} of the {len(ids):,} shown articles, such as "
                f"{ids[is_new.argmax()].as_py()!r}, are not in the release, so only the log "
                "speaks for them. newsmill refresh --articles takes new ones in."
            )
    return notes
