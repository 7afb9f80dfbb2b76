"""The command that scores shown lists."""

from argparse import Namespace

import pyarrow as pa
from rich.console import Console

from newsmill.cli.options import settings_of
from newsmill.cli.words import warehouse_of
from newsmill.errors import InputError
from newsmill.inputs import reading
from newsmill.inputs.datasets import delta_log
from newsmill.inputs.files import sources
from newsmill.inputs.ingest.stats import IngestStats
from newsmill.inputs.settings import InputSettings
from newsmill.inputs.tables.from_plugins import reading_settings
from newsmill.plugins.loading import prepare_signals
from newsmill.plurals import counted
from newsmill.ranking.replay import rank as ranker
from newsmill.releases.formatting import printable
from newsmill.releases.upkeep import stored_settings
from newsmill.warehouse import export
from newsmill.warehouse.schemas import CLICKS, IMPRESSIONS
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import current_release


def rank(arguments: Namespace) -> None:
    warehouse = Warehouse(warehouse_of(arguments))
    release = current_release(warehouse)
    settings = settings_of(arguments, stored_settings.current(warehouse))
    export.writer(arguments.out)
    prepare_signals(settings)
    tables, stats = _read(arguments.impressions, reading_settings(settings))
    if not len(tables[IMPRESSIONS.name]):
        cause = stats.commonest_reject() if stats.reasons else "Give a log of shown lists"
        raise InputError(f"--impressions {arguments.impressions[0]} has no impressions. {cause}.")
    ranked = ranker.rank(
        warehouse, release, settings, tables[IMPRESSIONS.name], tables[CLICKS.name]
    )
    export.write(arguments.out, ranker.RANKED, [ranked.rows])
    say = Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print
    if stats.reasons:
        skipped = f"{stats.reasons.total():,} not ranked, such as {stats.commonest_reject()}."
        say(printable(skipped), style="yellow")
    for note in ranked.notes:
        say(printable(note), style="yellow")
    scores = counted(len(ranked.rows), "score")
    say(f"Wrote {scores} by release {release.number} to {arguments.out}")


def _read(paths: list[str], settings: InputSettings) -> tuple[dict[str, pa.Table], IngestStats]:
    parts = {table.name: [table.schema.empty_table()] for table in (CLICKS, IMPRESSIONS)}
    stats = IngestStats()
    for source in (source for path in paths for source in delta_log.find(path)):
        for piece in sources.split(source):
            for table, rows in reading.read(piece, "impressions", settings, stats.enter):
                stats.count(piece.path, table, rows)
                if table.name in parts:
                    parts[table.name].append(rows)
    return {name: pa.concat_tables(found) for name, found in parts.items()}, stats
