"""The files of `--article-vectors`."""

import io

import numpy as np
import pandas as pd
import pytest

VECTORS = {"7": [0.5, -1, 2], "8": [0.25, 0, 1.5]}
MATRIX = np.array(list(VECTORS.values()))


def npz(save=np.savez, **arrays):
    save(content := io.BytesIO(), **arrays)
    return content.getvalue()


@pytest.fixture
def vectors(read):
    def vectors(content):
        found = read(content, "article-vectors")
        rows = getattr(found, "supplied_vectors", [])
        return {row["article_id"]: row["vector"] for row in rows}, found.reasons

    return vectors


@pytest.mark.parametrize("name", ["vector", "Embedding", "clip_b32"])
def test_a_list_column_is_found_beside_other_columns(vectors, saved, name):
    records = [{"id": int(id), "title": "A flood", name: own} for id, own in VECTORS.items()]
    assert vectors(saved(records)) == (VECTORS, {})


def test_numbered_columns_are_read_in_the_order_of_their_numbers(vectors, saved):
    records = [
        {"article_id": id, "v10": c, "v2": b, "v1": a, "sha256": "x"}
        for id, (a, b, c) in VECTORS.items()
    ]
    assert vectors(saved(records)) == (VECTORS, {})


@pytest.mark.parametrize(
    "content",
    [
        pd.DataFrame({"article_id": [7, 8], "vector": list(MATRIX)}).to_csv(),
        pd.DataFrame(MATRIX, pd.Index([7, 8], name="article_id")).to_csv(sep=";", decimal=","),
        pd.DataFrame(MATRIX, pd.Index([7, 8], name="article_id")).to_parquet(),
        'article_id,vector\n7,"{0.5,-1,2}"\n8,"[0.25 0.\n 1.5]"\n',
        "article_id\tvector\n7\t0,5 -1 2\n8\t0,25; 0; 1,5\n",
        '{"7": [0.5, -1, 2], "8": [[0.25, 0, 1.5]]}',
        '{"id": 7, "features": {"type": 1, "values": [0.5, -1, 2]}}\n'
        '{"id": 8, "features": {"type": 0, "size": 3, "indices": [0, 2], "values": [0.25, 1.5]}}\n',
        npz(ids=np.array([7, 8]), embeddings=MATRIX.astype("f2")),
        npz(np.savez_compressed, arr_0=MATRIX, arr_1=np.array([b"7", b"8"])),
    ],
    ids=["pandas", "German", "wide", "arrays", "commas", "map", "Spark ML", "npz", "unnamed"],
)
def test_vectors_are_read_as_tools_save_them(vectors, content):
    assert vectors(content) == (VECTORS, {})


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("1 2", "has 2 numbers, and the file's others have 3"),
        ("1 nan 3", "has NaN"),
        ("1 1e60 3", "an infinite"),
        ("[1 ... 3]", "was shortened"),
        ("a b c", "not a list of numbers"),
    ],
)
def test_a_faulty_vector_is_rejected_with_its_line(vectors, cell, reason):
    found, reasons = vectors(f"article_id,vector\n6,{cell}\n7,0.5 -1 2\n8,0.25 0 1.5\n")
    assert (found, list(reasons)) == (VECTORS, ["line 2"])
    assert reason in reasons["line 2"]


@pytest.mark.parametrize("last", ["Total,1,2", "Grand Total,,", "Summe:,2,"])
def test_a_last_row_of_totals_is_left_out(vectors, last):
    found, reasons = vectors(f"article_id,v0,v1\ntotal,1,0\n7,0,2\n{last}\n")
    assert found == {"total": [1, 0], "7": [0, 2]}
    assert reasons == {"line 4": "left out: a row of totals"}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("7,0.5,1\n8,0.25,2\n", "add a header"),
        ("article_id,title\n7,A flood\n", "one column called vector"),
        ("id,text,picture\n7,[1 2],[3 4]\n", "several columns hold lists"),
        (npz(np.save, arr=MATRIX), "has no ids"),
        (npz(vector=MATRIX), "one array of ids and one matrix"),
        (npz(id=np.array([7]), vector=MATRIX), "1 id for 2 rows"),
        (npz(id=np.array(["7", "8"], object), vector=MATRIX), "Python objects"),
        (npz(id=np.array([7, 8]), vector=MATRIX)[:-40], "cut short"),
    ],
    ids=["headerless", "text", "two", "npy", "no ids", "uneven", "pickle", "cut"],
)
def test_a_file_without_ids_and_vectors_is_rejected_with_the_cure(vectors, content, reason):
    found, reasons = vectors(content)
    assert not found
    assert reason in reasons[None]
