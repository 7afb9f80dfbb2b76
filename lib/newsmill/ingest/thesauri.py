from pyspark.sql import DataFrame, SparkSession

from newsmill.formats.sources import Source
from newsmill.warehouse.folder import Folder


def read(files: list[Source], spark: SparkSession, staging: Folder) -> DataFrame:
    raise NotImplementedError
