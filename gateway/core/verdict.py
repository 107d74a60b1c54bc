"""What a message can mean: its verdict, how strongly it objects, and any command to the gateway itself."""

from dataclasses import dataclass, replace
from enum import Flag, StrEnum, auto
from typing import Self

# Readings that are no yes, and surely no objection either.
HARMLESS = frozenset({"only_courtesy", "acknowledgement", "other_reaction", "reaction_removed"})
YES_NOW = "yes_now"  # The reading of a yes that asks an approved run to hurry.


class Verdict(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    CHANGES = "changes"
    UNCLEAR = "unclear"
    AUTOMATIC = "automatic"


class Objection(StrEnum):
    NONE = auto()  # Thanks, an acknowledgement, a yes, a command such as "pending", or a machine's mail.
    POSSIBLE = auto()  # All else: a question, a remark, a voice note.
    PLAIN = auto()  # It refuses, or says to wait, whatever reasons come with that.


class Stop(Flag):
    """How the words refuse, or say to wait."""

    ABSENT = 0
    SAID = auto()
    OPENS = auto()  # The subject or the text begins with the stop.
    ALONE = auto()  # The message says nothing else.
    EVERYTHING = auto()  # As in "stop everything".
    RELAYED = auto()  # That is said only in words to pass on, as in "tell Sofi to cancel both".


class Command(StrEnum):
    """What a message can ask of the gateway itself."""

    LIST = auto()
    GO_ON = auto()
    RENEW = auto()
    DONE = auto()
    FAILED = auto()
    DUPLICATE = auto()
    EDIT = auto()
    NOW = auto()  # A yes, unless the run is scheduled for later.


@dataclass(frozen=True)
class Reading:
    """How a message was read. `reason` is a stable code; `words` is what was typed, without quote or signature."""

    verdict: Verdict
    reason: str
    words: str = ""
    stop: Stop = Stop.ABSENT
    command: Command | None = None
    edits: tuple[tuple[str, str], ...] = ()  # For `Command.EDIT`: pairs of the old words and the new.

    @property
    def objection(self) -> Objection:
        """A message objects unless it is shown to be harmless."""
        is_harmless = self.reason in HARMLESS or self.command in (Command.LIST, Command.GO_ON)
        if is_harmless or self.verdict in (Verdict.APPROVE, Verdict.AUTOMATIC):
            return Objection.NONE
        return Objection.PLAIN if self.stop or self.verdict is Verdict.REJECT else Objection.POSSIBLE

    def unclear(self, reason: str) -> Self:
        """The same words, deciding and commanding nothing. They can still hold a run."""
        return replace(self, verdict=Verdict.UNCLEAR, reason=reason, command=None, edits=())


@dataclass(frozen=True)
class Authentication:
    """Whether a reply comes from whom it claims. `method` is a stable code; `detail` is a sentence for a person."""

    passed: bool
    method: str
    detail: str = ""
