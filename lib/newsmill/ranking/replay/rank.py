"""Scores the shown lists of a file, as a release would have when each was shown. No Spark."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.plurals import counted
from newsmill.ranking.articles import Articles
from newsmill.ranking.candidates import CandidateSettings
from newsmill.ranking.replay.log import Log
from newsmill.ranking.replay.moments import on_grid
from newsmill.ranking.replay.replay import Replay
from newsmill.ranking.scorer import LEARNED, Scorer, Scoring
from newsmill.ranking.state.events import list_keys
from newsmill.ranking.state.histories import HOUR, micros, to_times
from newsmill.ranking.state.state import State
from newsmill.settings import Settings
from newsmill.warehouse.columns import positions
from newsmill.warehouse.forgotten import microseconds
from newsmill.warehouse.readers import histories
from newsmill.warehouse.readers.identities import Identities
from newsmill.warehouse.records import Release
from newsmill.warehouse.schemas import CLICKS, IMPRESSIONS, REAL, TEXT, Table, columns
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View

RANKED = columns(impression_id=TEXT, article_id=TEXT, score=REAL)
# The release's counts are too late for a file that begins before its `until`. They are then made
# anew, from this long before the file.
LEAD_IN = 28 * 24 * HOUR


@dataclass(frozen=True)
class Ranked:
    rows: pa.Table
    notes: list[str]


def rank(
    warehouse: Warehouse, release: Release, settings: Settings, shown: pa.Table, clicks: pa.Table
) -> Ranked:
    """Take a file's rows of `impressions` and `clicks`, and give rows of `RANKED`."""
    view, until = View(warehouse, release), microseconds(release.until)
    if (first := int(micros(shown["shown_at"]).min())) >= until:
        state = State.load(view, settings, until)
    else:
        state = State(view, settings, first - LEAD_IN)
    clicks = pa.concat_tables([_stored(view, CLICKS, state.now, until), clicks])
    earlier = _without(_stored(view, IMPRESSIONS, state.now, until), shown)
    identities = Identities(view)
    clicks = identities.joined(clicks, CLICKS)
    earlier, shown = (identities.joined(rows, IMPRESSIONS) for rows in (earlier, shown))
    events = state.events(clicks, pa.concat_tables([earlier, shown]))
    rows = histories.find(view, events.users)
    replay = Replay.of(state, Articles(state.ids, view), rows, events, settings[CandidateSettings])
    replay.articles.describe(view, state.ids.named(np.unique(replay.log.histories.article)))

    scoring, log = Scoring.load(view, settings), replay.log
    lists, names = _given_lists(log, shown, list_keys(shown, state.ids))
    parts, unlearned = [], Counter[tuple[str, bool]]()
    for requests, readers, pairs, _ in replay.walk(on_grid(log, lists)):
        assert pairs
        assert requests.impressions is not None
        scorer, impression = Scorer(readers.snapshot, scoring, "impressions"), requests.impressions
        scores = scorer.published_shown(scorer.weigh(readers, pairs), pairs).astype(np.float64)
        articles = state.ids.named(readers.snapshot.numbers[pairs[1]])
        ids = names.take(lists.searchsorted(impression)[pairs[0]])
        parts.append(pa.table([ids, articles, scores], schema=RANKED))
        if scorer.ranker != LEARNED:
            unlearned[scorer.ranker, scorer.is_silent and bool(scorer.trees)] += len(readers)
    return Ranked(pa.concat_tables(parts), _notes(view, shown, scoring, unlearned))


def _stored(view: View, log: Table, start: int, until: int) -> pa.Table:
    if start >= until:
        return log.schema.empty_table()
    time, span = pc.field(str(log.time_column)), to_times(np.array([start, until]))
    is_within = (time >= span[0]) & (time < span[1])
    return view.read(log.name, log.schema.names, is_within).cast(log.schema)


def _without(stored: pa.Table, given: pa.Table) -> pa.Table:
    """Leave out the stored lists that the file has too."""
    keys = ["impression_id", "user_id", "shown_at"]
    return stored.join(given.select(keys), keys, join_type="left anti")


def _given_lists(log: Log, shown: pa.Table, keys: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    """Give the log's numbers of the file's lists, in ascending order, and their ids."""
    readers = positions(shown["user_id"], log.users)
    given = pa.table({"reader": readers, "at": micros(shown["shown_at"]), "list_key": keys})
    every = log.impressions
    lists = [every.reader.astype(readers.dtype), every.at, every.list_key, np.arange(len(every.at))]
    numbered = pa.table(lists, [*given.column_names, "list"])
    found = given.append_column("id", shown["impression_id"]).join(numbered, given.column_names)
    numbers, rows = np.unique(found["list"].to_numpy(), return_index=True)
    return numbers, found["id"].take(rows).combine_chunks()


def _notes(
    view: View, shown: pa.Table, scoring: Scoring, unlearned: Counter[tuple[str, bool]]
) -> list[str]:
    notes = []
    for (ranker, is_silent), count in unlearned.items():
        cause = "the release has no blend learned from impressions"
        if "impressions" in scoring.blend:
            cause = (
                "they come long after the last click" if is_silent else "the blend did no better"
            )
        impressions = counted(count, "impression was", "impressions were")
        notes.append(f"{impressions} ranked by {ranker}: {cause}.")
    if "articles" in view:
        ids = pc.unique(shown["article_id"])
        is_new = positions(ids, view.read("articles", ["article_id"])["article_id"]) < 0
        if is_new.any():
            notes.append(
                f"{is_new.sum():,} of the {counted(len(ids), 'shown article')}, such as "
                f"{ids[is_new.argmax()].as_py()!r}, are not in the release, so only the log "
                "speaks for them. newsmill refresh --articles takes new ones in."
            )
    return notes
