"""Stored articles follow `inputs.article_attributes`."""

import pandas as pd
import pyarrow as pa
import pytest

from newsmill.errors import InputError

PAID = {"article_attributes": ["paid"]}


def stored(site):
    return {row["article_id"]: row["attributes"] for row in site.rows("article_versions")}


def test_a_new_attribute_reaches_stored_files_or_is_said_not_to(site, tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.csv").write_text(f"id,title,paid\n{name},T,true\n")
    site.give(articles=tmp_path / "*.csv")
    (tmp_path / "c.csv").unlink()
    with pytest.raises(InputError, match="has a column for piad, so nothing was stored"):
        site.give({"article_attributes": ["piad"]})

    site.give(PAID, articles=tmp_path / "a.csv")
    assert stored(site) == {"a": ["paid:true"], "b": ["paid:true"], "c": None}
    assert len(site.rows("article_versions")) == 3
    [note] = site.outcome.notes
    assert "c.csv could not be read again" in note
    assert not site.give(PAID, articles=tmp_path / "a.csv")
    assert not site.outcome.notes


def test_a_spark_frame_and_a_workbook_give_attributes(site, spark, tmp_path):
    pd.DataFrame({"id": ["a"], "title": ["A"], "Paid": [True]}).to_excel(tmp_path / "a.xlsx")
    site.give(PAID, articles=tmp_path / "a.xlsx")
    site.give(PAID, articles=spark.createDataFrame([("b", "B", True)], ["id", "title", "paid"]))
    assert stored(site) == {"a": ["paid:true"], "b": ["paid:true"]}


def test_a_frame_is_read_again_and_a_later_one_without_the_column_gets_a_warning(site):
    frame = pa.table({"id": ["a"], "title": ["A"], "paid": [True]})
    site.give(articles=frame)
    site.give(PAID, articles=frame)
    site.give(PAID, articles=pa.table({"id": ["b"], "title": ["B"]}))
    assert stored(site) == {"a": ["paid:true"], "b": None}
    assert "has a column for paid" in site.outcome.notes[0]
