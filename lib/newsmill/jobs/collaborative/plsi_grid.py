"""The tasks of sharded EM, in NumPy.

Clicks lie on an R x K grid of reader blocks and story blocks, so a cell's task needs 1/R of the
reader parameters and 1/K of the story parameters. Tasks meet through files, not through shuffles:
Spark's plan never grows, and a task that is retried writes the same bytes again.
"""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from scipy.sparse import csr_matrix

from newsmill.models.inference.plsi import FLOOR, click_probabilities, inverses, memberships
from newsmill.warehouse.folder import Folder

Side = Literal["readers", "stories"]
Cell = tuple[int, int]
Block = tuple[Side, int]

# The share of a warm start that is drawn at random. EM never brings back a class that is at zero.
NOISE = 0.1
NEW_STORY = 1e-6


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

    def put_clicks(self, cell: Cell, readers: np.ndarray, stories: np.ndarray) -> None:
        self._write("clicks", cell, readers=readers, stories=stories)

    def put_earlier(self, column: int, stories: np.ndarray, classes: np.ndarray) -> None:
        self._write("earlier", ("stories", column), stories=stories, classes=classes)

    def start_block(self, block: Block, warm: bool = False) -> np.ndarray:
        """List a block's members and draw their parameters. Give their sum for each class."""
        side = block[0]
        members = np.unique(np.concatenate([self._clicks(c, side) for c in self._cells_of(block)]))
        self._write("members", block, members=members)
        draws = _draws(members, self.classes)
        return self._put_counts(0, block, self._warmed(block, members, draws) if warm else draws)

    def index_cell(self, cell: Cell) -> None:
        """Store a cell's clicks as a sparse matrix over its two blocks' members."""
        readers, stories = self.members(("readers", cell[0])), self.members(("stories", cell[1]))
        rows = np.searchsorted(readers, self._clicks(cell, "readers"))
        columns = np.searchsorted(stories, self._clicks(cell, "stories"))
        clicks = csr_matrix(
            (np.ones(len(rows), bool), (rows, columns)), (len(readers), len(stories))
        )
        self._write("matrix", cell, indptr=clicks.indptr, indices=clicks.indices)

    def expect(self, step: int, cell: Cell, totals: np.ndarray) -> float:
        """Write a cell's share of the next counts. Give its log-likelihood before them."""
        readers = self.readers(step, cell[0])
        stories = self.stories(step, cell[1], totals)
        indices, indptr = (
            self._read("matrix", cell, "indices"),
            self._read("matrix", cell, "indptr"),
        )
        shape = len(readers), len(stories)
        clicks = csr_matrix((np.ones(len(indices), bool), indices, indptr), shape)
        probabilities = click_probabilities(clicks, readers, stories)
        weights = inverses(clicks, probabilities)
        self._write(
            f"{step}/shares",
            cell,
            readers=readers * (weights @ stories),
            stories=stories * (weights.T @ readers),
        )
        return float(np.log(probabilities).sum(dtype=np.float64))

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
    bits = members.view(np.uint64)[:, None] + steps
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return -np.log(((bits >> np.uint64(41)).astype(np.float32) + 0.5) / np.float32(2**23))
