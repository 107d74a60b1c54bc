"""What a function acts on besides its arguments: the variables that it closes over, or its object's attributes.

Two closures from one factory, or two objects of one class, differ in nothing else. So this is frozen and shown too.
It cannot be rebuilt, only compared: a call does not start if it has changed since the request.
"""

import dataclasses
import dis
import hashlib
import inspect
import os
from collections.abc import Callable, Collection, Set
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from typing import Any, TypeVar, cast
from uuid import UUID

from pydantic import BaseModel, SecretStr

from gateway.core import jsontext
from gateway.core.jsontext import Json
from gateway.core.masking import Masker
from gateway.core.secret_shapes import TOKEN_START, Hint, hint_of, is_secret, is_secret_name, is_telling
from gateway.doors.writes import Place, within, written_by

_T = TypeVar("_T")
_DEEPEST = 8
_LONGEST = 4000  # Bytes of one variable. More is shown as a digest.


class Captured:
    """Made when the variables are first seen: at decoration, or at an object's first call."""

    def __init__(self, variables: Json, not_shown: Collection[str], written: set[Place], own: set[Place]) -> None:
        """`own` are the places that the function adds to. Of those, `written` are shown as they began."""
        self._began_empty = {name for name, value in variables.items() if _is_empty(value)}
        # What starts empty and is filled by the function itself is its log or its cache, and changes with every call.
        self.left_out = (self._began_empty & {place[0] for place in own}) | {*not_shown}
        self._written = {place for place in written if place[0] not in self.left_out}
        self._at_first = self._as_they_are(variables)
        self._first = self.shown(variables)

    def shown(self, variables: Json) -> Json:
        return dict(_steady(self._as_they_are(variables), self._at_first, self._written))

    def unstable(self, shown: Json) -> set[str]:
        """The variables that may differ when a call is repeated: those that changed, and secrets, which rotate."""
        return {name for name, value in shown.items() if value != self._first.get(name) or "<secret " in str(value)}

    def _as_they_are(self, variables: Json) -> Json:
        unseen = self.left_out | {name for name in self._began_empty if _is_empty(variables.get(name))}
        return {name: _shown(value, name) for name, value in variables.items() if name not in unseen}


def closure_of(function: Callable[..., Any]) -> Json:
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not assigned yet.
            variables[name] = cell.cell_contents
    variables.pop("__class__", None)  # For `super()`.
    return variables


def rebound_by(function: Callable[..., Any]) -> set[str]:
    """The `nonlocal` variables that the function itself assigns to."""
    stored = {step.argval for step in dis.get_instructions(function) if step.opname == "STORE_DEREF"}
    return stored & {*function.__code__.co_freevars}


def written_in_closure(function: Callable[..., Any], depth: int = 0) -> set[Place]:
    """The places in the closure that the function writes to, or that the functions in its closure do."""
    variables = closure_of(function)
    places = {place for place in written_by(function.__code__) if place[0] in variables.keys() - rebound_by(function)}
    for name, held in variables.items():
        if inspect.isfunction(held) and depth < _DEEPEST // 2:
            places |= {(name, *place) for place in written_in_closure(held, depth + 1)}
    return places


def attributes_of(owner: object) -> Json:
    if isinstance(owner, type):
        return {"class": owner}
    if isinstance(owner, BaseModel):
        return {"class": type(owner), **dict(owner), **(owner.__pydantic_private__ or {})}
    state = object.__getstate__(owner)  # Its __dict__, or that and its slots.
    parts: Any = state if isinstance(state, tuple) else [state]
    return {"class": type(owner)} | {name: value for part in parts for name, value in (part or {}).items()}


def _steady(now: Any, first: Any, written: set[Place]) -> Any:
    """A value with its written parts shown as they began, or each call would spoil the approval of the next."""
    if not written:
        return now
    if () in written or not (isinstance(now, dict) and isinstance(first, dict)):
        return {"began as": first}
    names = dict.fromkeys([*now, *sorted(place[0] for place in written)])
    return {name: _steady(now.get(name), first.get(name), within(written, name)) for name in names}


def _is_empty(value: object) -> bool:
    return isinstance(value, list | dict | set) and not value


def _shown(value: Any, name: str) -> Any:
    """A value as the approver sees it: masked, or a hash if large. Size comes first, since masking is slow."""
    if len(bare := jsontext.canonical(_data(value, name, _as_it_is))) > _LONGEST:
        return f"<large, SHA-256 {jsontext.sha256(bare)[:16]}>"
    return _data(value, name, _masked)


def _as_it_is(value: str | int, name: str) -> str | int:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return value if abs(value) < 2**53 else str(Decimal(value))  # str() refuses a very long one.


def _masked(value: str | int, name: str) -> str | int:
    """These names are the programmer's and no agent's, so they are trusted further than those in a payload."""
    text = str(value := _as_it_is(value, name))
    is_named = hint_of(name) >= Hint.PASSWORD or (is_secret_name(name) and not is_telling(text))
    is_shaped = is_secret(text, "token") if TOKEN_START.match(text) else len(text) >= 32 and is_secret(text, "key")
    if is_named or is_shaped:
        return stand_in(text)
    return without_secrets(value) if isinstance(value, str) else value


def without_secrets(value: _T) -> _T:
    """A setting of this program's, without the secrets that show in it or that its environment holds."""
    held = (text for name, text in os.environ.items() if len(text) >= 8 and hint_of(name) and not is_telling(text))
    return cast(_T, Masker(stand_in, also=held).value(value))


@lru_cache(maxsize=256)
def stand_in(secret: str) -> str:
    """What the gateway is sent in place of a secret that it has no need of. The plan keeps a keyed hash of this."""
    slow = hashlib.pbkdf2_hmac("sha256", secret.encode(errors="replace"), b"gateway mask", 100_000)
    return f"<secret {slow.hex()[:8]}>"


def _data(value: Any, name: str, leaf: Callable[[str | int, str], str | int], above: tuple[int, ...] = ()) -> Any:
    """Any value as JSON. What is not data is shown by its type alone: its state is bound, and not shown."""

    def inner(item: Any, key: str = name) -> Any:
        return _data(item, key if key == name or not is_secret_name(name) else name, leaf, (*above, id(value)))

    if id(value) in above or len(above) > _DEEPEST:
        return "<…>"
    match value:
        case None | bool():
            return value
        case Enum():
            return f"{type(value).__name__}.{value.name}"
        case SecretStr():
            return leaf(value.get_secret_value(), "secret")
        case bytes():
            return leaf(value.hex(), "secret")
        case str() | int():
            return leaf(value, name)
        case float():
            return value if abs(value) < 2**53 else str(value)  # Also for NaN.
        case Decimal() | date() | time() | timedelta() | UUID() | PurePath():
            return inner(str(value))
        case dict():
            return {str(_data(key, "", leaf)): inner(item, str(key)) for key, item in [*value.items()]}
        case list() | tuple():
            return [inner(item) for item in value]
        case Set():
            return sorted(map(inner, value), key=jsontext.canonical)
        case type():
            return value.__qualname__
        case _ if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            return inner(attributes_of(value))
        case _ if inspect.isfunction(value):  # A helper, or the function under another decorator.
            held = {key: item for key, item in closure_of(value).items() if key not in rebound_by(value)}
            return inner({"function": value.__qualname__} | held)
        case _ if inspect.ismethod(value):
            return {"method": value.__name__, "of": inner(value.__self__)}
    return f"<{type(value).__qualname__}>"
