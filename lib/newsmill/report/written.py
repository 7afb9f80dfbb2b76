"""What `forget` and `clean` look for in the reports that are already written."""

import html
import re

from newsmill.report.words import clipped

# Reports of warehouse format 1 gave their sample readers' ids, and the paths of rejected files.
_READER = re.compile(r'<h3>[^<]*<span class="note"><span class="given">([^<]*)</span>')
_PATH = re.compile(r'<small class="given">([^<]*)</small>')


def names_reader(page: str, user: str) -> bool:
    readers, paths = (map(html.unescape, pattern.findall(page)) for pattern in (_READER, _PATH))
    as_word = re.compile(rf"(?<![^\W_]){re.escape(user)}(?![^\W_])")
    return clipped(user, 80) in readers or any(map(as_word.search, paths))
