"""Checksums of data files. Each block has its own, so a reader verifies only what it reads."""

import errno
import io
import os
import zlib
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

from newsmill.plurals import counted
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.integrity import damage
from newsmill.warehouse.integrity.damage import DamagedFile
from newsmill.warehouse.records import Checksum

# Part of the stored format.
BLOCK_BYTES = 2**20
DIGITS = 8


def crc(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


@dataclass(frozen=True)
class DataFile:
    """A file of a table, a model or a database. It can be sent to Spark tasks."""

    root: Folder
    path: str
    checksum: Checksum | None = None
    cure: str = damage.REBUILD

    def damaged(self, fault: str) -> DamagedFile:
        return DamagedFile((self.root / self.path).address, fault, self.cure)

    def open(self) -> BinaryIO:
        """Open a stream that verifies each block it reads, raising DamagedFile on a mismatch."""
        try:
            stream = self.root.open(self.path)
        except FileNotFoundError:
            raise self.damaged("is missing") from None
        if self.checksum is None:
            return stream
        if (size := stream.seek(0, os.SEEK_END)) != self.checksum.size:
            stream.close()
            raise self.damaged(
                f"is damaged: it has {counted(size, 'byte')}, not {self.checksum.size:,}"
            )
        return io.BufferedReader(_CheckedBlocks(self, stream, self.checksum))

    def verify(self) -> None:
        """Verify the whole file. Without a checksum, only check that it exists."""
        with self.open() as stream:
            while self.checksum and stream.read(BLOCK_BYTES):
                pass

    def measure(self) -> Checksum:
        """Fsync a new file, and return its checksum for the record that will refer to it."""
        with self.open() as stream:
            blocks = "".join(map(crc, iter(partial(stream.read, BLOCK_BYTES), b"")))
        self.root.sync(self.path)
        entry = self.root.entry(self.path)
        if entry is None:
            raise self.damaged("is missing")
        return Checksum(size=entry.size, crc32=blocks, modified=entry.modified)


class _CheckedBlocks(io.RawIOBase):
    def __init__(self, file: DataFile, stream: BinaryIO, checksum: Checksum) -> None:
        self._file, self._stream, self._checksum = file, stream, checksum
        self._position, self._number, self._block = 0, -1, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._checksum.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._checksum.size:
            return 0
        number, start = divmod(self._position, BLOCK_BYTES)
        if number != self._number:
            self._block, self._number = self._load(number), number
        part = memoryview(self._block)[start : start + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def close(self) -> None:
        self._stream.close()
        super().close()

    def _load(self, number: int) -> bytes:
        self._stream.seek(number * BLOCK_BYTES)
        try:
            block = self._stream.read(BLOCK_BYTES)
        except OSError as error:
            if error.errno == errno.EIO:
                raise self._file.damaged("is damaged: the disk can't read it") from None
            raise
        if crc(block) != self._checksum.crc32[number * DIGITS : (number + 1) * DIGITS]:
            raise self._file.damaged(damage.MISMATCH)
        return block
