"""Every name that a release has offered is still there.

`python -m tests.released.test_surface` adds new ones to the list.
"""

import ast
import dataclasses
import inspect
import sys
import typing
from pathlib import Path

import orca
from tests.api.test_api import METHODS, commands

LISTED = Path(__file__).with_name("surface.txt")


def hints(owner):
    """Its annotations, with the names that its module imports only for the type checker."""
    module = sys.modules[owner.__module__]
    known = dict(vars(module))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec(ast.unparse(node.body), known)
    return typing.get_type_hints(owner, known)


def keys(kind):
    """The paths of the JSON keys in a result's type."""
    if typing.is_typeddict(kind):
        for key, inner in hints(kind).items():
            yield key
            yield from (f"{key}.{path}" for path in keys(inner))
    for inner in typing.get_args(kind):
        yield from keys(inner)


def surface():
    yield from (f"orca.{name}" for name in orca.__all__)
    yield from (f"Options.{field.name}" for field in dataclasses.fields(orca.Options))
    for name, command in commands():
        flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        yield f"orca {name}: {' '.join(sorted(flag for flag in flags if flag.startswith('-')))}"
    for name in METHODS:
        method = getattr(orca.Orca, name)
        parameters = list(inspect.signature(method).parameters.values())[1:]
        named = (p.name if p.kind is p.KEYWORD_ONLY else f"{n}={p.name}" for n, p in enumerate(parameters))
        yield f"Orca.{name}(): {' '.join(named)}"
        yield f"Orca.{name} gives: {' '.join(sorted(set(keys(hints(method).get('return')))))}"


def names(lines):
    return {
        (owner, name)
        for line in lines
        for owner, _, rest in [line.partition(":")]
        for name in ["", *rest.split()]
    }


def test_nothing_that_was_released_has_gone():
    assert names(LISTED.read_text().splitlines()) - names(surface()) == set()


def test_all_that_is_offered_is_listed():
    assert names(surface()) - names(LISTED.read_text().splitlines()) == set()


if __name__ == "__main__":
    test_nothing_that_was_released_has_gone()
    LISTED.write_text("".join(f"{line.strip()}\n" for line in sorted(surface())))
