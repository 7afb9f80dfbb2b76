"""Word embeddings in the text format of word2vec, GloVe and fastText: a word, then its numbers."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np

from newsmill.errors import InputError
from newsmill.inputs.files import archives, sources
from newsmill.inputs.files.input_file import File
from newsmill.inputs.records import Unreadable
from newsmill.inputs.settings import InputSettings
from newsmill.plurals import counted

# word2vec and fastText start with the number of words and their length. GloVe doesn't.
_HEADER = re.compile(rb"\s*(\d+)[ \t]+(\d+)\s*")
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
# Floats' bytes are control characters far more often than this, and even crawled words' are not.
_BINARY_SHARE = 0.01


def read_embeddings(path: str, words: Sequence[str]) -> np.ndarray:
    """Return a row for each of these lower-case words, with zeros for those that the file lacks.

    A word that is not there in lower case takes its first other spelling, which is the commonest.
    """
    found = sources.find(path)
    if len(found) > 1:
        raise InputError(f"{path}: it holds {len(found)} files. Name one of them.")
    try:
        file = File(sources.Piece(found[0].path, found[0].size), "articles", InputSettings())
        if not archives.recognises(file):
            return _read(file, words)
        if len(names := [member.name for member in archives.members(file)]) != 1:
            raise Unreadable(f"the archive holds {len(names)} files: unpack it, and name one")
        members = archives.members(file)
        with next(members).opened() as inner:
            return _read(inner, words)
    except Unreadable as error:
        raise InputError(f"{path}: {error}.") from None


def _read(file: File, words: Sequence[str]) -> np.ndarray:
    if len(_CONTROL.findall(file.start)) > _BINARY_SHARE * len(file.start):
        raise Unreadable(
            "the embeddings are in a binary format: give fastText's .vec file, or save them "
            "with gensim's save_word2vec_format(binary=False)"
        )
    wanted, rows, width = set(words), dict[str, np.ndarray](), 0
    stated = count = 0
    for number, line in _lines(file):
        if not width and (header := _HEADER.fullmatch(line)):
            stated, width = map(int, header.groups())
            continue
        width = width or len(list(takewhile(_NUMBER.fullmatch, reversed(line.split()[1:]))))
        if not width:
            raise Unreadable(
                f"line {number} is not a word and its numbers: give a text file of word2vec, "
                "GloVe or fastText, with spaces between the numbers and points in them"
            )
        count += 1
        spelling = line.split(None, 1)[0].decode(errors="replace")
        word = unicodedata.normalize("NFKC", spelling).lower()
        if word in wanted and (word == spelling or word not in rows):
            cells = line.split()[1:]
            # Some of GloVe's words hold spaces.
            if len(cells) <= width or all(map(_NUMBER.fullmatch, cells[:-width])):
                rows[word] = _numbers(cells, width, number)
                wanted -= {spelling}
    if count < stated:
        raise Unreadable(
            f"its first line promises {counted(stated, 'word')}, but it has {count:,}: "
            "copy it again, or remove that line if you shortened the file"
        )
    if not any(row.any() for row in rows.values()):
        raise Unreadable("it has none of the articles' words: give embeddings in their language")
    return np.array([rows.get(word, np.zeros(width, np.float32)) for word in words])


def _lines(file: File) -> Iterator[tuple[int, bytes]]:
    lines = (line for block in file.blocks() for line in block.splitlines())
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _numbers(cells: list[bytes], width: int, number: int) -> np.ndarray:
    if len(cells) != width:
        raise Unreadable(
            f"line {number} has {counted(len(cells), 'number')}, where {width} are expected: "
            "copy the file again, and don't join files of different lengths"
        )
    row = np.array([cell if _NUMBER.fullmatch(cell) else b"nan" for cell in cells], np.float32)
    if not np.isfinite(row).all():
        raise Unreadable(f"line {number} has a value that is not a finite number: remove the line")
    return row
