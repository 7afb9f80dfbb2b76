"""Counts an input argument's records and rejects, and refuses one with too many rejects."""

from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from newsmill.errors import InputError
from newsmill.inputs.fields.rejected import INCOMPLETE, KEPT
from newsmill.inputs.fields.statuses import REPORTED
from newsmill.inputs.ingest.ledger import Argument
from newsmill.inputs.records import Reading
from newsmill.inputs.tables import events
from newsmill.warehouse.schemas import (
    ALIASES,
    CLICKS,
    IMPRESSIONS,
    PICTURES,
    READER_STATEMENTS,
    REJECTS,
    Table,
)

# Rejects that don't suggest that the input was misread.
EXPECTED = ("not a text:", "the file is empty", "left out:")
# So that one or two bad rows never stop a short file.
ALLOWANCE = 2


@dataclass
class IngestStats:
    stored: Counter[str] = field(default_factory=Counter)
    """Records by file, or by member of an archive."""
    paths: Counter[str] = field(default_factory=Counter)
    """Records by given file. An archive counts as one file."""
    faults: Counter[str] = field(default_factory=Counter)
    """Unexpected rejects by file or member."""
    reasons: Counter[str] = field(default_factory=Counter)
    """All rejects by reason."""
    places: dict[str, str] = field(default_factory=dict)
    """For each reason, where it first occurred."""
    restrictions: int = 0
    """The stored records that hold only a rejected article's restrictions."""
    doubts: int = 0
    """The articles that are stored, but withheld as doubtful."""
    first_doubt: str = ""
    first_gap: str = ""
    """The first report of articles that are stored without a cell that can't be read."""
    event_types: set[str] = field(default_factory=set)
    """The types of event that counted although no setting chose them."""
    attributes: Counter[str] = field(default_factory=Counter)
    """For each attribute that was sought in tables, how many of them have its column."""
    unread: dict[str, str] = field(default_factory=dict)
    """By path, the reject of each file that could not be read to its end."""
    _source: str = ""

    def enter(self, source: str) -> None:
        """Count what follows for this file or member."""
        self._source = source

    def leave(self, source: str, reading: Reading) -> None:
        self.event_types |= reading.event_types
        self.attributes.update({name: int(found) for name, found in reading.attributes.items()})

    def count(self, path: str, table: Table, rows: pa.Table | list[dict]) -> None:
        if table.name == REJECTS.name:
            for reject in rows if isinstance(rows, list) else rows.to_pylist():
                self._count_reject(**reject)
                if not reject["position"] and not reject["reason"].startswith(
                    (*EXPECTED, REPORTED, INCOMPLETE)
                ):
                    self.unread[path] = f"{reject['source']}: {reject['reason']}"
        elif len(rows) and table.name not in (PICTURES.name, ALIASES.name):
            records = _records(table, rows)
            self.stored[self._source] += records
            self.paths[path] += records

    def _count_reject(self, source: str, position: str | None, reason: str) -> None:
        place = f"{source}, {position}" if position else source
        if reason.startswith(REPORTED):
            self.doubts += 1
            self.first_doubt = self.first_doubt or f"{place}:{reason.removeprefix(REPORTED)}"
            return
        if reason.startswith(INCOMPLETE):
            self.first_gap = self.first_gap or f"{place}:{reason.removeprefix(INCOMPLETE)}"
            return
        self.restrictions += reason.endswith(KEPT)
        self.reasons[reason] += 1
        self.places.setdefault(reason, place)
        if not reason.startswith(EXPECTED):
            self.faults[source] += 1

    def add(self, other: "IngestStats") -> None:
        self.stored.update(other.stored)
        self.paths.update(other.paths)
        self.faults.update(other.faults)
        self.reasons.update(other.reasons)
        self.places = other.places | self.places
        self.unread |= other.unread
        self.restrictions += other.restrictions
        self.event_types |= other.event_types
        self.attributes.update(other.attributes)
        self.doubts += other.doubts
        self.first_doubt = self.first_doubt or other.first_doubt
        self.first_gap = self.first_gap or other.first_gap

    def notes(self) -> list[str]:
        """Tell the user what was not stored as it was given."""
        notes = []
        if self.reasons:
            notes.append(f"{self.reasons.total():,} not stored, such as {self.commonest_reject()}")
        if self.doubts:
            notes.append(f"{self.doubts:,} stored but withheld, such as {self.first_doubt}")
        if self.first_gap:
            notes.append(f"Some cells were left empty, such as {self.first_gap}")
        where = "The table rejects has them all (newsmill export rejects rejects.csv --latest)."
        return [f"{note.rstrip('.')}. {where}" for note in notes]

    def commonest_reject(self) -> str:
        reason = max(self.reasons, key=lambda r: (not r.startswith(EXPECTED), self.reasons[r]))
        return f"{self.places[reason]}: {reason.rstrip('.')}"

    def check(self, argument: Argument, max_share: float) -> None:
        name = f"--{argument.kind} {argument.text}"
        if len(self.event_types) > 1:
            # Each file of a table that is partitioned by the type has only one.
            raise InputError(f"{name}: {events.several(self.event_types)}.")
        records = self.stored.total() - self.restrictions
        # If other files were stored before, the new ones may be empty or hold only pictures.
        if not records and (self.faults or not argument.stored_before):
            cause = self.commonest_reject() if self.reasons else "It holds no rows"
            raise InputError(f"{name} gave nothing to store. {cause}.")
        for path in sorted(argument.required & self.unread.keys()):
            cause = self.unread[path].rstrip(".")
            raise InputError(f"{name} was not read whole, so nothing was stored. {cause}.")
        faults = self.faults.total()
        files = len(self.stored.keys() | self.faults.keys()) + argument.stored_before
        if files > 1 and argument.parts is None:
            # One bad file among several doesn't stop the rest. A table counts as one file.
            faults -= max(self.faults.values(), default=0)
        # An unreadable file is one reject however many rows it held, so files are checked too.
        lost = len(self.faults.keys() - self.stored.keys())
        shares = {"files": (lost, len(self.stored)), "records": (faults, records)}
        for unit, (bad, good) in shares.items():
            if bad > max_share * (bad + good) + ALLOWANCE:
                bad = lost if unit == "files" else self.faults.total()
                raise InputError(
                    f"{name}: {bad:,} of {bad + good:,} {unit} were rejected, so nothing was "
                    f"stored. Most often, as in {self.commonest_reject()}. To store the rest "
                    "anyway, set inputs.max_reject_share=1."
                )


def _records(table: Table, rows: pa.Table | list[dict]) -> int:
    """Count an impression, a reader or an undated history once, as a bad one is one reject."""
    if isinstance(rows, pa.Table) and table.name == IMPRESSIONS.name:
        return pc.count_distinct(rows["impression_id"]).as_py()
    if isinstance(rows, pa.Table) and table.name == READER_STATEMENTS.name:
        return pc.count_distinct(rows["user_id"]).as_py()
    if isinstance(rows, pa.Table) and table.name == CLICKS.name and rows["clicked_at"].null_count:
        readers = rows["user_id"].filter(rows["clicked_at"].is_null())
        return len(rows) - len(readers) + pc.count_distinct(readers).as_py()
    return len(rows)
