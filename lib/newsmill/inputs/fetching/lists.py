"""The list of feeds: a text file of addresses, or a feed reader's OPML."""

import re
from pathlib import Path

from lxml import etree

from newsmill.errors import InputError
from newsmill.inputs.fetching.transfer import Refusal, Target
from newsmill.inputs.files import decoding
from newsmill.inputs.records import Unreadable
from newsmill.inputs.web import prose

MAX_BYTES = 4 << 20
_CURE = "Give a text file with one http or https address to a line, or OPML."
_ADDRESS = re.compile(r"""(?<![\w+.-])(?:https?|feed)://[^\s"<>]+""", re.I)
_BARE = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?/\S*")


def addresses(path: Path) -> list[str]:
    """Return each address once, in the list's order."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {_CURE}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: it is over {MAX_BYTES >> 20} MB long. {_CURE}")
    try:
        text = decoding.text(content)
    except Unreadable as error:
        raise InputError(f"{path}: {error}.") from None
    if re.search(r"<(rss|feed|html|rdf:RDF)[\s>]", text):
        raise InputError(f"{path}: it is a feed or a page, not a list of feeds. {_CURE}")
    found = []
    for number, line in _outlines(text) if "<opml" in text else _lines(text):
        found.append(address_in(line))
        try:
            Target.of(found[-1])
        except Refusal as refusal:
            raise InputError(f"{path}, line {number}: {refusal}. {_CURE}") from None
    if not found:
        raise InputError(f"{path}: it names no feeds. {_CURE}")
    return list(dict.fromkeys(found))


def _outlines(text: str) -> list[tuple[int, str]]:
    # The HTML parser tolerates the bare ampersands of many exports, and loads no external entities.
    parser = etree.HTMLParser(encoding="utf-8")
    root = etree.fromstring(re.sub(r"&(?!#?\w+;)", "&amp;", text).encode(), parser)
    outlines = [] if root is None else root.iter("outline")
    return [(o.sourceline or 1, url.strip()) for o in outlines if (url := o.get("xmlurl"))]


def _lines(text: str) -> list[tuple[int, str]]:
    lines = [(n, prose.line(line) or "") for n, line in enumerate(text.splitlines(), 1)]
    lines = [(n, line.strip("\"',; ")) for n, line in lines]
    lines = [(n, line) for n, line in lines if line and not line.startswith("#")]
    has_heading = bool(lines) and not re.search(r"/|\w\.\w|\w:\w", lines[0][1])
    return lines[has_heading:]


def address_in(line: str) -> str:
    """Give the address that a line of the list stands for, or "" if it has none."""
    if found := _ADDRESS.search(line):
        return re.sub("(?i)^feed:", "http:", found[0].rstrip(",;"))
    return f"https://{line}" if _BARE.fullmatch(line) else ""
