"""A Wikipedia of made-up words, and articles that name its pages. It shows cost, not quality."""

import json
from itertools import product
from pathlib import Path

import numpy as np

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprst" for vowel in "aeiou"]
WORDS = ["".join(parts) for parts in product(SYLLABLES, repeat=3)]
SURNAMES = 20_000
LINKS, WORDS_BETWEEN, NEIGHBOURHOOD = 20, 10, 200
PAGE = "<page><title>{}</title><ns>0</ns>{}<revision><text>{}</text></revision></page>\n"


def write_dump(path: Path, pages: int) -> Path:
    """Give each page a template, a footnote and a redirect. A third of the links are ambiguous."""
    rng = np.random.default_rng(1)
    with path.open("w", encoding="utf-8") as file:
        file.write('<mediawiki xml:lang="en">\n')
        for page in range(pages):
            title, named = _title(page), map(_title, _targets(page, pages, rng))
            links = [
                f"[[{t}]]" if n % 3 else f"[[{t}|{t.split()[1]}]]" for n, t in enumerate(named)
            ]
            footnote = "&lt;ref&gt;{{cite book|title=" + title + "}}&lt;/ref&gt;"
            text = "{{Infobox|name=" + title + "}}\n" + _prose(links, rng) + footnote
            file.write(PAGE.format(title, "", text))
            redirect = f'<redirect title="{title}"/>'
            file.write(PAGE.format(f"The {title}", redirect, f"#REDIRECT [[{title}]]"))
        file.write("</mediawiki>\n")
    return path


def write_articles(path: Path, articles: int, pages: int) -> Path:
    rng = np.random.default_rng(2)
    with path.open("w", encoding="utf-8") as file:
        for number, page in enumerate(rng.integers(pages, size=articles)):
            named = map(_title, _targets(page, pages, rng))
            body = _prose([t if n % 3 else t.split()[1] for n, t in enumerate(named)], rng)
            print(json.dumps({"id": f"a{number}", "language": "en", "body": body}), file=file)
    return path


def _title(page: int) -> str:
    return f"{WORDS[-1 - page // 7]} {WORDS[-1 - page % SURNAMES]}".title()


def _targets(page: int, pages: int, rng: np.random.Generator) -> list[int]:
    """Half are the page's neighbours, and half are famous."""
    near = (page + rng.integers(NEIGHBOURHOOD, size=LINKS // 2)) % pages
    return [*near.tolist(), *_zipf(pages, LINKS // 2, rng)]


def _prose(names: list[str], rng: np.random.Generator) -> str:
    between = (" ".join(WORDS[n] for n in _zipf(len(WORDS), WORDS_BETWEEN, rng)) for _ in names)
    return " ".join(f"{words} {name}." for words, name in zip(between, names, strict=True))


def _zipf(choices: int, count: int, rng: np.random.Generator) -> list[int]:
    return (choices ** rng.random(count) - 1).astype(int).tolist()
