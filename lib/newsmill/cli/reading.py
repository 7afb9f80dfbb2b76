"""The commands that only read a warehouse. They start no Spark."""

from argparse import Namespace

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from newsmill.cli.words import warehouse_of
from newsmill.errors import InputError
from newsmill.plurals import counted
from newsmill.releases.formatting import moment, printable
from newsmill.releases.results import numbered_release, table_view
from newsmill.releases.upkeep import reader_export
from newsmill.warehouse import export as files
from newsmill.warehouse.lookup import TRENDING_REASON, Lookup
from newsmill.warehouse.records import Release
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import current_release

SHOWN_READS = 10
SHOWN_TRENDING = 10


def export(arguments: Namespace) -> None:
    warehouse, console = open_warehouse(arguments)
    if arguments.release is not None:
        release: Release | None = numbered_release(warehouse, arguments.release)
    else:
        release = None if arguments.latest else current_release(warehouse)
    view = table_view(warehouse, release, arguments.table)
    rows = files.export(view, arguments.table, arguments.file)
    console.print(
        f"Wrote {counted(rows, 'row')} of {arguments.table} to {arguments.file}", soft_wrap=True
    )


def export_reader(arguments: Namespace) -> None:
    (warehouse, console), user = open_warehouse(arguments), arguments.user.strip()
    if not user or not user.isprintable():
        raise InputError(f"{arguments.user!r} is not a reader's id. Give it as the logs have it.")
    if not arguments.file.lower().endswith(".json"):
        raise InputError(f"{arguments.file}: end the name in .json.")
    found = reader_export.export_reader(warehouse, user)
    with files.writing(arguments.file) as file:
        file.write(f"{found.model_dump_json(indent=2)}\n".encode())
    said = f"Nothing is stored about {user}, as {arguments.file} says."
    if found.is_being_erased:
        said = f"{user} is forgotten, and their rows are being erased, as {arguments.file} says."
    elif count := found.count_rows():
        said = f"Wrote {counted(count, 'row')} about {user} to {arguments.file}."
    if found.is_joined_to_account:
        said += " This anonymous id has joined an account. For its data, give the account's id."
    console.print(said, soft_wrap=True)


def show(arguments: Namespace) -> None:
    warehouse, console = open_warehouse(arguments)
    release = current_release(warehouse)
    readers = ", synthetic readers" if release.synthetic else ""
    console.print(
        f"Release {release.number}, as of {moment(release.until)}{readers}\n", style="dim"
    )
    print_reader(console, Lookup(warehouse, release), arguments.user.strip())


def print_reader(console: Console, lookup: Lookup, user: str) -> None:
    history, listed = lookup.history(user), lookup.recommended(user)
    name = printable(user)
    if (reader := lookup.reader(user)) != user:
        name += f", an alias of {printable(reader)},"
    if history:
        latest = f". The last {SHOWN_READS}:" if len(history) > SHOWN_READS else ":"
        count = counted(len(history), "article")
        console.print(f"{name} has read {count}{latest}", style="bold")
        table = _grid(Column(style="dim", no_wrap=True))
        for read in _described(lookup, history[-SHOWN_READS:]):
            when = f"{read['read_at']:%Y-%m-%d %H:%M}" if read["read_at"] else "undated"
            table.add_row(when, _title(read))
        console.print(table)
    else:
        console.print(f"{name} has read nothing that this release knows of.", style="bold")

    heading = "Recommended:"
    if not listed:
        heading = "No candidate is left that they haven't read."
    elif listed[0]["reason"] == TRENDING_REASON:
        heading, listed = (
            "They have no list of their own, so they get what is trending:",
            listed[:SHOWN_TRENDING],
        )
    _print_list(console, lookup, heading, listed)
    for placement, rows in lookup.placement_lists(user).items():
        _print_list(console, lookup, f"For {placement}:", rows)
    console.print()


def _print_list(console: Console, lookup: Lookup, heading: str, listed: list[dict]) -> None:
    console.print(f"\n{heading}", style="bold")
    table = _grid(Column(justify="right"), Column(style="dim"))
    for row in _described(lookup, listed):
        entry = Text.assemble(_title(row), (f"\n{printable(row['reason'])}", "dim"))
        table.add_row(str(row["rank"]), f"{row['score']:.2f}", entry)
    console.print(table)


def open_warehouse(arguments: Namespace) -> tuple[Warehouse, Console]:
    if arguments.conf or arguments.set:
        # Nothing here uses a setting, but a misspelt one is an error wherever it is given.
        from newsmill.cli.options import settings_of

        settings_of(arguments)
    return Warehouse(warehouse_of(arguments)), Console(markup=False, highlight=False, emoji=False)


def _grid(*first: Column) -> Table:
    return Table.grid(*first, Column(overflow="fold"), padding=(0, 0, 0, 2), pad_edge=True)


def _described(lookup: Lookup, rows: list[dict]) -> list[dict]:
    tiers = lookup.tiers([row["article_id"] for row in rows])
    return [row | {"quality": tiers.get(row["article_id"])} for row in lookup.described(rows)]


def _title(article: dict) -> Text:
    if article["is_hidden"]:
        return Text("an article that is not public", "dim")
    title = printable(article["headline"] or f"article {article['article_id']}")
    text = Text.assemble(title, (printable(f"  {', '.join(article['categories'] or [])}"), "cyan"))
    if quality := article["quality"]:
        text.append(f"\nQuality: {quality['tier']}. {quality['reason']}", "dim")
    return text
