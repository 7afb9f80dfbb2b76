"""The links in an article's body."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import urldefrag, urljoin

from lxml import etree

from newsmill.models.quality.origins import is_post
from newsmill.warehouse.hosts import host_of

MAX_LINKS, MAX_ANCHOR, MAX_ADDRESS = 200, 200, 2000
# With any of these in `rel`, the author does not vouch for the target.
NOT_VOUCHED = {"nofollow", "sponsored", "ugc"}
_BARE_ADDRESS = re.compile(r"https?://[^\s<>\"]*[^\s<>\".,;:!?)…]")


class Link(NamedTuple):
    target: str
    target_site: str
    anchor: str | None
    nofollow: bool


def links_of(row: Mapping[str, Any]) -> list[Link]:
    """Give the first MAX_LINKS distinct links to web pages. Anyone may post, so no post vouches."""
    given = _in_post(row.get("body") or "") if is_post(row) else _in_markup(row.get("body_html"))
    links = []
    for address, anchor, nofollow in islice(given, MAX_LINKS):
        with suppress(ValueError):
            target = urldefrag(urljoin(row.get("url") or "", address)).url
            is_web = target.lower().startswith(("http://", "https://"))
            if is_web and len(target) <= MAX_ADDRESS and (site := host_of(target)):
                links.append(Link(target, site, anchor[:MAX_ANCHOR] or None, nofollow))
    return list(dict.fromkeys(links))


def _in_post(text: str) -> Iterator[tuple[str, str, bool]]:
    return ((found[0], "", True) for found in _BARE_ADDRESS.finditer(text))


def _in_markup(markup: str | None) -> Iterator[tuple[str, str, bool]]:
    if "href" not in (markup or ""):
        return
    parser = etree.HTMLParser(encoding="utf-8", no_network=True)
    root = etree.fromstring(f"<body>{markup}".encode(errors="replace"), parser)
    for link in root.iter("a"):
        if (address := link.get("href", "").strip()) and not address.startswith("#"):
            anchor = " ".join("".join(map(str, link.itertext())).split())
            yield address, anchor, not NOT_VOUCHED.isdisjoint(link.get("rel", "").lower().split())
