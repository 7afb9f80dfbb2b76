"""Reads what is typed into a search: words, "phrases", OR, -word and prefix*."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from newsmill.errors import InputError
from newsmill.models.text.tokens import tokens

QUOTES = '"“”„«»'
# A phone's keyboard and a word processor turn a hyphen into the other two.
MINUS = "-−–"
PIECE = re.compile(
    rf"(?P<minus>(?<![^\s(])[{MINUS}])?"
    rf"(?:[{QUOTES}](?P<phrase>[^{QUOTES}]*)[{QUOTES}]?\*?|[^\s(){QUOTES}]+)"
)
PREFIX = re.compile(rf"\*[\s.,;{QUOTES}]*$")
OPERATORS = ("OR", "AND", "NOT")
PHRASE = re.compile(rf"[{QUOTES}][^{QUOTES}]*[{QUOTES}]?")
GROUPING = re.compile(rf"\)\s*OR\b|\b(OR|NOT)\s*\(|(^|\s)[{MINUS}]\(")


class BadQuery(InputError):
    """The words can't be searched for as they are written."""


class Term(NamedTuple):
    """A word, or several that must stand together."""

    text: str
    is_prefix: bool = False


@dataclass
class Terms:
    wanted: list[list[Term]] = field(default_factory=list)
    """An article must have one term of each list."""
    excluded: list[Term] = field(default_factory=list)
    wanted_text: str = ""
    """The query as it was typed, without what it excludes."""


def parse(text: str) -> Terms:
    """Read a query. OR joins its two neighbours, and an operator that lacks one is a word."""
    if GROUPING.search(PHRASE.sub("phrase", text)):
        raise BadQuery(
            "brackets can't group words. OR joins the two words beside it, so put words that "
            'belong together in quotes: "prime minister" OR premier'
        )
    pieces = [piece for piece in PIECE.finditer(text) if tokens(piece[0].replace("_", " "))]
    terms, kept, operators, was_excluded = Terms(), [], set(), False
    for place, piece in enumerate(pieces):
        has_operands = place < len(pieces) - 1 and (place > 0 or piece[0] == "NOT")
        if piece[0] in OPERATORS and has_operands:
            operators.add(piece[0])
            continue
        term = Term(piece["phrase"] or piece[0], bool(PREFIX.search(piece[0])))
        is_excluded = bool(piece["minus"]) or "NOT" in operators
        if "OR" in operators and (is_excluded or was_excluded):
            raise BadQuery(
                "OR can't stand beside a word that is left out. To leave out several words, put "
                "a minus before each: netball -final -semifinal"
            )
        if is_excluded:
            terms.excluded.append(term)
        elif "OR" in operators and terms.wanted:
            terms.wanted[-1].append(term)
            kept += ["OR", piece[0]]
        else:
            terms.wanted.append([term])
            kept.append(piece[0])
        operators, was_excluded = set(), is_excluded
    terms.wanted_text = " ".join(kept)
    return terms
