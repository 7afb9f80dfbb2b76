import pyarrow as pa
import pytest

from newsmill.warehouse.file_times import row_groups_during
from newsmill.warehouse.records import Version
from newsmill.warehouse.schemas import ARTICLES, CLICKS, TEXT, TIME, TRENDING, Table, columns
from newsmill.warehouse.store import Warehouse


def with_ids_only(warehouse, name):
    older = Table(name, columns(article_id=TEXT))
    files = warehouse.write_table(older, pa.table({"article_id": ["a", "b"]}))
    return Version(table=name, id="job/key", **dict(files))


@pytest.mark.parametrize(("table", "column"), [(ARTICLES, "expires_at"), (TRENDING, "score")])
def test_a_column_that_older_files_lack_is_null(tmp_path, table, column):
    warehouse = Warehouse(tmp_path, create=True)
    found = warehouse.read_table(with_ids_only(warehouse, table.name), [column])
    assert found.to_pydict() == {column: [None, None]}
    assert found.schema.field(column) == table.schema.field(column)


def test_older_articles_have_todays_columns(tmp_path):
    warehouse = Warehouse(tmp_path, create=True)
    found = warehouse.read_table(with_ids_only(warehouse, "articles"))
    assert found.schema == ARTICLES.schema
    assert found["article_id"].to_pylist() == ["a", "b"]


def test_a_stretch_of_older_clicks_is_read_with_todays_columns(tmp_path):
    warehouse = Warehouse(tmp_path, create=True)
    older = Table("clicks", columns(article_id=TEXT, clicked_at=TIME), "clicked_at")
    files = warehouse.write_table(older, pa.table({"article_id": ["a"], "clicked_at": [5]}))
    version = Version(table="clicks", id="inputs/1", **dict(files))
    [rows] = row_groups_during(warehouse, version, [(0, 9)])
    assert (rows.schema, rows["placement"].to_pylist()) == (CLICKS.schema, [None])
    assert not list(row_groups_during(warehouse, version, [(6, 9)]))
