"""Who sent a fetched version, and whose versions of an id count. See docs/reference/rules.md.

A feed can give any id, URL or date, but not the `source` under which its entries are stored.
The `articles` job, the server and the stream's indexer all ask here.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from newsmill.warehouse.hosts import host_of

# A fetched version's `source` is this and the address, at least up to its host. If it was read from
# the folder of `newsmill fetch`, a space and the file's path follow. Files that 0.1.0 fetched have
# their path alone.
FETCHED = "fetched:"
# These patterns also run in Arrow and Spark.
IN_FETCH_FOLDER = r"/([0-9a-f]{24})/[0-9a-f]{24}\.xml"
HAS_SENDER = rf"^{FETCHED}|{IN_FETCH_FOLDER}$"
# These serve strangers' feeds from one host, so each address there is a sender of its own.
SHARED_HOSTS = re.compile(
    r"(?:.+\.)?(?:feedburner\.com|feedproxy\.google\.com|feedblitz\.com|feedpress\.me|rss\.app"
    r"|medium\.com)"
)
_FEED_ALIAS = re.compile(r"^(?:feeds?|rss)\.(?=.+\.)")
# As in https://paper.example/1, paper.example:17 and tag:paper.example,2025:17.
_HOST_IN_ID = re.compile(r"(?i)(?:mastodon:|tag:)?(?:https?://)?([\w-]+(?:\.[\w-]+)+)[/:,]")


class Sender(NamedTuple):
    name: str | None
    """Its host or, on a shared host, its address. None for a file that 0.1.0 fetched."""
    folder: str | None
    """The feed's subfolder, by which such a file is matched with the feed's later ones."""


class Claim(NamedTuple):
    """What the rule needs to know of a version."""

    source: str | None
    has_text: bool
    url: str | None


def has_address(source: str | None) -> bool:
    """Tell whether it says where it was fetched. Only such a version is ever left out."""
    return source is not None and source.startswith(FETCHED)


@lru_cache(maxsize=4096)
def sender_of(source: str | None) -> Sender | None:
    """Give None for what the newsroom supplied."""
    address, path = "", source or ""
    if has_address(path):
        address, _, path = path.removeprefix(FETCHED).partition(" ")
    folder = found[1] if (found := re.search(f"{IN_FETCH_FOLDER}$", path)) else None
    if not has_address(source):
        return Sender(None, folder) if folder else None
    host = _publisher(address) or address
    if SHARED_HOSTS.fullmatch(host):
        host += "/" + address.split("//")[-1].partition("/")[2].rstrip("/")
    return Sender(host, folder)


def naming_part(address: str) -> str:
    """Give no more of a feed's address than names its sender, since the rest may hold a key."""
    bare = re.split("[?#]", address)[0]
    is_shared = SHARED_HOSTS.fullmatch(_publisher(address))
    return bare if is_shared else "/".join(bare.split("/")[:3])


def left_out(article_id: str, claims: Sequence[Claim]) -> set[str]:
    """Give the sources whose versions don't count, since the id is someone else's.

    `claims` are in the order of arrival. Of those who gave a text, the newsroom has the id, or else
    the host that it names, or else the first. That host's versions count even without a text.
    """
    fetched = {claim.source for claim in claims if claim.source and has_address(claim.source)}
    texts = [claim for claim in claims if claim.has_text] if fetched else []
    if not texts:
        return set()
    senders = {source: sender for source in fetched if (sender := sender_of(source))}
    named = found[1] if (found := _HOST_IN_ID.match(article_id)) else None
    names: set[str | None] = set()
    if not (urls := [claim.url for claim in texts if sender_of(claim.source) is None]):
        claimants = filter(None, (sender_of(claim.source) for claim in texts))
        holder = min(claimants, key=lambda sender: not named or sender.name != _publisher(named))
        same_feed = (s for s in senders.values() if s.folder and s.folder == holder.folder)
        names = {sender.name for sender in (holder, *same_feed)}
        if holder.name is None:
            # 0.1.0 noted no address, and its feed may now come by another folder or the stream.
            urls = [claim.url for claim in texts if sender_of(claim.source) == holder]
    # The site that publishes the article may still correct or withdraw it.
    names |= {_publisher(address) for address in (named, *urls) if address}
    return {source for source, sender in senders.items() if sender.name not in names}


def _publisher(address: str) -> str:
    return _FEED_ALIAS.sub("", host_of(address) or "")
