"""RSS and Atom files."""

import re
from collections.abc import Iterator

import pyarrow as pa

from newsmill.inputs.fields.times import TimeParser
from newsmill.inputs.files import decoding, xml_trees
from newsmill.inputs.files.input_file import File
from newsmill.inputs.records import Output, Record, Unreadable, reject, wrong_flag
from newsmill.inputs.web import entries, prose
from newsmill.warehouse.decisions.senders import has_address, sender_of
from newsmill.warehouse.schemas import ARTICLES

_NO_TEXT = "not a text: an entry with no title or text"
_MALFORMED = "the feed is malformed, and no title or text was found in this entry"
# A server's warning or a browser's notice may stand before the feed.
_AFTER_NOISE = re.compile(rb"^\s*(<\?xml[^<>]*>\s*)?<(rss\s+(version|xmlns)|feed\s+xmlns)", re.M)


def recognises(file: File) -> bool:
    root = (xml_trees.root_name(file) or "").lower()
    if root == "rdf":
        return b"<channel" in file.start or b"purl.org/rss/" in file.start
    if root == "entry":
        return b"/Atom" in file.start or b"<id>" in file.start
    if root in ("", "br", "b"):
        return bool(_AFTER_NOISE.search(file.start, 0, 1024))
    return root in ("rss", "feed")


def read(file: File) -> Iterator[Output]:
    if file.kind != "articles":
        raise wrong_flag("a feed of articles", "articles")
    content = prose.content_of(file, entries.MAX_BYTES, "feed")
    feed = entries.parse(decoding.text(content, file.settings.encoding), own=file.settings.statuses)
    dates = [entry.published or entry.updated for entry in feed.entries]
    time_parser = TimeParser(file.settings, lambda: [pa.array(dates, pa.string())])
    records, source = [], _source(file.source, feed.source)
    for number, entry in enumerate(feed.entries, 1):
        if entry.fault:
            yield reject(file.source, f"item {number}", entry.fault)
        elif entry.has_text or entry.is_taken_down:
            records.append(_article(entry, time_parser, source))
        else:
            reason = _NO_TEXT if feed.is_well_formed else _MALFORMED
            yield reject(file.source, f"item {number}", reason)
    if records:
        yield ARTICLES, records
    if feed.fault:
        raise Unreadable(feed.fault)
    if not feed.entries:
        raise Unreadable("the file is empty: the feed has no entries")


def _source(path: str, noted: str | None) -> str:
    """Believe a feed about where it came from only if `newsmill fetch` wrote the file."""
    if not noted or has_address(path) or not sender_of(path):
        return path
    return f"{noted} {path}" if has_address(noted) else noted


def _article(entry: entries.Entry, time_parser: TimeParser, source: str) -> Record:
    fields = dict(vars(entry))
    del fields["fault"]
    published = prose.first_time(time_parser, fields.pop("published"))
    updated = prose.first_time(time_parser, fields.pop("updated"))
    times = {"published_at": published or updated, "updated_at": updated or published}
    return {**fields, **times, "source": source}
