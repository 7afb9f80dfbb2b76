"""A local disk, or a mount that supports hard links."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from newsmill.warehouse.storage.contract import Entry


class Disk:
    def entry(self, address: str) -> Entry | None:
        try:
            status = os.stat(address)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Entry(address, stat.S_ISDIR(status.st_mode), status.st_size, status.st_mtime_ns)

    def children(self, address: str) -> list[Entry]:
        try:
            names = os.listdir(address)
        except FileNotFoundError:
            return []
        return list(filter(None, (self.entry(os.path.join(address, name)) for name in names)))

    def files(self, address: str) -> Iterator[Entry]:
        for folder, _, names in os.walk(address):
            yield from filter(None, (self.entry(os.path.join(folder, name)) for name in names))

    def open(self, address: str) -> BinaryIO:
        return open(address, "rb")

    def read(self, address: str) -> bytes:
        return Path(address).read_bytes()

    @contextmanager
    def writing(self, address: str) -> Iterator[BinaryIO]:
        with _draft(address) as draft:
            with draft.open("wb") as file:
                yield file
            sync(draft)
            draft.replace(address)
        sync(draft.parent)

    def create(self, address: str, content: bytes) -> bool:
        with _draft(address) as draft:
            draft.write_bytes(content)
            sync(draft)
            try:
                os.link(draft, address)
            except FileExistsError:
                return False
        sync(draft.parent)
        return True

    def remove(self, address: str) -> None:
        if os.path.isdir(address):
            shutil.rmtree(address, ignore_errors=True)
        else:
            Path(address).unlink(missing_ok=True)


def sync(path: str | Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _draft(address: str) -> Iterator[Path]:
    draft = Path(address).with_name(f".{uuid.uuid4().hex}")
    new_folders = list(takewhile(lambda folder: not folder.exists(), draft.parents))
    draft.parent.mkdir(parents=True, exist_ok=True)
    for folder in new_folders:
        sync(folder.parent)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)
