"""A WhatsApp reply against the stored message. Meta signs with a shared secret, which proves nothing to an auditor."""

import json

from gateway.audit.verify.report import Report
from gateway.channels.chat import history, meaning
from gateway.channels.whatsapp import inbound, numbers
from gateway.core.events import Judged
from gateway.core.run import Run
from gateway.core.verdict import Verdict
from gateway.replies import load_vocabulary


def check_message(run: Run, event: Judged, raw: bytes, report: Report) -> None:
    file, sender = event.file, event.sender
    message = inbound.parse(json.loads(raw))
    is_yes, ours = event.verdict == Verdict.APPROVE, history.button_id(run, "approve")
    if not isinstance(message, inbound.Message) or numbers.identity(message.number) != numbers.identity(sender):
        report.problems.append(f"{file} is not a message from {sender}, as the log says.")
    elif is_yes and message.kind == "button" and message.content != ours:
        report.problems.append(f"{file} is recorded as a yes, but it is no press of this plan's Approve button.")
    elif is_yes and meaning.read(message, load_vocabulary()).verdict is Verdict.REJECT:
        report.problems.append(f"{file} is recorded as a yes, but it says no.")
    else:
        report.unproved.append(f"That {file} came from {sender}: a WhatsApp message bears no signature to keep.")
