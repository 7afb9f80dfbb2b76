"""Small files that would take gigabytes or minutes, read in a process with caps on both."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CAP_MB, CAP_SECONDS = 700, 60
READER = f"""
import json, resource, sys
from pathlib import Path
from newsmill.inputs import reading
from newsmill.inputs.files import sources
from newsmill.inputs.settings import InputSettings

resource.setrlimit(resource.RLIMIT_CPU, ({CAP_SECONDS}, {CAP_SECONDS}))
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
for source in sources.find(sys.argv[1]):
    name, count, reasons = Path(source.path).name, 0, set()
    piece = sources.Piece(source.path, source.size)
    for table, rows in reading.read(piece, name.partition(" ")[0], InputSettings()):
        if table.name == "rejects":
            rejects = rows if isinstance(rows, list) else rows.to_pylist()
            reasons |= {{r["reason"] for r in rejects}}
        else:
            count += len(rows)
    # Not getrusage, whose peak starts at the parent's.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10
    print(json.dumps([name, count, " ".join(reasons), peak]), flush=True)
"""
WIDE = "id,title," + ",".join(f"c{n}" for n in range(9998)) + "\n"
CLICK = '{"user": "u", "item": "a", "ts": 1741000000%s}\n'
LONG = "x" * 950_000


def keys(row, count):
    return ", ".join(f'"k{row}-{n}": 1' for n in range(count))


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


def parquet(columns, **options):
    def write(path):
        table = pa.table(columns())
        pq.write_table(table, path, compression="zstd", store_schema=False, **options)

    return write


# Each has its content, the rows that it gives, and words of its reject.
FILES = {
    "articles commas": ("id,title\n1,A\n" + "," * 400_000 + "\n2,B\n", 2, "16,384 cells"),
    "articles quoted cells": ("id,title\n1,A\n" + '"x",' * 4_000_000 + "\n", 1, "16,384 cells"),
    "articles commas in the header": ("id,title" + "," * 400_000 + "\n1,A\n", 0, "16,384 columns"),
    "articles long header": ("id,title" + ",long_name" * 10_000 + "\n1,A\n", 0, "64 KB"),
    "articles wide": (WIDE + ("1,A" + ",x" * 9998 + "\n") * 3, 3, ""),
    "articles wide and blank": (WIDE + "\n" * 100_000 + "1,A\n", 1, ""),
    "articles wide and short": (WIDE + "1,A\n" * 100_000, 0, "far fewer cells"),
    "clicks new keys": (
        "".join(CLICK % f', "x": {{"k{n}": 1}}' for n in range(20_000)),
        20_000,
        "",
    ),
    "clicks many keys": ("".join(CLICK % f", {keys(n, 200)}" for n in range(1000)), 1000, ""),
    "clicks long first line": (CLICK % f", {keys(0, 50_000)}" + CLICK % "" * 20_000, 20_001, ""),
    "clicks nulls": ((CLICK % f', "x": [{{{keys(0, 200)}}}{",null" * 500_000}]') * 2, 2, ""),
    "impressions long id": (
        f"1\t{LONG[:9000]}\t11/12/2019 9:05:58 AM\t\t{'N1-0 ' * 500_000}\n",
        0,
        "256",
    ),
    "articles dictionary": (
        parquet(lambda: {"id": repeated("a", 4096), "body": repeated(LONG, 4096)}),
        0,
        "expand beyond",
    ),
    "articles list": (
        parquet(
            lambda: {"id": [1], "tags": pa.ListArray.from_arrays([0, 4096], repeated(LONG, 4096))}
        ),
        0,
        "expand beyond",
    ),
    "articles prefixes": (
        parquet(
            lambda: {"id": range(1024), "body": pa.chunked_array([pa.array([LONG] * 8)] * 128)},
            use_dictionary=False,
            column_encoding={"body": "DELTA_BYTE_ARRAY"},
            data_page_size=1 << 30,
        ),
        0,
        "expand beyond",
    ),
    "clicks runs": (
        parquet(lambda: dict.fromkeys(("user", "item", "ts"), np.zeros(5_000_000, np.int8))),
        0,
        "expand beyond",
    ),
    "articles ignored column": (
        parquet(lambda: {"id": range(4096), "title": ["A"] * 4096, "x": repeated(LONG, 4096)}),
        4096,
        "",
    ),
    "articles wide parquet": (
        parquet(lambda: dict.fromkeys(WIDE.strip().split(","), pa.array(["a"]))),
        1,
        "",
    ),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("costly")
    for name, (content, _, _) in FILES.items():
        if callable(content):
            content(folder / name)
        else:
            (folder / name).write_text(content)
    command = [sys.executable, "-c", READER, folder]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return {name: rest for name, *rest in map(json.loads, output.splitlines())}


@pytest.mark.parametrize("name", FILES)
def test_a_costly_file_is_read_or_refused_within_the_caps(results, name):
    (_, wanted, words), (rows, reasons, peak) = FILES[name], results[name]
    assert rows == wanted
    assert words in reasons if words else not reasons
    assert peak < CAP_MB
