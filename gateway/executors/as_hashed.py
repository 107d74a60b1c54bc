"""Starting a script so that it runs as it was hashed, even if it is saved meanwhile, and still has its own path.

A shell reads its script as it goes, and Python reads a module when it is imported. So both are given copies. Other
interpreters read their script whole when they start.
"""

import os
import re
import shlex
from collections.abc import Mapping
from itertools import dropwhile
from pathlib import Path

from gateway.executors.command import SHELL, locate, scripts_in

_PYTHON = re.compile(r"(python3?|pypy3)(\.\d+)?")
# What may stand between an interpreter and its script. After anything else, such as -c, the file is only an argument.
_OPTIONS = re.compile(r"( [-+][a-z]*[oOWX] [^-]\S*| -[WX]\S+| [-+][^\Wcms]*| --(login|posix|norc|noprofile)?)*")
# It runs in the script's own Python, which may be older than ours.
_PYTHON_START = """
def start():
    import sys
    if sys.path[:1] == [""]:
        del sys.path[0]
        beside = True
    else:
        beside = False
    import os
    from importlib.machinery import SourceFileLoader
    with open(sys.argv[1], encoding="ascii") as file:
        texts = eval(file.read())
    del sys.argv[:2], globals()["start"]
    script, from_disk = os.path.realpath(sys.argv[0]), SourceFileLoader.get_code
    def get_code(loader, name):
        text = texts.get(os.path.realpath(loader.path))
        return from_disk(loader, name) if text is None else loader.source_to_code(text, loader.path)
    SourceFileLoader.get_code = get_code
    sys.path[:0] = [os.path.dirname(script)] * beside
    globals()["__file__"] = os.path.abspath(sys.argv[0])
    return compile(texts[script], __file__, "exec")
exec(start())
"""


def as_hashed(command: tuple[str, ...], folder: Path, texts: Mapping[Path, bytes], copy: Path) -> tuple[str, ...]:
    """The command that runs `texts` in place of the files that they were read from. It may write the file `copy`."""
    script = next(iter(scripts_in(command, folder)), "")
    path = locate(folder, script)
    if script not in command or (text := texts.get(Path(os.path.normpath(path)))) is None or b"\0" in text:
        return command
    at = command.index(script)
    before, own = list(command[:at]), [script if at else str(path), *command[at + 1 :]]
    if not at and text.startswith(b"#!"):
        before = os.fsdecode(text[2:].partition(b"\n")[0]).strip().split(None, 1)
    words = [Path(word).name for word in " ".join(before).split()]
    if words[:1] == ["env"]:
        words = [*dropwhile(lambda word: word.startswith("-") or "=" in word, words[1:])]
    if not _OPTIONS.fullmatch("".join(f" {word}" for word in words[1:])) or (at and "-" in words):
        return command
    before = [word for word in before if word not in ("-", "--")]
    if words and _PYTHON.fullmatch(words[0]):
        copy.write_text(ascii({os.path.realpath(one): texts[one] for one in texts}))
        return (*before, "-c", _PYTHON_START, str(copy), *own)
    if not (words and SHELL.fullmatch(words[0])):
        return command
    if b"BASH_SOURCE" in text:  # That would name the copy. Bash reads a file whole when it sources it.
        return (*before, "-c", '. "$0"', own[0] if "/" in own[0] else f"./{own[0]}", *own[1:])
    copy.write_bytes(text)
    # In zsh, sourcing changes $0. And by `(return)` a script asks whether it is sourced, to do nothing if it is.
    start = 'eval "$(cat {})"' if words[0] == "zsh" or re.search(rb"\(\s*return\b", text) else ". {}"
    return (*before, "-c", start.format(shlex.quote(str(copy))), *own)
