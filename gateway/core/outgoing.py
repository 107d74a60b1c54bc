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

    kind: Literal[
        "hidden_text", "misleading_link", "remote_image", "removed", "unshown", "text_differs", "inline", "unsent"
    ]
    text: str
    target: str = ""


class Whole(_Frozen):
    """What only a mail that another program wrote has. It is sent as `added`, followed by its frozen file."""

    added: str  # The header lines that it lacked.
    reply_to: tuple[Party, ...]
    headers: tuple[str, ...]  # Those that the preview has no row for.
    files: tuple[str, ...]  # Each attachment's name, type and size.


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
    whole: Whole | None = None  # If so, `text` and `html` are only its preview.

    @property
    def recipients(self) -> tuple[str, ...]:
        return tuple(party.address for party in self.to + self.cc + self.bcc)
