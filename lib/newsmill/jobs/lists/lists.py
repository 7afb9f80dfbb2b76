"""The published lists. Each task scores the readers of one file of `histories`."""

from datetime import timedelta

import pyarrow as pa

from newsmill.pipeline.job import Context, job
from newsmill.ranking import scorer
from newsmill.ranking.articles import DESCRIBING_READS
from newsmill.ranking.blend import BLEND
from newsmill.ranking.candidates import CandidateSettings
from newsmill.ranking.lists import ListMaker
from newsmill.ranking.readers import HistorySettings
from newsmill.ranking.scorer import Scorer
from newsmill.ranking.state import state
from newsmill.ranking.state.histories import LIST_COLUMNS, Histories
from newsmill.settings import Section, Settings
from newsmill.warehouse.forgotten import microseconds
from newsmill.warehouse.parts import Part, PartWriter
from newsmill.warehouse.readers.histories import HistoryFile, active_files
from newsmill.warehouse.records import Files, Version
from newsmill.warehouse.schemas import RANKERS, RECOMMENDATIONS, STORIES, TRENDING
from newsmill.warehouse.view import View

READS = (*state.SCORING_READS, *DESCRIBING_READS, STORIES.name, BLEND.name, RANKERS.name)
SECTIONS: tuple[type[Section], ...] = (*scorer.SECTIONS, *state.SECTIONS, CandidateSettings)


@job(TRENDING, clock="until", reads=READS, sections=SECTIONS, takes_boosts=True)
def trending(candidates: pa.Table, view: View, settings: Settings, context: Context) -> pa.Table:
    """Rank the candidates for readers who have no list of their own."""
    maker = _maker(view, settings, context, candidates)
    snapshot = maker.state.snapshot(maker.articles, maker.candidates, Histories.empty(1))
    if (ranking := Scorer(snapshot, maker.scoring)).is_silent:
        context.notes.append(
            f"The log ends {snapshot.silence:,.1f} hours before --until, so the lists are ranked "
            f"by {ranking.ranker}."
        )
    return maker.trending()


@job(RECOMMENDATIONS, clock="until", reads=READS, sections=SECTIONS, takes_boosts=True)
def recommendations(
    histories: Version, snapshot: pa.Table, view: View, settings: Settings, context: Context
) -> Files:
    """Rank the candidates for every active reader, with a reason for each."""
    shared = context.broadcast(_maker(view, settings, context, snapshot))
    since = context.cutoff - timedelta(days=settings[HistorySettings].active_days)
    writer = PartWriter(view.warehouse, RECOMMENDATIONS)

    def score(numbered: tuple[int, HistoryFile]) -> Part:
        maker, rows = shared.value, numbered[1].active(since, LIST_COLUMNS)
        readers = Histories.from_rows(rows.select(LIST_COLUMNS), maker.state.ids)
        lists = maker.lists(rows["user_id"].combine_chunks(), readers, maker.scoring.lists.length)
        # The readers stay sorted and the row groups small, so that one reader can be looked up.
        return writer.write(f"{numbered[0]:05}", lists)

    return writer.files(context.map(score, list(enumerate(active_files(view)))))


def _maker(view: View, settings: Settings, context: Context, wanted: pa.Table) -> ListMaker:
    ids = wanted["article_id"].combine_chunks()
    return ListMaker.load(view, settings, microseconds(context.cutoff), ids, context.boosts)
