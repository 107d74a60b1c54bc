"""The code that a script brings in from beside it: Python's imports, and the scripts that other languages name."""

import ast
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from gateway.core import limits
from gateway.executors.command import SCRIPT_SUFFIXES, is_file

_WORD = re.compile(r"[\w./@+-]+")
_SOURCED = re.compile(r"(?:^|[;&|{]|\bthen)[ \t]*(?:\.|source)[ \t]+([^\n;&|]+)", re.MULTILINE)
_REQUIRED = re.compile(r"""(?:\brequire\w*|\bimport|\bfrom)[\s(]*["']([\w./@+-]+)["']""")
_ENDINGS = ("", ".js", ".mjs", ".cjs", ".ts", ".rb", "/index.js", "/index.ts")


def sources(scripts: Iterable[Path], folder: Path) -> dict[Path, bytes]:
    """The text of the scripts, and of all that they bring in. They run in `folder`. Huge files are left out."""
    found: dict[Path, bytes] = {}
    waiting = [(path, Path(os.path.realpath(path)).parent) for path in scripts]
    while waiting:
        path, root = waiting.pop()
        if (path := Path(os.path.normpath(path))) in found or not is_file(path):
            continue
        with suppress(OSError), path.open("rb") as file:
            if os.fstat(file.fileno()).st_size <= limits.SOURCE_BYTES:
                found[path] = text = file.read()
                if path.suffix == ".py" or re.match(rb"#!.*\b(python|pypy|uv run)", text):
                    waiting += [(module, root) for module in _modules(text, path, root)]
                elif b"\0" not in text:
                    places = dict.fromkeys([Path(os.path.realpath(path)).parent, folder])
                    others = (place / name for name in _scripts_named(text) for place in places)
                    waiting += [(other, other.parent) for other in others]
    return found


def modules_run_by(command: tuple[str, ...], folder: Path) -> list[Path]:
    """The files in `folder` that `python -m NAME` may start with."""
    names = [name for flag, name in pairwise(command) if flag == "-m"]
    return [path for name in names for path in files_of(f"{name}.__main__", folder) if is_file(path)]


def files_of(module: str, root: Path) -> Iterator[Path]:
    """Where a Python module and the packages above it may be."""
    for part in filter(str.isidentifier, module.split(".")):
        yield from (root / f"{part}.py", root / part / "__init__.py")
        root /= part


def _modules(text: bytes, path: Path, root: Path) -> Iterator[Path]:
    for level, module in _imports(text):
        for place in [path.joinpath(*[".."] * level)] if level else dict.fromkeys([root, path.parent]):
            yield from files_of(module, place)


@lru_cache(maxsize=256)
def _imports(text: bytes) -> list[tuple[int, str]]:
    """Each module that the text may import, with the number of its leading dots."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):  # It may be written for a later Python. Any word may be a module.
        return [(level, word) for word in {*_WORD.findall(text.decode("latin-1"))} for level in (0, 1)]
    found = []
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                found += [(0, alias.name) for alias in names]
            case ast.ImportFrom(module=module, names=names, level=level):
                found += [(level, f"{module or ''}.{alias.name}") for alias in names]
            case ast.Call(func=ast.Attribute(attr=call) | ast.Name(id=call), args=[ast.Constant(str(module)), *_]):
                found += [(0, module)] if call in ("import_module", "__import__") else []
    return found


@lru_cache(maxsize=256)
def _scripts_named(content: bytes) -> list[str]:
    """The paths that may be code. A prefix such as `$(dirname "$0")` is taken for the script's folder."""
    text = re.sub(r"\$\w+", " ", content.decode(errors="replace"))
    names = [word for word in _WORD.findall(text) if word.endswith(SCRIPT_SUFFIXES)]
    names += [word for line in _SOURCED.findall(text) for word in _WORD.findall(line)]
    names += [name + ending for name in _REQUIRED.findall(text) for ending in _ENDINGS]
    return sorted({spelling for name in names for spelling in (name, name.lstrip("/"))})
