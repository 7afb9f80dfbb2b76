"""The download folder: an Atom file for each entry, and a hidden state file for each feed."""

import html
import os
import uuid
from pathlib import Path
from typing import Protocol

from lxml import etree
from pydantic import BaseModel, ValidationError

from newsmill.inputs.files import decoding
from newsmill.inputs.records import Unreadable
from newsmill.inputs.web import entries, prose
from newsmill.inputs.web.entries import Entry

_ATOM = "http://www.w3.org/2005/Atom"
_APP = "http://www.w3.org/2007/app"
_NEWSMILL = "urn:newsmill"
_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


class TrackedEntry(BaseModel):
    entry: Entry
    """As the feed gave it."""
    page: Entry | None = None
    tries_left: int
    """How many more fetches may ask for the page."""


class FeedState(BaseModel):
    """A feed as it was last seen."""

    conditions: dict[str, str] = {}
    stories: dict[str, TrackedEntry] = {}
    """The entries by id. The field keeps this name because stored state files use it."""


class FeedStore(Protocol):
    """Where a feed's state and entries go."""

    def load_state(self) -> FeedState: ...
    def save_state(self, state: FeedState) -> None: ...
    def stored(self, article_id: str) -> Entry | None: ...
    def store(self, entry: Entry) -> bool: ...


class FeedFolder:
    """One feed's subfolder. File names are hashes, so a server can't influence the paths."""

    def __init__(self, folder: Path, address: str, source: str) -> None:
        self._source = source
        self._folder = folder / prose.fingerprint(address)
        self._state_file = self._folder / ".feed.json"

    def load_state(self) -> FeedState:
        try:
            return FeedState.model_validate_json(self._state_file.read_bytes())
        except (FileNotFoundError, ValidationError):
            return FeedState()

    def save_state(self, state: FeedState) -> None:
        _write(self._state_file, state.model_dump_json().encode())

    def stored(self, article_id: str) -> Entry | None:
        try:
            text = decoding.text(self._path(article_id).read_bytes())
            return next(iter(entries.parse(text).entries), None)
        except (FileNotFoundError, Unreadable):
            return None

    def store(self, entry: Entry) -> bool:
        """Write the entry's file, and tell whether that changed anything."""
        path, content = self._path(entry.article_id), atom(entry, self._source)
        if path.exists() and path.read_bytes() == content:
            return False
        _write(path, content)
        return True

    def _path(self, article_id: str) -> Path:
        return self._folder / f"{prose.fingerprint(article_id)}.xml"


def _write(path: Path, content: bytes) -> None:
    """Write atomically, so that a concurrent run never reads half a file."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    draft.write_bytes(content)
    os.replace(draft, path)


def atom(entry: Entry, source: str) -> bytes:
    """Give a feed of one entry, which says where that came from."""

    def add(
        parent: etree._Element, name: str, text: str | None = None, **given: str
    ) -> etree._Element:
        attributes = {key: prose.writable(value) for key, value in given.items()}
        element = etree.SubElement(parent, f"{{{_ATOM}}}{name}", attributes)
        element.text = text and prose.writable(text)
        return element

    feed = etree.Element(f"{{{_ATOM}}}feed", nsmap={None: _ATOM})
    if entry.language:
        feed.set(_LANG, entry.language)
    add(feed, "title", entry.provider)
    noted = etree.SubElement(feed, f"{{{_NEWSMILL}}}source", nsmap={"newsmill": _NEWSMILL})
    noted.text = prose.writable(source)
    item = add(feed, "entry")
    times = {"published": entry.published, "updated": entry.updated}
    for name, text in {"id": entry.article_id, **times}.items():
        if text:
            add(item, name, text)
    if entry.status:
        control = etree.SubElement(item, f"{{{_APP}}}control", nsmap={"app": _APP})
        etree.SubElement(control, f"{{{_APP}}}draft").text = "yes" if entry.is_taken_down else "no"
    paragraphs = "".join(f"<p>{html.escape(line)}</p>" for line in (entry.body or "").splitlines())
    markups = {
        "title": html.escape(entry.headline or ""),
        "summary": html.escape(entry.description or ""),
        "content": entry.body_html or paragraphs,
    }
    for name, markup in markups.items():
        if markup:
            add(item, name, markup, type="html")
    if entry.url:
        add(item, "link", href=entry.url)
    if entry.image_url:
        add(item, "link", href=entry.image_url, rel="enclosure", type="image/*")
    for category in entry.categories:
        add(item, "category", term=category)
    for creator in entry.creators:
        add(add(item, "author"), "name", creator)
    return etree.tostring(feed, encoding="utf-8", xml_declaration=True, pretty_print=True)
