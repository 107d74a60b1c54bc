"""The assistant's answer, in the thread in which the person wrote."""

import re

from gateway.core.asks import PROPOSER, Answer
from gateway.core.outgoing import Party
from gateway.core.settings import Settings
from gateway.letters import envelope
from gateway.letters.envelope import Letter
from gateway.letters.wording import Wording

_SUBJECT_CHARS = 900


def write_answer(settings: Settings, answer: Answer) -> Letter:
    """Its Message-ID comes from the answer's id, so a mail that is sent again after a kill is the same mail."""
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
