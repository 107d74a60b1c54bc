"""What a caller may say about its claim. It cannot hand the claim back: that would let one approval run twice."""

from typing import Annotated, Any, Literal

from pydantic import StringConstraints, field_validator

from gateway.core import jsontext, limits
from gateway.core.approval import Outcome
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.core.validation import Strict

Ending = Literal["done", "failed", "unknown"]


class Report(Strict):
    ticket: Annotated[str, StringConstraints(max_length=100)]
    state: Ending
    detail: str = ""
    result: dict[str, Any] = {}

    @field_validator("result")
    @classmethod
    def _storable(cls, result: Json) -> Json:
        check_result(result)
        return result

    @property
    def outcome(self) -> Outcome:
        return Outcome(State(self.state), one_line(mask(self.detail), limits.RISK_CHARS), self.result)


def check_result(result: Json) -> None:
    jsontext.check(result)
    if len(jsontext.dump(result)) > limits.RESULT_BYTES:
        raise ValueError(f"it is larger than {limits.in_words(limits.RESULT_BYTES)}")
