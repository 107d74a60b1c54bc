"""What a command is bound to: the files and scripts that it names, its folder's commit, and its preview."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gateway.core import limits, tokens
from gateway.core.binding import Binding, digest, named
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.secret_shapes import is_secret_name
from gateway.core.text import decode
from gateway.executors.command import is_file, locate, scripts_in
from gateway.executors.sources import is_script, sources

_BETWEEN_WORDS = re.compile(r"""[\s;&|<>()`"'=,@]+|file://""")
_SHELL_WORD = re.compile(r"""(?s)(?>(?:[^ \t\r\n"'\\]|\\.|'[^']*+'?|"(?>(?:[^"\\]|\\.)*)"?)+)""")
_LONGEST_PATH = 4096  # shlex takes quadratic time over a word.
_NOT_IN_A_PATH = re.compile("[\0\ud800-\udfff]")
_HOLDS_SECRETS = re.compile(r"(^|\.)env\b|^\.|^id_|\.(pem|key|tfvars|tfstate)$|kubeconfig", re.IGNORECASE)
# These differ between two starts of one server, and decide nothing.
_FLEETING = re.compile(
    r"_|SHLVL|(OLD)?PWD|COLUMNS|LINES|WINDOWID|TMUX.*|SSH_(TTY|CLIENT|CONNECTION)|.*(SESSION_ID|_PID)"
)
_SHOWN_FILES = 10


def of_command(command: Sequence[str], not_frozen: Collection[str] = ()) -> Binding:
    """For `gateway run`: every file that the command line names, the code that those bring in, and the commit."""
    here = Path.cwd()
    words = _words(command if os.sep in command[0] else command[1:])
    folders = _folders(words, here)
    paths = [path for word in words for folder in folders for path in _paths(folder, word)]
    skipped = [locate(here, path).resolve() for path in not_frozen]
    files = list(dict.fromkeys([*paths, *_code(command, folders)]))
    free = [path for path in files if any(map(path.resolve().is_relative_to, skipped))]
    digests, unbound = _files((path for path in files if path not in free), here)
    unbound += [named("file", path) for path in not_frozen]
    unbound += [named("folder", _name(folder, here)) for folder in folders[1:]]
    texts = {
        name: text for path in paths if (name := named("file", _name(path, here))) in digests and (text := _text(path))
    }
    shown = dict([*texts.items()][:_SHOWN_FILES])
    incidental = {"folder": str(here)}
    if os.sep in command[0] and (program := digests.get(named("file", _name(here / command[0], here)))):
        incidental["program_sha256"] = program
    return _binding(digests | {"folder": digest(str(here))}, unbound, here, shown=shown, incidental=incidental)


def of_tool_call(call: Json) -> Binding:
    """For the hook: the session, the scripts that a shell command runs, and the commit."""
    here, text = Path(call["cwd"]), call["tool_input"].get("command")
    command = ["sh", "-c", _NOT_IN_A_PATH.sub(" ", text)] if isinstance(text, str) else []
    digests, unbound = _files(_code(command, _folders(_words(command), here)), here)
    return _binding(digests | {"session": digest(str(call.get("session_id")))}, unbound, here)


def of_server(server: Sequence[str] | str, environment: Mapping[str, str]) -> Binding:
    """For `mcp --wrap`: the server's URL, or else its command, scripts, folder and environment as it was started."""
    if isinstance(server, str):
        return Binding(digests={"server": digest(server)})
    here = Path.cwd()
    digests, unbound = _files(_code(server, [here]), here)
    lasting = sorted(pair for pair in environment.items() if not _FLEETING.fullmatch(pair[0]))
    digests |= {"server": digest(shlex.join(server)), "folder": digest(str(here)), "environment": digest(repr(lasting))}
    return Binding(digests=digests, unbound=tuple(unbound))


def with_preview(bound: Binding, command: str, environment: Mapping[str, str]) -> Binding:
    """Run a shell command, and add what it prints."""
    from gateway.executors.process import NotStarted, preview_of, run_process  # noqa: PLC0415 (POSIX only)

    try:
        exit = run_process(
            ["/bin/sh", "-c", command], stdin=b"", cwd=Path.cwd(), env=environment, timeout=limits.PREVIEW_SECONDS
        )
    except NotStarted as error:
        raise ProposalError(f"The preview did not start: {error}.") from None
    text, name = preview_of(exit, limits.PREVIEW_SECONDS), named("output", mask(command))
    shown = {name: tokens.redact(text)} | bound.shown
    return bound.model_copy(update={"digests": bound.digests | {name: digest(text)}, "shown": shown})


def _binding(digests: dict[str, str], unbound: list[str], folder: Path, **more: dict[str, str]) -> Binding:
    if len(digests) > (most := limits.BOUND_THINGS - 10):  # The rest count as one.
        rest = [name for name in digests if name.startswith("file:")][most:]
        digests["code"] = digest(repr([(name, digests.pop(name)) for name in rest]))
    if commit := _commit(folder):
        digests["commit"], more["shown"] = digest(commit), {"commit": commit} | more.get("shown", {})
    return Binding.model_validate({"digests": digests, "unbound": unbound[: limits.BOUND_THINGS], **more})


def _words(command: Sequence[str]) -> list[str]:
    """All that may be a path: each argument, an option's value, and the words of shell text."""
    found = []
    for part in command:
        found += [part, part.partition("=")[2], part[2:] if re.match(r"-\w", part) else ""]
        with suppress(ValueError):
            found += shlex.split(" ".join(word for word in _SHELL_WORD.findall(part) if len(word) <= _LONGEST_PATH))
        found += _BETWEEN_WORDS.split(part)
    return [word for word in dict.fromkeys(found) if word and "\0" not in word]


def _folders(words: list[str], here: Path) -> list[Path]:
    """`here`, and the folders that the words name. The command may go into one, as with `cd` or `-C`."""
    found = [here]
    for word in (word for word in words if word.strip("/")):
        found += [path for folder in found[:20] if os.path.isdir(path := locate(folder, word))]  # noqa: PTH112 (long)
    return list(dict.fromkeys(Path(os.path.normpath(folder)) for folder in found))


def _paths(folder: Path, word: str) -> list[Path]:
    """The files that a word names, itself or as a shell's pattern."""
    path = locate(folder, word)
    if os.path.lexists(path):
        return [] if path.is_dir() or path.is_char_device() or not path.exists() else [path]
    with suppress(OSError, ValueError):
        if "*" in path.name and " " not in word:
            return sorted(filter(is_file, path.parent.glob(path.name)))
    return []


def _code(command: Sequence[str], folders: list[Path]) -> list[Path]:
    """The scripts that a command runs, and what they bring in."""
    found: list[Path] = []
    statements = re.split(r"[;&|\n]", command[2]) if command[1:2] == ["-c"] and command[2:] else []
    programs = [*command[:1], *(word for statement in statements for word in statement.split()[:1])]
    on_path = [Path(path) for name in programs if re.fullmatch(r"[\w.+-]+", name) and (path := shutil.which(name))]
    for folder in folders:
        scripts = [locate(folder, script) for script in scripts_in(tuple(command), folder)]
        scripts += [path.absolute() for path in on_path if is_script(path)]
        found += [*filter(is_file, scripts), *sources(folder, scripts, command)]
    return found


def _files(paths: Iterable[Path], here: Path) -> tuple[dict[str, str], list[str]]:
    """The digests of files, and the names of those that cannot be hashed: too large, unreadable, or a pipe."""
    digests, unbound = {}, []
    for name, path in {named("file", _name(path, here)): path for path in paths}.items():
        with suppress(OSError):
            if is_file(path) and not path.is_relative_to("/dev") and path.stat().st_size <= limits.BOUND_FILE_BYTES:
                with path.open("rb") as file:
                    digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        unbound += [] if name in digests else [name]
    return digests, unbound


def _name(path: Path, here: Path) -> str:
    path = Path(os.path.normpath(path))
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _text(path: Path) -> str | None:
    """A file's text, if it is short enough to mail and is not of a kind that holds secrets."""
    if _HOLDS_SECRETS.search(path.name) or is_secret_name(path.name) or path.parent.name.startswith("."):
        return None
    with suppress(OSError, ValueError):
        if path.stat().st_size <= limits.PREVIEW_BYTES:
            text = decode(path.read_bytes())
            return None if "\0" in text or "PRIVATE KEY-----" in text else tokens.redact(text)
    return None


def _commit(folder: Path) -> str:
    with suppress(OSError, ValueError, subprocess.TimeoutExpired):
        # In a container the checkout is often another user's. Reading HEAD runs nothing from it.
        git = ["git", "-c", "safe.directory=*", "rev-parse", "--verify", "--quiet", "HEAD"]
        done = subprocess.run(git, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30)
        return done.stdout.strip()
    return ""
