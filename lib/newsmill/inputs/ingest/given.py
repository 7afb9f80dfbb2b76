"""Turns the input flags' values into what must be read: files, frames and tables."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

from newsmill.errors import InputError
from newsmill.inputs.datasets import catalog, frames
from newsmill.inputs.datasets.dataset import Dataset, StartSpark
from newsmill.inputs.datasets.delta import DeltaFolder
from newsmill.inputs.datasets.parts import Parts
from newsmill.inputs.files import sources
from newsmill.inputs.ingest import rereading
from newsmill.inputs.ingest.attribute_columns import AttributeColumns
from newsmill.inputs.ingest.ledger import SEARCHED, Argument, Flag, Ledger
from newsmill.inputs.settings import InputSettings
from newsmill.pipeline.spark import borrowing
from newsmill.warehouse.folder import Folder

# A flag with its value, which is a text or a frame.
Given = Sequence[tuple[Flag | Literal["reread"], Any]]


class Sorter:
    """Sorts a command's inputs into stored and new. Frames and tables are copied to `staging`."""

    def __init__(
        self, rows: list[dict], settings: InputSettings, start_spark: StartSpark, staging: Folder
    ) -> None:
        """`rows` are the ledger's."""
        self._rows, self._settings = rows, settings
        self._start_spark, self._staging = start_spark, staging
        self._ledgers: dict[Flag, Ledger] = {}
        self._taken: set[int] = set()

    def sort_out(self, given: Given, attributes: AttributeColumns) -> list[Argument]:
        """Return the arguments, starting with those that are read again."""
        flagged = [(kind, value) for kind, value in given if kind != "reread"]
        again = [found for kind, value in given if kind == "reread" for found in self._again(value)]
        rereading.check_untraced(again, self._rows)
        texts = [value for kind, value in flagged if kind == "articles" and _is_files(value)]
        taken = {file for argument in again for file in argument.new}
        if outdated := [file for file in attributes.to_reread(texts) if file not in taken]:
            rows = [row for row in self._rows if row["kind"] in ("articles", SEARCHED)]
            found = rereading.files(outdated[0].path, outdated, rows, self._settings)
            again += [self._ledger("articles").take(argument) for argument in found]
        return [*again, *(self.new(kind, value, attributes.is_outdated) for kind, value in flagged)]

    def new(
        self, kind: Flag, value: Any, is_outdated: Callable[[dict], bool] = lambda row: False
    ) -> Argument:
        """Return one flag's argument. A frame or a table with an outdated part is read again."""
        if (dataset := self._dataset(value)) is None:
            return self._ledger(kind).sort_out(Argument(kind, value))
        parts = Parts(dataset, kind, self._rows, self._settings, self._staging)
        if parts.origin in self._taken:
            return parts.unread()
        self._taken.add(parts.origin)
        return parts.again() if any(map(is_outdated, parts.known.values())) else parts.changed()

    def _again(self, value: Any) -> list[Argument]:
        """Return an argument for each flag that the value was given with."""
        if (dataset := self._dataset(value)) is None:
            found = rereading.files(value, sources.find(value), self._rows, self._settings)
            arguments = [self._ledger(argument.kind).take(argument) for argument in found]
        else:
            arguments = []
            for kind in get_args(Flag):
                parts = Parts(dataset, kind, self._rows, self._settings, self._staging)
                if parts.is_stored():
                    is_taken = parts.origin in self._taken
                    arguments.append(parts.unread() if is_taken else parts.again())
                    self._taken.add(parts.origin)
        if not arguments:
            raise InputError(
                f"--reread {dataset.name if dataset else value}: nothing from it is stored. "
                "Check the path, or give it with --articles, --clicks or --impressions instead."
            )
        return arguments

    def _ledger(self, kind: Flag) -> Ledger:
        if kind not in self._ledgers:
            self._ledgers[kind] = Ledger(kind, self._rows, self._settings)
        return self._ledgers[kind]

    def _dataset(self, value: Any) -> Dataset | None:
        """Return None for ordinary files."""
        if _is_files(value):
            return None
        if not isinstance(value, str):
            return frames.of(value)
        if value.startswith(catalog.PREFIX):
            spark = borrowing.with_users_catalog(self._start_spark())
            return catalog.of(value, spark, self._settings.table_time_column)
        return DeltaFolder(value, self._start_spark)


def _is_files(value: Any) -> bool:
    return isinstance(value, str) and not (
        value.startswith(catalog.PREFIX) or sources.is_delta(value)
    )
