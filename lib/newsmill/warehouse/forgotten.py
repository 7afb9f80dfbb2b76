"""The stored markers of the readers whose old events are kept out of the warehouse.

A `forget` begins by writing its markers as one `<random>.pending` file, for which it needs no lock.
When the readers' rows are gone, it merges them and the earlier markers into a new
`<random>.settled` file, and then removes the files that this replaces. No file ever changes, and
all that are there count. So a kill loses nothing, and an unchanged listing means unchanged markers.
"""

import re
import secrets
import uuid
import zlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from newsmill.errors import NewsmillError
from newsmill.warehouse import storage
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.integrity import damage
from newsmill.warehouse.integrity.damage import DamagedFile
from newsmill.warehouse.markers import (
    EARLIEST,
    PENDING,
    ROW,
    Batch,
    Markers,
    digest_of,
    keyed,
    microseconds,
)
from newsmill.warehouse.storage.contract import Entry

SECRET = "secret.key"

_BATCH = re.compile(r"[0-9a-f]{32}\.(pending|settled)")
# Warehouse format 1 had an empty file for each reader, named by the SHA-256 of the id alone.
_PLAIN = re.compile(r"[0-9a-f]{64}(\.pending)?")
_CHECKSUM_BYTES = 8


class Forgotten:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._last: tuple[set[Entry], Markers] | None = None

    def digest(self, user: str) -> str:
        return digest_of(self._secret, user).hex()

    def add(self, *users: str) -> None:
        """Keep out all that these readers have done until now, and note that their rows must go."""
        now = microseconds(datetime.now(UTC))
        rows = ((digest_of(self._secret, user), EARLIEST, now, PENDING) for user in users)
        self._write(Batch.merged(np.fromiter(rows, ROW)), "pending")

    def request(self) -> None:
        """Ask the servers to erase the pending readers' rows, since no `forget` is running."""
        self._folder.write(f"{uuid.uuid4().hex}.requested", b"")

    def requests(self) -> list[str]:
        return [name for name in self._folder.names() if name.endswith(".requested")]

    def close(self, requests: list[str]) -> None:
        """Drop requests that were listed before an erasure that has now ended."""
        for name in requests:
            self._folder.remove(name)

    def markers(self) -> Markers:
        """While nothing has changed, this costs one listing and gives the same object."""
        listing, last = self._listing(), self._last
        if last and last[0] == listing:
            return last[1]
        # A listing that overlaps a merge may lack the old file and the new, so two must agree.
        while True:
            markers = None
            with suppress(FileNotFoundError):
                markers = self._load(listing, last[1].batches if last else {})
            before, listing = listing, self._listing()
            if listing == before:
                break
        if markers is None:
            raise DamagedFile(self._folder.address, "lists a file that is missing", damage.RESTORE)
        self._last = listing, markers
        return markers

    def settled(self) -> int:
        """Give a number that rises whenever a `forget` has finished rewriting stored rows."""
        return self.markers().generation

    def has_pending(self) -> bool:
        return any(name.endswith(".pending") for name in self._folder.names())

    def pending(self) -> Markers:
        """Give the markers of the readers whose stored rows may not all be gone yet."""
        markers = self.markers()
        return markers.since(markers.generation)

    def has_plain(self) -> bool:
        return any(map(_PLAIN.fullmatch, self._folder.names()))

    def settle(self, pending: Markers) -> None:
        """Note that these readers' rows are gone. The caller has the warehouse to itself."""
        self._merge(*(batch.rows for batch in pending.batches.values()))
        for name in pending.batches:
            self._folder.remove(name)

    def add_spans(self, spans: Iterable[tuple[str, datetime, datetime]]) -> None:
        """Keep out each reader's events from a first to a last time too. Locked like `settle`."""
        rows = [(digest_of(self._secret, u), *map(microseconds, span), 0) for u, *span in spans]
        if rows:
            self._merge(np.array(rows, ROW))

    def convert_plain(self) -> None:
        """Replace the markers of format 1 with keyed ones that mean the same. Locked likewise."""
        plain = [file for file in self._listing() if _PLAIN.fullmatch(file.name)]
        for kind, batch in self._plain(plain).items():
            if len(batch.rows):
                self._write(batch, kind)
        for file in plain:
            self._folder.remove(file.name)

    def _merge(self, *added: np.ndarray) -> None:
        """Store markers as the next generation, in one file with all settled before."""
        stored, new = self.markers(), Batch.merged(*added).rows
        new["generation"] = stored.generation + 1
        old = {name: b.rows for name, b in stored.batches.items() if b.generation != PENDING}
        self._write(Batch.merged(*old.values(), new), "settled")
        for name in old:
            self._folder.remove(name)

    def _listing(self) -> set[Entry]:
        files = storage.of(self._folder.address).children(self._folder.address)
        return {f for f in files if _BATCH.fullmatch(f.name) or _PLAIN.fullmatch(f.name)}

    def _load(self, listing: set[Entry], known: dict[str, Batch]) -> Markers:
        names = (file.name for file in listing if _BATCH.fullmatch(file.name))
        batches = {name: known.get(name) or self._read(name) for name in names}
        plain = self._plain([file for file in listing if _PLAIN.fullmatch(file.name)])
        return Markers(self._secret, batches | plain)

    def _plain(self, files: list[Entry]) -> dict[str, Batch]:
        """A plain marker reaches to when it was written."""
        rows: dict[str, list[tuple[bytes, int, int, int]]] = {"pending": [], "settled": []}
        for file in files:
            digest, _, kind = file.name.partition(".")
            row = keyed(self._secret, digest), EARLIEST, file.modified // 1000
            rows[kind or "settled"].append((*row, PENDING if kind else 1))
        return {kind: Batch.merged(np.array(found, ROW)) for kind, found in rows.items()}

    def _write(self, batch: Batch, kind: str) -> None:
        content = batch.rows.tobytes()
        self._folder.write(f"{uuid.uuid4().hex}.{kind}", b"%08x" % zlib.crc32(content) + content)

    def _read(self, name: str) -> Batch:
        content = memoryview(self._folder.read(name))
        checksum, rows = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != b"%08x" % zlib.crc32(rows):
            cure = "Restore it from a backup, or remove it and forget its readers again."
            raise DamagedFile((self._folder / name).address, damage.MISMATCH, cure)
        return Batch(np.frombuffer(rows, ROW))

    @cached_property
    def _secret(self) -> str:
        """It is made on first use. Another secret would let every forgotten reader back in."""
        names = self._folder.names()
        if SECRET not in names and not any(map(_BATCH.fullmatch, names)):
            self._folder.create(SECRET, _with_checksum(secrets.token_hex(32).encode()))
        content = self._folder.read(SECRET) if self._folder.exists(SECRET) else b""
        if content != _with_checksum(content[:64]):
            raise NewsmillError(
                f"{self._folder.address}/{SECRET} is {'damaged' if content else 'missing'}, so "
                "forgotten readers can't be kept out. Restore it from a backup, or remove that "
                "folder and forget those readers again."
            )
        return content[:64].decode()


def _with_checksum(secret: bytes) -> bytes:
    return b"%s %08x\n" % (secret, zlib.crc32(secret))
