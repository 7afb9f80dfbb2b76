"""The server's state as a file, so that a start need only read the log from there on.

A warehouse has one checkpoint, which any server may replace. It is a ZIP archive, whose members
have checksums: a record in JSON, and tables in Arrow's format. Posted articles are always read from
the log, where `clean` can erase their texts, so only their features are saved. Readers'
attributes are read from there too, since there is nothing to count in them.
"""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import IO
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from pydantic import BaseModel

from newsmill.errors import NewsmillError
from newsmill.ranking.state.events import Click
from newsmill.ranking.state.reader_table import ReaderTable
from newsmill.ranking.state.state import COUNTERS, State
from newsmill.serving.articles.texts import TextFeatures
from newsmill.serving.clock import Clock
from newsmill.serving.published import Published
from newsmill.serving.server_state import ServerState
from newsmill.warehouse.event_log.log_files import kind_of
from newsmill.warehouse.event_log.log_lines import STATED
from newsmill.warehouse.event_log.log_reader import Spans
from newsmill.warehouse.markers import Markers
from newsmill.warehouse.readers.identities import Identities
from newsmill.warehouse.schemas import HISTORIES, IDENTITIES

FILE, RECORD = "state.zip", "record.json"
# Rows that are compressed together.
BATCH_ROWS = 16_384
# What a missing or damaged file can raise. `zipfile` reports some damage as an unsupported feature.
_UNREADABLE = (NewsmillError, OSError, BadZipFile, EOFError, KeyError, ValueError, RuntimeError)


class Record(BaseModel):
    """All that a checkpoint holds beside its tables."""

    basis: str
    tables: list[str] = []
    taken: dict[str, Spans]
    clock: Clock
    unknown_ids: int
    waiting_reads: list[Click]
    features: dict[str, TextFeatures]


@dataclass(frozen=True)
class Checkpoint:
    record: Record
    state: State
    """Its `readers` and `identities` have the rows that have changed since the release."""

    @classmethod
    def of(cls, server_state: ServerState) -> "Checkpoint":
        """Copy a state. Lists may be made meanwhile, but no event applied."""
        taken, state = server_state.log.taken.items(), server_state.state.copy()
        state.readers, state.identities = ReaderTable(state.ids), Identities()
        state.identities.changed = dict(server_state.state.identities.changed)
        state.readers.changed = dict(server_state.state.readers.changed)
        record = Record(
            basis=_basis(server_state.published, server_state.forgotten),
            taken={stream: spans for stream, spans in taken if kind_of(stream) not in STATED},
            clock=replace(server_state.clock, ahead=dict(server_state.clock.ahead)),
            unknown_ids=server_state.unknown_ids,
            waiting_reads=list(server_state.waiting_reads),
            features=server_state.article_index.lasting_features(),
        )
        return cls(record, state)

    def restore(self, server_state: ServerState) -> None:
        """Give all else to a server's state that was made with `state`."""
        record = self.record
        server_state.log.taken, server_state.clock = record.taken, record.clock
        server_state.unknown_ids = record.unknown_ids
        server_state.waiting_reads.extend(record.waiting_reads)
        server_state.article_index.features = record.features


def write(checkpoint: Checkpoint, published: Published) -> None:
    warehouse, record, names = published.warehouse, checkpoint.record, []
    folder = warehouse.checkpoints
    # Another server, `clean` or `forget` may remove the draft.
    with suppress(FileNotFoundError), folder.writing(FILE) as file, ZipFile(file, "w") as archive:
        for name, table in _tables(checkpoint.state):
            with archive.open(f"{name}.arrow", "w", force_zip64=True) as member:
                _write_table(table, member)
            names.append(name)
        archive.writestr(RECORD, record.model_copy(update={"tables": names}).model_dump_json())
    # A server that was killed while it wrote has left its draft.
    for name in folder.sizes().keys() - {FILE}:
        folder.remove(name)
    # A `forget` that began meanwhile may have missed the file.
    if record.basis != _basis(published, warehouse.forgotten.markers()):
        folder.remove(FILE)


def read(published: Published) -> Checkpoint | None:
    """Give the checkpoint, if there is one that is whole and belongs to this release."""
    warehouse = published.warehouse
    basis = _basis(published, warehouse.forgotten.markers())
    try:
        with warehouse.checkpoints.open(FILE) as file, ZipFile(file) as archive:
            record = Record.model_validate_json(archive.read(RECORD))
            if record.basis != basis:
                return None
            contents = ((name, archive.read(f"{name}.arrow")) for name in record.tables)
            tables = {name: pa.ipc.open_stream(own).read_all() for name, own in contents}
    except (*_UNREADABLE, zlib.error):
        return None
    state = State(published, published.settings, record.clock.latest)
    state.merge(tables)
    state.readers.restore(tables[HISTORIES.name])
    state.identities.restore(tables[IDENTITIES.name])
    return Checkpoint(record, state)


def _tables(state: State) -> Iterator[tuple[str, pa.Table]]:
    """Make one at a time, since together they take more memory than the state does."""
    for kind in COUNTERS:
        yield from state.save([kind]).items()
    yield HISTORIES.name, state.readers.save()
    yield IDENTITIES.name, state.identities.save()


def _write_table(table: pa.Table, file: IO[bytes]) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(file, table.schema, options=options) as writer:
        writer.write_table(table, BATCH_ROWS)


def _basis(published: Published, markers: Markers) -> str:
    """Name all that a saved state depends on, apart from the log."""
    tables = HISTORIES, IDENTITIES, *(kind.table for kind in COUNTERS)
    schemas = [str(table.schema) for table in tables]
    facts = [published.release.model_dump_json(), str(published.erased), *sorted(markers.batches)]
    return hashlib.sha256("\0".join([version("newsmill"), *schemas, *facts]).encode()).hexdigest()
