"""The lists of the placements that have an audience. Each task takes one file of `readers`."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from newsmill.jobs.lists.lists import READS, SECTIONS
from newsmill.pipeline.job import Context, job
from newsmill.ranking.lists import ListMaker
from newsmill.ranking.state.histories import LIST_COLUMNS, Histories
from newsmill.settings import Settings
from newsmill.warehouse.forgotten import microseconds
from newsmill.warehouse.parts import Part, PartWriter
from newsmill.warehouse.readers import audiences
from newsmill.warehouse.readers.sorted_rows import file_rows
from newsmill.warehouse.records import Files, Version
from newsmill.warehouse.schemas import HISTORIES, IDENTITIES, PLACEMENT_LISTS
from newsmill.warehouse.steering.placements import Placement, PlacementSettings
from newsmill.warehouse.view import View

# Small enough that one reader is quickly looked up.
GROUP_ROWS = 16_384


def _with_audience(settings: Settings) -> dict[str, Placement]:
    return {name: own for name, own in settings[PlacementSettings].by_name.items() if own.audience}


@job(
    PLACEMENT_LISTS,
    clock="until",
    reads=(*READS, HISTORIES.name, IDENTITIES.name),
    sections=(*SECTIONS, PlacementSettings),
    takes_boosts=True,
    when=lambda settings: bool(_with_audience(settings)),
)
def placement_lists(
    readers: Version, candidates: Version, view: View, settings: Settings, context: Context
) -> Files:
    """Make each placement's list for everyone in its audience, whenever they last read."""
    placements = _with_audience(settings)
    # Lapsed readers have read any article, and a narrow filter may reach any.
    maker = ListMaker.load(view, settings, microseconds(context.cutoff), None, context.boosts)
    shared, writer = context.broadcast(maker), PartWriter(view.warehouse, PLACEMENT_LISTS)

    def score(number: int) -> tuple[Part, Counter[tuple[str, bool]]]:
        rows = file_rows(view.warehouse, readers, number)
        parts, counts = [PLACEMENT_LISTS.schema.empty_table()], Counter[tuple[str, bool]]()
        for name, placement in placements.items():
            for users, lists in _lists(shared.value, view, rows, name, placement):
                parts.append(lists)
                counts[name, True] += (served := len(lists["user_id"].unique()))
                counts[name, False] += users - served
        keys = [(column, "ascending") for column in ("user_id", "placement", "rank")]
        ordered = pa.concat_tables(parts).sort_by(keys)
        return writer.write(f"{number:05}", [ordered], GROUP_ROWS), counts

    results = context.map(score, list(range(len(readers.paths))))
    _report(placements, sum((counts for _, counts in results), Counter()), context)
    return writer.files(part for part, _ in results)


def _lists(
    maker: ListMaker, view: View, rows: pa.Table, name: str, placement: Placement
) -> Iterator[tuple[int, pa.Table]]:
    """Give the number of readers, and their lists, for each group that gets the same filter."""
    users = rows["user_id"].combine_chunks()
    users = users.filter(_are_in(placement, rows["attributes"].to_pylist()))
    # An id that has joined an account must be in the audience by the account's attributes too.
    attributes = audiences.attributes_of(view, users)
    is_member = _are_in(placement, attributes)
    histories = audiences.histories_of(view, users).select(LIST_COLUMNS)
    for own, group in audiences.grouped(attributes, placement.references("reader")).items():
        if len(members := np.array(group)[is_member[group]]):
            readers = Histories.from_rows(histories.take(members), maker.state.ids)
            made = maker.within(name, placement, own).lists(
                users.take(members), readers, placement.length
            )
            named = (t.add_column(0, "placement", pa.repeat(name, len(t))) for t in made)
            yield len(members), pa.concat_tables([PLACEMENT_LISTS.schema.empty_table(), *named])


def _are_in(placement: Placement, attributes: list[list[str]]) -> np.ndarray:
    members = np.zeros(len(attributes), bool)
    for own, group in audiences.grouped(attributes, placement.audience_fields()).items():
        members[group] = placement.is_for(own)
    return members


def _report(
    placements: dict[str, Placement], counts: Counter[tuple[str, bool]], context: Context
) -> None:
    for name, placement in placements.items():
        served, unserved = counts[name, True], counts[name, False]
        context.counters[f"readers of {name}"] = served
        if unserved:
            context.notes.append(
                f"{unserved:,} of the {served + unserved:,} in the audience of {name} get no list: "
                "they lack an attribute that its filters need, or have read all that passes them."
            )
        elif not served:
            wanted = ", ".join(placement.audience)
            context.notes.append(
                f"No reader has {wanted}, so {name} has no lists. Check --readers."
            )
