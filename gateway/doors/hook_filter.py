"""`hook --only`: which calls are asked about. A needless request costs a mail, so every doubt counts as a match."""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase

from gateway.core import limits
from gateway.core.errors import ConfigError
from gateway.doors.hook_events import HookEvent

# Such a pattern was meant in another syntax. Here it would match nothing, and so let everything pass.
_FOREIGN = re.compile(r"[|^$()\\,;&<>'\"`+{}]|[.:]\*")
_EXPANDS = re.compile(r"[$`]|\\\n|<<|\{[^\s{}]*(,|\.\.)")
_RUNS_TEXT = re.compile(r"(ba|da|z|k|c|tc|fi|pw)?sh|powershell|cmd|eval|iex|invoke-expression|source|xargs|alias")
_SOURCES = re.compile(r"(^|[;&|({\n])[^\S\n]*\.\s")
_BETWEEN_WORDS = re.compile(r"""[\s;&|<>(){}\[\]"'=,!]+""")
_OPERATORS = re.compile(r"[\s;&|<>()]+")
_QUOTING = re.compile(r"""["'\\]""")
_ONE_OF = re.compile(r"\[.[^\]]*\]+")  # As in `pus[h]`, `pus[^x]` and `pus[[:alpha:]]`.
_MOST_BRACKETS = 100  # Each is compared with all that follows it.


class Only:
    """A pattern is a tool's name, or words that a command line has, in any place. `*` stands for any letters."""

    def __init__(self, patterns: Sequence[str]) -> None:
        for pattern in patterns:
            if not pattern.strip() or _FOREIGN.search(pattern):
                raise ConfigError(
                    f"--only takes plain words, such as 'git push' or 'mcp__db__*', and not {pattern!r}. "
                    "Give it once for each."
                )
        self._patterns = [[word.removeprefix("./") for word in pattern.casefold().split()] for pattern in patterns]

    def matches(self, event: HookEvent) -> bool:
        tool, command = event.fields["tool_name"].casefold(), event.fields["tool_input"].get("command", "")
        words = _words("" if tool == "apply_patch" else command)  # Codex calls a patch its command.
        if not self._patterns or words is None:
            return True
        return any(all(_is_among(wanted, {tool, *words}) for wanted in pattern) for pattern in self._patterns)


def _is_among(wanted: str, words: set[str]) -> bool:
    """Whether `wanted` matches a word. The shell expands a word such as `pu?h`, so each is a pattern too."""
    return any(fnmatchcase(word, wanted) or fnmatchcase(wanted, word) for word in words)


def _words(command: object) -> set[str] | None:
    """The words of a command line, also those within quotes. None if it may run words that it does not show."""
    if not isinstance(command, str) or len(command) > limits.PREVIEW_BYTES:
        return None
    if _EXPANDS.search(command) or _SOURCES.search(command) or command.count("[") > _MOST_BRACKETS:
        return None
    try:
        parts = shlex.split(command.casefold())
    except ValueError:
        return None
    words = {word for part in parts for word in (part, *_BETWEEN_WORDS.split(part)) if word}
    # A shell need not pair the quotes as shlex does: one may be in a comment, or be meant for a further shell.
    words |= {_ONE_OF.sub("?", word) for word in _OPERATORS.split(_QUOTING.sub("", command.casefold())) if word}
    # A path counts by its last part too, but `src/*` cannot become a bare word.
    words |= {word.rpartition("/")[2].removesuffix(".exe") for word in words if not word.endswith("/*")}
    return None if any(map(_RUNS_TEXT.fullmatch, words)) else words
