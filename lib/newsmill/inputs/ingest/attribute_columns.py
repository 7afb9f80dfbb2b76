"""Keeps the stored articles in step with `inputs.article_attributes`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from newsmill.errors import InputError
from newsmill.inputs.files import sources
from newsmill.inputs.files.sources import Source
from newsmill.inputs.ingest import ledger
from newsmill.inputs.ingest.ledger import Argument
from newsmill.inputs.ingest.stats import IngestStats
from newsmill.inputs.settings import InputSettings
from newsmill.warehouse.storage.contract import StorageError

SETTING = "inputs.article_attributes"


class AttributeColumns:
    """Finds the article files to read again, and the attributes that no file has."""

    def __init__(self, rows: list[dict], settings: InputSettings) -> None:
        """`rows` are the ledger's."""
        rows = [row for row in rows if row["kind"] == "articles" and row["rows"]]
        # Content that was read twice is stored as it was read last.
        latest = {row["digest"]: row["reading"] for row in rows}
        self._rows = [row for row in rows if row["reading"] == latest[row["digest"]]]
        self._reading = ledger.reading_parts(ledger.reading_digest(settings, "articles"))
        last = ledger.reading_parts(self._rows[-1]["reading"])[1] if self._rows else {}
        self._added = [name for name, path in self._reading[1].items() if last.get(name) != path]

    def is_outdated(self, row: dict) -> bool:
        """Tell whether a ledger row was read with other attributes, and otherwise as now.

        Reading it under other settings too might change its ids or times, so the user must ask.
        """
        digest, paths = ledger.reading_parts(row["reading"])
        is_replaceable = row["kind"] == "articles" and row["rows"] and row["origin"] is not None
        return bool(is_replaceable and digest == self._reading[0] and paths != self._reading[1])

    def to_reread(self, given: list[str]) -> list[Source]:
        """Return the outdated files among those given, and all others once an attribute is added.

        A file that has changed since it was stored is none of them.
        """
        rows = [row for row in self._rows if not row["part"] and self.is_outdated(row)]
        if not rows:
            return []
        found = {file for text in given for file in sources.find(text)}
        others = {row["source"] for row in rows} - {file.path for file in found}
        return list(_unchanged(rows, found | _at(others if self._added else ())))

    def left_behind(self, arguments: list[Argument]) -> list[str]:
        """Warn of the stored inputs that an added attribute doesn't reach.

        Raise if `--reread` would reach them, since a paywall filter would let their articles pass.
        """
        replaced = {d for a in arguments if a.replacement for d in a.replacement.digests}
        renewed = {file.path for argument in arguments for file in argument.new}
        left = [
            row
            for row in self._rows
            if row["digest"] not in replaced
            and row["source"] not in renewed
            and not ledger.reading_parts(row["reading"])[1].keys() >= set(self._added)
        ]
        if not left:
            return []
        names = ", ".join(self._added)
        if within_reach := self._within_reach(left):
            raise InputError(
                f"{_named(within_reach)}: an earlier release of newsmill, or other [inputs] "
                f"settings, stored these articles without {names} ({SETTING}), so nothing was "
                "stored. Give the files with --reread, all in one command. To go on without "
                "their attributes, move them away."
            )
        return [
            f"{_named(left)} could not be read again for {SETTING}, so those articles lack "
            f"{names}. Give them with --reread, or give a new export."
        ]

    def _within_reach(self, rows: list[dict]) -> list[dict]:
        """Return the rows whose files `--reread` can take. Of format 1, it takes all or none."""
        files = [row for row in rows if not row["part"]]
        digests = set(_unchanged(files, _at({row["source"] for row in files})).values())
        untraced = {row["digest"] for row in self._rows if row["origin"] is None}
        digests -= set() if untraced <= digests else untraced
        return [row for row in files if row["digest"] in digests]

    def missing(self, stats: IngestStats) -> Iterator[str]:
        """Warn of each attribute that none of the tables has. Raise if it was only just named."""
        for name in (name for name, tables in stats.attributes.items() if not tables):
            fault = f"No table of articles that was read has a column for {name}"
            if name in self._added:
                raise InputError(
                    f"{fault}, so nothing was stored. Check {SETTING}: "
                    "`newsmill inspect FILE` lists a file's columns."
                )
            yield f"{fault} ({SETTING}), so their new articles lack it."


def _at(paths: Iterable[str]) -> set[Source]:
    found = set()
    for path in paths:
        with suppress(InputError, StorageError):
            found.update(sources.find(path))
    return found


def _unchanged(rows: list[dict], files: set[Source]) -> dict[Source, str]:
    """Return the files that have the content of one of the ledger's rows, with their digests."""
    sizes, digests = ({row[key] for row in rows} for key in ("size", "digest"))
    alike = sorted((file for file in files if file.size in sizes), key=lambda file: file.path)
    return {file: digest for file in alike if (digest := sources.digest(file)) in digests}


def _named(rows: list[dict]) -> str:
    count = len({row["source"] for row in rows}) - 1
    return f"{rows[0]['source']}{f' and {count:,} more' if count else ''}"
