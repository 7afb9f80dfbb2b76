"""Damage is noticed on a disk, in HDFS and in S3."""

import time

import numpy as np
import pyarrow as pa
import pytest

from newsmill.warehouse.integrity.damage import DamagedFile
from newsmill.warehouse.records import Version
from newsmill.warehouse.schemas import REAL, Table, columns
from newsmill.warehouse.store import Warehouse


def test_a_file_that_is_overwritten_or_removed_is_named(folder):
    warehouse = Warehouse(folder.address, create=True)
    rows = pa.table({"value": np.random.default_rng(0).random(400_000)})
    files = warehouse.write_table(Table("t", columns(value=REAL)), rows)
    version, (path,) = Version(table="t", id="job/key", **dict(files)), files.paths
    Warehouse(folder.address).verify(version)
    assert warehouse.read_table(version) == rows

    content = bytearray(folder.read(path))
    content[len(content) // 2] ^= 1
    # S3 dates a file to the second.
    time.sleep(1)
    for harm in (lambda: folder.write(path, bytes(content)), lambda: folder.remove(path)):
        harm()
        for use in (Warehouse(folder.address).verify, warehouse.read_table):
            with pytest.raises(DamagedFile, match=path):
                use(version)
