"""What a Python function is bound to: its code, the program's own code that it names, and the values that those name.

Code is hashed as it is loaded, without its line numbers. A library is known by its name alone. An object is hashed by
its attributes. One that cannot be, such as a connection, stands for itself: the yes is for it, in this process.
"""

import dis
import inspect
import logging
import os
import re
import secrets
import sys
import sysconfig
import weakref
from collections import deque
from collections.abc import Collection, Iterator, Set
from contextvars import ContextVar
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from uuid import UUID

from gateway.core import binding, jsontext, limits
from gateway.core.binding import Binding, digest, named
from gateway.core.jsontext import Json
from gateway.doors.captured import attributes_of, closure_of, rebound_by
from gateway.doors.writes import Place, within, written_by
from gateway.executors.sources import STARTS_A_PROGRAM, files_of, sources

_PLAIN = (type(None), type(...), int, float, complex, str, bytes, bytearray, range, slice)
_PLAIN_TOO = (Decimal, date, time, timedelta, tzinfo, UUID, PurePath)
# Objects from these modules decide no effect: locks, queues, type hints, and the gateway itself.
_INERT = re.compile(r"(_thread|threading|asyncio|queue|typing|_?abc|gateway)(\.|$)")
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]) + os.sep, "<frozen")
_DEEPEST = 30
_MOST_INSIDE = 20_000  # Values within one object. A whole application, such as a web server's, has more.

_marks: dict[
    int, tuple[str, object]
] = {}  # By an object's id: its mark, and the object if it allows no weak reference.


class _Opaque(Exception):
    """A value has state that cannot be read."""


def of_function(function: Any, not_shown: Collection[str], receiver: object, shown: Json) -> Binding:
    """The binding of a call whose payload has every argument. `receiver` is the object whose method it is."""
    walk = _Walk(not_shown)
    walk.function(function, is_first=True)
    if receiver is not None:
        walk.receiver(receiver)
    for name, value in shown.items():
        walk.add(named("variable", name), jsontext.digest(value))
    return _binding(walk)


def of_tool(name: str, tool: object, not_shown: Collection[str]) -> Binding:
    """The binding of a framework's tool. `tool` is its callable, or None if that is unknown, as for a remote tool."""
    walk = _Walk(not_shown, binds_argv=False)  # A program that resumes a paused call is started with other arguments.
    if isinstance(tool, FunctionType):
        walk.function(tool, is_first=True)
        walk.defaults(tool)
    elif isinstance(tool, MethodType) and isinstance(tool.__func__, FunctionType):
        walk.function(tool.__func__, is_first=True)
        walk.defaults(tool.__func__)
        walk.receiver(tool.__self__)
    elif tool is None:
        walk.unbound.add(named("code", name))
    else:
        walk.variable(name, tool, set())
    return _binding(walk)


def _binding(walk: "_Walk") -> Binding:
    digests = {name: digest(repr(sorted(parts))) for name, parts in walk.found.items()} | walk.settings()
    if len(digests) > limits.BOUND_THINGS:
        digests = {"code": digest(repr(sorted(digests.items())))}
    return Binding(digests=digests or {"code": digest("")}, unbound=tuple(sorted(walk.unbound))[: limits.BOUND_THINGS])


class _Walk:
    def __init__(self, not_shown: Collection[str], *, binds_argv: bool = True) -> None:
        self.found: dict[str, set[str]] = {}  # By name. Two modules may use one name.
        self.unbound: set[str] = set()
        self._not_shown, self._binds_argv = not_shown, binds_argv
        self._seen: set[int] = set()
        self._inside = 0
        self._texts: set[str] = set()
        self._reads_environment = False

    def settings(self) -> dict[str, str]:
        """The environment variables that the code may read. One function may name what another looks up."""
        names = (self._texts & {*os.environ}) - {"_", *self._not_shown} if self._reads_environment else ()
        return binding.of_settings({name: os.environ[name] for name in names})

    def function(self, function: FunctionType, *, is_first: bool = False) -> None:
        code = function.__code__
        if not (is_first or _is_own(code.co_filename)):  # A library's wrapper may hold the program's own function.
            cases = getattr(function, "registry", {}).values()  # Those of `singledispatch`.
            for held in [getattr(function, "__wrapped__", None), *closure_of(function).values(), *cases]:
                if isinstance(held, FunctionType) and self._is_new(held):
                    self.function(held)
            return
        self._seen.add(id(function))
        self.add(named("code", code.co_qualname), _compiled(code))
        steps, written = _steps(code), _written(code)
        words = {step.argval for step in steps if isinstance(step.argval, str)}
        assigned = {step.argval for step in steps if step.opname == "STORE_GLOBAL"} | rebound_by(function)
        names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        variables = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
        if not is_first:
            self.defaults(function)
        for name, value in sorted((variables | closure_of(function)).items()):
            if name in assigned or (name,) in written:
                self.unbound |= {named("variable", name)} if name in variables else set()
            elif isinstance(value, ModuleType):
                self._module(value, words, written=within(written, name))
            else:
                self.variable(name, value, within(written, name))
        self._reads_environment |= bool({"environ", "getenv"} & words)
        self._texts |= {*_texts_in(code)}
        self._files(code, starts_programs=any(map(STARTS_A_PROGRAM.fullmatch, words)))

    def _files(self, code: CodeType, *, starts_programs: bool) -> None:
        """The modules that a function imports as it runs, and the scripts that it starts."""
        modules, beside = [*_imported_by(code)], Path(code.co_filename).parent
        if modules or starts_programs:
            roots = [beside, *(Path(entry).absolute() for entry in sys.path if _is_own(f"{entry}{os.sep}"))]
            places = ((module, root) for module in modules for root in (roots[:1] if module[0] == "." else roots))
            files = [file for place in places for file in files_of(*place) if _is_own(str(file))]
            command = [text for text in _texts_in(code) if starts_programs and "\n" not in text]
            command += [";".join(["", *command])]  # Each may be an argument, or a whole line for a shell.
            for folder in {beside, Path.cwd()}:
                for path, text in sources(folder, files, command, roots).items():
                    self.add(named("file", path.name), digest(text))

    def defaults(self, function: FunctionType) -> None:
        names = reversed(function.__code__.co_varnames[: function.__code__.co_argcount])
        defaults = dict(zip(names, reversed(function.__defaults__ or ()), strict=False))
        for name, value in (defaults | (function.__kwdefaults__ or {})).items():
            self.variable(name, value, within(_written(function.__code__), name))

    def receiver(self, owner: object) -> None:
        written = _kept_by(type(owner))
        for name, value in attributes_of(owner).items():
            if (name,) not in written:
                self.variable(name, value, within(written, name))

    def variable(self, name: str, value: object, written: Set[Place]) -> None:
        if value is sys.argv and not self._binds_argv:
            self.unbound.add(named("variable", name))
        elif name not in self._not_shown:
            marked: list[object] = []
            state = self._state(value, written, (), marked)
            is_code = isinstance(value, FunctionType | type)
            self.add(named("object" if marked else "code" if is_code else "variable", name), state)

    def _module(self, module: ModuleType, words: Set[str], written: Set[Place]) -> None:
        """Follow the attributes of a module that the function names. Of a library, only its plain settings."""
        is_own = _is_own(getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None))
        if is_own and "getattr" in words:
            words = {*words, *(name for name in vars(module) if not name.startswith("_"))}
        for word in sorted(words & vars(module).keys() - {*self._not_shown}):
            value = vars(module)[word]
            if isinstance(value, ModuleType):
                if value.__name__.startswith(f"{module.__name__}.") or (is_own and self._is_new(value)):
                    self._module(value, words, set())
            elif (word,) not in written and (is_own or isinstance(value, str | int) or value is sys.argv):
                self.variable(f"{module.__name__}.{word}", value, within({*written}, word))

    def _state(self, value: Any, written: Set[Place], above: tuple[int, ...], marked: list[object] | None) -> str:
        """A value as text that is the same in every process. Inside an object `marked` is None, and _Opaque goes up."""

        def inner(item: object, key: object = None) -> str:
            return self._state(item, within({*written}, str(key)), (*above, id(value)), marked)

        self._inside = self._inside + 1 if marked is None else self._inside
        if marked is None and self._inside > _MOST_INSIDE:
            raise _Opaque
        if id(value) in above or () in written:
            return "…"
        if type(value).__module__ != "builtins" and isinstance(value, (Enum, dict, list, tuple, set, *_PLAIN)):
            self._class(type(value))
        match value:
            case Enum():
                return f"{type(value).__qualname__}.{value.name}={inner(value.value)}"
            case int():
                return hex(value)  # repr() refuses a very long one.
            case _ if isinstance(value, _PLAIN + _PLAIN_TOO):
                self._texts |= {value} if type(value) is str else set()
                return repr(value)
            case re.Pattern():
                return repr((value.pattern, value.flags))
            case _ if len(above) > _DEEPEST:
                pass
            case _ if value is os.environ:
                self._reads_environment = True
                return "environ"
            case dict() | MappingProxyType():
                pairs = [(key, item) for key, item in [*value.items()] if (str(key),) not in written]
                return digest(repr(sorted((inner(key), inner(item, key)) for key, item in pairs)))
            case list() | tuple() | deque():
                return digest(repr([inner(item) for item in [*value]]))
            case set() | frozenset():
                return digest(repr(sorted(map(inner, [*value]))))
            case FunctionType():
                if self._is_new(value):
                    self.function(value)
                return value.__qualname__
            case MethodType():
                return inner([value.__func__, value.__self__])
            case partial():
                return inner([value.func, value.args, value.keywords])
            case type():
                self._class(value)
                return value.__qualname__
            case ModuleType() | logging.Logger() | logging.LoggerAdapter():
                return type(value).__name__
            case ContextVar():
                return inner(value.get(None))
            case _ if inspect.isroutine(value) or hasattr(type(value), "cache_info"):
                return inner([getattr(value, name, None) for name in ("__qualname__", "__wrapped__", "__self__")])
            case _ if _INERT.match(type(value).__module__) or value is sys.stdout or value is sys.stderr:
                return type(value).__name__
        return self._object(value, written, above, marked)

    def _object(self, value: object, written: Set[Place], above: tuple[int, ...], marked: list[object] | None) -> str:
        kind, attributes = type(value), dict[str, object]()
        written = {*written, *_kept_by(kind)}
        self._inside = self._inside if marked is None else 0
        try:
            if len(above) > _DEEPEST or not _is_all_attributes(kind):
                raise _Opaque
            attributes = attributes_of(value)
            return self._state(attributes, written, (*above, id(value)), None)
        except Exception:  # Also what the object's own code raises at being read, as a proxy's may.
            if marked is None:
                raise
        marked.append(value)
        self._class(kind)
        texts = {name: text for name, text in attributes.items() if isinstance(text, str) and (name,) not in written}
        return f"{os.getpid()} {_mark(value)} {sorted(texts.items())}"

    def _class(self, kind: type) -> None:
        for base in filter(self._is_new, _own_bases(kind)):
            written = _kept_by(kind)
            fields = vars(base).get("__pydantic_fields__", {})
            for name, member in [*vars(base).items(), *((name, field.default) for name, field in fields.items())]:
                # A library's object here, such as a table's column, describes the class and is no setting.
                is_setting = isinstance(member, (*_PLAIN, *_PLAIN_TOO, tuple, list, dict, set, frozenset))
                is_setting |= bool(_own_bases(member if isinstance(member, type) else type(member)))
                if methods := _methods(member):
                    self._state(methods, set(), (), [])
                elif is_setting and not re.fullmatch(r"_.*_|model_.*", name) and (name,) not in written:
                    self.variable(f"{base.__name__}.{name}", member, within(written, name))

    def add(self, name: str, state: str) -> None:
        self.found.setdefault(name, set()).add(state)

    def _is_new(self, thing: object) -> bool:
        is_new = id(thing) not in self._seen
        self._seen.add(id(thing))
        return is_new


def _is_own(file: str | None) -> bool:
    """Whether a file is the program's, and not Python's or a library's."""
    return bool(file and not file.startswith(_LIBRARIES) and not re.search(r"[/\\](site|dist)-packages[/\\]", file))


def _own_bases(kind: type) -> list[type]:
    files = {base: getattr(sys.modules.get(base.__module__), "__file__", None) for base in kind.__mro__}
    return [base for base, file in files.items() if _is_own(file) or base.__module__ == "__main__"]


def _methods(member: object) -> list[FunctionType]:
    """The functions behind a member of a class."""
    match member:
        case property():
            found: list[object] = [member.fget, member.fset, member.fdel]
        case cached_property():
            found = [member.func]
        case _:
            found = [member, getattr(member, "__func__", None), inspect.getattr_static(member, "__wrapped__", None)]
    return [one for one in found if isinstance(one, FunctionType)]


def _is_all_attributes(kind: type) -> bool:
    """Whether objects of this class have no state beyond their attributes, as one that is written in C has."""
    bases = (base for base in kind.__mro__[:-1] if base is not SimpleNamespace and not _INERT.match(base.__module__))
    in_c = (
        getattr(one, "__objclass__", None) is base for base in bases for one in vars(base).values() if callable(one)
    )
    return kind.__module__ != "builtins" and not any(in_c)


def _kept_by(kind: type) -> set[Place]:
    """The attributes that a class's own methods keep up to date, such as counters and logs."""
    members = (member for base in _own_bases(kind) for member in vars(base).values())
    methods = (inspect.unwrap(method) for member in members for method in _methods(member)[:1])
    return {
        place for method in methods for name in ("self", "cls") for place in within(_written(method.__code__), name)
    }


@lru_cache(maxsize=1024)
def _steps(code: CodeType) -> list[dis.Instruction]:
    nested = (step for constant in code.co_consts if isinstance(constant, CodeType) for step in _steps(constant))
    return [*dis.get_instructions(code), *nested]


def _texts_in(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | CodeType):
        for inner in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from _texts_in(inner)


def _imported_by(code: CodeType) -> Iterator[str]:
    """Each module that the code may import, with its leading dots."""
    steps = [step for step in _steps(code) if step.opname != "EXTENDED_ARG"]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            yield from ("." * level.argval + f"{step.argval}.{name}".strip(".") for name in names.argval or [""])


@lru_cache(maxsize=1024)
def _written(code: CodeType) -> set[Place]:
    return written_by(code)


def _compiled(code: object) -> str:
    if isinstance(code, CodeType):
        names = (code.co_names, code.co_varnames, code.co_freevars, code.co_argcount, code.co_kwonlyargcount)
        return digest(repr([code.co_code, code.co_exceptiontable, names, _compiled(code.co_consts)]))
    if isinstance(code, tuple | frozenset):
        return repr((sorted if isinstance(code, frozenset) else list)(map(_compiled, code)))
    return repr(code)


def _mark(thing: object) -> str:
    """A mark that no other object gets, even one that is later given the same id."""
    if id(thing) not in _marks:
        try:
            weakref.finalize(thing, _marks.pop, id(thing), None)
            kept = None
        except TypeError:
            kept = thing
        _marks.setdefault(id(thing), (secrets.token_hex(16), kept))
    return _marks[id(thing)][0]
