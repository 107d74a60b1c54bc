"""What a mail of the gateway's proves about a run. It stands in a header, for `verify` and not for the eye."""

import re
from typing import NamedTuple

from gateway.core.headers import PROOF_MARK, Headers

_HASH = "([0-9a-f]{64})"
_FORM = re.compile(rf"Run (\S+); Plan hash {_HASH}(?:; Log head {_HASH})?(?:; Record (\d{{1,12}}) {_HASH})?")


class Proof(NamedTuple):
    run_id: str
    plan_hash: str
    head: str = ""  # In a receipt: the last hash of the run's log.
    entry_seq: int = 0  # In a receipt: the record's last entry, by number and hash.
    entry: str = ""

    def __str__(self) -> str:
        head, entry = f"; Log head {self.head}", f"; Record {self.entry_seq} {self.entry}"
        return f"Run {self.run_id}; Plan hash {self.plan_hash}{head * bool(self.head)}{entry * bool(self.entry)}"


def proofs_in(raw: bytes) -> list[Proof]:
    """One for each run that the mail is about, in the order in which it lists them."""
    found = (_FORM.fullmatch(" ".join(value.split())) for value in Headers(raw).all(PROOF_MARK.lower()))
    return [Proof(one[1], one[2], one[3] or "", int(one[4] or 0), one[5] or "") for one in found if one]
