"""The values of a JSON file one by one, be it a single value, a list or JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from newsmill.inputs.files.input_file import File
from newsmill.inputs.records import Unreadable

MAX_VALUE_LENGTH = 64 << 20

# Numbers stay as they were typed, since any of them may be an id.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
)
_LINE_FIRST = re.compile(rb'\s*\{[ \t]*".*\}[ \t,]*\n(?=\s*\{)')
_LINE_LATER = re.compile(rb'\s*\{.*[^\[{,\s][ \t]*\n\{[ \t]*".*\}[ \t]*\n')
_SEPARATORS = re.compile(r"[^\s,\[\]]")
_TOO_DEEP = "the JSON is nested too deeply: the limit is about 900 levels"


def values(file: File) -> Iterator[Any]:
    """Give each value. A faulty line gives an `Unreadable`; a fault in a list raises it."""
    is_lines = _LINE_FIRST.match(file.start) or _LINE_LATER.match(file.start)
    return _lines(file) if is_lines else _sequence(file)


def _lines(file: File) -> Iterator[Any]:
    for block in file.blocks():
        for line in filter(None, map(bytes.strip, block.split(b"\n"))):
            try:
                yield _DECODER.decode(line.decode().removesuffix(","))
            except ValueError:
                yield Unreadable("the line is not well-formed JSON")
            except RecursionError:
                yield Unreadable(_TOO_DEEP)


def _sequence(file: File) -> Iterator[Any]:
    rest = ""
    for block in file.blocks(end=b"}"):
        rest, end = rest + block.decode(), 0
        while following := _SEPARATORS.search(rest, end):
            try:
                value, end = _DECODER.raw_decode(rest, following.start())
            except ValueError:
                break
            except RecursionError:
                raise Unreadable(_TOO_DEEP) from None
            yield value
        rest = rest[end:]
        if len(rest) > MAX_VALUE_LENGTH:
            limit = MAX_VALUE_LENGTH >> 20
            raise Unreadable(f"the JSON is malformed, or one value is over {limit} MB: split it")
    if _SEPARATORS.search(rest):
        raise Unreadable("the JSON is cut short or malformed")
