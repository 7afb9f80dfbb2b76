"""Which statement about a reader holds."""

import os
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from ingesting import march
from newsmill.releases.upkeep.retention import RetentionSettings, drop_replaced
from newsmill.warehouse.event_log.log_reader import LogWriter
from newsmill.warehouse.readers.attributes import current
from newsmill.warehouse.schemas import READER_STATEMENTS


def written(path, day, *rows, header="user_id,newsletter"):
    path.write_text("\n".join([header, *rows, ""]))
    os.utime(path, (march(day).timestamp(),) * 2)
    return path


def held(site):
    rows = pa.Table.from_pylist(site.rows("reader_statements"), READER_STATEMENTS.schema)
    return {row["user_id"]: " ".join(row["attributes"]) for row in current(rows).to_pylist()}


def put(site, user, at, **attributes):
    writer = LogWriter(site.warehouse, None)
    writer.append("readers", [{"user_id": user, "attributes": attributes, "at": at}])
    writer.sync()
    writer.close()


def test_neither_an_old_file_nor_one_that_repeats_itself_undoes_an_unsubscription(site, tmp_path):
    path = written(tmp_path / "readers.csv", 1, "ann,true", "bob,true")
    site.give(readers=path)
    put(site, "ann", march(2), newsletter=["false"], edition=["north"])
    site.give(readers=written(path, 3, "ann,true", "bob,false"))
    expected = {"ann": "edition:north newsletter:false", "bob": "newsletter:false"}
    assert held(site) == expected
    assert len(site.rows("reader_statements")) == 5

    assert not site.give(readers=written(tmp_path / "copy.csv", 4, "ann,true", "bob,true"))
    site.give(readers=written(tmp_path / "older.csv", 2, "bob,true"))
    assert held(site) == expected

    # The export is rewritten, and happens to be as it was at first.
    site.give(readers=written(path, 5, "ann,true", "bob,true"))
    assert held(site) == expected | {"bob": "newsletter:true"}

    drop_replaced(site.warehouse, RetentionSettings(click_days=30))
    assert held(site) == expected | {"bob": "newsletter:true"}
    assert site.column("reader_statements", "user_id") == ["ann", "ann", "ann", "bob"]


def test_rows_count_by_their_own_times_and_forgotten_readers_stay_out(site, spark):
    site.warehouse.forgotten.add("cy", "dee")
    put(site, "dee", datetime.now(UTC), plan=["free"])
    rows = [("ann", "gold", march(2)), ("ann", "free", march(1)), ("bob", "gold", march(1))]
    rows += [("bob", None, march(2)), ("cy", "gold", None), ("dee", "gold", march(1))]
    site.give(readers=spark.createDataFrame(rows, ["user_id", "plan", "updated_at"]))
    assert held(site) == {"ann": "plan:gold", "bob": "", "dee": "plan:free"}


def test_rereading_drops_the_columns_that_are_no_longer_wanted(site):
    frame = pd.DataFrame({"user_id": ["ann"], "newsletter": [True], "income": ["high"]})
    site.give(readers=frame)
    put(site, "ann", datetime.now(UTC), newsletter=["false"])
    site.give({"reader_attributes": ["newsletter"]}, reread=frame)
    assert held(site) == {"ann": "newsletter:false"}
    assert site.column("reader_statements", "field") == ["newsletter"] * 2


def test_a_row_that_is_deleted_from_a_table_takes_its_attributes_along(site, tmp_path):
    write_deltalake(tmp_path / "crm", pa.table({"user_id": list("abc"), "plan": list("xyz")}))
    site.give(readers=tmp_path / "crm")
    DeltaTable(tmp_path / "crm").delete("user_id = 'b'")
    site.give(readers=tmp_path / "crm")
    assert held(site) == {"a": "plan:x", "c": "plan:z"}


def test_a_row_that_changes_and_keeps_its_date_counts(site, tmp_path):
    for day, wanted in enumerate(["true", "false"], 2):
        header, row = "user_id,newsletter,updated_at", f"ann,{wanted},2025-03-01"
        site.give(readers=written(tmp_path / "readers.csv", day, row, header=header))
    assert held(site) == {"ann": "newsletter:false"}
