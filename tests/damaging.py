"""Ways in which a stored file goes bad."""

import os
from pathlib import Path


def flip(path, bit=None):
    """Change one bit and leave the file's time, as a failing disk does."""
    content, before = bytearray(path.read_bytes()), path.stat()
    bit = len(content) * 4 if bit is None else bit
    content[bit // 8] ^= 1 << bit % 8
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def cut(path):
    path.write_bytes(path.read_bytes()[:-5])


HARMS = [flip, cut, Path.unlink]


def first_file(warehouse, files):
    return Path(warehouse.root.address, files.paths[0])
