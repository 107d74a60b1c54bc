"""Whether the system could start an executable file. Its own errors, "No such file" and "Exec format", mislead."""

import codecs
import os
import re
import shutil
import sys
from pathlib import Path

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def why_it_cannot_start(program: Path, folder: Path, search_path: str) -> str | None:
    """The cause and its remedy, for a program that is to run in `folder` with this PATH. None if none is seen."""
    try:
        with program.open("rb") as file:
            head = file.read(1024)
    except OSError:  # A binary may be executable without being readable.
        return None
    if head.startswith(_MARKS):
        return "starts with a byte order mark, where #! must be: save it as UTF-8 without one"
    if not head.startswith(b"#!"):
        return None if b"\0" in head else "has no #! line: start it with one, such as #!/bin/sh"
    line = os.fsdecode(head[2:].partition(b"\n")[0].partition(b"\0")[0])
    if "\r" in line:
        return "has Windows line endings (CRLF), which break its #! line: save it with LF, or run `dos2unix` on it"
    if not (words := line.split()):
        return "names no interpreter in its #! line: write one, such as #!/bin/sh"
    if shutil.which(folder / words[0]) is None:
        return f"needs {words[0][:200]!r}, which is missing or not executable: install it, or correct the #! line"
    return _env_fault(words[1:], folder, search_path) if Path(words[0]).name == "env" else None


def _env_fault(words: list[str], folder: Path, search_path: str) -> str | None:
    """For what follows `env`. Other options, variables and quoting are left to it."""
    splits = words[:1] == ["-S"]
    name, *arguments = words[splits:] or [""]
    if not re.fullmatch(r"[\w/][\w/.+-]*", name):
        return None
    if arguments and not splits and sys.platform == "linux":
        return "gives `env` several words in its #! line, which Linux passes as one: write `env -S`"
    places = os.pathsep.join(str(folder / place) for place in search_path.split(os.pathsep))
    if shutil.which(folder / name if "/" in name else name, path=places) is None:
        return f"needs {name[:200]!r}, which is not on PATH: install it, or give its path in the #! line"
    return None
