"""The digest of a job's code, which is part of its key."""

import ast
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable

PACKAGE = "newsmill"


@cache
def source_digest(module: str) -> str:
    """Hash a module and all of newsmill that it uses, without comments, docstrings or layout."""
    return digest(inspect.getsource(sys.modules[module]), resources.files(PACKAGE))


def digest(source: str, package: Traversable) -> str:
    found: dict[str, str] = {}
    waiting = [("", source)]
    while waiting:
        name, text = waiting.pop()
        if name not in found:
            found[name], mentions = _parsed(text)
            waiting += filter(None, (_module(package, m) for m in mentions if m not in found))
    code = "\n".join(found[name] for name in sorted(found))
    return hashlib.sha256(code.encode()).hexdigest()[:16]


@cache
def _parsed(source: str) -> tuple[str, set[str]]:
    """Give the code that runs, and the dotted names in it that may be modules."""
    tree, names = ast.parse(source), set[str]()
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [line for line in body if not _is_docstring(line)]
        names.update(_mentions(node))
    return ast.dump(tree), {name for name in names if name.startswith(f"{PACKAGE}.")}


def _is_docstring(line: ast.AST) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


def _mentions(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        # A worker's module is named in a text, and so is its network, as `module:Class`.
        yield from re.findall(r"^([\w.]+)(?::\w+)?$", node.value)


def _module(package: Traversable, name: str) -> tuple[str, str] | None:
    """Give the name and the source of a module, or of the module that defines this name."""
    for module in (name, name.rpartition(".")[0]):
        path = "/".join(module.split(".")[1:])
        for file in (package / f"{path}.py", package / path / "__init__.py") if path else ():
            if file.is_file():
                return module, file.read_text("utf-8")
    return None
