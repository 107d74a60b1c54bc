"""What `doctor` says about an account."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Advice:
    level: Literal["ok", "warn", "fail"]
    topic: str
    text: str
    remedy: str = ""
