"""What `doctor` says about an account."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from gateway.core.errors import GatewayError


@dataclass(frozen=True)
class Advice:
    level: Literal["ok", "warn", "fail"]
    topic: str
    text: str
    remedy: str = ""

    @classmethod
    def of_failure(cls, topic: str, error: GatewayError) -> Self:
        """An error's first sentence is its cause, and the rest its remedy."""
        cause, *remedy = re.split(r"(?<=\.)\s+", " ".join(str(error).split()), maxsplit=1)
        return cls("fail", topic, cause, *remedy)
