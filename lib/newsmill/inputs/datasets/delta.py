"""A Delta folder. Each live data file is a part."""

from collections.abc import Collection

import pyarrow as pa

from newsmill.errors import NewsmillError
from newsmill.inputs.datasets.dataset import Dataset, StartSpark
from newsmill.inputs.datasets.delta_log import DeltaLog, LiveFile
from newsmill.inputs.files.streams import unreadable
from newsmill.inputs.settings import InputSettings
from newsmill.warehouse.folder import Folder


class DeltaFolder(Dataset):
    def __init__(self, address: str, start_spark: StartSpark) -> None:
        self._log, self._start_spark = DeltaLog(address), start_spark
        self.name = self._log.address

    def parts(self, known: Collection[str]) -> list[str]:
        return list(self._log.actions)

    def stage(self, parts: list[str], folder: Folder, settings: InputSettings | None) -> list[str]:
        context, files = (
            self._start_spark().sparkContext,
            list(enumerate(self._log.files(parts, settings))),
        )
        tasks = context.parallelize(files, min(len(files), 4 * context.defaultParallelism))
        for failure in filter(None, tasks.map(lambda task: _copy(*task, folder)).collect()):
            raise failure
        return list(map(str, range(len(parts))))

    def label(self, part: str) -> str:
        return self._log.address_of(part)


def _copy(number: int, file: LiveFile, folder: Folder) -> NewsmillError | None:
    """Return a failure rather than raise it, since Spark would bury it in a traceback."""
    try:
        with folder.writing(f"{number}/rows.parquet") as target:
            file.write(target)
    except NewsmillError as error:
        return error
    except (OSError, pa.ArrowException) as error:
        return unreadable(file.address, error)
    return None
