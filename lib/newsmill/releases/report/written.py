"""What `forget` and `clean` look for in the reports that are already written."""

import html
import re
from collections.abc import Collection

from newsmill.releases.report.words import clipped

# Reports of warehouse format 1 gave their sample readers' ids, and the paths of rejected files.
_READER = re.compile(r'<h3>[^<]*<span class="note"><span class="given">([^<]*)</span>')
_PATH = re.compile(r'<small class="given">([^<]*)</small>')
_HEADLINES = (
    re.compile(r'(<span class="given headline">|<title>)([^<]*)'),
    re.compile(r'(<span class="given">[^<“]*“)([^<]*)(?=”</span>)'),
)
REMOVED = "[cancelled]"


def names_reader(page: str, user: str) -> bool:
    readers, paths = (map(html.unescape, pattern.findall(page)) for pattern in (_READER, _PATH))
    as_word = re.compile(rf"(?<![^\W_]){re.escape(user)}(?![^\W_])")
    return clipped(user, 80) in readers or any(map(as_word.search, paths))


def without_headlines(page: str, headlines: Collection[str]) -> str:
    """Put a placeholder wherever one of these is listed, marked on the map or quoted."""
    shown = {clipped(headline, length) for headline in headlines for length in (120, 200)}

    def edited(found: re.Match[str]) -> str:
        text = html.unescape(found[2])
        # On the map, a label in brackets may follow.
        starts = (text[: bracket.start()] for bracket in re.finditer(r" \(", text))
        return found[1] + REMOVED if text in shown or shown.intersection(starts) else found[0]

    for pattern in _HEADLINES:
        page = pattern.sub(edited, page)
    return page
