"""A mail that is the plan, as it is frozen in `prepared`. The preview and the real send are both made from this."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class Party(_Frozen):
    address: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.name} <{self.address}>" if self.name else self.address


class Caveat(_Frozen):
    """Something in the mail that a look at it would not reveal."""

    kind: Literal["hidden_text", "misleading_link", "remote_image", "removed"]
    text: str
    target: str = ""


class Outgoing(_Frozen):
    sender: Party
    to: tuple[Party, ...]
    cc: tuple[Party, ...]
    bcc: tuple[Party, ...]
    subject: str
    references: tuple[str, ...]  # Oldest first.
    in_reply_to: str | None
    text: str
    html: str | None  # A sanitised fragment. Plain text goes out with none.
    body_sha256: str  # What the duplicate lock compares.
    findings: tuple[Caveat, ...] = ()

    @property
    def recipients(self) -> tuple[str, ...]:
        return tuple(party.address for party in self.to + self.cc + self.bcc)
