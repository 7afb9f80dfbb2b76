import pyarrow as pa

from newsmill.formats.sources import Source


def read_tree(files: list[Source]) -> pa.Table:
    raise NotImplementedError


def read_overrides(files: list[Source]) -> pa.Table:
    raise NotImplementedError
