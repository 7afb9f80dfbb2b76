"""The inputs that one commit is to store, from listing them to staging their rows."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from pyspark.sql import SparkSession

from newsmill.inputs.ingest import served
from newsmill.inputs.ingest.ledger import Argument
from newsmill.inputs.ingest.parse import Parsed, parse
from newsmill.inputs.settings import InputSettings
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.store import Warehouse


@dataclass(frozen=True)
class Pending:
    number: int
    """The commit's."""
    arguments: list[Argument]
    parts: list[served.Part]
    settings: InputSettings
    received_at: datetime

    @contextmanager
    def staged(
        self, spark: SparkSession, warehouse: Warehouse
    ) -> Iterator[tuple[Folder, list[Parsed], list[served.Stretch]]]:
        """Give a scratch folder, and what the files and the server's log have left in it."""
        staging = warehouse.staging("ingest", uuid.uuid4().hex)
        try:
            results = parse(spark, self.arguments, self.settings, staging)
            stretches = served.stage(spark, warehouse.live, self.parts, staging, len(results))
            yield staging, results, stretches
        finally:
            staging.remove()
