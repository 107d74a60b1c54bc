"""The log against its head as receipts name it. An approver's copy is out of reach of whoever rewrites the folder."""

import re
from collections.abc import Sequence
from pathlib import Path

from gateway.audit.verify.folder import Evidence
from gateway.audit.verify.report import Report
from gateway.core import limits
from gateway.core.eml import texts
from gateway.core.errors import GatewayError
from gateway.core.events import NoticeWritten

# "Log head (event 12): 5f0c…", in any language, perhaps wrapped and quoted by a forward.
_HEAD = re.compile(r"\(\w+[\s>]+\d+\):[\s>]*([0-9a-f]{64})\b")


def read_head(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", head := text.strip().lower()):
        raise GatewayError("--head takes the 64 hexadecimal digits at the foot of a receipt. Copy them whole.")
    return head


def read_receipt(path: Path) -> str:
    try:
        with path.open("rb") as file:
            head = _head_in(file.read(limits.INCOMING_MAIL_BYTES))
    except OSError as error:
        raise GatewayError(f"Cannot read {path}: {error.strerror}. Give the receipt, saved as an .eml file.") from None
    if head is None:
        raise GatewayError(f"{path} names no log head. Give the mail that told how the run ended, or use --head.")
    return head


def _head_in(raw: bytes) -> str | None:
    # Ours is the last: what an agent or a script wrote stands above it, and might imitate it.
    return next((found[-1] for text in texts(raw) if (found := _HEAD.findall(text))), None)


def notices_name_this_log(evidence: Evidence, report: Report) -> None:
    earlier: set[str] = set()
    for event in evidence.run.events:
        if isinstance(event, NoticeWritten):
            raw = evidence.contents.get(event.file or "") if event.kind == "receipt" else None
            if event.head not in earlier or (raw and _head_in(raw) not in earlier):
                place = event.file or f"events.jsonl line {event.seq}"
                report.problems.append(f"{place} was written for another log: events.jsonl was rewritten before it.")
        earlier.add(event.hash)


def log_contains(heads: Sequence[str], evidence: Evidence, report: Report) -> None:
    events = evidence.run.events
    reached = {event.hash: event.seq for event in events}
    for head in heads:
        if head in reached:
            report.proved.append(f"Events 1 to {reached[head]}, and their files, are what the receipt's head covers.")
        else:
            report.problems.append(
                f"events.jsonl lacks the receipt's head {head}: the log was rewritten, or the receipt is another run's."
            )
    covered = max((reached.get(head, 0) for head in heads), default=0)
    if not covered:
        report.unproved.append("That the log is whole and its times are true. An approver's --receipt would pin it.")
    elif covered < len(events):
        report.unproved.append(f"The events after {covered}, which came after that receipt was written.")
