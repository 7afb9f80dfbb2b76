"""Checksums of data files. Each block has its own, so a reader verifies only what it reads."""

import io
import os
import zlib
from functools import partial
from typing import Any, BinaryIO

from newsmill.warehouse.damage import DamagedFile
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.records import Checksum

# Part of the stored format.
BLOCK_BYTES = 2**20
DIGITS = 8


def crc(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def measure(root: Folder, path: str) -> Checksum:
    """Make a new file durable, and give its checksum for the record that will name it."""
    with open_checked(root, path, None) as file:
        blocks = "".join(map(crc, iter(partial(file.read, BLOCK_BYTES), b"")))
        size = file.tell()
    root.sync(path)
    entry = root.entry(path)
    return Checksum(size=size, crc32=blocks, modified=entry.modified if entry else 0)


def open_checked(root: Folder, path: str, checksum: Checksum | None) -> BinaryIO:
    """Give a stream that raises DamagedFile rather than yield other bytes than were written."""
    try:
        file = root.open(path)
    except FileNotFoundError:
        raise DamagedFile(root.address, path, "is missing") from None
    if checksum is None:
        return file
    if (size := file.seek(0, os.SEEK_END)) != checksum.size:
        file.close()
        fault = f"is damaged: it has {size:,} bytes, not {checksum.size:,}"
        raise DamagedFile(root.address, path, fault)
    return io.BufferedReader(_CheckedBlocks(root, path, file, checksum))


def check_whole(root: Folder, path: str, checksum: Checksum) -> None:
    with open_checked(root, path, checksum) as file:
        while file.read(BLOCK_BYTES):
            pass


class _CheckedBlocks(io.RawIOBase):
    def __init__(self, root: Folder, path: str, file: BinaryIO, checksum: Checksum) -> None:
        self._root, self._path, self._file, self._checksum = root, path, file, checksum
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
        self._file.close()
        super().close()

    def _load(self, number: int) -> bytes:
        self._file.seek(number * BLOCK_BYTES)
        block = self._file.read(BLOCK_BYTES)
        if crc(block) != self._checksum.crc32[number * DIGITS : (number + 1) * DIGITS]:
            fault = "is damaged: it does not match its checksum"
            raise DamagedFile(self._root.address, self._path, fault)
        return block
