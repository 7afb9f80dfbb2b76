"""`newsmill inspect`."""

import os
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice
from typing import Any

from rich.console import Console, JustifyMethod
from rich.table import Column, Table

from newsmill.cli.words import warehouse_of
from newsmill.inputs import inspection
from newsmill.inputs.datasets import delta_log
from newsmill.inputs.fields.rejected import INCOMPLETE
from newsmill.inputs.fields.statuses import REPORTED
from newsmill.inputs.ingest.ledger import Argument
from newsmill.inputs.ingest.stats import EXPECTED, IngestStats
from newsmill.inputs.inspection import Sample
from newsmill.inputs.settings import InputSettings
from newsmill.inputs.tables.from_plugins import reading_settings
from newsmill.plugins.loading import PluginSettings
from newsmill.plurals import counted
from newsmill.releases.formatting import moment, printable
from newsmill.settings import Settings

SHOWN_REASONS = 10
SHOWN_NAMES = 30
FORMATS = {
    "bluesky": "Bluesky posts",
    "delimited": "CSV or other delimited text",
    "documents": "PDF or Word",
    "feeds": "RSS or Atom",
    "headerless": "tab-separated text without a header",
    "json_rows": "JSON",
    "mastodon": "Mastodon posts",
    "mind": "MIND",
    "newsml_1": "NewsML 1",
    "newsml_g2": "NewsML-G2",
    "nitf": "NITF",
    "pages": "web page",
    "parquet": "Parquet",
    "unsupported": "not one that is read",
    "workbooks": "workbook",
    "wxr": "WXR",
    "x": "X posts",
}
# A log's time is stored under another name.
_STORED_AS = {"time": ("clicked_at", "shown_at")}
# Where a field comes from if no column gives it.
_DERIVED = {
    "language": "(detected)",
    "body": "(from body_html)",
    "body_html": "(from body)",
    "status": "(from the flags)",
    "user_id": "(anonymous_id)",
}
_SHOWN_COLUMNS = {
    "articles": ("article_id", "published_at", "status", "headline"),
    "clicks": ("user_id", "article_id", "clicked_at", "dwell_seconds", "weight"),
    "impressions": ("user_id", "article_id", "shown_at", "position", "clicked"),
    "readers": ("user_id", "attributes"),
    "article-vectors": ("article_id", "vector"),
}


def inspect(arguments: Namespace) -> None:
    settings, console = _settings(arguments), Console(markup=False, highlight=False, emoji=False)
    files = delta_log.find(arguments.path)
    first = files if arguments.all else islice(files, inspection.MAX_FILES)
    samples = inspection.inspect(first, arguments.kind, settings, arguments.all)
    stats = IngestStats()
    for sample in samples:
        _print_sample(console, sample, settings)
        stats.add(sample.stats)
    if has_more := next(files, None) is not None:
        console.print(f"Only the first {inspection.MAX_FILES} files were read.", end=" ")
    if has_more or any(sample.is_partial for sample in samples):
        console.print("Add --all to read everything.")
    kind = max(samples, key=lambda sample: sample.count).kind if samples else "articles"
    stats.check(Argument(kind, arguments.path), settings.max_reject_share)


def _settings(arguments: Namespace) -> InputSettings:
    """Return the settings that a run would use, which include those that its warehouse keeps."""
    has_warehouse = arguments.warehouse or os.path.isdir(f"{warehouse_of(arguments)}/releases")
    if not (has_warehouse or arguments.conf or arguments.set):
        return reading_settings(Settings([InputSettings, PluginSettings]))
    # Knowing every section means importing every job, which takes seconds.
    from newsmill.cli.options import opened, settings_of

    settings = opened(arguments, create=False)[1] if has_warehouse else settings_of(arguments)
    return reading_settings(settings)


def _print_sample(console: Console, sample: Sample, settings: InputSettings) -> None:
    more = f" and {counted(len(sample.files) - 1, 'file')} like it" if len(sample.files) > 1 else ""
    console.print(_name(sample.files[0]) + more, style="bold", soft_wrap=True)
    summary = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    for label, text in _summary(sample, settings):
        summary.add_row(label, printable(text))
    width = console.width
    for table in (summary, _fields(sample, width), _rows(sample, width), _rejects(sample)):
        if table.row_count:
            console.print(table, "")


def _summary(sample: Sample, settings: InputSettings) -> Iterator[tuple[str, str]]:
    def distinct(names: Iterator[str]) -> str:
        found = list(dict.fromkeys(filter(None, names)))
        return ", ".join(found[:SHOWN_NAMES]) + ", …" * (len(found) > SHOWN_NAMES)

    readings, used = sample.readings, set(chain(*sample.further_columns.values()))
    facts = {
        "Format": distinct(FORMATS.get(r.format, r.format) for r in readings),
        "Encoding": (encoding := distinct(r.encoding for r in readings))
        and f"{encoding}. If letters look wrong, set inputs.encoding",
        "Preset": distinct(r.preset for r in readings),
        "Rows at": distinct(r.rows for r in readings),
        "Read as": f"--{sample.kind}",
        "Gives": _gives(sample),
        "Time zone": _zone(settings, distinct(name for r in readings for name in r.utc)),
        "Not used" if any(r.columns for r in readings) else "Columns": distinct(
            name for r in readings for name in r.unused if name not in used
        ),
    }
    if not sample.count:
        del facts["Time zone"]
    facts |= {f"As --{kind}": reason for kind, reason in sample.other_kinds.items()}
    return ((label, text) for label, text in facts.items() if text)


def _gives(sample: Sample) -> str:
    if not sample.count:
        return "nothing"
    noun = "shown article" if sample.kind == "impressions" else sample.kind.removesuffix("s")
    noun = noun.replace("-", " ")
    held = [f"{sample.statuses[s]:,} {s}" for s in ("withheld", "canceled") if sample.statuses[s]]
    return (
        counted(sample.count, noun)
        + " from the start of the file" * sample.is_partial
        + (f", of which {' and '.join(held)}" if held else "")
    )


def _zone(settings: InputSettings, utc: str) -> str:
    text = f"{settings.zone.key} for times without an offset"
    text += "" if settings.timezone else ", as inputs.timezone is not set"
    return f"{text}. Always UTC: {utc}" if utc else text


def _fields(sample: Sample, width: int) -> Table:
    """Tabulate each field with its column, how often it is filled, and a value."""
    columns = {field: path for r in sample.readings for field, path in r.columns.items()}
    for field, further in sample.further_columns.items():
        columns[field] = ", ".join(filter(None, [columns.get(field), *further]))
    if found := [name for r in sample.readings for name, has in r.attributes.items() if has]:
        columns["attributes"] = ", ".join(dict.fromkeys(found))
    table = _table(
        "Field", *["Column"] * bool(columns), *["Filled", "Example"] * bool(sample.count)
    )
    stored = [name for name, count in sample.filled.items() if count and name != "source"]
    origins = {name: field for field, names in _STORED_AS.items() for name in names}
    for field in dict.fromkeys([*(origins.get(name, name) for name in stored), *columns]):
        cells = [printable(columns.get(field) or _DERIVED.get(field, ""))] if columns else []
        if name := next((n for n in _STORED_AS.get(field, [field]) if n in sample.filled), None):
            example = next((row[name] for row in sample.rows if row[name] not in (None, [])), None)
            cells += [f"{sample.filled[name] / sample.count:.0%}", _cut(example, width // 3)]
        table.add_row(field, *cells)
    return table


def _rows(sample: Sample, width: int) -> Table:
    names = [name for name in _SHOWN_COLUMNS[sample.kind] if sample.filled[name]]
    table = _table(*names)
    for row in sample.rows:
        table.add_row(*(_cut(row[name], width * 2 // 5) for name in names))
    return table


def _rejects(sample: Sample) -> Table:
    table = _table("Count", "Outcome", "First at", "Reason")
    for reason, count in sample.reasons.most_common(SHOWN_REASONS):
        source, position = sample.places[reason]
        member = [] if sample.files == [source] else [os.path.basename(source)]
        outcome = "left out" if reason.startswith(EXPECTED) else "rejected"
        for start in ("left out:", REPORTED, INCOMPLETE):
            if reason.startswith(start):
                outcome, reason = start.rstrip(":"), reason.removeprefix(start).strip()
        place = ", ".join(filter(None, [*member, position])) or "the file"
        table.add_row(
            f"{count:,}" if position else "", outcome, printable(place), printable(reason)
        )
    if (others := len(sample.reasons) - SHOWN_REASONS) > 0:
        table.add_row("", "", "", f"and {counted(others, 'other reason')}")
    return table


def _table(*headers: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for name in headers:
        is_number = name in ("Filled", "Count")
        is_short = is_number or name in ("Field", "Example", "Outcome") or name.endswith("_at")
        justify: JustifyMethod = "right" if is_number else "left"
        table.add_column(name, justify=justify, overflow="fold", no_wrap=is_short)
    return table


def _cut(value: Any, width: int) -> str:
    if isinstance(value, datetime):
        return moment(value)
    parts = value if isinstance(value, list) else [] if value is None else [value]
    text = ", ".join(map(str, parts))
    return printable(text if len(text) <= width else f"{text[: width - 1]}…")


def _name(source: str) -> str:
    return printable(source.removeprefix(os.getcwd() + os.sep))
