"""The host of an address, and who owns it."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

# The start of an address, which is all that `host_of` reads. It also runs in Spark.
UP_TO_HOST = r"^(?:[^/]*//)?[^/?#]*"
_ALIAS = re.compile(r"^(?:www\d?|m|amp)\.(?=.+\.)")
# Under a country's code, names are registered below these, as in bbc.co.uk.
_REGISTRY = re.compile(r"(?:com?|org?|net?|ac|edu|go[bv]?|gv|gouv)\.[a-z]{2}")


def host_of(address: str | None) -> str | None:
    """Give the host without `www.` and the like. The address may lack its scheme."""
    address = (address or "").strip()
    with suppress(ValueError):
        has_scheme = re.match(r"(?i)(https?:)?//", address)
        host = urlsplit(address if has_scheme else f"//{address}").hostname or ""
        # Names in brackets are ours, such as that of an unknown site.
        if "(" not in host and (has_scheme or "." in host.strip(".")):
            return _ALIAS.sub("", host.rstrip(".")) or None
    return None


def registered_name(host: str) -> str:
    """Give the name that a host's owner registered. A host for many blogs counts as one owner."""
    parts = host.split(".")
    if parts[-1].isdigit():
        return host
    return ".".join(parts[-3 if _REGISTRY.fullmatch(".".join(parts[-2:])) else -2 :])


def has_same_owner(address: str | None, other: str | None) -> bool:
    return registered_name(host_of(address) or "") == registered_name(host_of(other) or "")
