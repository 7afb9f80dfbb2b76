"""The lexicon's signs against people's word lists: python -m benchmarks.analysis.sentiment DATA"""

import argparse
import zlib
from pathlib import Path

from newsmill.inputs.files import sources
from newsmill.inputs.resources import thesauri
from newsmill.inputs.resources.wordnet import Link
from newsmill.models.analysis.lexicon import LexiconSettings, polarities

SIGNS = {"positive": 1, "negative": -1}


def hu_and_liu(folder: Path) -> dict[str, int]:
    return _unambiguous(
        {
            (word, sign)
            for name, sign in SIGNS.items()
            for word in (folder / f"{name}-words.txt").read_text("latin-1").splitlines()
            if word and not word.startswith(";")
        }
    )


def sentiws_adjectives(folder: Path) -> dict[str, int]:
    files = {sign: folder / f"SentiWS_v2.0_{name.title()}.txt" for name, sign in SIGNS.items()}
    return _unambiguous(
        {
            (line.partition("|")[0], sign)
            for sign, file in files.items()
            for line in file.read_text("utf-8-sig").splitlines()
            if "|ADJX" in line
        }
    )


def _unambiguous(listed: set[tuple[str, int]]) -> dict[str, int]:
    return {word: sign for word, sign in listed if (word, -sign) not in listed}


def read(path: Path | str, language: str) -> set[Link]:
    rows = (row for part in thesauri.parts(sources.find(str(path))) for row in thesauri.rows(part))
    return {(word, related, relation) for own, word, related, relation in rows if own == language}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--wordnet", default="/usr/share/wordnet")
    parser.add_argument("--openthesaurus", default="/usr/share/openthesaurus-de")
    given = parser.parse_args()
    wordnet = read(given.wordnet, "en")
    # Hu and Liu give no parts of speech.
    adjectives = {w for link in wordnet if link[2] in ("synonym", "antonym") for w in link[:2]}
    english = {
        w: sign for w, sign in hu_and_liu(given.data / "sentiment").items() if w in adjectives
    }
    listed = {"en": english, "de": sentiws_adjectives(given.data / "sentiment")}
    cases = [
        ("WordNet", "en", wordnet),
        ("OpenThesaurus", "de", read(given.openthesaurus, "de")),
        *(
            (
                f"Wiktionary, {code}",
                code,
                read(given.data / f"wikipedia/wiktextract-{code}.jsonl", code),
            )
            for code in listed
        ),
    ]
    print(
        "| Thesaurus | `min_polarity` | Listed | Scored | Coverage | Right sign | Commoner sign |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, language, links in cases:
        for settings in (LexiconSettings(), LexiconSettings(min_polarity=0.01)):
            scores = polarities(links, language, settings)
            poles = {word for pole in settings.poles[language] for word in pole}
            # The method was chosen on the words with an even checksum.
            unseen = [w for w in listed[language] if zlib.crc32(w.encode()) % 2 and w not in poles]
            signs = [(listed[language][word], scores[word]) for word in unseen if word in scores]
            right = sum(sign * score > 0 for sign, score in signs)
            commoner = max(sum(sign == each for sign, _ in signs) for each in SIGNS.values())
            shares = [f"{count / len(signs):.1%}" if signs else "-" for count in (right, commoner)]
            cells = [
                f"{len(unseen):,}",
                f"{len(signs):,}",
                f"{len(signs) / len(unseen):.1%}",
                *shares,
            ]
            print(f"| {name} | {settings.min_polarity} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
