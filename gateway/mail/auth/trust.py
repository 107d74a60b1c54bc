"""What the operator trusts, and how a proof falls short."""

from collections.abc import Collection
from dataclasses import dataclass

from gateway.core.verdict import Authentication


@dataclass(frozen=True)
class Trust:
    """`provider` is "gmail", "microsoft", "fastmail" or "icloud": where the gateway's own mailbox is hosted."""

    authserv_id: str | None = None
    provider: str | None = None
    exchange_internal: bool = False
    own_addresses: Collection[str] = ()  # In lower case.
    required: bool = True


class Unproven(Exception):
    """A method failed to prove the sender. The text is a clause for a person, and never quotes the mail."""


def failure(*doubts: Unproven) -> Authentication:
    return Authentication(False, "none", f"The sender could not be confirmed: {'; '.join(map(str, doubts))}.")
