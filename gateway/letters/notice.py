"""Every mail after the request: the receipt, help, reminders and answers to late replies. All are in its thread."""

import re

from gateway.core.additions import lines_code
from gateway.core.agenda import Due
from gateway.core.asks import PROPOSER, Answer
from gateway.core.headers import Headers
from gateway.core.notice_kinds import kind_of
from gateway.core.outgoing import Party
from gateway.core.reply import seen_code
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.letters import envelope
from gateway.letters.background import Background, Doubts, files_with, files_with_changes
from gateway.letters.envelope import Letter
from gateway.letters.notes import note
from gateway.letters.receipt import receipt
from gateway.letters.request import request_subject
from gateway.letters.wording import Wording
from gateway.store.folder import RunFolder

_TAG = re.compile(r"\[(approve_\w+ \w+)\]$")


def write_notice(
    settings: Settings, folder: RunFolder, run: Run, due: Due, to: list[str], background: Background, bcc: list[str]
) -> Letter:
    say = Wording(settings, run, to + bcc)
    subject = subject_of(say, folder, run)
    text = receipt(say, run, background.doubts) if due.kind == "receipt" else note(say, run, due, background.doubts)
    left = files_with_changes(folder, run) if due.kind == "receipt" else {}  # An agent is given the words alone.
    if due.kind in ("help", "withdrawn") and not text.lines:
        left = files_with(folder, run, due.reply)
    if left:
        text.facts.append((say("fact.files_left"), one_line(", ".join(left), 500)))
    code = (
        lines_code(text.lines)
        if text.lines
        else seen_code(run.events[-1].hash)
        if kind_of(due.kind).shows_doubts
        else ""
    )
    if run.ending and text.buttons:  # Not every mail app shows buttons.
        text.paragraphs.append(say(f"typed.{text.buttons[0]}"))
    values = {
        "text": text,
        "summary": one_line(run.terms.summary),
        "buttons": say.buttons(subject, *text.buttons, code=code),
        "code": tag[1] if "reject" in text.buttons and (tag := _TAG.search(subject)) else "",
    }
    message = envelope.Mail(say.render("notice.txt.j2", **values), say.render("notice.html.j2", **values), {})
    message.prove([envelope.proof_of_ending(run, background.last_entry)] if due.kind == "receipt" else [])
    return envelope.seal(message, settings, run.id, to, f"Re: {subject}", envelope.request_id(run), text.news)


def subject_of(say: Wording, folder: RunFolder, run: Run) -> str:
    """The request's subject, from the mail and not the plan: clients thread by subject, and the plan may be ruined."""
    request = run.notices.get("request")
    raw = folder.content(request.file) if request and request.file else None
    return envelope.header_text(Headers(raw).subject) if raw else request_subject(say, run.terms.summary, "")


def in_brief(say: Wording, run: Run, due: Due, doubts: Doubts) -> list[str]:
    """A notice as plain lines, for a chat."""
    text = receipt(say, run, doubts) if due.kind == "receipt" else note(say, run, due, doubts)
    lists = (line for title, items in text.lists.items() for line in (f"{title}:", *(f"• {item}" for item in items)))
    way_on = [say(f"typed.{text.buttons[0]}")] if due.kind in ("receipt", "late") and text.buttons else []
    facts = (f"{name}: {value}" for name, value in text.facts)
    return [text.headline, *text.paragraphs[:1], *way_on, *text.paragraphs[1:], *lists, *facts]


# The assistant's answer, in the thread in which the person wrote.


_SUBJECT_CHARS = 900


def write_answer(settings: Settings, answer: Answer) -> Letter:
    """The assistant's answer as a mail. The Message-ID comes from the answer's id, so a resend is the same mail."""
    say, place, address = Wording(settings), answer.origin.place, settings.mailbox.address
    text, html = (say.render(f"answer.{kind}.j2", points=answer.points) for kind in ("txt", "html"))
    mail, name = envelope.Mail(text, html, {}), say("answer.sender")
    subject = envelope.header_text(place["subject"], _SUBJECT_CHARS) or name
    message_id = f"<{answer.id}@{address.rpartition('@')[2]}>"
    mail.people("From", [Party(address=address, name=name)])
    mail.people("Reply-To", [Party(address=settings.assistant.ask_address or address, name=name)])
    mail.people("To", [Party(address=place["to"], name=envelope.name_of(settings, place["to"]))])
    mail.subject(subject if re.match("re:", subject, re.IGNORECASE) else f"Re: {subject}")
    envelope.mark(mail, settings, PROPOSER, message_id, [id for id in place["thread"] if "=?" not in id], is_reply=True)
    return Letter(mail.as_bytes(), message_id)
