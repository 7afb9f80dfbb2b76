"""The id of a list answer, which impressions and clicks can quote.

An id describes its answer, so a request writes nothing, and any server or job can read it:

    r12.home.Zk3x9QpL2aBc.p5d41402a.e9e107d9d-50000

These are the release, the placement and a random part, and then a mark for each article that was
pinned (`p`) or explored (`e`). A mark has the CRC-32 of the article's id, and an explored article's
has its chance in millionths. Nothing in an id comes from the reader.
"""

import re
import secrets
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.warehouse.schemas import QUOTED, TEXT
from newsmill.warehouse.steering.placements import DEFAULT_PLACEMENT

MAX_PLACEMENT = 100
MILLION = 1_000_000
_ID = (
    r"^r\d{1,9}\.(?P<placement>[\w-]{1,100})\.[\w-]{12}"
    r"(?P<marks>(?:\.p[0-9a-f]{8}|\.e[0-9a-f]{8}-(?:\d{1,6}|1000000))*)$"
)


def issue(release: int, placement: str | None, items: Sequence[Mapping[str, Any]]) -> str:
    """Give a new id for an answer, whose items may have `pinned` and `chance`."""
    parts = [f"r{release}", placement or DEFAULT_PLACEMENT, secrets.token_urlsafe(9)]
    for item in items:
        if item.get("pinned"):
            parts.append(f"p{_checksum(item['article_id'])}")
        elif chance := item.get("chance"):
            parts.append(f"e{_checksum(item['article_id'])}-{max(round(chance * MILLION), 1)}")
    return ".".join(parts)


def is_issued(request_id: str) -> bool:
    """Tell whether a text has the form of an id that `issue` gives."""
    return bool(re.fullmatch(_ID, request_id, re.ASCII))


def quoted(request_ids: pa.Array, placements: pa.Array, articles: pa.Array) -> dict[str, pa.Array]:
    """Give the columns `QUOTED` for rows of a log. A placement that a row names comes first.

    A request id of another form is dropped, since many logs have ids of their own under that name.
    """
    encoded = request_ids.dictionary_encode()
    read = pc.extract_regex(encoded.dictionary, _ID).flatten()
    placement, marks = (part.take(encoded.indices) for part in read)
    pinned, chance = np.zeros(len(articles), bool), np.full(len(articles), np.nan)
    rows = np.flatnonzero(pc.not_equal(marks, "").fill_null(False))
    marked = (column.take(rows).to_pylist() for column in (marks, articles))
    for row, own, article in zip(rows, *marked, strict=True):
        checksum = _checksum(article or "")
        pinned[row] = f".p{checksum}" in own
        if millionths := own.partition(f".e{checksum}-")[2]:
            chance[row] = int(millionths.partition(".")[0]) / MILLION
    found = [
        pc.if_else(marks.is_valid(), request_ids, pa.scalar(None, TEXT)),
        pc.coalesce(placements, placement),
        pa.array(pinned, mask=np.asarray(marks.is_null())),
        pa.array(chance, from_pandas=True),
    ]
    return dict(zip(QUOTED.names, found, strict=True))


def _checksum(article: str) -> str:
    return f"{zlib.crc32(article.encode()):08x}"
