"""The log against its head as receipts name it. An approver's copy is out of reach of whoever rewrites the folder."""

import mailbox
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from gateway.audit.verify.folder import Evidence
from gateway.audit.verify.report import Report
from gateway.core import limits
from gateway.core.eml import enclosed_headers, texts
from gateway.core.errors import GatewayError
from gateway.core.events import NoticeWritten
from gateway.core.proof import proofs_in
from gateway.store.index.database import RUN_ID

# Older receipts have their proof in a footer.
# "Log head (event 12): 5f0c…", in any language, perhaps wrapped and quoted by a forward.
_HEAD = re.compile(r"\(\w+[\s>]+\d+\):[\s>]*([0-9a-f]{64})\b")
# "Record #12: 5f0c…", which stands just before it.
_ENTRY = re.compile(r"#(\d{1,12}):[\s>]*([0-9a-f]{64})\b")
# "Runs: [3]", which ends a receipt for several, after the last head. No agent can write there.
_SEVERAL = re.compile(r"[\s>·]*\w+:[\s>]*\[([1-9]\d?)\]")
_MOST_RECEIPTS = 1_000_000


@dataclass(frozen=True)
class Receipt:
    name: str
    run_id: str
    head: str
    entry_seq: int
    entry: str | None  # Receipts from before the record name none.


def read_receipts(place: Path) -> list[Receipt]:
    """Each receipt in a file, or in the files below a folder, whatever they are called. Other mail is passed over."""
    below = [place] if place.is_file() else (path for path in place.rglob("*") if path.is_file())
    files = sorted(islice(below, _MOST_RECEIPTS + 1))
    if len(files) > _MOST_RECEIPTS:
        raise GatewayError(f"{place} has more than {_MOST_RECEIPTS:,} files. Give a folder with the receipts alone.")
    if not (found := [receipt for path in files for receipt in _receipts_in_file(path)]):
        raise GatewayError(f"There is no receipt in {place}. Save the mails that told how runs ended, as .eml or mbox.")
    return found


def _receipts_in_file(path: Path) -> Iterator[Receipt]:
    """The receipts in one mail, or in an mbox."""
    with path.open("rb") as file:
        raw = file.read(limits.INCOMING_MAIL_BYTES)
    if not raw.startswith(b"From "):
        yield from _receipts_in(raw, path.name)
        return
    with closing(mailbox.mbox(path, create=False)) as box:
        if len(box) > _MOST_RECEIPTS:
            raise GatewayError(f"{path} has more than {_MOST_RECEIPTS:,} mails. Give an mbox with the receipts alone.")
        for number, key in enumerate(box.iterkeys(), 1):
            yield from _receipts_in(box.get_file(key).read(limits.INCOMING_MAIL_BYTES), f"mail {number} of {path.name}")


def _receipts_in(raw: bytes, name: str) -> list[Receipt]:
    """A receipt for each run that the mail covers, or the mails that it forwards as attachments."""
    if proofs := proofs_in(raw) or [proof for head in enclosed_headers(raw) for proof in proofs_in(head)]:
        return [Receipt(name, one.run_id, one.head, one.entry_seq, one.entry or None) for one in proofs if one.head]
    return _receipts_in_footer(raw, name)


def _receipts_in_footer(raw: bytes, name: str) -> list[Receipt]:
    """Only the last heads count: an agent's text above may mimic them."""
    found = []
    for text in texts(raw):
        heads = list(_HEAD.finditer(text))
        several = heads and _SEVERAL.match(text, heads[-1].end())
        for head in heads[-(int(several[1]) if several else 1) :]:
            if runs := RUN_ID.findall(text[: head.start()]):
                entry = _ENTRY.search(text, text.rindex(runs[-1], 0, head.start()), head.start())
                found.append(
                    Receipt(name, runs[-1], head[1], int(entry[1]) if entry else 0, entry[2] if entry else None)
                )
        if found:
            break
    return found


def read_head(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", head := text.strip().lower()):
        raise GatewayError('--head takes the 64 hexadecimal digits after "Log head" in a receipt\'s headers.')
    return head


def read_receipt(path: Path, run_id: str) -> str:
    """The log head that a receipt names for this run; or else its last head, which the run's log will lack."""
    try:
        heads = {one.run_id: one.head for one in _receipts_in_file(path)}
    except OSError as error:
        raise GatewayError(f"Cannot read {path}: {error.strerror}. Give the receipt, saved as an .eml file.") from None
    if not heads:
        raise GatewayError(f"{path} names no log head. Give the mail that told how the run ended, or use --head.")
    return heads.get(run_id) or heads.popitem()[1]


def notices_name_this_log(evidence: Evidence, report: Report) -> None:
    earlier: set[str] = set()
    for event in evidence.run.events:
        if isinstance(event, NoticeWritten):
            is_receipt = event.kind == "receipt" or (evidence.run.id in event.heads and event.kind == "digest_receipt")
            raw = evidence.contents.get(event.file or "") if is_receipt else None
            own = [one for one in _receipts_in(raw, "") if one.run_id == evidence.run.id] if raw else []
            report.entries += [one.entry for one in own if one.entry]
            if event.head not in earlier or (raw and not any(one.head in earlier for one in own)):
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
    report.pinned = bool(evidence.run.ending and covered >= evidence.run.ending.seq)
    if not covered:
        report.unproved.append("That the log is whole and its times are true. An approver's --receipt would pin it.")
    elif covered < len(events):
        report.unproved.append(f"The events after {covered}, which came after that receipt was written.")
