"""`--reread` replaces what a file gave, and nothing else."""

import pyarrow as pa
import pytest

from ingesting import march
from newsmill.errors import InputError
from newsmill.inputs.files import sources
from newsmill.inputs.ingest import ledger
from newsmill.inputs.ingest.until import default_until
from newsmill.releases.upkeep.folding import fold
from newsmill.warehouse.records import Addition, Commit
from newsmill.warehouse.schemas import ARTICLE_VERSIONS, CLICKS, SOURCES

TOKYO = {"timezone": "Asia/Tokyo"}
HEADER = "user_id,article_id,time,clicked\n"


def test_a_wrong_zone_is_corrected_though_the_file_grew_and_was_folded(site, tmp_path):
    path = tmp_path / "export.csv"
    path.write_text(HEADER + "a,x,2025-03-01T12:00Z,1\n")
    site.give(impressions=path)
    # The next day's export takes its place.
    for rows in ("b,x,2025-03-02T21:00,1\n", "b,x,2025-03-02T21:00,1\nc,x,2025-03-03T21:00,0\n?\n"):
        path.write_text(HEADER + rows)
        site.give(impressions=path)
    fold(site.warehouse, {3})
    site.give(TOKYO, impressions=path, reread=path)
    assert site.column("impressions", "shown_at") == [march(1), march(2), march(3)]
    assert site.column("clicks", "clicked_at") == [march(1), march(2)]
    assert len(site.rows("rejects")) == 1
    assert default_until(site.warehouse, 4, march(31))[0] == march(3).replace(second=1)
    assert not site.give(TOKYO, impressions=path)
    assert not site.outcome.notes

    with pytest.raises(InputError, match="nothing to store"):
        site.give({"log_columns": {"user_id": "nobody"}}, reread=path)
    with pytest.raises(InputError, match="nothing from it is stored"):
        site.give(reread=__file__)


def test_reread_articles_lose_their_wrong_ids_and_lift_no_later_takedown(site, tmp_path):
    path = tmp_path / "articles.csv"
    path.write_text("id,key,title,status\na,a,A,publish\n2,b,B,publish\n")
    site.give(articles=path)
    site.give(articles=pa.table({"id": ["a"], "status": ["withheld"]}))
    site.give({"article_columns": {"article_id": "key"}}, reread=path)
    assert site.statuses() == {"a": "withheld", "b": "usable"}


def store_as_format_1(site, kind, files, contents):
    contents[SOURCES] = [ledger.row(file, kind, sources.digest(file), 1, "") for file in files]
    written = {
        table.name: site.warehouse.write_table(table, pa.Table.from_pylist(rows, table.schema))
        for table, rows in contents.items()
    }
    tables = {name: Addition(**dict(own)) for name, own in written.items()}
    site.warehouse.commits.create(Commit(number=1, tables=tables))


def test_the_files_of_format_1_are_reread_all_or_none(site, tmp_path):
    (tmp_path / "logs").mkdir()
    for user in "ab":
        (tmp_path / f"logs/{user}.csv").write_text(HEADER + f"{user},x,2025-03-01T21:00,1\n")
    files = sources.find(str(tmp_path / "logs"))
    clicks = [{"user_id": user, "article_id": "x", "clicked_at": march(1, 21)} for user in "ab"]
    store_as_format_1(site, "clicks", files, {CLICKS: clicks})
    with pytest.raises(InputError, match=r"can't be told from those of \S*b\.csv"):
        site.give(TOKYO, reread=tmp_path / "logs/a.csv")
    # This changes no time, but gives each row its origin.
    site.give(reread=tmp_path / "logs")
    assert not site.outcome.notes
    site.give(TOKYO, reread=tmp_path / "logs/a.csv")
    assert site.column("clicks", "clicked_at") == [march(1), march(1, 21)]


def test_rereading_articles_of_format_1_keeps_a_takedown_that_was_posted(site, tmp_path):
    (path := tmp_path / "articles.csv").write_text("id,title\na,A\n")
    [file] = sources.find(str(path))
    versions = [
        {"article_id": "a", "headline": "A", "source": file.path, "input_number": 1},
        {"article_id": "a", "status": "withheld", "source": "POST /articles", "input_number": 1},
    ]
    store_as_format_1(site, "articles", [file], {ARTICLE_VERSIONS: versions})
    site.give(reread=path)
    assert site.statuses() == {"a": "withheld"}


def test_a_new_attribute_stops_the_command_until_files_of_format_1_are_reread(site, tmp_path):
    (path := tmp_path / "articles.csv").write_text("id,title,paid\na,A,true\n")
    [file], paid = sources.find(str(path)), {"article_attributes": ["paid"]}
    versions = [{"article_id": "a", "headline": "A", "source": file.path, "input_number": 1}]
    store_as_format_1(site, "articles", [file], {ARTICLE_VERSIONS: versions})
    with pytest.raises(InputError, match=r"articles\.csv: an earlier release .* with --reread"):
        site.give(paid, articles=path)
    site.give(paid, articles=path, reread=path)
    assert site.column("article_versions", "attributes") == [["paid:true"]]
    assert not site.give(paid, articles=path)
