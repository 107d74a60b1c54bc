"""What the source says beside a definition. Python keeps none of it at run time, so it costs the product nothing."""

import ast
import inspect
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from types import ModuleType


class Undescribed(Exception):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} has no description. Write one beside its definition, then run `make docs`.")


def described(name: str, text: str | None) -> str:
    if not text:
        raise Undescribed(name)
    return " ".join(text.split())


def summary(kind: type) -> str:
    return described(kind.__name__, kind.__doc__)


@cache
def _parsed(module: ModuleType) -> tuple[ast.Module, list[bytes]]:
    text = inspect.getsource(module)
    return ast.parse(text), text.encode().splitlines()  # A node's columns count bytes.


def _comment(module: ModuleType, node: ast.stmt | ast.expr) -> str:
    rest = _parsed(module)[1][(node.end_lineno or node.lineno) - 1][node.end_col_offset :]
    return rest.decode().partition("# ")[2]


def _assigned(node: ast.stmt) -> str | None:
    match node:
        case ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]):
            return name
    return None


def notes(owner: type | ModuleType) -> dict[str, str]:
    """For each name that it assigns, the docstring under it, or else the comment beside it."""
    module = inspect.getmodule(owner)
    assert module
    body = _parsed(module)[0].body
    if isinstance(owner, type):
        body = next((node.body for node in body if isinstance(node, ast.ClassDef) and node.name == owner.__name__), [])
    found = {}
    for node, following in pairwise([*body, ast.Pass()]):
        if name := _assigned(node):
            match following:
                case ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
                case _:
                    found[name] = _comment(module, node)
    return found


def fields(kind: type) -> dict[str, str]:
    """Its notes with those that it inherits, which a silent redefinition leaves as they are."""
    found: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("gateway."):
            found |= {name: note or found.get(name, "") for name, note in notes(base).items()}
    return found


def entry_notes(module: ModuleType, name: str) -> dict[str, str]:
    """The comment beside each entry of the dictionary `name`, at any depth."""
    [statement] = (node for node in _parsed(module)[0].body if _assigned(node) == name)
    return {
        str(key.value): _comment(module, value)
        for node in ast.walk(statement)
        if isinstance(node, ast.Dict)
        for key, value in zip(node.keys, node.values, strict=True)
        if isinstance(key, ast.Constant)
    }


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(head), "|---" * len(head) + "|", *map(line, rows)])


def sentence(words: str) -> str:
    return words[0].upper() + words[1:] + "."
