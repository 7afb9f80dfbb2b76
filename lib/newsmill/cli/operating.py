"""The commands that remove things: `clean` and `forget`. They start no Spark."""

from argparse import Namespace
from datetime import timedelta

from newsmill.cli.options import settings_of
from newsmill.cli.words import warehouse_of
from newsmill.errors import InputError
from newsmill.inputs import reader_ids
from newsmill.inputs.settings import InputSettings
from newsmill.plurals import counted
from newsmill.releases.delivery import DeliverySettings, deliver
from newsmill.releases.formatting import size
from newsmill.releases.search_cluster import mirror
from newsmill.releases.terminal import Terminal
from newsmill.releases.upkeep import cleaning, forgetting, stored_settings
from newsmill.releases.upkeep.aliases import keep_out, links_of, with_aliases
from newsmill.releases.upkeep.damaged_inputs import drop_damaged
from newsmill.releases.upkeep.retention import RetentionSettings
from newsmill.settings import Settings
from newsmill.warehouse.store import Warehouse


def clean(arguments: Namespace) -> None:
    if arguments.keep < 1:
        raise InputError(f"--keep {arguments.keep}: the current release stays, so give 1 or more.")
    warehouse, terminal = Warehouse(warehouse_of(arguments)), Terminal()
    settings_of(arguments)
    with warehouse.alone("clean", terminal.note, timedelta(minutes=arguments.wait)):
        forgetting.convert_plain_markers(warehouse)
        for note in drop_damaged(warehouse) if arguments.drop_damaged else ():
            terminal.note(note)
        if warehouse.forgotten.has_pending():
            terminal.note("An earlier forget did not end, so this finishes it.")
            _erase(arguments, warehouse, terminal, [])
        retention = _settings(arguments, warehouse)[RetentionSettings]
        done = cleaning.clean(warehouse, arguments.keep, retention)
        if done.texts:
            # A takedown finds the delivered reasons by a headline, which is now gone.
            _deliver(arguments, warehouse, terminal)
    removed = [counted(done.releases, "release"), counted(done.jobs, "job result")]
    removed += [counted(done.events, "old event")] * bool(retention.click_days)
    removed += [counted(done.texts, "cancelled text")] * bool(done.texts)
    kept = ", ".join(map(str, done.kept)) or "none yet"
    terminal.console.print(
        f"Removed {', '.join(removed)}: {size(done.freed_bytes)}. Releases kept: {kept}."
    )
    # Removing a text gives the search index a new file.
    mirror.update(warehouse, terminal.note)


def forget(arguments: Namespace) -> None:
    warehouse, terminal = Warehouse(warehouse_of(arguments)), Terminal()
    if arguments.requested and not (arguments.users or arguments.files):
        _forget_requested(arguments, warehouse, terminal)
        return
    given = _given_readers(arguments)
    users = with_aliases(warehouse, given)
    known = links_of(warehouse, users)
    keep_out(warehouse, users)
    with warehouse.alone("forget", terminal.note, timedelta(minutes=arguments.wait)):
        forgetting.convert_plain_markers(warehouse)
        # A job may have stored further aliases during the wait.
        if further := {*with_aliases(warehouse, given, known)} - {*users}:
            warehouse.forgotten.add(*further)
        users = sorted({*users, *further})
        rows = _erase(arguments, warehouse, terminal, users)
    count = len({*map(str.strip, given)})
    ids = "this id" if count == 1 else f"these {count:,} ids"
    if joined := len(users) - len(given):
        ids += f" or {counted(joined, 'joined id')}"
    found = f"Removed {counted(rows, 'row')} with {ids}" if rows else f"No stored row has {ids}"
    terminal.console.print(
        f"{found}. Their old rows stay out if given again. A reader who comes back starts afresh."
    )


def _forget_requested(arguments: Namespace, warehouse: Warehouse, terminal: Terminal) -> None:
    with warehouse.alone("forget", terminal.note, timedelta(minutes=arguments.wait)):
        forgetting.convert_plain_markers(warehouse)
        requests, rows = warehouse.forgotten.requests(), 0
        if warehouse.forgotten.has_pending():
            rows = _erase(arguments, warehouse, terminal, [])
        warehouse.forgotten.close(requests)
    terminal.console.print(f"Removed {counted(rows, 'row')} of forgotten readers.")


def _given_readers(arguments: Namespace) -> list[str]:
    settings = settings_of(arguments)[InputSettings]
    if not arguments.users and not arguments.files:
        raise InputError("Name the readers to forget, or give a file of their ids with --from.")
    for user in arguments.users:
        if not user.strip() or not user.isprintable():
            raise InputError(f"{user!r} is not a reader's id. Give it as the logs have it.")
    listed = (user for file in arguments.files for user in reader_ids.read(file, settings))
    # Ids are trimmed as they are read, but an earlier release's server stored them as they came.
    return sorted({*arguments.users, *map(str.strip, arguments.users), *listed})


def _erase(arguments: Namespace, warehouse: Warehouse, terminal: Terminal, users: list[str]) -> int:
    requests, pending = warehouse.forgotten.requests(), warehouse.forgotten.pending()
    rows = forgetting.erase(warehouse, pending, users)
    _deliver(arguments, warehouse, terminal)
    warehouse.forgotten.settle(pending)
    warehouse.forgotten.close(requests)
    return rows


def _deliver(arguments: Namespace, warehouse: Warehouse, terminal: Terminal) -> None:
    if warehouse.releases.last():
        deliver(warehouse, terminal.note, _settings(arguments, warehouse)[DeliverySettings])


def _settings(arguments: Namespace, warehouse: Warehouse) -> Settings:
    """Lay the user's settings over those of the current release."""
    return settings_of(arguments, stored_settings.current(warehouse))
