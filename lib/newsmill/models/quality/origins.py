"""Whether an article was fetched, and which site it is from."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

from pydantic import Field

from newsmill.settings import Section
from newsmill.warehouse.decisions.senders import FETCHED, IN_FETCH_FOLDER, sender_of
from newsmill.warehouse.hosts import has_same_owner, host_of, registered_name

# These columns, a line each and with nulls empty, tell whether an article was fetched.
SIGNS = ("source", "provider", "article_id")
_POST = r"\n(?:Mastodon\nmastodon:|Bluesky\nat://|X\nx:)"
# What `site_of` reads.
SITE_COLUMNS = (*SIGNS, "url", "creators")
UNKNOWN_SITE = "(unknown)"
VIA = " via "
_TRACKING = re.compile(r"utm_|fbclid=|gclid=")

Filled = Annotated[str, Field(min_length=1)]


class QualitySettings(Section):
    """Which articles get a quality tier. To overrule a tier, use `[rules]`."""

    section: ClassVar[str] = "quality"

    own_sites: list[Filled] = Field([])
    """Your hosts and `@accounts`, and those of wires that you fetch. They are never demoted, and
    PageRank starts from them. While this is empty, only sites that are nearly all spam lose any
    article."""
    fetched_sources: list[Filled] = Field([])
    """An article whose `source` contains one of these counts as fetched too."""

    @property
    def fetched(self) -> str:
        """A pattern for the SIGNS of a fetched article, in Python, Arrow and Spark."""
        named = (rf"^[^\n]*{re.escape(text)}" for text in self.fetched_sources)
        return "|".join([f"^{FETCHED}", rf"{IN_FETCH_FOLDER}\n", _POST, *named])


def is_fetched(row: Mapping[str, Any], settings: QualitySettings) -> bool:
    return bool(re.search(settings.fetched, _signs(row)))


def is_post(row: Mapping[str, Any]) -> bool:
    return bool(re.search(_POST, _signs(row)))


def site_of(row: Mapping[str, Any]) -> str:
    """Give an article's host or, for a post, its account: strangers share a network's host.

    What another's feed or server says is from there makes a site of its own, "site via sender".
    It neither shares the site's standing nor harms it.
    """
    if is_post(row):
        site = named_site(next(iter(row.get("creators") or ()), UNKNOWN_SITE))
    else:
        site = host_of(row.get("url")) or UNKNOWN_SITE
    sender = sender_of(row.get("source"))
    if not (sender and sender.name):
        return site
    is_senders = VIA not in site and has_same_owner(site.rpartition("@")[2], sender.name)
    return site if is_senders else f"{site}{VIA}{sender.name}"


def claimed_site(site: str) -> str:
    """Give the site that an article says it is from, whoever sent it."""
    return site.partition(VIA)[0]


def named_site(name: str) -> str:
    """Read a site as a user may write it: an account, a host or any of its addresses."""
    if VIA in name:
        return name.strip()
    return name.strip().lower() if "@" in name[:1] else host_of(name) or name


def domain_of(site: str) -> str:
    """Give a text that the sites of one owner share."""
    return site if site.startswith("@") or VIA in site else registered_name(site)


def page_of(address: str | None) -> str | None:
    """Give a text that the spellings of one page's address share."""
    if not (address and "//" in address and (host := host_of(address))):
        return None
    parts = urlsplit(address.strip())
    query = "&".join(own for own in parts.query.split("&") if not _TRACKING.match(own))
    return f"{host}{parts.path.rstrip('/')}?{query}"


def _signs(row: Mapping[str, Any]) -> str:
    return "\n".join(row.get(name) or "" for name in SIGNS)
