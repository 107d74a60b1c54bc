"""A function call as a payload, and back. What the approver reads is all that the function is given."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from gateway.client.report import check_result
from gateway.core import jsontext, limits, tokens
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json


class Call:
    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._function = function
        self._bound = inspect.signature(function).bind(*args, **kwargs)
        self._bound.apply_defaults()
        try:
            self._arguments = {name: _copy(value, name) for name, value in self._bound.arguments.items()}
        except ValueError as error:
            raise ProposalError(
                f"The call to {function.__qualname__} cannot be frozen: {error}. Pass plain data, such as an id."
            ) from None

    @property
    def payload(self) -> Json:
        name = f"{self._function.__module__}.{self._function.__qualname__}"
        return {"function": name, "arguments": json.loads(json.dumps(self._arguments))}  # Tuples as lists.

    def describe(self, text: str | Callable[..., str] | None) -> str | None:
        """`text`, or what it makes of the arguments."""
        return text(*self._bound.args, **self._bound.kwargs) if callable(text) else text

    def make(self, frozen: Json) -> Any:
        """Call the function with the values of a claimed payload."""
        bound = inspect.BoundArguments(self._bound.signature, _shaped(frozen["arguments"], self._arguments))
        return self._function(*bound.args, **bound.kwargs)


def result_of(value: object) -> Json:
    """A return value as a run's result. Raises ValueError unless a replay would get it back as it is."""
    result = {"value": _copy(value, "the value")}
    check_result(result)
    if tokens.find(jsontext.dump(result).decode()):
        raise ValueError("it holds what looks like a reply token")
    return result


def _copy(value: Any, place: str, depth: int = 0) -> Any:
    """Types must match exactly: an enum or a named tuple would come back from JSON as something else."""
    kind = type(value)
    if depth > limits.PROPOSAL_DEPTH:
        raise ValueError(f"{place[:60]} is nested more than {limits.PROPOSAL_DEPTH} levels deep")
    if kind is dict:
        if any(type(key) is not str for key in value):
            raise ValueError(f"{place[:80]} has a key that is not a string")
        return {key: _copy(item, f"{place}.{key}", depth + 1) for key, item in value.items()}
    if kind in (list, tuple):
        return kind(_copy(item, f"{place}[{index}]", depth + 1) for index, item in enumerate(value))
    if value is None or kind in (str, int, float, bool):
        return value
    raise ValueError(f"{place[:80]} is of type {kind.__name__}, which JSON cannot hold")


def _shaped(frozen: Any, given: Any) -> Any:
    """The frozen values, with a tuple wherever the caller gave one."""
    if isinstance(given, dict):
        return {key: _shaped(item, given[key]) for key, item in frozen.items()}
    if isinstance(given, list | tuple):
        return type(given)(_shaped(*pair) for pair in zip(frozen, given, strict=True))
    return frozen
