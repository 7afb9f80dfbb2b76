"""The readers who are kept out of the warehouse, by the SHA-256 of their ids."""

import hashlib
from collections.abc import Iterable

from newsmill.warehouse.folder import Folder

PENDING = ".pending"


def digest(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()


class Forgotten:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def add(self, user: str) -> None:
        """Keep a reader out of every table that is written from now on."""
        self._folder.write(f"{digest(user)}{PENDING}", b"")

    def digests(self) -> list[str]:
        names = {name.removesuffix(PENDING) for name in self._folder.names()}
        return sorted(name for name in names if name.isalnum())

    def pending(self) -> list[str]:
        """Give those whose stored rows may not all be gone yet."""
        return [n.removesuffix(PENDING) for n in self._folder.names() if n.endswith(PENDING)]

    def settled(self) -> list[str]:
        """Give those whose stored rows are gone."""
        return sorted(name for name in self._folder.names() if name.isalnum())

    def settle(self, digests: Iterable[str]) -> None:
        for name in digests:
            self._folder.write(name, b"")
            self._folder.remove(f"{name}{PENDING}")
