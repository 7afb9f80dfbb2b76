"""One worker's share of the examples, read through Petastorm."""

import shutil
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np

from newsmill.errors import NewsmillError
from newsmill.jobs.neural.training.petastorm_adapter import open_reader
from newsmill.plurals import counted
from newsmill.warehouse.folder import Folder

Row = dict[str, np.ndarray]


class Shard:
    def __init__(self, folder: Folder, files: dict[str, int], scratch: Path) -> None:
        """Copy the files to local disk, so that Petastorm need not reach the warehouse."""
        self.rows = sum(files.values())
        self._scratch = scratch
        scratch.mkdir(exist_ok=True)
        for name in files:
            with folder.open(name) as source, (scratch / name).open("wb") as copy:
                shutil.copyfileobj(source, copy)

    def epoch(self, steps: int, seed: int) -> Generator[list[Row], None, None]:
        """Yield every row once, shuffled, in exactly `steps` batches. A batch may be empty.

        Workers synchronise at every step, so all must take the same number of steps.
        """
        read = 0
        with closing(self._read(seed)) as rows:
            for step in range(1, steps + 1):
                due = self.rows * step // steps
                batch = list(islice(rows, due - read))
                read += len(batch)
                if read < due:
                    raise NewsmillError(
                        f"Petastorm gave only {read} of {counted(self.rows, 'example')}"
                    )
                yield batch

    def _read(self, seed: int) -> Generator[Row, None, None]:
        with open_reader(self._scratch, seed) as reader:
            for group in reader:
                for cells in zip(*group, strict=True):
                    lists = (np.frombuffer(cell, "<i4") for cell in cells)
                    yield dict(zip(group._fields, lists, strict=True))
