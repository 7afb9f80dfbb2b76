"""From the ids and addresses that an editor types to the articles that they mean."""

import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import pyarrow.compute as pc

from newsmill.decisions.arrivals import Arrivals
from newsmill.decisions.public_view import PublicView
from newsmill.decisions.rules import EDITOR
from newsmill.formats.ap_ids import item_id
from newsmill.warehouse.schemas import ARTICLE_COUNTS, ARTICLE_VERSIONS, READS, TEXT, columns

NAMES = columns(article_id=TEXT, url=TEXT, source=TEXT)


def find(view: PublicView, given: list[str]) -> dict[str, list[str]]:
    """Give the ids that each word names: itself if it is one, or else all that had that address."""
    known = view.standings.table().filter(pc.field("is_described"))["article_id"]
    found = {
        name: [name] for name in known.filter(pc.is_in(known, pa.array(given, TEXT))).to_pylist()
    }
    if sought := [word for word in given if word not in found]:
        ids, addresses = set(), defaultdict(set)
        for name, url in _resembling(view, sought):
            ids.add(name)
            for word in sought:
                if _is_same_item(word, name) or _is_same_page(word, url or name):
                    addresses[word].add(name)
        found |= {word: [word] if word in ids else sorted(addresses[word]) for word in sought}
    return {word: found[word] for word in given}


def _resembling(view: PublicView, sought: list[str]) -> Iterator[tuple[str, str | None]]:
    """Give the id and the address of every version that may be meant, published or not."""
    for rows in _every_version(view):
        is_article = pc.not_equal(rows["source"], EDITOR).fill_null(True)
        is_close = pc.is_in(pc.utf8_trim_whitespace(rows["article_id"]), pa.array(sought, TEXT))
        for part in filter(None, map(_telling_part, sought)):
            for name in ("article_id", "url"):
                is_close = pc.or_kleene(is_close, pc.match_substring(rows[name], part))
        close = rows.filter(pc.and_kleene(is_article, is_close))
        yield from zip(close["article_id"].to_pylist(), close["url"].to_pylist(), strict=True)


def _every_version(view: PublicView) -> Iterator[pa.Table]:
    warehouse = view.warehouse
    stored = warehouse.input_version(ARTICLE_VERSIONS.name, warehouse.commits.last_number())
    yield from warehouse.batches(stored, NAMES.names)
    yield pa.Table.from_pylist(Arrivals(view).posted(), NAMES)
    logged = next((t.name for t in (ARTICLE_COUNTS, READS) if t.name in view), None)
    if logged and not view.standings.has_catalogue:
        for rows in view.batches(logged, ["article_id"]):
            ids = pc.unique(rows["article_id"])
            yield pa.table([ids, *[pa.nulls(len(ids), TEXT)] * 2], NAMES)


def _telling_part(word: str) -> str:
    """Give the longest run of letters and digits of a path, which any spelling of it has."""
    runs = re.findall("[A-Za-z0-9]+", _page(word)[1])
    return max(runs, key=len, default="/" if "/" in word else "")


def _is_same_item(typed: str, stored: str) -> bool:
    return (item_id(typed) or typed) == (item_id(stored) or stored.strip())


def _is_same_page(typed: str, stored: str) -> bool:
    """A typed address may lack its host, and may have gained parameters on its way."""
    (host, path, query), (own_host, own_path, own_query) = _page(typed), _page(stored)
    is_same_site = host == own_host or not (host and own_host)
    is_address = "/" in typed and bool(own_path or own_query)
    return is_address and is_same_site and path == own_path and own_query <= query


def _page(address: str) -> tuple[str, str, set[tuple[str, str]]]:
    starts_with_host = re.match(r"[\w-]+(\.[\w-]+)+/", address)
    try:
        parts = urlsplit(f"//{address}" if starts_with_host else address)
    except ValueError:
        return "", address, set()
    host = (parts.hostname or "").removeprefix("www.").removeprefix("m.").removeprefix("amp.")
    route = parts.fragment if parts.fragment.startswith(("!", "/")) else ""
    path = unquote(parts.path).rstrip("/").removesuffix("/amp") + route
    query = {pair for pair in parse_qsl(parts.query) if not pair[0].startswith("utm_")}
    return host, path, query
