"""The one masking step, for all that leaves the gateway or is kept as evidence.

It hides reply tokens, the secrets that this process holds, and what `secret_shapes.py` guesses. A guess needs the
whole of a text, so it is made where the text comes from. The exits see pieces, and pass `guess=False`.
"""

from __future__ import annotations

import json
import re
import threading
from base64 import b64encode
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from gateway.core import secret_shapes as shapes
from gateway.core import tokens

if TYPE_CHECKING:  # The hook must be able to say no even if no library loads.
    from gateway.core.jsontext import Json
    from gateway.core.plan import Plan

MASK = "[secret]"
FINGERPRINT = re.compile(r"\[secret [0-9a-f]{12}\]")  # Stands for one secret in a plan, and for no other.
_FROM_A_DOOR = re.compile(r"<secret [0-9a-f]{8}>")  # See `doors/captured.py`.
_SHORTEST = 8  # A shorter value is masked only in the output of the program that was given it.
_SHORTEST_OWN = 4  # Below that, not even there.
_LONG = 12  # From here on, a value is masked in that output whatever its variable is called.

_held: frozenset[str] = frozenset()  # It only grows: a password that was just replaced may still work.
_learning = threading.Lock()


def learn(variables: Mapping[str, str]) -> None:
    """Mask these variables' secrets from now on, in this whole process."""
    global _held
    with _learning:
        _held = _held.union(*(_secrets_of(name, value)[0] for name, value in variables.items()))


def mask(text: str, *, guess: bool = True, own: Mapping[str, str] | None = None) -> str:
    """The text with secrets and reply tokens masked. `own` has the variables of the program that printed it."""
    return str(masked(text, guess=guess, own=own))


def masked(value: Any, *, guess: bool = True, own: Mapping[str, str] | None = None) -> Any:
    """`mask` for a JSON value. An object's key counts as the name of its value, as in `password`."""
    given = (secret for name, text in (own or {}).items() for secret in _secrets_of(name, text)[1])
    return Masker(guess=guess, also=given, finish=tokens.redact).value(value)


def caption(text: str, secrets: Collection[str]) -> str:
    """Mask a text about a value that has these secrets. It may repeat one with no name, or be cut off inside one."""
    for secret in sorted(secrets, key=len, reverse=True):
        if secret in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
        if text.endswith("…") and secret[:3] in text:
            starts = range(max(0, len(text) - len(secret) - 1), len(text) - 3)
            cuts = (at for at in starts if secret.startswith(text[at:-1]))
            text = f"{text[: next(cuts, -1)]}…"
    return str(Masker().value(text))


def without_echoes(outcome: Any, payload: Json) -> Any:
    """What an action gave back, without the secrets that it was given. It may repeat one with no name before it."""
    (finder := Masker()).value(payload)
    if not (given := [secret for secret in finder.found if len(secret) >= _SHORTEST_OWN]):
        return outcome
    return Masker(guess=False, finish=lambda text: caption(text, given)).value(outcome)


def for_readers(plan: Plan) -> Plan:
    """A plan as people are shown it. In a mail no name counts, or an agent could hide any word after "password:"."""
    masker = Masker(by_name=not plan.policy.action.is_mail)
    return plan.model_copy(update={part: masker.value(getattr(plan, part)) for part in ("payload", "prepared")})


def file_for_readers(content: bytes) -> bytes:
    """A file as people are shown it. One that is no UTF-8 text stays as it is."""
    try:
        return content if b"\0" in content else str(Masker().value(content.decode())).encode()
    except UnicodeDecodeError:
        return content


class Masker:
    """Replaces secrets with what `stand_in` makes of them. Reply tokens stay, since a request must show its own."""

    def __init__(
        self,
        stand_in: Callable[[str], str] = lambda _: MASK,
        *,
        guess: bool = True,
        by_name: bool = True,
        also: Iterable[str] = (),
        finish: Callable[[str], str] = str,
    ) -> None:
        self.found: dict[str, str] = {}  # Each secret that it has met, with its stand-in.
        self._stand_in, self._finish, self._guess, self._by_name = stand_in, finish, guess, by_name
        self._known = _held.union(also)
        self._in_use: set[str] = set()

    def value(self, value: Any, name: str = "") -> Any:
        if self._guess:
            self._in_use = shapes.variables_put_to_use("\n".join(_texts_in(value)))
        return self._value(value, name)

    def _value(self, value: Any, name: str) -> Any:
        match value:
            case str():
                return self._text(value, name)
            case dict():
                keys = [self._text(key, "") if isinstance(key, str) else key for key in value]
                keys = keys if len(set(keys)) == len(keys) else [*value]  # No entry may hide another.
                pairs = zip(keys, value.items(), strict=True)
                return {shown: self._value(item, _name_in(value, str(key), name)) for shown, (key, item) in pairs}
            case list() | tuple():
                return [self._value(item, _name_at(value, at, name)) for at, item in enumerate(value)]
            case int() if not isinstance(value, bool):
                is_pin = self._guess and shapes.hint_of(name) is shapes.Hint.PIN
                return self._hide(str(value)) if is_pin or str(value) in self._known else value
        return value

    def _text(self, text: str, name: str) -> str:
        known = (secret for secret in self._known if len(secret) <= len(text))
        spans = [found.span() for secret in known for found in _spellings(secret).finditer(text)]
        if self._guess and (name or len(text) >= _SHORTEST):
            spans += shapes.guesses(text, name, self._in_use, by_name=self._by_name)
            spans += (found.span() for found in _FROM_A_DOOR.finditer(text))
        parts, done = [], 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end > done:
                parts += [text[done:start], self._hide(text[max(start, done) : end])]
                done = end
        return self._finish("".join([*parts, text[done:]]))

    def _hide(self, secret: str) -> str:
        if secret not in self.found:
            self.found[secret] = self._stand_in(secret)
        return self.found[secret]


def has_fingerprint(value: Any) -> bool:
    return any(map(FINGERPRINT.search, _texts_in(value)))


def could_be(frozen: Json, payload: Json) -> bool:
    """Whether a plan's payload is this one, if its fingerprints are of this one's secrets. The claim settles that."""

    def fits(key: str) -> bool:
        text, theirs = (json.dumps(one[key], sort_keys=True) for one in (payload, frozen))
        first, *parts = re.split(rf'"?{FINGERPRINT.pattern}"?', theirs)
        at = len(first)
        for part in parts:
            if (at := text.find(part, at)) < 0:
                return False
            at += len(part)
        return text.startswith(first) and text.endswith(parts[-1]) if parts else text == first

    return frozen.keys() == payload.keys() and all(map(fits, frozen))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts_in(item)


def _name_in(holder: Json, key: str, outer: str) -> str:
    """What an object's entry is called: by its key, by a `name` beside it, or as one of several secrets."""
    if key.lower() == "value" and isinstance(label := holder.get("name", holder.get("Name")), str):
        return label
    is_one_of_several = shapes.hint_of(outer) and key.isidentifier() and not shapes.hint_of(key)
    return "key" if is_one_of_several and not shapes.decides(key) else key


def _name_at(items: list[Any] | tuple[Any, ...], at: int, outer: str) -> str:
    """What a list's item is called: as the list is, by the flag before it, or by the first of a pair."""
    before = items[at - 1] if at else None
    if not (isinstance(before, str) and shapes.hint_of(before) and "=" not in before):
        return outer if not at or shapes.hint_of(outer) else ""
    words = " ".join(word for word in items[max(0, at - 20) : at] if isinstance(word, str))
    is_name = before.startswith("-") or len(items) == 2
    return before if is_name and not shapes.is_operand(f"{words} ", is_command=False) else ""


@lru_cache(maxsize=1024)
def _secrets_of(name: str, value: str) -> tuple[frozenset[str], frozenset[str]]:
    """A variable's secrets: those to mask everywhere, and those to mask in the output of the program that has it.

    The first are unlike any ordinary word, or a password such as "postgres" would hide that word in commands.
    """
    inner = {value[start:end] for start, end in shapes.guesses(value, "", (), by_name=True)}
    if re.match(r"[\w+.:-]+://", value):
        inner |= set(re.findall(r"://[^:/@]*:(.+)@", value))
        inner |= {part for part in re.split(r"[/?&=]", value)[3:] if len(part) >= 16 and shapes.looks_random(part)}
    secrets = inner | set(map(unquote, inner))
    is_telling = shapes.is_telling(value) and not value.isdecimal()
    is_opaque = not (inner or shapes.is_telling(value) or re.search(r"\s", value))
    if (shapes.hint_of(name) and not is_telling) or (is_opaque and shapes.looks_random(value)):
        secrets.add(value)
    sure = {one for one in secrets if len(one) >= (16 if one.isalpha() or one.isdecimal() else _SHORTEST)}
    if shapes.is_secret_name(name, eagerly=True) or (is_opaque and len(value) >= _LONG):
        secrets.add(value)
    return frozenset(sure), frozenset(one for one in secrets if len(one) >= _SHORTEST_OWN)


@lru_cache(maxsize=1024)
def _spellings(secret: str) -> re.Pattern[str]:
    """A secret as it is, and as JSON, a URL, HTML or base64 spells it."""

    def spelt(piece: str) -> str:
        """A regex for one character or a run of backslashes, plain or escaped. Possessive, to avoid backtracking."""
        char, count = piece[0], len(piece)
        if char.isalnum() and char.isascii():
            return char
        letters = f"u{ord(char):04x}" + "|n" * (char == "\n")
        in_url = {f"%{ord(char):02x}", "".join(f"%{byte:02x}" for byte in char.encode(errors="replace"))}
        escapes = rf"(?i:(?:\\{{1,2}}|(?<=\\))(?:{letters})|{'|'.join(in_url)}|&#?\w{{2,6}};){{{count}}}"
        plain = rf"\\{{{count},{4 * count + 3}}}+" if char == "\\" else rf"\\{{0,3}}{re.escape(char)}"
        return f"(?:{escapes}|{plain})"

    encoded = b64encode(secret.encode(errors="replace")).decode().rstrip("=")
    return re.compile("|".join("".join(map(spelt, re.findall(r"(?s)\\+|.", form))) for form in (secret, encoded)))
