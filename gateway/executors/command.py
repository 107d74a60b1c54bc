"""Reading a scope's command: where its program is, and which of its files are code that must be frozen."""

import hashlib
import os
import re
from pathlib import Path

MISSING = "missing"

SHELL = re.compile(r"(ba|da|z|k)?sh")
_INTERPRETER = re.compile(rf"(python|pypy|ruby|perl|php)[\d.]*|{SHELL.pattern}|node|deno|bun|pwsh|env|uv")
_ONE_FILE = re.compile(r"(?:--?[\w-]+=)?\{files\}/(?!\.\.?$)([^/\\*?\[\]{}$`;&|<>\"'\n]+)")
SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".ps1")


def scripts_in(command: tuple[str, ...], folder: Path) -> list[str]:
    """The parts of a command that are code. Not interpreters, which the system updates, nor data, which changes."""
    found: list[str] = []
    interpreter, previous = "", ""  # The interpreter that has yet to be given its program.
    for position, part in enumerate(command):
        path = locate(folder, part)
        exists = is_file(path)
        if SHELL.fullmatch(interpreter) and re.fullmatch(r"-[a-z]*c", previous):
            for statement in re.split(r"[;&|\n]+", part):
                words = tuple(word.strip("\"'()") for word in statement.split())
                found += [word for word in scripts_in(words, folder) if is_file(locate(folder, word))]
            interpreter = ""
        elif interpreter and not SHELL.fullmatch(interpreter) and previous in ("-c", "-e", "-m"):
            interpreter = ""  # Inline code, or a module's name. What follows is data.
        elif _INTERPRETER.fullmatch(path.name):
            interpreter = path.name
        elif "{files}" not in part and not part.startswith("-"):
            named_as_code = part.endswith(SCRIPT_SUFFIXES)
            if exists:
                is_code = bool(named_as_code or interpreter or position == 0 or os.access(path, os.X_OK))
            else:  # Listed all the same, so that its absence is noticed.
                is_code = bool(named_as_code and interpreter) or (position == 0 and "/" in part)
            if is_code:
                found.append(part)
                interpreter = ""
        previous = part
    return found


def pins_its_code(command: tuple[str, ...], pin: tuple[str, ...], folder: Path) -> bool:
    """Whether the command plainly names its code, or else `pin` does.

    What `scripts_in` finds in shell text is frozen, but the text may run more, or run it from another folder.
    """
    scripts = scripts_in(command, folder)
    scripts += [part for part in command if "{files}" in part and part.endswith(SCRIPT_SUFFIXES)]
    first = next((position for position, part in enumerate(command) if part in scripts), None)
    is_plain = first is not None and not any(re.fullmatch(r"-[a-z]*c|-m", part) for part in command[:first])
    return is_plain or bool(pin)


def files_named_in(command: tuple[str, ...]) -> list[str]:
    """The proposal's files that an argument plainly names, alone or as an option's value: no glob or shell text."""
    found: list[str] = []
    for position, part in enumerate(command[1:], 1):
        *earlier, previous = command[:position]
        is_shell_text = re.fullmatch(r"-[a-z]*c", previous) and any(SHELL.fullmatch(Path(p).name) for p in earlier)
        if not is_shell_text and (named := _ONE_FILE.fullmatch(part)):
            found.append(named[1])
    return found


def locate(folder: Path, path: str) -> Path:
    return folder / os.path.expanduser(path)  # noqa: PTH111 (pathlib raises on "~nobody")


def program_path(folder: Path, name: str) -> str:
    """A bare name is looked for beside the config, then on PATH."""
    beside = locate(folder, name)
    return str(beside) if "/" in name or (beside.is_file() and not _INTERPRETER.fullmatch(name)) else name


def digest_of(path: Path) -> str:
    try:
        with path.open("rb", buffering=0) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return MISSING


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (pathlib raises on a long inline program)
