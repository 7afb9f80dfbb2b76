"""numba's cache notices changes in a function's own file only."""

import ast
from pathlib import Path

import newsmill.ranking


def imported_from_newsmill(module):
    imports = (node for node in module.body if isinstance(node, ast.ImportFrom))
    own = (node for node in imports if node.module.startswith("newsmill"))
    return {alias.asname or alias.name for node in own for alias in node.names}


def compiled_functions(module):
    for node in module.body:
        decorators = map(ast.unparse, getattr(node, "decorator_list", ()))
        if {"compiled", "inlined"}.intersection(decorators):
            yield node


def names_used(function):
    """Leave out the parameters, and the annotations."""
    nodes = (node for statement in function.body for node in ast.walk(statement))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    return names - {parameter.arg for parameter in function.args.args}


def test_no_compiled_loop_uses_a_constant_or_a_function_of_another_file():
    foreign = {}
    for path in Path(newsmill.ranking.__file__).parent.rglob("*.py"):
        module = ast.parse(path.read_text())
        for function in compiled_functions(module):
            used = names_used(function) & imported_from_newsmill(module)
            foreign[path.name, function.name] = used
    assert foreign
    assert not {function: used for function, used in foreign.items() if used}
