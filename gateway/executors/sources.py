"""The code that a command runs: the scripts that it names, and all that those import, source or start in turn.

Nothing is run to find out, so this goes by the text, and takes too much where it is in doubt.
"""

import ast
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gateway.core import limits
from gateway.executors.command import SCRIPT_SUFFIXES, is_file, locate

STARTS_A_PROGRAM = re.compile(r"run|run_path|(check_)?(call|output)|[Pp]open|system|exec[lv]\w*|create_subprocess_\w+")

_SUFFIXES = (*SCRIPT_SUFFIXES, ".zsh", ".mts", ".tsx", ".mk", ".sql", ".R", ".lua", ".awk", ".go")
_ENDINGS = ("", ".js", ".mjs", ".cjs", ".ts", ".rb", "/index.js", "/index.ts", "/__main__.py")
_RECIPES = {  # By the program that reads them without being told to.
    "make|gmake": ("GNUmakefile", "makefile", "Makefile"),
    "npm|pnpm|yarn|bun": ("package.json",),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "invoke": ("tasks.py",),
}
_WRAPPER = r"(?:then|do|else|if|exec|sudo|env|time|timeout|nice|nohup|xargs|\w+=\S*|-u \w+|-\S+|\d+\w?)[ \t]+"
_STARTED = re.compile(
    rf"""(?:^|[;&|(`]|[ \t]-[a-z]*c ["']?|": ")[ \t@]*(?>(?:{_WRAPPER}){{0,9}})(?:/[\w/]*/)?(\w+)""", re.MULTILINE
)
_WORD = re.compile(r"[\w./@+~*-]+")
_QUOTED = re.compile(r"""(?=(["'])([^"'\n]{1,300})\1)""")
_NOT_CODE = re.compile(r"\$\w+|\$\{\w+\}|>[ \t]*[^\s;&|]+|^[ \t]*#.*", re.MULTILINE)  # Variables, outputs, comments.
_SOURCED = re.compile(r"""(?:^|[;&|{"']|\bthen|-c)[ \t]*(?:\.|source|-?include)[ \t]+([^\n;&|]+)""", re.MULTILINE)
_INTERPRETED = re.compile(
    r"(?<![\w.-])(?:(?:ba|da|z|k)?sh|python[\d.]*|node|ruby|perl|php|g?make)(?:[ \t]+(?:-\S+|<))*[ \t\"']+([\w./@+~-]+)"
    r"|\bcat[ \t]+([\w./@+~-]+)[ \t]*\|[ \t]*(?:sudo )?(?:ba|da|z|k)?sh\b"
)
_ENTERED = re.compile(r"""(?:\bcd|\bpushd|-C|--prefix)[ \t"']+([\w./@+~-]+)""")
_REQUIRED = re.compile(r"""(?:\brequire\w*|\bimport|\bfrom)[\s(]*["']([\w./@+-]+)["']""")
_MODULE = re.compile(r"(?:\s-m[ \t]*|\bimport |\bfrom )([\w.]+)(?: import (\w+))?")
_PYTHON = re.compile(rb"#!.*\b(python|pypy|uv run)")


class _Named(NamedTuple):
    """What a text may bring in. Most of it will not exist."""

    scripts: Sequence[str] = ()
    programs: Sequence[str] = ()  # These count only if they begin with #!.
    modules: Sequence[str] = ()  # Python's, with their leading dots.
    folders: Sequence[str] = ()  # Those that it may go into, or add to Python's search path.


def sources(
    folder: Path, scripts: Iterable[Path] = (), command: Sequence[str] = (), roots: Iterable[Path] = ()
) -> dict[Path, bytes]:
    """The text of the scripts, and of all that they or the command bring in when run in `folder`, but huge files."""
    found: dict[Path, bytes] = {}
    search = dict.fromkeys([folder, folder / "src", *roots])
    line = "\n".join([" ".join(command), *(f'"{part}"' if " " in part else part for part in command)])
    waiting = [*_files(_named_in_text(line.encode(errors="replace")), [folder], search), *scripts]
    while waiting:
        if (path := Path(os.path.normpath(waiting.pop()))) in found or not is_file(path):
            continue
        with suppress(OSError), path.open("rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size <= limits.SOURCE_BYTES:
                found[path] = text = file.read()
                beside = Path(os.path.realpath(path)).parent
                if path.suffix == ".py" or _PYTHON.match(text):
                    names = _named_in_python(text)
                    places = (folder, beside, beside.parent)
                    search |= dict.fromkeys(place / root for place in places for root in names.folders)
                    search |= {} if is_file(beside / "__init__.py") else {beside: None}
                    waiting += _files(names, [beside, folder], [beside, *search])
                elif b"\0" not in text:
                    waiting += _files(_named_in_text(text), [beside, folder], search)
    return found


def files_of(module: str, root: Path) -> Iterator[Path]:
    """Where a Python module and the packages above it may be. Leading dots go up from `root`, the importer's folder."""
    root = root.joinpath(*[".."] * (len(module) - len(module.lstrip(".")) - 1))
    for part in filter(None, module.split(".")):
        if part == "*":
            yield from sorted(root.glob("*.py"))
        elif part.isidentifier():
            yield from (root / f"{part}.py", root / part / "__init__.py")
        if not os.path.isdir(root := root / part):  # noqa: PTH112 (pathlib raises on a long name)
            return


def _files(names: _Named, places: Sequence[Path], roots: Iterable[Path]) -> Iterator[Path]:
    entered = [locate(place, name) for place in places for name in names.folders]
    for place in dict.fromkeys([*places, *filter(os.path.isdir, entered)]):
        for path in (locate(place, name) for name in names.scripts):
            with suppress(OSError, ValueError):
                yield from sorted(path.parent.glob(path.name)) if "*" in path.name else [path]
        yield from filter(is_script, (locate(place, name) for name in names.programs))
    roots = [*dict.fromkeys(roots)]
    for module in names.modules:
        for root in places[:1] if module.startswith(".") else roots:
            yield from files_of(module, root)


def is_script(path: Path) -> bool:
    """Whether a program is text with a #! line, and is not the system's, which updates its own."""
    with suppress(OSError):
        if is_file(path) and not re.match(r"(/usr)?/(s?bin|lib|share)/", str(path)):
            with path.open("rb", buffering=0) as file:
                return file.read(2) == b"#!"
    return False


@lru_cache(maxsize=256)
def _named_in_python(text: bytes) -> _Named:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # The last is the parser's word for "too deep".
        # It may be written for a later Python. Any word may be a module.
        words = {word.strip(".") for word in re.findall(r"[\w.]+", text.decode("latin-1"))}
        return _Named(modules=sorted(dots + word for word in words for dots in ("", ".")))
    modules, commands, roots = [], [], []
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                modules += [alias.name for alias in names]
            case ast.ImportFrom(module=module, names=names, level=level):
                modules += ["." * level + ".".join(filter(None, [module, alias.name])) for alias in names]
            case ast.Call(func=ast.Attribute(value=ast.Attribute(attr="path"), attr="insert" | "append")):
                roots += [".", *_strings(node)]
            case ast.Call(func=ast.Attribute(attr=call) | ast.Name(id=call)):
                modules += _strings(node)[:1] if call in ("import_module", "__import__") else []
                commands += [" ".join(_strings(node))] if STARTS_A_PROGRAM.fullmatch(call) else []
            case ast.Constant(str(name)) if name.endswith(".sh") and "\n" not in name:
                commands.append(name)
    started = _named_in_text("\n".join(commands).encode(errors="replace"))
    return started._replace(modules=[*modules, *started.modules], folders=roots)


def _strings(node: ast.AST) -> list[str]:
    constants = (one.value for one in ast.walk(node) if isinstance(one, ast.Constant))
    return [value for value in constants if isinstance(value, str) and "\0" not in value]


@lru_cache(maxsize=256)
def _named_in_text(content: bytes) -> _Named:
    """For shell text, a recipe or another language. A prefix such as `$(dirname "$0")` is taken for its folder."""
    whole = content.decode(errors="replace").replace("\0", " ")
    text = _NOT_CODE.sub(" ", whole)
    words = {*_WORD.findall(text), *(quoted for _, quoted in _QUOTED.findall(text))}
    # In a script, a pattern such as *.js mostly names what is copied or built.
    scripts = [word for word in words if word.endswith(_SUFFIXES) and ("*" not in word or word.endswith("sh"))]
    scripts += [word for line in _SOURCED.findall(text) for word in _WORD.findall(line) if word.strip("*/")]
    loaded = [*_REQUIRED.findall(whole), *map("".join, _INTERPRETED.findall(text))]
    scripts += [name + ending for name in loaded for ending in _ENDINGS]
    scripts += [name.removesuffix(".js") + ".ts" for name in loaded]
    programs = {*_STARTED.findall(text)}
    scripts += [file for readers, files in _RECIPES.items() if programs & {*readers.split("|")} for file in files]
    modules = [f"{name}.{part or '__main__'}" for name, part in _MODULE.findall(text)] if "python" in text else []
    paths = (word for word in words if "/" in word)
    return _Named(_spellings(scripts), _spellings(paths), modules, _spellings(_ENTERED.findall(text)))


def _spellings(names: Iterable[str]) -> list[str]:
    return sorted({spelling for name in names for spelling in (name, name.lstrip("/"))})
