import gzip
import io
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def parquet(**columns):
    table = pa.table({"user_id": ["u"] * 9, **{name: [v] * 9 for name, v in columns.items()}})
    pq.write_table(table, file := io.BytesIO(), row_group_size=3)
    return file.getvalue()


SAMPLES = [
    ("articles", (Path(__file__).parents[1] / "data/dpa-shaped/wire/bridge-v10.xml").read_bytes()),
    (
        "articles",
        b'id,title,text,date,tags\n1,"A ""b""","<p>c\nd</p>",13/04/2025,"[""e""]"\n2,f,,,\n',
    ),
    ("articles", b'{"id": 1, "title": "A", "tags": ["b"], "date": "2025-01-01"}\n' * 3),
    ("articles", b"N1\tnews\tus\tA\tB\thttps://example.org\t[]\t[]\n" * 3),
    ("impressions", b"1\tU1\t11/12/2019 9:05:58 AM\tN9 N8\tN1-1 N2-0\n" * 3),
    ("impressions", b"user;item;time;clicked;rank\nu;a;31.12.2025 18:30;1;2\nu;b;1741000000;0;3\n"),
    ("clicks", b'{"user": {"id": 1}, "item": "a", "ts": 1741000000.5}\n' * 3),
    ("clicks", b'[{"user": 1, "item": "a", "ts": "2025-01-01T00:00Z"}, {"user": 2}]'),
    ("clicks", gzip.compress(b"user,item,time\nu,a,1741000000\n", mtime=0)),
    ("clicks", parquet(item=1, ts=1741000000)),
    ("clicks", parquet(article_id_fixed=[1, 2], impression_time_fixed=[1741000000] * 2)),
    ("clicks", b"user,item,time,event\nu,a,1741000000,click\nu,b,1741000000,click\n"),
    ("articles", b"url,deleted,published,lang\na,1,0,de\nb,2025-01-01,1,en_GB\n"),
]


@pytest.mark.parametrize("seed", range(len(SAMPLES)))
def test_a_damaged_file_gives_rows_or_foreseen_rejects(read, damaged, seed):
    kind, sample = SAMPLES[seed]
    for content in damaged(sample, random.Random(seed)):
        found = read(content, kind)
        assert found.articles or found.clicks or found.impressions or found.rejects
        assert not found.unforeseen


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b"id,title\n", "no rows"),
        (b"7z\xbc\xaf\x27\x1c", "pack it as a zip"),
        (b"\x89PNG\r\n", "a picture"),
        (b"<invoice/>", "this kind of XML"),
        (random.Random(1).randbytes(600), "binary"),
        (b"1,2,3\n4,5,6\n", "inputs.article_columns"),
    ],
)
def test_what_is_not_read_is_rejected_as_what_it_is(read, content, cause):
    assert cause in read(content).reasons[None]
