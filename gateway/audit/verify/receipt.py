"""The log against its head as receipts name it. An approver's copy is out of reach of whoever rewrites the folder."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from gateway.audit.verify.folder import Evidence
from gateway.audit.verify.report import Report
from gateway.core import limits
from gateway.core.eml import texts
from gateway.core.errors import GatewayError
from gateway.core.events import NoticeWritten
from gateway.store.index import RUN_ID

# "Log head (event 12): 5f0c…", in any language, perhaps wrapped and quoted by a forward.
_HEAD = re.compile(r"\(\w+[\s>]+\d+\):[\s>]*([0-9a-f]{64})\b")
# "Record #12: 5f0c…", which stands just before it.
_ENTRY = re.compile(r"#(\d{1,12}):[\s>]*([0-9a-f]{64})\b")
_MOST_RECEIPTS = 1_000_000


@dataclass(frozen=True)
class Receipt:
    name: str
    run_id: str
    head: str
    entry_seq: int
    entry: str | None  # Receipts from before the record name none.


def read_receipts(folder: Path) -> list[Receipt]:
    """Each receipt among the files in a folder and below it, whatever they are called. Other mail is passed over."""
    files = sorted(islice((path for path in folder.rglob("*") if path.is_file()), _MOST_RECEIPTS + 1))
    if len(files) > _MOST_RECEIPTS:
        raise GatewayError(f"{folder} has more than {_MOST_RECEIPTS:,} files. Give a folder with the receipts alone.")
    found: list[Receipt] = []
    for path in files:
        with path.open("rb") as file:
            raw = file.read(limits.INCOMING_MAIL_BYTES)
        if len(re.findall(rb"(?m)^From \S+ +\w{3} \w{3} ", raw)) > 1:
            raise GatewayError(f"{path} is an mbox with many mails. Save each receipt as a file of its own.")
        found += filter(None, [_receipt_in(raw, path.name)])
    if not found:
        raise GatewayError(f"There is no receipt in {folder}. Save the mails that told how runs ended there, as .eml.")
    return found


def _receipt_in(raw: bytes, name: str) -> Receipt | None:
    for text in texts(raw):
        if (heads := list(_HEAD.finditer(text))) and (runs := RUN_ID.findall(text[: heads[-1].start()])):
            footer = text[text.rindex(runs[-1], 0, heads[-1].start()) : heads[-1].start()]
            entry = _ENTRY.search(footer)
            return Receipt(name, runs[-1], heads[-1][1], int(entry[1]) if entry else 0, entry[2] if entry else None)
    return None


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
            if raw and (receipt := _receipt_in(raw, "")) and receipt.entry:
                report.entries.append(receipt.entry)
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
