"""The command that compares the user models, or settings files."""

import json
from argparse import Namespace
from string import ascii_uppercase
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc
from rich.console import Console
from rich.table import Column, Table

from newsmill.cli.options import inputs_of, opened, settings_of
from newsmill.cli.words import command_line
from newsmill.jobs.neural.readers.user_model import UserModelSettings
from newsmill.plurals import counted
from newsmill.ranking.replay.metrics import HEADLINES
from newsmill.ranking.scorer import FIXED, LEARNED
from newsmill.releases import comparison
from newsmill.releases.comparison import Comparison
from newsmill.releases.formatting import moment, printable
from newsmill.releases.terminal import Terminal
from newsmill.releases.watching import watched
from newsmill.settings import Settings
from newsmill.warehouse.store import Warehouse

HEADINGS = {"auc": "AUC", "mrr": "MRR", "ndcg@5": "nDCG@5", "ndcg@10": "nDCG@10"}
Figures = dict[tuple[str, str, str], dict[str, Any]]


def compare(arguments: Namespace) -> None:
    (_settings_files if arguments.files else _user_models)(arguments, Terminal(once=True))


def _user_models(arguments: Namespace, terminal: Terminal) -> None:
    (warehouse, settings), inputs = _opened(arguments), inputs_of(arguments)
    with watched(warehouse, settings, terminal) as run_session:
        result = comparison.user_models(run_session, inputs, arguments.until)
    print_user_models(terminal.console, result, settings[UserModelSettings].kind)
    terminal.console.print("Nothing was published.")
    export = ("export", "user_model_metrics", "user_models.csv", "--latest")
    terminal.console.print(f"  {command_line(arguments, *export)}", soft_wrap=True)


def _settings_files(arguments: Namespace, terminal: Terminal) -> None:
    files = comparison.named([(file, [file]) for file in arguments.files], [])
    given = {
        name: Namespace(**{**vars(arguments), "conf": [*arguments.conf, *own]})
        for name, own in files.items()
    }
    # Validate the files before a warehouse is created.
    differing = comparison.differing({file: settings_of(own) for file, own in given.items()})
    sides = {file: _opened(own)[1] for file, own in given.items()}
    with watched(_opened(arguments)[0], next(iter(sides.values())), terminal) as run_session:
        results = comparison.settings_files(
            run_session, sides, inputs_of(arguments), arguments.until
        )
    print_settings_files(terminal.console, differing, results)
    terminal.console.print("Nothing was published.")


def _opened(arguments: Namespace) -> tuple[Warehouse, Settings]:
    return opened(arguments, create=bool(inputs_of(arguments)))


def print_user_models(console: Console, result: Comparison, chosen: str) -> None:
    figures = _figures(result.metrics)
    protocol = next(iter(figures))[0]
    among = "the articles shown" if protocol == "impressions" else "articles that were live"
    sessions, readers = (cast(int, result.counters[name]) for name in ("sessions", "readers"))
    console.print(
        f"\n{counted(sessions, 'session')} of {counted(readers, 'reader')} "
        f"from {moment(result.holdout['fit_until'])}, ranked among {among}.\n",
        style="bold",
    )
    table = _table(["Model"], [*HEADINGS.values(), "AUC gain"])
    for model in dict.fromkeys(model for _, model, _ in figures):
        cells = [_figure(figures[protocol, model, metric]) for metric in HEADINGS]
        gain = "" if model == "average" else _figure(figures[protocol, model, "auc gain"], "+")
        table.add_row(f"{model}{' *' * (model == chosen)}", *cells, gain)
    console.print(table)
    console.print(
        "\n± is half of a 95% bootstrap interval. The gain is over the average.\n"
        "* is in use. Choose another with --set user_model.kind=NAME.\n"
        "To judge the kind ncf, compare a settings file that chooses it.",
        style="dim",
    )


def print_settings_files(
    console: Console, differing: dict[str, list[Any]], results: dict[str, Comparison]
) -> None:
    letters = dict(zip(results, map(_letter, range(len(results))), strict=True))
    table = Table("Setting", box=None, pad_edge=False)
    for file, letter in letters.items():
        table.add_column(f"{letter}: {printable(file)}", overflow="fold")
    for name, values in differing.items():
        cells = (printable(json.dumps(v, ensure_ascii=False)) for v in values)
        table.add_row(printable(name), *cells)
    console.print("", table, sep="\n")
    start = next(iter(results.values())).holdout["test_from"]
    every = "Both" if len(results) == 2 else "All"
    console.print(f"\n{every} are judged on the log from {moment(start)}.", style="bold")

    rows = pa.Table.from_pandas(comparison.stacked(results))
    first, *others = (_figures(rows.filter(pc.field("settings") == name)) for name in results)
    for (file, letter), other in zip(list(letters.items())[1:], others, strict=True):
        console.print(f"\n{letter}: {printable(file)}, against A", style="bold")
        table = _table(["Protocol", "Model", "Metric"], ["A", letter, f"{letter} − A"])
        shown = _worth_showing(first, other)
        for key in shown:
            a, b = first.get(key), other.get(key)
            table.add_row(*key, _figure(a), _figure(b), _difference(b))
        console.print(table, "", sep="\n")
        for key in shown:
            if key[1:] == (_served(first, other), HEADLINES[key[0]]) and key in other:
                console.print(f"{key[0]}, {key[2]}: {_verdict(other[key], letter)}")
    console.print(
        "\n± is half of a 95% interval, which for a difference is paired. A gain that the log "
        "could show is one that it would find four times in five. Other models scored alike.",
        style="dim",
    )


def _letter(number: int) -> str:
    return f"{ascii_uppercase[number % 26]}{number // 26 or ''}"


def _verdict(row: dict[str, Any], letter: str) -> str:
    gain, least = row["difference"], row["detectable"]
    if least is None:
        return "no paired interval, since the requests differ or are too few."
    if gain == least == 0:
        return "the scores are the same."
    before = row["value"] - gain
    found = "no clear difference"
    if row["difference_low"] > 0 or row["difference_high"] < 0:
        found = f"{letter} is {'better' if gain > 0 else 'worse'}"
    share = f" ({least / before:.1%})" if before > 0 else ""
    return f"{found}. This log could show a gain of {least:.4f}{share}."


def _served(*sides: Figures) -> str:
    blends = all(any(model == LEARNED for _, model, _ in side) for side in sides)
    return LEARNED if blends else FIXED


def _worth_showing(first: Figures, second: Figures) -> list[tuple[str, str, str]]:
    """Select all metrics of the served model, and other models' headline metrics that changed."""
    keys, listing = list(first | second), {LEARNED, _served(first, second)}

    def moved(key: tuple[str, str, str]) -> bool:
        headline = HEADLINES[key[0]]
        return key[2] == headline and _figure(first.get(key)) != _figure(second.get(key))

    protocols = [protocol for protocol, _, _ in keys]
    shown = [key for key in keys if key[1] in listing or moved(key)]
    return sorted(shown, key=lambda key: (protocols.index(key[0]), key[1] not in listing))


def _difference(row: dict[str, Any] | None) -> str:
    if row is None or row["difference"] is None:
        return ""
    interval = {"low": row["difference_low"], "high": row["difference_high"]}
    return _figure({"value": row["difference"], **interval}, "+")


def _figures(rows: pa.Table) -> Figures:
    return {(r["protocol"], r["model"], r["metric"]): r for r in rows.to_pylist()}


def _figure(row: dict[str, Any] | None, sign: str = "") -> str:
    if row is None or row["value"] is None:
        return "–"
    spread = "" if row["low"] is None else f" ±{(row['high'] - row['low']) / 2:.3f}"
    return f"{row['value']:{sign}.3f}{spread.replace('±0.', '±.')}"


def _table(names: list[str], figures: list[str]) -> Table:
    columns = (Column(name, no_wrap=True) for name in figures)
    return Table(*names, *columns, box=None, pad_edge=False, collapse_padding=True)
