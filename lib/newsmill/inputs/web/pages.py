"""Saved web pages, reduced to their main text."""

import html
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urldefrag

import lxml.html
import lxml.html.defs

from newsmill.inputs.fields.times import TimeParser
from newsmill.inputs.files import decoding, xml_trees
from newsmill.inputs.files.input_file import File
from newsmill.inputs.files.markup import is_concealed, is_private
from newsmill.inputs.records import Output, Record, Unreadable, wrong_flag
from newsmill.inputs.web import page_links, prose
from newsmill.warehouse.decisions.senders import FETCHED
from newsmill.warehouse.hosts import has_same_owner
from newsmill.warehouse.schemas import ARTICLES

MAX_BYTES = 16 << 20
MAX_TAGS = 100_000
_MAX_CAPTION = 100

_ROOTS = {"html", "head", "body", "meta", "title", "link", "script", "style", "div", "main", "h1"}
_ROOTS |= {"article", "section", "header", "p"}
_ERROR = re.compile(
    r"(?i)(error )?([45]\d\d\W+)?(page )?"
    r"(not found|forbidden|access denied|just a moment|bad gateway|service unavailable)\W*"
)
_PATH = re.compile(r"/[^/]")
_OPENING = re.compile(rb"<!doctype\s+html|<html[\s>]", re.I)
_FIELD = re.compile(rb"<(?:svg|math)\b.*?(?:</(?:svg|math)>|\Z)|</(\w+)>", re.S)
_CONTENT_TAGS = {"", "main", "picture", "template", "noscript", "dialog", "bdi", "data", "nobr"}
_CONTENT_TAGS |= lxml.html.defs.tags - {"html", "head", "title", "body"}
_SAVED_FROM = re.compile(r"<!--\s*saved from url=\(\d+\)(\S+)|SingleFile\s+url: (\S+)")
_PUBLISHED = (
    *("article:published_time", "datepublished", "og:article:published_time", "article:published"),
    *("parsely-pub-date", "pubdate", "publishdate", "dcterms.issued", "dc.date.issued"),
    *("sailthru.date", "dcterms.created", "dc.date", "date"),
)
_UPDATED = ("article:modified_time", "datemodified", "og:updated_time", "dcterms.modified")
# Without these options, the date search would depend on today's date and parse "2 days ago".
_DATE_SEARCH = {"extensive_search": False, "original_date": True, "max_date": "2199-12-31"}


@dataclass
class Page:
    fields: Record
    """Columns of `articles`, without the times."""
    published: list[str]
    """Candidate times as text, the most precise first."""
    updated: list[str]


def recognises(file: File) -> bool:
    root = (xml_trees.root_name(file) or "").lower()
    if root in ("article", "section") and _has_fields(file.start):
        return False
    if root in _ROOTS:
        return True
    return file.start.lstrip().startswith(b"<") and bool(_OPENING.search(file.start, 0, 2048))


def _has_fields(start: bytes) -> bool:
    """Tell whether this is a CMS's own XML: it has elements that an HTML fragment wouldn't."""
    names = {name.decode().lower() for name in _FIELD.findall(start)}
    return not names <= _CONTENT_TAGS


def read(file: File) -> Iterator[Output]:
    if file.kind != "articles":
        raise wrong_flag("a web page", "articles")
    content = prose.content_of(file, MAX_BYTES, "page")
    # A page that came as a message may be named by its address.
    address = file.source.removeprefix(FETCHED)
    is_address = not file.depth and address.startswith(("http://", "https://"))
    page = parse(decoding.text(content, file.settings.encoding), address if is_address else None)
    # Another site's page must not take the id or the standing of one that it names as canonical.
    is_fetched = is_address and file.source.startswith(FETCHED)
    if is_fetched and page.fields["url"] and not has_same_owner(page.fields["url"], address):
        page.fields |= dict.fromkeys(["article_id", "url"], urldefrag(address).url)
    yield ARTICLES, [{**article(page, TimeParser(file.settings)), "source": file.source}]


def article(page: Page, time_parser: TimeParser) -> Record:
    published = prose.first_time(time_parser, *page.published)
    updated = prose.first_time(time_parser, *page.updated)
    if published and (not updated or updated < published):
        updated = published
    return {**page.fields, "published_at": published or updated, "updated_at": updated}


def parse(text: str, address: str | None = None) -> Page:
    """Return a page's main text and what it says of itself. `address` is where it came from."""
    # It warns about a proxy library that isn't used.
    with warnings.catch_warnings(action="ignore"):
        import trafilatura

    if text.count("<") - text.count("</") > MAX_TAGS:
        raise Unreadable(f"the page has over {MAX_TAGS:,} elements: save the article alone")
    with prose.damage_as("the page is too malformed to read: save it again"):
        # libxml2 would drop whatever follows a stray end tag of these two.
        markup = re.sub(r"(?i)</(?:html|body)\s*>", "", prose.writable(text))
        parser = lxml.html.HTMLParser(
            encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
        )
        tree = lxml.html.document_fromstring(markup.encode(), parser)
        if any("depth" in error.message for error in parser.error_log):
            raise Unreadable("the page's elements are nested too deep: save the article alone")
        if _is_sheet(tree):
            raise Unreadable("this is a table saved as HTML, not an article: save it as CSV")
        said = _statements(tree)
        url = _canonical(tree, said, address or _saved_from(text))
        _drop_private(tree)
        anchors = page_links.anchors(tree, address or url, said.get("robots", []))
        about = trafilatura.extract_metadata(tree, url, dict(_DATE_SEARCH), extensive=False)
        main = trafilatura.extract(tree, include_comments=False)
    headline, body = prose.line(about.title), prose.lines(main or "")
    if not body or body == headline:
        raise Unreadable("the page has no main text: if scripts load it, save it from a browser")
    if _ERROR.fullmatch(headline or "") and len(body) < 1000:
        raise Unreadable("the page is a server's error message: save the article again")
    body = body.removeprefix(f"{headline}\n")
    tags = [*said.get("article:tag", []), *_first(said, "news_keywords", "keywords")]
    fields = {
        "article_id": url or f"page:{prose.fingerprint(headline, body)}",
        "url": url or next(filter(_PATH.match, _canonical_links(tree)), None),
        "headline": headline,
        "description": prose.line(about.description),
        "body": body,
        "body_html": page_links.with_links(body, anchors),
        "language": prose.language(tree.get("lang") or tree.get("xml:lang")),
        "image_url": prose.web_address(about.image, url),
        "provider": prose.line(about.sitename),
        "categories": prose.labels([*_first(said, "article:section", "articlesection")]),
        "keywords": prose.labels([word for tag in tags for word in tag.split(",")]),
        "creators": prose.labels([*(about.author or "").split(";")]),
    }
    guessed = [about.date] if about.date else []
    return Page(fields, _times(said, _PUBLISHED) + guessed, _times(said, _UPDATED))


def _drop_private(tree: Any) -> None:
    """On what holds the article, a class such as `internal` names only the page's layout."""
    opened = {name for names in tree.xpath("//@aria-controls") for name in names.split()}

    @cache
    def length(part: Any) -> int:
        texts = part.xpath(".//text()[not(parent::script or parent::style)]")
        return sum(len(text.strip()) for text in texts)

    def is_revealed(part: Any) -> bool:
        """A button opens it, or it has several paragraphs and most of the article's text."""
        if part.get("id") in opened:
            return True
        whole = next(part.iterancestors("article", "main", "body"))
        return len(part.xpath(".//p | .//br")) > 1 and 2 * length(part) > length(whole)

    parts = tree.iterfind("body//*")
    for part in [p for p in parts if is_private(p) or (is_concealed(p) and not is_revealed(p))]:
        if next(part.iter("main", "article", "h1"), None) is None:
            part.drop_tree()


def _is_sheet(tree: Any) -> bool:
    """Tell whether the page is a spreadsheet saved as HTML: tables, and little other text."""
    if "office:excel" in " ".join(tree.values()):
        return True
    grids = tree.xpath("//table[not(.//table or .//h1 or .//h2 or .//article)]")
    rows = [[row.xpath("td|th") for row in grid.iter("tr")] for grid in grids]
    in_cells = sum(_length(cell) for grid in filter(_is_grid, rows) for row in grid for cell in row)
    return in_cells > 0 and _length(tree.body) - in_cells < min(in_cells, _MAX_CAPTION)


def _is_grid(rows: list[list[Any]]) -> bool:
    wide = [row for row in rows if len(row) > 1]
    return len(wide) > 1 and all(_length(cell) < _MAX_CAPTION for cell in wide[0])


def _length(element: Any) -> int:
    texts = element.xpath(".//text()[not(parent::script or parent::style)]")
    return sum(len(text.strip()) for text in texts)


def _statements(tree: Any) -> dict[str, list[str]]:
    """Return the values of the meta tags and of the article's JSON-LD, by lower-case name."""
    pairs = [
        (name, meta.get("content"))
        for meta in tree.iter("meta")
        for name in {meta.get(key) for key in ("property", "name", "itemprop")}
    ]
    for name, value in _linked_article(tree).items():
        pairs += [(name, item) for item in (value if isinstance(value, list) else [value])]
    for time in tree.xpath("//time[@itemprop or @pubdate]"):
        pairs.append((time.get("itemprop", "pubdate"), time.get("datetime")))
    said: dict[str, list[str]] = {}
    for name, value in pairs:
        if name and isinstance(value, str) and value.strip():
            said.setdefault(name.lower(), []).append(html.unescape(value))
    return said


def _linked_article(tree: Any) -> dict[str, Any]:
    things: list[Any] = []
    for script in tree.xpath("//script[contains(@type, 'ld+json')]"):
        with suppress(ValueError, RecursionError):
            things.append(json.loads(script.text or "", strict=False))
    for thing in things:
        if isinstance(thing, list):
            things += thing
        elif isinstance(thing, dict):
            things += [thing[key] for key in ("@graph", "mainEntity") if key in thing]
    described = [thing for thing in things if isinstance(thing, dict)]
    for kind in ("Article|Posting|Report", "WebPage"):
        for thing in described:
            if re.search(kind, str(thing.get("@type"))):
                return thing
    return {}


def _first(said: dict[str, list[str]], *names: str) -> list[str]:
    return next((said[name] for name in names if name in said), [])


def _times(said: dict[str, list[str]], names: tuple[str, ...]) -> list[str]:
    """Return the candidate times: those with an offset first, then local times, then dates."""
    spellings = [said[name][0].strip() for name in names if name in said]
    return sorted(
        spellings,
        key=lambda time: (":" not in time, not re.search(r":.*([A-Z]|[+-]\d\d:?\d\d)$", time)),
    )


def _saved_from(text: str) -> str | None:
    found = _SAVED_FROM.search(text, 0, 2048)
    return prose.web_address(found[1] or found[2]) if found else None


def _canonical_links(tree: Any) -> list[str]:
    links = tree.iter("link")
    return [
        link.get("href", "") for link in links if "canonical" in link.get("rel", "").lower().split()
    ]


def _canonical(tree: Any, said: dict[str, list[str]], address: str | None) -> str | None:
    links = _canonical_links(tree)
    others = [*said.get("og:url", []), address, *tree.xpath("//base/@href")]
    base = next(filter(None, map(prose.web_address, others)), None)
    for link in (*links, *said.get("og:url", []), *said.get("url", [])[:1], address):
        # Some sites give their home page as every page's canonical URL, so all would share one id.
        if (url := prose.web_address(link, base)) and not prose.is_home_page(url):
            return urldefrag(url).url
    return None
