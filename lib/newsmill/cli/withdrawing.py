"""The commands `withdraw` and `restore`. They start no Spark, and wait for no job."""

from argparse import Namespace

from newsmill.cli.deciding import Command, signed
from newsmill.cli.reading import open_warehouse
from newsmill.cli.words import command_line
from newsmill.errors import InputError, NewsmillError
from newsmill.releases.editing.actions import final_words, signature
from newsmill.warehouse.ap_ids import todays_id
from newsmill.warehouse.decisions.log import Decision, decide
from newsmill.warehouse.decisions.matching import find
from newsmill.warehouse.decisions.rules import CANCELED
from newsmill.warehouse.integrity.damage import DamagedFile


def withdraw(arguments: Namespace) -> None:
    try:
        command = _Takedown(arguments)
        titles = command.titles(command.ids)
    except DamagedFile as damage:
        # Record the decision anyway: a running server has its tables in memory, and can apply it.
        ids = map(str.strip, arguments.articles)
        decide(open_warehouse(arguments)[0], "withdraw", ids, **signature(**signed(arguments)))
        raise NewsmillError(
            f"{damage} The ids that you gave are withdrawn on servers, but no URL was matched, "
            "nothing was cancelled, and the delivered lists are unchanged. Then run this again."
        ) from None
    editing, decision = command.editing, None
    if final := command.unambiguous_ids() if arguments.final else []:
        editing.take_down(final, final=True, **signed(arguments))
    if others := [name for name in command.ids if name not in final]:
        decision = editing.take_down(others, final=False, **signed(arguments))
    for name, standing in editing.checks.standings(command.ids).items():
        done = "Cancelled for good" if standing.status == CANCELED else "Withdrew"
        command.say(f"{done}: {titles[name]}")
    if twins := editing.checks.public_twins(command.ids):
        command.say("These near-duplicates are still public:", style="yellow")
        for title in command.titles(twins).values():
            command.say(f"  {title}")
        flags = ["--final"] * arguments.final
        command.say(f"To take them down too: {command_line(arguments, 'withdraw', *twins, *flags)}")
    command.finish(decision)


def restore(arguments: Namespace) -> None:
    command = _Takedown(arguments)
    checks, decision = (
        command.editing.checks,
        command.editing.bring_back(command.ids, **signed(arguments)),
    )
    standings = checks.standings(command.ids)
    for name, title in command.titles(command.ids).items():
        if standings[name].status == CANCELED:
            command.faults.append(final_words(name))
            continue
        done = "Restored" if decision and name in decision.article_ids else "Was not withheld"
        command.say(f"{done}: {title}")
        if note := checks.restore_note(name):
            command.say(f"  {note}", style="yellow")
    command.finish(decision)


class _Takedown(Command):
    """A word that is at fault doesn't hold up the others."""

    def __init__(self, arguments: Namespace) -> None:
        super().__init__(arguments)
        self._found = found = find(self.view, [word.strip() for word in arguments.articles])
        self.ids = list(dict.fromkeys(name for ids in found.values() for name in ids))
        self.faults = [
            f"No article has the id or URL {word!r}. newsmill search finds ids by their words."
            for word, ids in found.items()
            if not ids
        ]

    def unambiguous_ids(self) -> list[str]:
        """Return the ids, except those matched only by a URL that several articles share."""
        certain = set()
        for word, ids in self._found.items():
            if len(set(map(todays_id, ids))) > 1:
                self.faults.append(
                    f"{word!r} is the address of {len(ids):,} articles, so they are only "
                    "withdrawn. Cancel by id, and restore those that you didn't mean."
                )
            else:
                certain.update(ids)
        return [name for name in self.ids if name in certain]

    def finish(self, decision: Decision | None) -> None:
        super().finish(decision)
        if self.faults:
            raise InputError(" ".join(self.faults))
