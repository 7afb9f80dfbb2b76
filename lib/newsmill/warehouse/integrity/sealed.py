"""JSON records on disk. Each begins with a checksum of its own text."""

import re
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from newsmill.warehouse.folder import Folder
from newsmill.warehouse.integrity import damage
from newsmill.warehouse.integrity.checksums import crc
from newsmill.warehouse.integrity.damage import DamagedFile

R = TypeVar("R", bound=BaseModel)
_SEAL = re.compile(rb'\{\n "crc32": "([^"]*)",')


def encode(record: BaseModel) -> bytes:
    fields = record.model_dump_json(indent=1).encode().removeprefix(b"{")
    return b'{\n "crc32": "%s",%s' % (crc(fields).encode(), fields)


def read(folder: Folder, name: str, kind: type[R], cure: str = damage.RESTORE) -> R:
    """Raises FileNotFoundError or DamagedFile. A record without a checksum is only parsed."""
    content, address = folder.read(name), (folder / name).address
    seal = _SEAL.match(content)
    if seal and seal[1] != crc(content[seal.end() :]).encode():
        raise DamagedFile(address, damage.MISMATCH, cure)
    try:
        return kind.model_validate_json(content)
    except ValidationError:
        raise DamagedFile(address, "is damaged: it is not a valid record", cure) from None
