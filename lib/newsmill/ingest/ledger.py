"""Which of the given files are new to the warehouse."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal

from newsmill.formats import sources
from newsmill.formats.files import printable
from newsmill.formats.settings import InputSettings
from newsmill.formats.sources import Source
from newsmill.warehouse.store import Warehouse

Flag = Literal["articles", "clicks", "impressions", "published"]


@dataclass
class Argument:
    """One input flag's value, and the files that it names."""

    kind: Flag
    text: str
    new: dict[Source, str] = field(default_factory=dict)
    """The files to parse, with their digests."""
    copies: dict[Source, str] = field(default_factory=dict)
    """New files of articles whose content is stored. What they restrict is stored again."""
    stored_before: int = 0
    stored_otherwise: int = 0
    """Of those stored before, how many were read with other settings."""


def reading_digest(settings: InputSettings) -> str:
    changed = settings.model_dump_json(exclude_defaults=True, exclude={"max_reject_share"})
    return hashlib.sha256(changed.encode()).hexdigest()[:16]


def row(source: Source, kind: str, digest: str, rows: int, settings: InputSettings) -> dict:
    """Describe a file that was read, for the table `sources`."""
    return {
        "source": printable(source.path),
        "kind": kind,
        "size": source.size,
        "modified": source.modified,
        "digest": digest,
        "rows": rows,
        "reading": reading_digest(settings),
    }


def stamp(row: dict) -> Source:
    return Source(row["source"], row["size"], row["modified"])


def printed(source: Source) -> Source:
    """Give a file's stamp as the ledger holds it."""
    return Source(printable(source.path), source.size, source.modified)


def sort_out(
    warehouse: Warehouse, commit: int, given: list[tuple[Flag, str]], settings: InputSettings
) -> list[Argument]:
    """Find each argument's files, and set aside those whose content is stored.

    A file that gave rows is never parsed again: under another time zone its clicks would double.
    One that gave none gets another try when the settings change, or when it is given alone.
    A copy of stored articles is parsed once, since the same bytes take an article down again.
    """
    ledger = warehouse.read_table(warehouse.input_version("sources", commit)).to_pylist()
    by_stamp = {stamp(row): row["digest"] for row in ledger}
    seen = {(row["kind"], stamp(row)) for row in ledger}
    # In reverse, so that the settings of the first reading count, and not those of a copy.
    stored = {(row["kind"], row["digest"]): row["reading"] for row in ledger[::-1] if row["rows"]}
    refused = {(row["kind"], row["digest"], row["reading"]) for row in ledger if not row["rows"]}
    reading, taken, arguments = reading_digest(settings), set(), []
    for kind, text in given:
        argument, refused_before = Argument(kind, text), {}
        found = sources.find(text)
        by_stamp |= sources.digests([source for source in found if source not in by_stamp])
        for source in found:
            digest = by_stamp[source]
            if (kind, digest) in stored or (kind, source) in taken:
                argument.stored_before += 1
                argument.stored_otherwise += stored.get((kind, digest), reading) != reading
                is_new = (kind, printed(source)) not in seen and (kind, source) not in taken
                if kind == "articles" and is_new:
                    argument.copies[source] = digest
                    taken.add((kind, source))
            elif (kind, digest, reading) in refused:
                refused_before[source] = digest
            else:
                argument.new[source] = digest
                taken.add((kind, source))
        if not argument.stored_before:
            argument.new |= refused_before
        arguments.append(argument)
    return arguments
