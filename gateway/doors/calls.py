"""A function call as a payload, and back. What the approver reads is all that the function is given."""

import inspect
import sys
import weakref
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_type_hints

from gateway.client.endings import Snapshot
from gateway.client.report import check_result
from gateway.core import jsontext
from gateway.core.binding import Binding
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json
from gateway.core.masking import FINGERPRINT, MASK, masked
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.doors import values
from gateway.doors.bound_function import of_function
from gateway.doors.captured import Captured, attributes_of, closure_of, rebound_by, written_in_closure
from gateway.doors.reads import kept_up_by, only, read_by


class Function:
    def __init__(self, function: Callable[..., Any], not_shown: Collection[str]) -> None:
        self.function, self.not_shown = function, not_shown
        self.signature = inspect.signature(function)
        self.name = f"{_module_of(function)}.{function.__qualname__}"
        owner, first = function.__qualname__.rpartition(".")[0], next(iter(self.signature.parameters), None)
        self.receiver = first if owner and not owner.endswith("<locals>") and first in ("self", "cls") else None
        written = written_in_closure(function)
        self.closure = Captured(closure_of(function), {*not_shown, *rebound_by(function)}, written, written)
        self._objects: dict[int, Captured] = {}
        known = {*self.signature.parameters, *function.__code__.co_freevars}
        if not self.receiver and (
            unknown := {*not_shown} - known - {*function.__globals__, *function.__code__.co_names}
        ):
            raise TypeError(f"not_shown names {min(unknown)!r}, which {function.__qualname__} neither takes nor uses")

    def attributes(self, owner: object) -> Captured:
        if (captured := self._objects.get(id(owner))) is None:
            captured = Captured(attributes_of(owner), self.not_shown, set(), kept_up_by(self.function, owner))
            with suppress(TypeError):  # It has slots, and none for a weak reference.
                weakref.finalize(owner, self._objects.pop, id(owner), None)
                self._objects[id(owner)] = captured
        return captured

    def annotation(self, name: str, fallback: Any = None) -> Any:
        """A parameter's type, resolved alone: another's type is often imported only for type checkers."""
        original = inspect.unwrap(self.function)
        if name not in (annotations := inspect.get_annotations(original)):
            return None
        try:
            holder = SimpleNamespace(__annotations__={name: annotations[name]})
            kind: Any = get_type_hints(holder, getattr(original, "__globals__", {}), include_extras=True)[name]
        except (NameError, AttributeError, TypeError, SyntaxError):  # Python itself never evaluates it.
            return fallback
        match getattr(self.signature.parameters.get(name), "kind", None):
            case inspect.Parameter.VAR_POSITIONAL:
                return tuple[kind, ...]
            case inspect.Parameter.VAR_KEYWORD:
                return dict[str, kind]
        return kind

    def result_of(self, value: object) -> Json:
        """A return value as a run's result. Raises ValueError unless a replay would get it back as it is."""
        frozen = values.freeze(value, partial(self.annotation, "return"), "the value")
        result = {"value": frozen.json} if frozen.is_plain else {"typed_value": frozen.json}
        check_result(result)
        if masked(result) != result:
            raise ValueError("it holds what looks like a secret or a reply token")
        return result


class Call:
    def __init__(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._function = function
        self._bound = function.signature.bind(*args, **kwargs)
        self._bound.apply_defaults()
        try:
            self._frozen = {
                name: values.freeze(value, partial(function.annotation, name, type(value)), name)
                for name, value in self._bound.arguments.items()
                if name != function.receiver and name not in function.not_shown
            }
        except ValueError as error:
            raise ProposalError(
                f"The call to {function.function.__qualname__} cannot be frozen: {error}. "
                "Pass data, such as an id, or name the parameter in not_shown."
            ) from None
        self.arguments = {name: frozen.json for name, frozen in self._frozen.items()}

    @property
    def payload(self) -> Json:
        """The call's payload, with the values that its arguments and surroundings have now."""
        return self.described(whole=False)

    def described(self, *, whole: bool) -> Json:
        """The call as a payload. `whole` adds the attributes that a method does not read, which are not shown."""
        left_out = {name for name in self._function.not_shown if name in self._bound.arguments}
        payload: Json = {"function": self._function.name, "arguments": self.arguments}
        for part, captured, variables in self._surroundings():
            shown = captured.shown(variables)
            left_out |= variables.keys() - shown.keys()
            if part == "object" and not whole:
                owner = self._bound.arguments[self._function.receiver or ""]
                shown = only(shown, {("class",), *read_by(self._function.function, owner)})
            payload |= {part: shown} if shown else {}
        return payload | ({"not_shown": sorted(left_out)} if left_out else {})

    def binding(self) -> Binding:
        """What the function acts with. What the request shows is bound, even if its class keeps it up to date."""
        function, payload = self._function, self.payload
        left_out = {name for _, captured, _ in self._surroundings() for name in captured.left_out}
        has_owner = function.receiver and function.receiver not in function.not_shown
        owner = self._bound.arguments[function.receiver or ""] if has_owner else None
        shown = {name: value for part in ("closure", "object") for name, value in payload.get(part, {}).items()}
        return of_function(function.function, {*function.not_shown, *left_out}, owner, shown)

    def repeats(self, earlier: Json) -> bool:
        """Whether `earlier` is this call's payload, but for what changes between one call and its repetition."""
        whole = self.described(whole=True)
        unstable = {part: captured.unstable(whole.get(part, {})) for part, captured, _ in self._surroundings()}

        def outline(payload: Json) -> str:
            for part, names in unstable.items():
                its = payload.get(part, {})
                lasting = (
                    name for name in its if name not in names and MASK not in str(earlier.get(part, {}).get(name))
                )
                payload = payload | {part: {name: its[name] for name in lasting}}
            parts = masked([payload.get(part, {}) for part in ("function", "arguments", "closure", "object")])
            return FINGERPRINT.sub(MASK, jsontext.canonical(parts).decode())

        return outline(earlier) in (outline(self.payload), outline(whole))

    def describe(self, text: str | Callable[..., str] | None) -> str | None:
        """`text`, or what it makes of the arguments."""
        return text(*self._bound.args, **self._bound.kwargs) if callable(text) else text

    def bound_to(self, frozen: Json) -> Callable[[], Any]:
        """The function with the values of a claimed payload. Raises ProposalError if that no longer describes it.

        A claim takes its time, and a run of format 1 or 2 has no binding. So what was shown gets a last look here.
        """
        both = (self.payload, self.described(whole=True))
        for part in ("closure", "object"):
            for name, value in frozen.get(part, {}).items():
                if all(now.get(part, {}).get(name) != value for now in both):
                    raise ProposalError(f"Nothing ran: {name} has changed since the request.")
        thawed = {name: each.thaw(frozen["arguments"][name]) for name, each in self._frozen.items()}
        arguments: Any = self._bound.arguments | thawed
        bound = inspect.BoundArguments(self._bound.signature, arguments)
        return partial(self._function.function, *bound.args, **bound.kwargs)

    def _surroundings(self) -> list[tuple[str, Captured, Json]]:
        function = self._function
        found = [("closure", function.closure, closure_of(function.function))]
        if function.receiver and function.receiver not in function.not_shown:
            owner = self._bound.arguments[function.receiver]
            found.append(("object", function.attributes(owner), attributes_of(owner)))
        return found


def summary_of(name: str, arguments: Json) -> str:
    listed = ", ".join(f"{key}={jsontext.canonical(value).decode()}" for key, value in arguments.items())
    return one_line(f"Call {name}({listed})", 200)


def _module_of(function: Callable[..., Any]) -> str:
    """The name under which the function's module is imported, even when that module runs as a script."""
    module = sys.modules.get(name := function.__module__)
    if name not in ("__main__", "__mp_main__") or not (file := getattr(module, "__file__", None)):
        return name
    if spec := getattr(module, "__spec__", None):
        return str(spec.name)
    path = Path(file).resolve()
    packages = [folder.name for folder in takewhile(lambda folder: (folder / "__init__.py").exists(), path.parents)]
    return ".".join([*reversed(packages), path.stem])


# What a model is told of a call that did not run.


_NEXT = {
    State.REJECTED: "Do not try it another way.",
    State.CHANGES_REQUESTED: "Call the tool again with what they ask for.",
    State.UNKNOWN: "It may have taken effect. Do not repeat it: a person must look.",
    State.RUNNING: "It is being carried out. Do not repeat it.",
    State.DONE: "It was carried out. Do not repeat it.",
    State.FAILED: "It was tried, and failed.",
}


def why_not(run: Snapshot) -> str:
    said = run.words and f'{", ".join(run.decided_by) or "The approver"} wrote: "{run.words}"'
    parts = [f"This call needs a person's approval. Its run {run.run_id} is {run.state}.", run.detail, said]
    return " ".join(filter(None, [*parts, _NEXT.get(run.state, "Nothing ran.")]))
