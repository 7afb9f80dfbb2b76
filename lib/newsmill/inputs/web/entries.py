"""The entries of an RSS or Atom feed, from its text."""

import html
import io
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from newsmill.inputs.fields import finishing, statuses
from newsmill.inputs.fields.statuses import OwnWords
from newsmill.inputs.fields.times import TimeParser
from newsmill.inputs.files import markup
from newsmill.inputs.records import Unreadable
from newsmill.inputs.settings import InputSettings
from newsmill.inputs.web import prose, withdrawals
from newsmill.inputs.wires import wire_items

MAX_BYTES = 32 << 20
_MAX_TEASER = 600

_ROOT = re.compile(r"<((?:[\w.-]+:)?(?:rss|feed|RDF|entry|channel))(?=[\s>/])", re.I)
_ENTRY_END = re.compile(r"</(?:[\w.-]+:)?(?:item|entry)\s*>", re.I)
_DECLARATION = re.compile(r"""<!ENTITY\s+(\w+)\s+["']((?:[^"'<&]|&#\w+;){0,200})["']""")
_REFERENCE = re.compile(r"&(\w+);")
_NUMBERED = re.compile(r"&#(?:[xX]([0-9a-fA-F]+)|(\d+));")
_ENTRY_START = re.compile(r"<(?:item|entry)[\s>]", re.I)
_BEFORE_ENTRY = re.compile(r"(?=<(?:[\w.-]+:)?(?:item|entry)[\s>])", re.I)
_LABEL = re.compile(
    r"<((?:[\w.-]+:)?(?:category|subject|keywords|tags))(?=[\s>/])[^<>]*+"
    r"(?:(?<=/)>|>(?:[^<]++|<!\[CDATA\[(?:[^\]]++|](?!]>))*+]]>)*+(?:</\1\s*>)?)",
    re.I,
)
_EXCESS = "too-many-labels"
_AMPERSAND = re.compile(r"&(?!#\d+;|#[xX][0-9a-fA-F]+;|\w+;)")
# feedparser drops a tag that HTML lacks, but keeps its text.
_EDNOTE = re.compile(r"(?:(?<=<)|(?<=&lt;))(/?)ednote(?=[\s>&])", re.I)
_AUTHOR = re.compile(
    r"(<(?:\w+:)?(?:author|creator|name)(?:\s[^<>]*)?>)\s*+"
    r"(?:<!\[CDATA\[([^\]]{0,500})]]>\s*|([^<]{0,500}))(?=</)"
)
_MAILBOX = re.compile(r"[<(]?(?:mailto:)?[\w.+'-]+@[\w-]+(?:\.[\w-]+)+[>)]?")
_CDATA = "<![CDATA["
_PAIR = re.compile(r"&#(5[56]\d{3});&#(5[67]\d{3});")


@dataclass
class Entry:
    """An entry, with its times as the feed spells them."""

    article_id: str = ""
    url: str | None = None
    headline: str | None = None
    description: str | None = None
    body: str | None = None
    body_html: str | None = None
    published: str | None = None
    updated: str | None = None
    language: str | None = None
    image_url: str | None = None
    provider: str | None = None
    categories: list[str] = field(default_factory=list)
    creators: list[str] = field(default_factory=list)
    status: str | None = None
    """None unless the feed states one. A draft or a deleted entry has only its id and time."""
    doubt: str | None = None
    """What to report if an unknown status withholds the entry."""
    fault: str | None = None
    """Why the entry is rejected."""

    @property
    def is_taken_down(self) -> bool:
        return self.status in statuses.TAKEDOWNS

    @property
    def has_text(self) -> bool:
        return bool(self.headline or self.description or self.body)


@dataclass
class Feed:
    entries: list[Entry]
    is_well_formed: bool
    fault: str | None
    """Why some entries are missing."""
    source: str | None
    """Where `newsmill fetch` noted that it came from. Any other feed could say so too."""


def parse(text: str, address: str | None = None, own: OwnWords | None = None) -> Feed:
    """Return the whole entries of a feed, however ill-formed. `address` is where it came from."""
    import feedparser

    root = _ROOT.search(text)
    if root is None or re.search(r"<html[\s>]", text[: root.start()], re.I):
        raise Unreadable("this is not an RSS or Atom feed")
    text = _mended(text[: root.start()], text[root.start() :])
    is_cut_short = not re.search(rf"</{re.escape(root[1])}\s*>|\A[^>]*/>", text, re.I)
    if is_cut_short:
        text = text[: max((end.end() for end in _ENTRY_END.finditer(text)), default=0)]
    text = "".join(map(_within_label_limit, _BEFORE_ENTRY.split(text)))
    with prose.damage_as("the feed is too malformed to read: download it again"):
        text = _EDNOTE.sub(lambda tag: "/aside" if tag[1] else 'aside class="ednote"', text)
        # Given a string or even bytes, feedparser would try it as an address or a file's name.
        parsed = feedparser.parse(io.BytesIO(_AUTHOR.sub(_without_mailbox, text).encode()))
        base = address or _link(parsed.feed, None, "self") or _link(parsed.feed, None)
        entries = [_entry(item, parsed.feed, base) for item in parsed.entries]
    _tell_apart(entries)
    for place, (item, entry) in enumerate(zip(parsed.entries, entries, strict=True)):
        stated = withdrawals.stated(item, own or {})
        entry.status = stated["status"]
        if entry.is_taken_down:
            entries[place] = Entry(entry.article_id, updated=entry.updated, **stated)
        elif _EXCESS in item:
            entry.fault = finishing.too_many("categories")
    entries = _with_deletions(entries, text, base)
    fault = "the feed is cut short: download it again" if is_cut_short else None
    if parsed.bozo and len(_ENTRY_START.findall(text)) > len(parsed.entries):
        fault = "the feed is malformed, and some of its entries can't be read"
    return Feed(entries, not parsed.bozo, fault, parsed.feed.get("newsmill_source"))


def _with_deletions(entries: list[Entry], text: str, base: str | None) -> list[Entry]:
    """Withhold each deleted entry, unless the feed also has it with a later time."""
    places = {entry.article_id: place for place, entry in enumerate(entries)}
    entries, time_parser = list(entries), TimeParser(InputSettings())
    for guid, when in withdrawals.tombstones(text):
        deletion = Entry(_with_site(guid, base), updated=when, status="withheld")
        if (place := places.get(deletion.article_id)) is None:
            entries.append(deletion)
            continue
        deleted = prose.first_time(time_parser, when)
        written = prose.first_time(time_parser, entries[place].updated, entries[place].published)
        if not (deleted and written and written > deleted):
            entries[place] = deletion
    return entries


def _within_label_limit(part: str) -> str:
    """Replace an excess of labels with a marker, since feedparser takes quadratic time on them."""
    count = sum(
        1 if found[1].lower().endswith(("category", "subject")) else 1 + found[0].count(",")
        for found in _LABEL.finditer(part)
    )
    if count <= finishing.MAX_LABELS:
        return part
    return _LABEL.sub("", _LABEL.sub(f"<{_EXCESS}>yes</{_EXCESS}>", part, count=1))


def _without_mailbox(author: re.Match[str]) -> str:
    """Remove an author's email address, part of which feedparser may take for the name."""
    name, found = _MAILBOX.subn("", author[2] or html.unescape(author[3] or ""))
    name = re.sub(r"^\((.*)\)$", r"\1", name.strip(" \t\n,;-")).strip('"')
    return author[1] + html.escape(name, quote=False) if found else author[0]


def _mended(prolog: str, text: str) -> str:
    """Drop the DTD, but spell out its plain entities, and mend what XML doesn't allow."""
    if declared := dict(_DECLARATION.findall(prolog[: 1 << 16])):
        if sum(len(declared.get(name, "")) for name in _REFERENCE.findall(text)) > MAX_BYTES:
            raise Unreadable(f"the feed's entities expand to over {MAX_BYTES >> 20} MB")
        text = _REFERENCE.sub(lambda found: declared.get(found[1], found[0]), text)
    first, *sections = text.split(_CDATA)
    text = _AMPERSAND.sub("&amp;", first) + "".join(map(_closed, sections))
    return prose.writable(_NUMBERED.sub(_if_character, _PAIR.sub(_joined, text)))


def _closed(section: str) -> str:
    """Repair the text after a CDATA opening. An unclosed one would swallow later entries."""
    data, end, rest = section.rpartition("]]>")
    return (_CDATA if end else "") + data + end + _AMPERSAND.sub("&amp;", rest)


def _joined(pair: re.Match[str]) -> str:
    halves = chr(int(pair[1])) + chr(int(pair[2]))
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def _if_character(found: re.Match[str]) -> str:
    code = int(found[1], 16) if found[1] else int(found[2][:20])
    return found[0] if code <= 0x10FFFF and prose.writable(chr(code)) else ""


def _entry(item: Any, feed: Any, base: str | None) -> Entry:
    guid = prose.line(item.get("id"))
    url = prose.web_address(item.get("feedburner_origlink")) or _link(item, base)
    if not url and item.get("guidislink"):
        url = prose.web_address(guid)
    contents = [_text(content) for content in item.get("content", [])]
    body, body_html = max(contents, key=lambda texts: len(texts[0] or ""), default=(None, None))
    summary = item.get("summary_detail")
    if not summary and not contents:
        summary = {"type": "text/html", "value": item.get("summary", "")}
    teaser, teaser_html = _text(summary)
    # Many feeds carry the whole article where the teaser belongs.
    if teaser and len(teaser) > max(_MAX_TEASER, len(body or "")):
        body, body_html, teaser = teaser, teaser_html, None
    entry = Entry(
        url=url or wire_items.page_address(link.get("href") for link in _links(item)),
        headline=prose.line(_text(item.get("title_detail"))[0]),
        description=None if teaser == body else prose.line(teaser),
        body=body,
        body_html=body_html,
        published=prose.line(item.get("published") or item.get("created")),
        # Bypass feedparser's own `get`, which falls back to the publication time.
        updated=prose.line(dict.get(item, "updated")),
        language=prose.language(
            item.get("language")
            or item.get("title_detail", {}).get("language")
            or feed.get("language")
        ),
        image_url=prose.web_address(_picture(item), url or base),
        provider=prose.line(_text(feed.get("title_detail"))[0]),
        categories=prose.labels([tag.get("term") for tag in item.get("tags", [])]),
        creators=prose.labels([author.get("name") for author in item.get("authors", [])]),
    )
    guid = guid and _with_site(guid, url or base)
    own_url = url if url and not prose.is_home_page(url) else None
    entry.article_id = guid or own_url or f"entry:{_fingerprint(entry)}"
    return entry


def _with_site(guid: str, address: str | None) -> str:
    """Prefix a numeric guid with the site's host, since such ids collide between sites."""
    site = guid.isdigit() and urlsplit(address or "").hostname
    return f"{site}:{guid}" if site else guid


def _fingerprint(entry: Entry) -> str:
    text = entry.headline or entry.description or entry.body
    return prose.fingerprint(entry.provider, entry.url, text, entry.published)


def _tell_apart(entries: list[Entry]) -> None:
    """Make ids unique where different articles share one, as when all link to the home page."""
    by_id = defaultdict(list)
    for entry in entries:
        by_id[entry.article_id].append(entry)
    for article_id, alike in by_id.items():
        urls = {entry.url for entry in alike}
        texts = {entry.headline or entry.description or entry.body for entry in alike}
        # Entries with the same guid and the same URL are versions of one article.
        if len(texts) > 1 and (len(urls) > 1 or article_id in urls):
            for entry in alike:
                entry.article_id = f"{article_id}#{_fingerprint(entry)}"


def _link(item: Any, base: str | None, relation: str = "alternate") -> str | None:
    addresses = (prose.web_address(link.get("href"), base) for link in _links(item, relation))
    return next(filter(None, addresses), None)


def _links(item: Any, relation: str = "alternate") -> list[Any]:
    links = [link for link in item.get("links", []) if link.get("rel") == relation]
    return sorted(links, key=lambda link: "html" not in link.get("type", ""))


def _picture(item: Any) -> str | None:
    for media in (*item.get("media_content", []), *item.get("enclosures", [])):
        if media.get("medium") == "image" or media.get("type", "").startswith("image/"):
            return media.get("url") or media.get("href")
    return next((picture.get("url") for picture in item.get("media_thumbnail", [])), None)


def _text(detail: Any) -> tuple[str | None, str | None]:
    """Return the text of a title, summary or content, and its markup if it has any."""
    value, kind = prose.writable((detail or {}).get("value", "")), (detail or {}).get("type", "")
    if "html" in kind or (kind.startswith("text/") and markup.is_html(value)):
        if "<" in value:
            with suppress(Unreadable):  # Markup that is nested too deep still has its words.
                return markup.from_html(f"<body>{value}")
        return prose.lines(html.unescape(re.sub("<[^<>]*>", " ", value))), None
    return (prose.lines(value) if kind.startswith("text/") else None), None
