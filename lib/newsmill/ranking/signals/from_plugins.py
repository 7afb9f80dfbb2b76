"""Plugins' signals. Each is a function of one reader's request, which may read a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import repeat

import numpy as np
import pandas as pd
import pyarrow as pa

from newsmill.errors import InputError, PluginError
from newsmill.plugins.declarations import DeclaredSignal, failure
from newsmill.plugins.loading import PluginSignalSettings, recorded_signals
from newsmill.plurals import counted
from newsmill.ranking.own_scores import checked
from newsmill.ranking.readers import Pairs, Readers
from newsmill.ranking.signals import SIGNALS
from newsmill.ranking.signals.signal import Features, Signal
from newsmill.ranking.snapshot import Snapshot, remembered
from newsmill.ranking.state.histories import HOUR, to_times
from newsmill.settings import Settings
from newsmill.warehouse.view import View

# Where `Scorer.weigh` leaves the built-in signals' scores in `Readers.memory`.
BUILT_IN = "built-in scores"
# Rounding may take a cosine or a share this far beyond 0 or 1.
TOLERANCE = 1e-4


def load(view: View, settings: Settings) -> dict[str, Signal]:
    """Give the signals that a run recorded, with their tables from the view."""
    weights, signals = settings[PluginSignalSettings].weights, {}
    for declared in recorded_signals(settings):
        own = _Scores(declared, _Columns(declared, view))
        weight = weights.get(declared.name, declared.weight)
        # As for an article's age, the fixed weights then take the scores as they are.
        signals[declared.name] = Signal(
            own, weight=weight, source="age", reason=declared.reason, features=own.features
        )
    return signals


class _Columns:
    """A signal's table. Each column has a last row for the articles that the table lacks."""

    def __init__(self, declared: DeclaredSignal, view: View) -> None:
        table = declared.table
        rows = view.read(table.name) if table and table.name in view else None
        ids = [] if rows is None else rows["article_id"].to_pylist()
        self._places = {article: place for place, article in enumerate(ids)}
        if len(self._places) < len(ids):
            raise PluginError(
                f"The table of the {declared} has several rows for one article_id. Give it one."
            )
        self._columns = {
            name: _padded(pa.chunked_array([], pa.null()) if rows is None else rows[name], kind)
            for name, kind in (table.columns.items() if table else ())
        }

    def lookup(self, column: str, article_ids: Sequence[str]) -> np.ndarray:
        if column not in self._columns:
            raise KeyError(f"the signal's table has no column {column}")
        places = np.fromiter(map(self._places.get, article_ids, repeat(-1)), np.int64)
        return self._columns[column][places]


def _padded(values: pa.ChunkedArray, kind: object) -> np.ndarray:
    if kind in (str, datetime):
        return np.array([*values.to_pylist(), None], object)
    if kind in (int, float, bool):
        return np.append(values.cast(pa.float64(), safe=False).to_numpy(), np.nan)
    vectors = values.to_numpy()
    width = max((len(vector) for vector in vectors if vector is not None), default=0)
    # Even where no article has a vector, a missing one has a NaN to tell it by.
    matrix = np.full((len(vectors) + 1, max(width, 1)), np.nan, np.float32)
    for row, vector in enumerate(vectors):
        if vector is not None:
            matrix[row, : len(vector)] = vector
    return matrix


class _Request:
    """A `newsmill.plugins.Request`. What a function doesn't ask for is never worked out."""

    def __init__(self, readers: Readers, row: int, places: np.ndarray, table: _Columns) -> None:
        self._readers, self._row, self._places = readers, row, places
        self.article_ids: list[str] = _candidates(readers.snapshot)[0][places].tolist()
        self.lookup = table.lookup

    @cached_property
    def time(self) -> pd.Timestamp:
        # Hours as a float are exact only to about a microsecond.
        return pd.Timestamp(round(self._readers.now[self._row] * HOUR / 1000), unit="ms", tz="UTC")

    @cached_property
    def history(self) -> list[str]:
        ids = self._readers.snapshot.state.ids.ids
        return [ids[number] for number in self._clicks["article"].tolist()]

    @cached_property
    def history_times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(to_times(self._clicks["at"].copy()).to_pandas())

    @cached_property
    def signals(self) -> dict[str, np.ndarray]:
        known, row, places = self._readers.memory[BUILT_IN], self._row, self._places
        zeros = {name: np.zeros(len(places), np.float32) for name, s in SIGNALS.items() if s.score}
        return zeros | {name: rows[row % len(rows), places] for name, rows in known.items()}

    @property
    def _clicks(self) -> np.ndarray:
        # Not `reads`, which leaves out a click by a dwell time that may be logged later.
        clicks = self._readers.histories.opened
        return clicks.events[clicks.offsets[self._row] : clicks.offsets[self._row + 1]]


@remembered
def _candidates(snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """Give their ids, and an order for them. In a replay, their own tells what is clicked later."""
    ids = snapshot.state.ids
    names = np.array([ids.ids[number] for number in snapshot.numbers.tolist()], object)
    return names, np.argsort(ids.hashes[snapshot.numbers])


@dataclass(frozen=True)
class _Scores:
    declared: DeclaredSignal
    table: _Columns

    def __call__(self, readers: Readers) -> np.ndarray:
        scores, order = (
            np.zeros(readers.allowed.shape, np.float32),
            _candidates(readers.snapshot)[1],
        )
        for row, allowed in enumerate(readers.allowed):
            if len(places := order[allowed[order]]):
                scores[row, places] = self._asked(_Request(readers, row, places, self.table))
        # Adding zero makes -0.0 positive, since the weights compare scores by their bits.
        return scores.clip(0, 1) + np.float32(0)

    def features(self, readers: Readers, pairs: Pairs, scores: np.ndarray) -> Features:
        """The prefix keeps a signal that is called `age` apart from our feature of that name."""
        return {f"plugin {self.declared.name}": scores}

    def _asked(self, request: _Request) -> np.ndarray:
        who, ids = f"The {self.declared}", list(request.article_ids)
        place = f"for a reader with {counted(len(request._clicks), 'click')}"
        try:
            returned = self.declared(request)
            returned = list(returned) if isinstance(returned, Iterator) else returned
        except Exception as error:
            raise PluginError(
                f"{who} raised {failure(error, self.declared.plugin)}, {place}: {error}."
            ) from error
        try:
            scores = checked(returned, ids, request.article_ids, who, place)
        except InputError as error:
            raise PluginError(str(error)) from None
        if (is_beyond := (scores < -TOLERANCE) | (scores > 1 + TOLERANCE)).any():
            first = is_beyond.argmax()
            raise PluginError(
                f"{who} returned {scores[first]:g} for article {ids[first]}, {place}. "
                "Scale its scores to between 0 and 1."
            )
        return scores
