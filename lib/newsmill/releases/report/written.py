"""What `forget` and `clean` look for in the reports that are already written.

The server edits a report in the same way before it sends one.
"""

import html
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from itertools import combinations

from newsmill.releases.report.readers import UNNAMED
from newsmill.releases.report.words import clipped

# Reports of warehouse format 1 gave their sample readers' ids, and the paths of rejected files.
_READER = re.compile(r'<h3>[^<]*<span class="note"><span class="given">([^<]*)</span>')
_PATH = re.compile(r'<small class="given">([^<]*)</small>')
_HEADLINES = (
    re.compile(r'(<span class="given headline">|(?<=>)<title>)([^<]*)'),
    re.compile(r'(<span class="given">[^<“]*“)([^<]*)(?=”</span>)'),
)
REMOVED, OUTDATED = "[cancelled]", "[changed or taken down since]"


def names_any_reader(page: str, users: Set[str]) -> bool:
    readers, paths = ({*map(html.unescape, found.findall(page))} for found in (_READER, _PATH))
    if readers and any(clipped(user, 80) in readers for user in users):
        return True
    return any(not users.isdisjoint(_stretches(path)) for path in paths)


def _stretches(path: str) -> Iterator[str]:
    """Give every part of a path that has no letter or digit directly before or after it."""
    breaks = [-1, *(at for at, sign in enumerate(path) if not sign.isalnum()), len(path)]
    return (path[before + 1 : after] for before, after in combinations(breaks, 2))


def without_headlines(page: str, headlines: Collection[str]) -> str:
    """Put a placeholder wherever one of these is listed, marked on the map or quoted."""
    forms = _forms(headlines)
    return _replaced(page, lambda found: not forms.isdisjoint(found), REMOVED)


def with_only(page: str, headlines: Mapping[str, str | None]) -> str:
    """Put a placeholder wherever an article is named otherwise than by one of these, given by id.

    So a headline also goes if it was corrected before its article was taken down.
    """
    untitled = [id for id, headline in headlines.items() if not headline]
    names = [*filter(None, headlines.values()), *untitled, *(f"Article {id}" for id in untitled)]
    return _replaced(page, _forms([*names, UNNAMED, REMOVED]).isdisjoint, OUTDATED)


def _forms(headlines: Collection[str]) -> set[str]:
    return {clipped(headline, length) for headline in headlines for length in (120, 200)}


def _replaced(page: str, is_unwanted: Callable[[list[str]], bool], placeholder: str) -> str:
    """`is_unwanted` is given the ways to read a text that names an article."""

    def edited(found: re.Match[str]) -> str:
        texts = [html.unescape(found[2])]
        if found[1] == "<title>":
            # On the map, a label in brackets may follow.
            texts += [texts[0][: bracket.start()] for bracket in re.finditer(r" \(", texts[0])]
        return found[1] + placeholder if is_unwanted(texts) else found[0]

    for pattern in _HEADLINES:
        page = pattern.sub(edited, page)
    return page
