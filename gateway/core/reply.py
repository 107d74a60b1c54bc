"""One kind of reply, whatever channel it came by."""

from dataclasses import dataclass
from datetime import datetime

from gateway.core.verdict import Authentication, Reading


@dataclass(frozen=True)
class Citation:
    """What a reply says that it answers. None means that the reply does not say."""

    tied_by: str = "subject"  # Or "in-reply-to", "references", "body", "card".
    token: str | None = None
    plan_hash: str | None = None  # Its first digits, or all of them.
    answers_us: bool = False  # It names a message that we sent for this run, which stands in for both.
    digest: str | None = None  # That message is a digest, and this is its hash.
    in_part: bool = False  # That digest did not show the plan whole.


@dataclass(frozen=True)
class Reply:
    channel: str
    message_id: str
    sender: str  # A lower-case address, or a phone number as the plan has it.
    arrived_at: datetime  # By the provider's clock.
    written_at: datetime | None  # By the sender's: it can only ever count against a yes.
    citation: Citation
    reading: Reading
    authentication: Authentication
    addressed: bool = True
    ours: bool = False
    aside: bool = False  # It was found outside the usual folders.
    signatures: tuple[str, ...] = ()  # The beginning of each DKIM signature.
