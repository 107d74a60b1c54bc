"""What a reply can mean."""

from dataclasses import dataclass
from enum import StrEnum

# Readings that are no yes, and surely no objection either. Whatever else is unclear may be a stop.
HARMLESS = frozenset({"only_courtesy", "acknowledgement", "other_reaction", "reaction_removed"})


class Verdict(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    CHANGES = "changes"
    UNCLEAR = "unclear"
    AUTOMATIC = "automatic"


@dataclass(frozen=True)
class Reading:
    """How a reply was read. `reason` is a stable code; `words` is what the person typed, without quote or signature."""

    verdict: Verdict
    reason: str
    words: str = ""


@dataclass(frozen=True)
class Authentication:
    """Whether a reply comes from whom it claims. `method` is a stable code; `detail` is a sentence for a person."""

    passed: bool
    method: str
    detail: str = ""
