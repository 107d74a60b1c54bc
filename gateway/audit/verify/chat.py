"""A chat reply against the stored message. A provider is believed by a shared secret, which proves nothing later."""

from gateway.audit.verify.report import Report
from gateway.channels.chat import history, meaning
from gateway.channels.chat.ports import ChatProvider, Message
from gateway.core.events import Judged
from gateway.core.run import Run
from gateway.core.verdict import Verdict
from gateway.replies import load_vocabulary


def check_message(provider: type[ChatProvider], run: Run, event: Judged, raw: bytes, report: Report) -> None:
    file, sender = event.file, event.sender
    message = provider.parse(raw)
    is_yes, ours = event.verdict == Verdict.APPROVE, history.button_id(run, "approve")
    if not isinstance(message, Message) or sender not in provider.spellings(message.person):
        report.problems.append(f"{file} is not a message from {sender}, as the log says.")
    elif is_yes and message.kind == "button" and message.content != ours:
        report.problems.append(f"{file} is recorded as a yes, but it is no press of this plan's Approve button.")
    elif is_yes and meaning.read(message, load_vocabulary()).verdict is Verdict.REJECT:
        report.problems.append(f"{file} is recorded as a yes, but it says no.")
    else:
        report.unproved.append(f"That {file} came from {sender}: {provider.title} leaves no signature to keep.")
