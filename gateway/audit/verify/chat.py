"""A chat reply against the stored message. A provider is believed by a shared secret, which proves nothing later."""

from gateway.audit.verify.report import Report
from gateway.channels.chat import history, meaning
from gateway.channels.chat.ports import ChatProvider, Gap, Message
from gateway.core import listings
from gateway.core.events import Judged
from gateway.core.plan import Approver
from gateway.core.run import Run
from gateway.core.verdict import Verdict
from gateway.replies import load_vocabulary


def check_message(provider: type[ChatProvider], run: Run, event: Judged, raw: bytes, report: Report) -> None:
    file, sender = event.file, event.sender
    message = provider.parse(raw)
    is_yes, ours = event.verdict == Verdict.APPROVE, history.button_id(run, "approve")
    writer = history.person_at(run, provider, message.person) if isinstance(message, Message) else None
    if isinstance(message, Gap) and (event.verdict, event.reading) == (Verdict.UNCLEAR, history.UNHEARD):
        return  # The gateway's own note, which can only hold a run back.
    if not (isinstance(message, Message) and writer and provider.address(writer) == sender):
        report.problems.append(f"{file} is not a message from {sender}, as the log says.")
    elif is_yes and event.digest and not _chooses(run, event, message):
        report.problems.append(f"{file} is recorded as a yes, but it does not choose this plan from a list of theirs.")
    elif is_yes and event.digest:
        report.unproved.append(f"That {file} came from {sender}: {provider.title} leaves no signature to keep.")
    elif is_yes and message.kind == "button" and message.content != ours:
        report.problems.append(f"{file} is recorded as a yes, but it is no press of this plan's Approve button.")
    elif is_yes and meaning.read(message, load_vocabulary()).verdict is Verdict.REJECT:
        report.problems.append(f"{file} is recorded as a yes, but it says no.")
    elif is_yes and (message.kind == "other" or not message.content):
        report.problems.append(f"{file} is recorded as a yes, but it has no words of theirs, and no reaction.")
    elif is_yes and message.cites and not _is_their_card(run, writer, provider.name, message):
        report.problems.append(f"{file} is recorded as a yes, but it does not answer their card of this run.")
    else:
        report.unproved.append(f"That {file} came from {sender}: {provider.title} leaves no signature to keep.")


def _chooses(run: Run, event: Judged, message: Message) -> bool:
    if not (listed := listings.listing(run, event.digest)) or listed.person != event.person:
        return False
    number, ours = listings.number_of(run, listed), history.all_sent(run, event.channel)
    ids = {sent.message_id for sent in ours if sent.key == listings.key_of(listed.digest)}
    choices = meaning.choices(message, load_vocabulary(), len(listed.items))
    is_tied = not (ids and message.cites) or message.cites in ids  # A kill may have kept the id from this run.
    return is_tied and listings.items_of(listed)[number - 1].is_whole and number in choices.approve


def _is_their_card(run: Run, person: Approver, channel: str, message: Message) -> bool:
    """Whether the message answers this person's card. A button may also name a card whose id we never got."""
    theirs = (sent for sent in history.all_sent(run, channel) if sent.person == person.id)
    ids = {sent.message_id for sent in theirs if sent.kind in history.CARD_KINDS}
    return message.cites in ids or (message.kind == "button" and None in ids)
