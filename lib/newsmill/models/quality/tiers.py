"""Gives a fetched article its tier and the reason. The jobs and the server all ask here."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from newsmill.models.quality import marks
from newsmill.models.quality.links import links_of
from newsmill.models.quality.origins import (
    SITE_COLUMNS,
    VIA,
    claimed_site,
    domain_of,
    named_site,
    site_of,
)
from newsmill.warehouse.schemas import SPAM

OWN, HIGH, STANDARD, LOW = "own", "high", "standard", "low"
# The columns of `articles` that are read.
COLUMNS = (*SITE_COLUMNS, "headline", "body", "body_html")

# Honest papers show these too: they run wire copy, paywall notices and breathless headlines.
COPIED = "its text is a copy of another site's"
BOILERPLATE = "most of its text is repeated across its site"
CLICKBAIT = "its headline is clickbait"
# These are done on purpose. Spam needs one of them, and a second mark of any kind.
FARM = "its site is in a link farm"
SELLING = "its links' anchor texts are sales phrases"
STUFFED = "its text is stuffed with one phrase"
DELIBERATE = {FARM, SELLING, STUFFED}
# A site is nearly all spam if this share of its articles count against it.
SPAM_SHARE = 0.8

Row = Mapping[str, Any]


class Verdict(NamedTuple):
    site: str
    tier: str
    reason: str
    """It quotes no text, so it may outlast a cancellation."""


class Judge:
    def __init__(
        self,
        sites: Iterable[Row],
        own_sites: Collection[str] = (),
        spam: Collection[str] = (),
        not_spam: Collection[str] = (),
    ) -> None:
        """Take the rows of `sites`, and the sites and article ids that the settings name."""
        self._are_own_named = bool(own_sites)
        self._sites = {row["site"]: row for row in sites}
        # After a rollback, `sites` may be older than `own_sites`.
        own = [site for site, row in self._sites.items() if row["tier"] == OWN]
        self._own = set(map(domain_of, [*own, *map(named_site, own_sites)]))
        named = [(SPAM, name) for name in spam] + [(STANDARD, name) for name in not_spam]
        self._named_ids = {name: tier for tier, name in named}
        # An id may be an address, which must not stand for its whole site.
        self._named_sites = {named_site(name): tier for tier, name in named if _is_site(name)}

    def verdict(self, row: Row, is_copy: bool) -> Verdict:
        site = site_of(row)
        if tier := self._overruled(row["article_id"], site):
            rule = "spam" if tier == SPAM else "not_spam"
            return Verdict(site, tier, f"An editor has named it in rules.{rule}.")
        if domain_of(site) in self._own:
            return Verdict(site, OWN, "It is from one of your own sites.")
        known, found = self._sites.get(site, {}), self.marks(row, is_copy)
        is_trusted = known.get("tier") == HIGH
        # Until the newsroom names its sites, any that is not nearly all spam may be one of them.
        is_foreign = self._are_own_named or (known.get("spam_share") or 0) >= SPAM_SHARE
        if is_spam(found) and is_foreign and not is_trusted:
            return Verdict(site, SPAM, _sentence(found))
        if SPAM in (known.get("tier"), self._sites.get(claimed_site(site), {}).get("tier")):
            return Verdict(site, SPAM, _sentence(["nearly all of its site is spam", *found]))
        if found:
            return Verdict(site, LOW, _sentence(found))
        if is_trusted:
            return Verdict(site, HIGH, "Links lead from your own articles to its site.")
        return Verdict(site, STANDARD, "It has no mark of low quality.")

    def marks(self, row: Row, is_copy: bool) -> list[str]:
        site, body = site_of(row), row.get("body")
        known = self._sites.get(site, {})
        is_boilerplate = marks.is_boilerplate(body, set(known.get("boilerplate") or ()))
        found = {
            FARM: known.get("in_farm"),
            SELLING: marks.has_selling_links(claimed_site(site), links_of(row)),
            STUFFED: marks.is_stuffed(body),
            # Sites that share a paywall's notice have not copied each other.
            COPIED: is_copy and not is_boilerplate,
            BOILERPLATE: is_boilerplate,
            CLICKBAIT: marks.is_clickbait(row.get("headline")),
        }
        return [mark for mark, is_shown in found.items() if is_shown]

    def _overruled(self, article_id: str, site: str) -> str | None:
        """The narrowest name holds: the article, its site, and then the domains above that."""
        if tier := self._named_ids.get(article_id) or self._named_sites.get(site):
            return tier
        claimed, _, sender = site.partition(VIA)
        if not sender:
            return self._named_above(site)
        # A sender gains nothing by claiming a site's address.
        is_banned = self._named_above(claimed) == SPAM
        return SPAM if is_banned else self._named_above(named_site(sender))

    def _named_above(self, site: str) -> str | None:
        parts = [site] if site.startswith("@") else site.split(".")
        above = (self._named_sites.get(".".join(parts[n:])) for n in range(len(parts)))
        return next(filter(None, above), None)


def is_spam(found: Collection[str]) -> bool:
    return len(found) > 1 and not DELIBERATE.isdisjoint(found)


def counts_against_site(found: Collection[str]) -> bool:
    """One copy under a clickbait headline is no spam, but a site of little else is a scraper."""
    return is_spam(found) or (COPIED in found and CLICKBAIT in found)


def _is_site(name: str) -> bool:
    rest = name.removeprefix("http://").removeprefix("https://").removesuffix("/")
    return name.startswith("@") or VIA in name or not set(rest) & set("/:?#@")


def _sentence(clauses: list[str]) -> str:
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]}."
