"""What `doctor` reports."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from gateway.core.errors import GatewayError

Status = Literal["ok", "warning", "failure"]


@dataclass(frozen=True)
class Finding:
    check: str  # Stable, for programs.
    status: Status
    detail: str
    remedy: str = ""  # Empty where `detail` is an error's text, which has its own.


def ok(check: str, detail: str) -> Finding:
    return Finding(check, "ok", detail)


def warning(check: str, detail: str, remedy: str = "") -> Finding:
    return Finding(check, "warning", detail, remedy)


def failure(check: str, detail: str, remedy: str = "") -> Finding:
    return Finding(check, "failure", detail, remedy)


def failure_of(check: str, error: GatewayError) -> Finding:
    """An error as a failed check: its first sentence is the cause, and the rest the remedy."""
    return failure(check, *re.split(r"(?<=\.)\s+", " ".join(str(error).split()), maxsplit=1))


def guarded(check: str, findings: Iterable[Finding]) -> Iterator[Finding]:
    """A check's findings, with any error turned into a failure, so that the other checks still run."""
    try:
        yield from findings
    except GatewayError as error:
        yield failure(check, str(error))
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        yield failure(check, f"{error.strerror or error}{place}.", "Check the disk and its permissions.")
