"""Each reader's present attributes."""

import pyarrow as pa

from newsmill.jobs.sorted_tables import MOST_PATCH_FILES, TASK_ROWS, write_by_reader
from newsmill.pipeline.frames import read_version
from newsmill.pipeline.job import Context, job
from newsmill.warehouse.among import Among
from newsmill.warehouse.parts import PartWriter
from newsmill.warehouse.readers.attributes import current
from newsmill.warehouse.readers.sorted_rows import patched
from newsmill.warehouse.records import Files, Version
from newsmill.warehouse.schemas import READER_STATEMENTS, READERS
from newsmill.warehouse.view import View


# No cutoff hides a statement. The clock only lets the job add to its earlier result.
@job(READERS, clock="until")
def readers(reader_statements: Version, view: View, context: Context) -> Files:
    """Give each reader the attributes that were last stated."""
    if earlier := context.continuation():
        before, new = earlier.view.version(READERS.name), earlier.added[READER_STATEMENTS.name]
        if not new:
            return Files.model_validate(dict(before))
        if len(new) <= TASK_ROWS and before.patch_files < MOST_PATCH_FILES:
            changed = Among("user_id", pa.array(new["user_id"].unique()))
            rows = current(view.read(READER_STATEMENTS.name, among=changed))
            return patched(earlier.view, READERS, rows)
    writer = PartWriter(view.warehouse, READERS)
    statements = read_version(context.spark, view.warehouse, reader_statements)
    return writer.files(write_by_reader(statements, reader_statements.rows or 0, writer, current))
