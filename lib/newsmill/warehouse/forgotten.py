"""The readers whose old events are kept out of the warehouse.

Each has markers: empty files named `<digest>_<first>_<last>`, which keep out the reader's events
of that span, in microseconds since 1970. The digest is keyed with the warehouse's secret.
"""

import hashlib
import re
import secrets
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from newsmill.errors import NewsmillError
from newsmill.warehouse import storage
from newsmill.warehouse.folder import Folder

SECRET = "secret.key"
PENDING = ".pending"
# An undated event counts as of the earliest time, so it stays out for good.
EARLIEST, LATEST = -(2**63), 2**63 - 1

_KEYED = re.compile(r"([0-9a-f]{64})_(-?\d+)_(-?\d+)(\.pending)?")
# Warehouse format 1 named a marker by the SHA-256 of the id alone.
_PLAIN = re.compile(r"([0-9a-f]{64})(\.pending)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def microseconds(time: datetime | None) -> int:
    return EARLIEST if time is None else (time - _EPOCH) // timedelta(microseconds=1)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _keyed(secret: str, plain_digest: str) -> str:
    """Hash the plain hash, so that a plain marker can be converted without the reader's id."""
    return _sha256(secret + plain_digest)


class Marker(NamedTuple):
    digest: str
    first: int
    last: int
    is_pending: bool = False
    """Whether the reader's stored rows may not all be gone yet."""

    @property
    def name(self) -> str:
        return f"{self.digest}_{self.first}_{self.last}{PENDING if self.is_pending else ''}"


class Markers:
    """Some markers, held in memory to be asked about many events."""

    def __init__(self, secret: str, markers: Iterable[Marker]) -> None:
        self.secret, self.all = secret, frozenset(markers)
        self._by_digest: dict[str, list[Marker]] = defaultdict(list)
        for marker in self.all:
            self._by_digest[marker.digest].append(marker)

    def __bool__(self) -> bool:
        return bool(self.all)

    def __sub__(self, other: "Markers") -> "Markers":
        return Markers(self.secret, self.all - other.all)

    def of(self, user: str) -> list[Marker]:
        return self._by_digest.get(_keyed(self.secret, _sha256(user)), []) if self else []

    def keep_out(self, user: str, time: datetime | None) -> bool:
        """Tell whether an event must be left out. `frames.write_frame` asks the same in Spark."""
        return any(marker.first <= microseconds(time) <= marker.last for marker in self.of(user))

    def at_any_time(self) -> "Markers":
        """Give markers that keep out every event of the same readers."""
        return Markers(self.secret, (Marker(name, EARLIEST, LATEST) for name in self._by_digest))


class Forgotten:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def digest(self, user: str) -> str:
        return _keyed(self._secret, _sha256(user))

    def add(self, user: str) -> None:
        """Keep out all that a reader has done until now, and note that their rows must go."""
        now = microseconds(datetime.now(UTC))
        self._store(Marker(self.digest(user), EARLIEST, now, is_pending=True))

    def add_span(self, user: str, first: datetime, last: datetime) -> None:
        """Keep out a reader's events of this span too."""
        self._store(Marker(self.digest(user), microseconds(first), microseconds(last)))

    def markers(self) -> Markers:
        return Markers(self._secret, (marker for _, marker in self._stored()))

    def has_pending(self) -> bool:
        return any(name.endswith(PENDING) for name in self._folder.names())

    def pending(self) -> Markers:
        return Markers(self._secret, (m for _, m in self._stored() if m.is_pending))

    def settled(self) -> list[str]:
        """Name the markers whose readers' stored rows are gone."""
        return sorted({marker.name for _, marker in self._stored() if not marker.is_pending})

    def settle(self, pending: Markers) -> None:
        for marker in pending.all:
            self._store(marker._replace(is_pending=False))
            self._folder.remove(marker.name)

    def has_plain(self) -> bool:
        return any(map(_PLAIN.fullmatch, self._folder.names()))

    def convert_plain(self) -> None:
        """Replace the plain markers of format 1 with keyed ones that mean the same."""
        for name, marker in list(self._stored()):
            if name != marker.name:
                self._store(marker)
                self._folder.remove(name)

    def _store(self, marker: Marker) -> None:
        self._folder.create(marker.name, b"")

    def _stored(self) -> Iterator[tuple[str, Marker]]:
        """Give each file's name and meaning. A plain marker reaches to when it was written."""
        for file in storage.of(self._folder.address).children(self._folder.address):
            if found := _KEYED.fullmatch(file.name):
                yield file.name, Marker(found[1], int(found[2]), int(found[3]), bool(found[4]))
            elif found := _PLAIN.fullmatch(file.name):
                digest = _keyed(self._secret, found[1])
                yield file.name, Marker(digest, EARLIEST, file.modified // 1000, bool(found[2]))

    @cached_property
    def _secret(self) -> str:
        """It is made on first use. Another secret would let every forgotten reader back in."""
        names = self._folder.names()
        if SECRET not in names and not any(map(_KEYED.fullmatch, names)):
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
