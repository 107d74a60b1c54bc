"""The duplicate lock's rule: which recipients may already have which body."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime

from gateway.core.events import Claimed, Delivered, Event, Reserved
from gateway.core.jsontext import sha256
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.text import visible

_MAY_HAVE_LEFT = (State.RUNNING, State.DONE, State.UNKNOWN)
# What plain text has in place of emphasis, headings, bullets, quotes and tables. A minus sign is no bullet.
_LAYOUT = re.compile(r"[*_`#>|•]|-(?!\d)")


def body_digest(text: str) -> str:
    """The same for two bodies that differ only in layout, in invisible characters or in Unicode form."""
    return sha256(wording(text).encode())


def wording(text: str) -> str:
    blanks = {ord(c): None for c in set(text) if c.isspace() or visible(c) != c}
    return _LAYOUT.sub("", unicodedata.normalize("NFC", text.translate(blanks)))


def words_in(text: str) -> list[str]:
    """The text's words in lower case. Chinese and Japanese have no spaces, so each character counts as a word."""
    return re.findall(r"[\u3040-\u9fff]|\w+", text.casefold())


def shared_part(mine: set[str], theirs: set[str]) -> float:
    """How alike two mails are by their words, from 0 to 1: Dice's coefficient."""
    return 2 * len(mine & theirs) / (len(mine) + len(theirs) or 1)


def mailbox_of(address: str) -> str:
    """One spelling for all addresses that reach the same reader: Gmail ignores dots and anything after a plus."""
    local, _, domain = address.lower().rpartition("@")
    if domain in ("gmail.com", "googlemail.com"):
        return local.partition("+")[0].replace(".", "") + "@gmail.com"
    return address.lower()


def fingerprint(recipient: str, body: str) -> str:
    return sha256(f"{mailbox_of(recipient)} {body}".encode())


def held(run: Run) -> Iterator[tuple[str, str, datetime]]:
    """Recipient, body digest and time for each copy that went out, or that nobody can prove did not.

    A reservation counts from before the send. It is void once the send is known to have failed: nothing was
    sent, the claim was handed back, the run failed, or the server refused that recipient.
    """
    for claim in _claims(run):
        reserved, delivered = claim.get("reserved"), claim.get("delivered")
        if not isinstance(reserved, Reserved):
            continue
        if isinstance(delivered, Delivered):
            yield from ((to, reserved.body, delivered.at) for to in delivered.recipients)
        elif not claim.keys() & {"unsent", "released"} and run.state in _MAY_HAVE_LEFT:
            yield from ((to, reserved.body, reserved.at) for to in reserved.recipients)


def _claims(run: Run) -> list[dict[str, Event]]:
    """The events that follow each claim, by type."""
    claims: list[dict[str, Event]] = []
    for event in run.events:
        if isinstance(event, Claimed):
            claims.append({})
        if claims:
            claims[-1][event.type] = event
    return claims
