"""A lookup by key, which leaves the other columns unread where the key is not found."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


class Among:
    """Chooses the rows whose text column `key` has one of some values."""

    def __init__(self, key: str, values: list[str] | pa.Array) -> None:
        self.key, self.values = key, pa.array(values, pa.string())

    def row_groups(self, file: pq.ParquetFile) -> list[int]:
        def has_match(group: int) -> bool:
            keys = file.read_row_group(group, [self.key])[self.key]
            return bool(pc.any(pc.is_in(keys, self.values)).as_py())

        return list(filter(has_match, range(file.num_row_groups))) if len(self.values) else []
