"""What a function's own source says that it keeps up to date: its counters, logs and tables.

What it empties or replaces is not among them. That may be the very thing that it acts on, such as an outbox.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from types import CodeType

Place = tuple[str, ...]  # A variable, then keys and attributes.

_ADDING = {"append", "extend", "insert", "add", "update", "setdefault"}


def written_by(code: CodeType) -> set[Place]:
    """The places that a function's source writes to. Empty where there is no source to read, as at a prompt."""
    try:
        tree = ast.parse("if True:\n" + textwrap.indent(inspect.getsource(code), " "))
    except (OSError, SyntaxError):
        return set()
    return {place for target in _targets(tree) if (place := _place(target)[0])}


def within(places: set[Place], name: str) -> set[Place]:
    return {place[1:] for place in places if place[:1] == (name,)}


def _targets(tree: ast.AST) -> Iterator[ast.expr]:
    for node in ast.walk(tree):
        match node:
            case ast.AugAssign(target=ast.Attribute() | ast.Subscript() as target):
                yield target
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()) if not _place(node)[1]:
                yield node  # An entry in a table.
            case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _ADDING:
                yield target


def _place(node: ast.expr) -> tuple[Place, bool]:
    """The place that an expression names, and whether exactly: `totals[name].cents` is only somewhere in `totals`."""
    match node:
        case ast.Name(id=name):
            return (name,), True
        case ast.Attribute(value=holder, attr=step) | ast.Subscript(value=holder, slice=ast.Constant(str(step))):
            place, is_whole = _place(holder)
            return (*place, step) if is_whole else place, is_whole
        case ast.Subscript(value=holder):
            return _place(holder)[0], False
    return (), False
