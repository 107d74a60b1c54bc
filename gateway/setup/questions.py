"""Asking a person, a pipe or nobody. Every question has a flag, and none waits long on a silent pipe."""

import getpass
import os
import select
import sys
from collections.abc import Callable

from gateway.core.errors import GatewayError

_PIPE_PATIENCE = 3.0  # Seconds.
_LONGEST_ANSWER = 4096


class Questions:
    def __init__(self, *, prefer_defaults: bool) -> None:
        """With `prefer_defaults` and no terminal, standard input is read only for what has no default."""
        self.at_terminal = sys.stdin is not None and sys.stdin.isatty()
        self._prefer_defaults = prefer_defaults and not self.at_terminal
        self._exhausted = sys.stdin is None

    def ask(
        self,
        flag: str,
        given: str | None,
        question: str,
        parse: Callable[[str], str] = str,
        *,
        default: str | None = None,
    ) -> str:
        """The flag's value, or an answer. `parse` raises ValueError for a bad one; only a person is asked again."""
        if given is not None:
            return parsed(flag, given, parse)
        if default is not None and self._prefer_defaults:
            return default
        prompt = f"{question} [{default}]: " if default else f"{question}: "
        while self.at_terminal:
            try:
                if answer := _typed(input, prompt).strip() or default:
                    return parse(answer)
            except ValueError as error:
                print(f"{error}.", file=sys.stderr)
        if answer := self._piped().strip() or default:
            return parsed(flag, answer, parse)
        raise GatewayError(f'There is no terminal, and no answer to "{question}". Pass {flag}.')

    def ask_secret(self, question: str) -> str:
        """Ask for a password. No flag gives it, since other users can read a command line."""
        if secret := _typed(getpass.getpass, f"{question}: ") if self.at_terminal else self._piped():
            return secret
        raise GatewayError("No password was given. Type it or pipe it in, or pass --password-store env.")

    def _piped(self) -> str:
        """Read a line from the pipe, unbuffered, so that `select` can tell whether another is coming."""
        line = b""
        while not self._exhausted and not line.endswith(b"\n"):
            try:
                ready, _, _ = select.select([sys.stdin], [], [], _PIPE_PATIENCE)
                byte = os.read(sys.stdin.fileno(), 1) if ready else b""
            except (OSError, ValueError):
                byte = b""
            line += byte
            self._exhausted = not byte or len(line) > _LONGEST_ANSWER
        return line.decode("utf-8-sig", errors="replace").rstrip("\r\n")


def parsed(flag: str, text: str, parse: Callable[[str], str]) -> str:
    try:
        return parse(text.strip())
    except ValueError as error:
        raise GatewayError(f"{flag}: {error}.") from None


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(answer: str) -> str:
        if answer.lower() not in choices:
            raise ValueError(f"{answer[:40]!r} is not one of: {', '.join(choices)}")
        return answer.lower()

    return parse


def _typed(read: Callable[[str], str], prompt: str) -> str:
    try:
        return read(prompt)
    except EOFError:
        raise GatewayError("Stopped. Nothing was written.") from None
