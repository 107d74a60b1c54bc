"""What a method reads of its object, by its code and that of the methods, properties and helpers that it uses."""

import dis
import inspect
from collections.abc import Iterator, Set
from types import CodeType, FunctionType
from typing import Any

from gateway.doors.writes import Place, within, written_by


def read_by(method: Any, owner: object) -> set[Place]:
    """The places in `owner` that a method names, such as ("config", "account")."""
    return {place for _, places in _uses(method, owner) for place in places}


def kept_up_by(method: Any, owner: object) -> set[Place]:
    """The places in `owner` that a method adds to, such as its log."""
    written = (place for code, _ in _uses(method, owner) for place in written_by(code))
    return {place[1:] for place in written if place[0] in ("self", "cls") and place[1:]}


def _uses(method: Any, owner: object) -> Iterator[tuple[CodeType, set[Place]]]:
    """The code of a method and of all that it uses, each with the places in `owner` that it names."""
    classes = (owner if isinstance(owner, type) else type(owner)).__mro__
    todo, seen = [(method, True)], set()
    while todo:
        function, is_method = todo.pop()
        if not isinstance(function := inspect.unwrap(function), FunctionType) or function in seen:
            continue
        seen.add(function)
        code = function.__code__
        names = _names(code)
        found = set(_chains(code, {*code.co_varnames[: 1 if is_method else code.co_argcount]}))
        yield code, found - {()}
        for name in {place[0] for place in found if place} | (names if "super" in names else set()):
            members = (vars(kind)[name] for kind in classes if name in vars(kind))
            todo += [(_function_of(member), True) for member in members]
        if is_method and () in found:  # It hands the whole object to something.
            todo += [(function.__globals__.get(name), False) for name in names]


def only(shown: Any, places: Set[Place]) -> Any:
    """The parts of a shown value that are among these places. An object whose own method is used stays whole."""
    is_whole = () in places or not (isinstance(shown, dict) and "class" in shown)
    if is_whole or (("class",) not in places and not {place[0] for place in places} <= shown.keys()):
        return shown
    return {name: only(item, inner) for name, item in shown.items() if (inner := within({*places}, name))}


def _function_of(member: object) -> object:
    return next((inner for name in ("fget", "func", "__func__") if (inner := getattr(member, name, None))), member)


def _names(code: CodeType) -> set[str]:
    return {*code.co_names}.union(*(_names(nested) for nested in code.co_consts if isinstance(nested, CodeType)))


def _chains(code: CodeType, variables: Set[str]) -> Iterator[Place]:
    """Each use of these variables, as the attributes that follow it. `getattr` with a plain name counts too."""
    chain: Place | None = None
    for step in dis.get_instructions(code):
        if step.opname in ("EXTENDED_ARG", "COPY"):
            continue
        is_name = step.opname == "LOAD_CONST" and chain == () and "getattr" in code.co_names
        if chain is not None and (is_name or step.opname in ("LOAD_ATTR", "LOAD_METHOD")):
            chain = (*chain, str(step.argval))
            continue
        if chain is not None and step.opname != "STORE_ATTR":
            yield chain
        *others, last = step.argval if isinstance(step.argval, tuple) and step.argval else [step.argval]
        is_load = "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF"
        if is_load and variables & {*others}:  # Since Python 3.13, one step may load two variables.
            yield ()
        chain = () if is_load and last in variables else None
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            yield from _chains(nested, variables & {*nested.co_freevars})
