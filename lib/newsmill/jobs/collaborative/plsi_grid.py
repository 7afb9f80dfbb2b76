"""The tasks of sharded EM, in NumPy.

Clicks lie on an R x K grid of reader blocks and story blocks, so a cell's task needs 1/R of the
reader parameters and 1/K of the story parameters. Tasks meet through files, not through shuffles:
Spark's plan never grows, and a task that is retried writes the same bytes again.
"""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from newsmill.models.inference.plsi import FLOOR, expected_counts, memberships
from newsmill.warehouse.folder import Folder

Side = Literal["readers", "stories"]
Cell = tuple[int, int]
Block = tuple[Side, int]

# The weight of a start's random part. EM never brings back a class that is at zero.
NOISE = 0.1
NEW_STORY = 1e-6
# So many random draws are made at a time, since they fit the processor's cache.
CACHED_DRAWS = 2**15


@dataclass(frozen=True)
class Grid:
    """Readers and stories are known by 64-bit hashes of their ids."""

    folder: Folder
    rows: int
    columns: int
    classes: int

    def cells(self) -> list[Cell]:
        return list(product(range(self.rows), range(self.columns)))

    def blocks(self) -> list[Block]:
        readers: list[Block] = [("readers", row) for row in range(self.rows)]
        return readers + [("stories", column) for column in range(self.columns)]

    def unfinished_blocks(self) -> list[Block]:
        """Give the blocks that need `maximise`. A cell finishes a row that it has alone."""
        return [block for block in self.blocks() if block[0] == "stories" or self.columns > 1]

    def put_clicks(self, row: int, readers: np.ndarray, stories: np.ndarray) -> None:
        columns = stories % self.columns
        for column in range(self.columns):
            own = columns == column
            self._write("clicks", (row, column), readers=readers[own], stories=stories[own])

    def sample(self, one_in: int, cell: Cell) -> np.ndarray:
        """Give the readers and the stories of some readers' clicks, as two rows."""
        clicks = np.stack([self._clicks(cell, "readers"), self._clicks(cell, "stories")])
        return clicks[:, clicks[0] % one_in == 0]

    def put_earlier(self, column: int, stories: np.ndarray, classes: np.ndarray) -> None:
        self._write("earlier", ("stories", column), stories=stories, classes=classes)

    def start_block(
        self, block: Block, warm: bool = False, anchors: np.ndarray | None = None
    ) -> np.ndarray:
        """List a block's members and give them parameters. Give their sum for each class."""
        members = np.sort(pd.unique(self._block_clicks(block, block[0])))
        self._write("members", block, members=members)
        counts = _draws(members, self.classes)
        if warm:
            counts = self._warmed(block, members, counts)
        elif anchors is not None:
            counts = self._anchored(block, members, counts, anchors)
        return self._put_counts(0, block, counts)

    def index_cell(self, cell: Cell) -> None:
        """Store a cell's clicks as a sparse matrix over its two blocks' members."""
        readers, stories = self.members(("readers", cell[0])), self.members(("stories", cell[1]))
        rows = pd.Index(readers).get_indexer(self._clicks(cell, "readers"))
        columns = pd.Index(stories).get_indexer(self._clicks(cell, "stories"))
        clicks = csr_matrix(
            (np.ones(len(rows), bool), (rows, columns)), (len(readers), len(stories))
        )
        self._write("matrix", cell, indptr=clicks.indptr, indices=clicks.indices)

    def expect(self, step: int, cell: Cell, totals: np.ndarray) -> float:
        """Write a cell's share of the next counts. Give its log-likelihood before them."""
        readers, stories, likelihood = expected_counts(
            self._read("matrix", cell, "indptr"),
            self._read("matrix", cell, "indices"),
            self.readers(step, cell[0]),
            self.stories(step, cell[1], totals),
        )
        self._write(f"{step}/shares", cell, stories=stories)
        if self.columns > 1:
            self._write(f"{step}/shares", cell, readers=readers)
        else:
            self._put_counts(step + 1, ("readers", cell[0]), readers)
        return likelihood

    def maximise(self, step: int, block: Block) -> np.ndarray:
        """Add up a block's shares into its next parameters. Give their sum for each class."""
        first, *others = self._cells_of(block)
        counts = self._read(f"{step}/shares", first, block[0])
        for cell in others:
            counts += self._read(f"{step}/shares", cell, block[0])
        return self._put_counts(step + 1, block, counts)

    def forget(self, step: int) -> None:
        self.folder.remove(str(step))

    def members(self, block: Block) -> np.ndarray:
        return self._read("members", block, "members")

    def readers(self, step: int, row: int) -> np.ndarray:
        """Give p(z|u) for a block of readers."""
        return self._read(f"{step}/counts", ("readers", row), "counts")

    def stories(self, step: int, column: int, totals: np.ndarray) -> np.ndarray:
        """Give p(s|z) = N(z,s) / N(z) for a block of stories."""
        return self._read(f"{step}/counts", ("stories", column), "counts") / totals.astype("f")

    def _anchored(
        self, block: Block, members: np.ndarray, draws: np.ndarray, anchors: np.ndarray
    ) -> np.ndarray:
        """Put the readers of each anchor into its class. The stories learn from the readers."""
        if block[0] == "stories":
            return np.ones_like(draws)
        classes = pd.Index(anchors).get_indexer(self._block_clicks(block, "stories"))
        readers = self._block_clicks(block, "readers")[classes >= 0]
        counts = draws * (NOISE / self.classes)
        counts[pd.Index(members).get_indexer(readers), classes[classes >= 0]] += 1
        return counts

    def _warmed(self, block: Block, members: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Give known stories their earlier classes. Readers and new stories learn from those."""
        counts = (1 - NOISE + NOISE * draws) / self.classes
        if block[0] == "readers":
            return counts
        # A new story's guess has little weight in the classes' totals.
        counts *= NEW_STORY
        if self.folder.exists(_name("earlier", block, "classes")):
            stories = self._read("earlier", block, "stories")
            _, own, theirs = np.intersect1d(members, stories, True, return_indices=True)
            classes = self._read("earlier", block, "classes")[theirs]
            noise = draws[own] * classes.mean(1, keepdims=True)
            counts[own] = (1 - NOISE) * classes + NOISE * noise
        return counts

    def _put_counts(self, step: int, block: Block, counts: np.ndarray) -> np.ndarray:
        """Store p(z|u) for readers, and N(z,s) for stories. Only stories add to N(z)."""
        is_readers = block[0] == "readers"
        counts = memberships(counts) if is_readers else np.maximum(counts, FLOOR)
        self._write(f"{step}/counts", block, counts=counts)
        return np.zeros(self.classes) if is_readers else counts.sum(0, dtype=np.float64)

    def _cells_of(self, block: Block) -> list[Cell]:
        axis = 0 if block[0] == "readers" else 1
        return [cell for cell in self.cells() if cell[axis] == block[1]]

    def _block_clicks(self, block: Block, side: Side) -> np.ndarray:
        return np.concatenate([self._clicks(cell, side) for cell in self._cells_of(block)])

    def _clicks(self, cell: Cell, side: Side) -> np.ndarray:
        if not self.folder.exists(_name("clicks", cell, side)):
            return np.empty(0, np.int64)
        return self._read("clicks", cell, side)

    def _read(self, kind: str, part: Cell | Block, array: str) -> np.ndarray:
        with self.folder.open(_name(kind, part, array)) as file:
            return np.load(file, allow_pickle=False)

    def _write(self, kind: str, part: Cell | Block, **arrays: np.ndarray) -> None:
        for array, values in arrays.items():
            with self.folder.writing(_name(kind, part, array)) as file:
                np.save(file, values, allow_pickle=False)


def _name(kind: str, part: Cell | Block, array: str = "") -> str:
    return f"{kind}/{part[0]}-{part[1]}/{array}"


def _draws(members: np.ndarray, classes: int) -> np.ndarray:
    """Give exponential draws that depend on each member's hash alone, and so not on the grid."""
    # SplitMix64, whose n-th output needs no earlier one.
    steps = np.arange(1, classes + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    draws, size = np.empty((len(members), classes), np.float32), CACHED_DRAWS // classes + 1
    for start in range(0, len(members), size):
        bits = members[start : start + size].view(np.uint64)[:, None] + steps
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits ^= bits >> np.uint64(shift)
            bits *= np.uint64(factor)
        uniform = ((bits >> np.uint64(41)).astype(np.float32) + 0.5) / np.float32(2**23)
        draws[start : start + size] = -np.log(uniform)
    return draws
