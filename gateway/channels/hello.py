"""First contact, ahead of the first request: a mail that says how approving works, and the answer to its reply.

The reply is authenticated and read as a real one would be. No action hangs on it, so what stands around its yes is
the person's signature.
"""

import hmac
from collections.abc import Sequence

from gateway.channels.digests.letter import plain_mail
from gateway.channels.digests.occasions import allowance
from gateway.channels.vocabulary import vocabulary_of
from gateway.core import tokens
from gateway.core.additions import Addition, MailReading
from gateway.core.asks import Answer, Origin, ask_id
from gateway.core.plan import Approver
from gateway.core.run import MAIL
from gateway.core.text import one_line
from gateway.core.verdict import Verdict
from gateway.flow.ports import Context
from gateway.letters import envelope
from gateway.letters.wording import Wording
from gateway.replies import read_reply
from gateway.replies.memory import may_object
from gateway.store.asks import Asks
from gateway.store.hellos import Hello, Hellos, key_of
from gateway.store.signatures import Signatures
from gateway.store.state import Entry

_KEPT_MAILS = 6
_SHOWN_CHARS = 600


def greet(context: Context, person: Approver) -> str:
    """Leave the greeting in the outbox, and return its id there. A reply to an earlier one still counts."""
    hellos, say = Hellos(context.store), Wording(context.settings)
    with context.store.lock("inbox"):
        new = Hello(person=person.id, to=person.emails[0], token=tokens.new_token())
        entry = (hellos.of(person.id) or hellos.kept.put(key_of(person.id), new)).update(to=new.to)
        id = ask_id(MAIL, person.id, tokens.new_token())
        _post(context, entry, id, say("hello.headline"), [say(f"hello.{part}") for part in ("what", "how", "try")])
    return id


def answered(context: Context, key: str | None, token: str | None, thread: Sequence[str], person: str) -> str | None:
    """Whose greeting a mail answers, by the tag in its subject or else by the thread of the person whom it is from."""
    hellos = Hellos(context.store)
    if key and token and (entry := hellos.kept.get(key)):
        return entry.value.person if hmac.compare_digest(entry.value.token.encode(), token.encode()) else None
    entry = hellos.of(person) if thread and person else None
    return person if entry and set(thread) & set(entry.value.message_ids) else None


def read(context: Context, person: str, raw: bytes, more: Sequence[Addition] = ()) -> MailReading:
    sent = entry.value.mails if (entry := Hellos(context.store).of(person)) else []
    return read_reply(raw, sent, vocabulary_of(context.settings), [*Signatures(context.store).of(person), *more])


def refuse(context: Context, person: str, message_id: str, cause: str, sender: str) -> None:
    """Tell the person, at their listed address, that a reply would not have counted. None of its words go with that."""
    say = Wording(context.settings)
    if entry := _owed(context, person, message_id, "refused"):
        remarks = [say(f"hello.{cause}", sender=one_line(sender, 100), to=entry.value.to)]
        _post(context, entry, _answer_id(person, message_id), say("hello.not_heard"), remarks, is_reply=True)


def hear(context: Context, person: str, message_id: str, raw: bytes) -> None:
    """Learn from a genuine reply that is no stop, and answer it. Safe to repeat. Call it under the inbox lock."""
    if not (entry := _owed(context, person, message_id, "heard")):
        return
    say, reading = Wording(context.settings), read(context, person, raw)
    lines = reading.unknown if read(context, person, raw, reading.unknown).verdict is Verdict.APPROVE else ()
    again = entry.value.doubted if entry.value.doubted_in != message_id else []
    doubted = [one for one in lines if one not in again and may_object(one.text, vocabulary_of(context.settings))]
    shown = one_line(" / ".join(line.text for line in doubted or lines), _SHOWN_CHARS)
    is_heard = reading.verdict is Verdict.APPROVE or bool(lines and not doubted)
    if is_heard:
        Signatures(context.store).add(person, [*lines, *read(context, person, raw, lines).card])
        headline, remarks = say("hello.heard"), [say("hello.ready"), *[say("hello.learnt", lines=shown)] * bool(lines)]
    elif doubted:
        headline, remarks = say("headline.lines"), [say("hello.doubted", lines=shown)]
    else:
        headline, remarks = say("hello.no_yes"), [say("hello.unclear"), say("hello.try")]
    entry = entry.update(is_heard=is_heard or entry.value.is_heard, doubted=doubted, doubted_in=message_id)
    _post(context, entry, _answer_id(person, message_id), headline, remarks, is_reply=True, has_button=not is_heard)


def _answer_id(person: str, message_id: str) -> str:
    return ask_id(MAIL, person, f"hello {message_id}")


def _owed(context: Context, person: str, message_id: str, kind: str) -> Entry[Hello] | None:
    """The person's greeting, if this message is owed an answer: it has had none, and today's limit allows one."""
    if Asks(context.store).has_answer(_answer_id(person, message_id)):
        return None
    left = allowance(context, f"hello {person} {kind}", message_id)
    return Hellos(context.store).of(person) if left else None


def _post(
    context: Context,
    entry: Entry[Hello],
    id: str,
    headline: str,
    remarks: list[str],
    *,
    is_reply: bool = False,
    has_button: bool = True,
) -> None:
    say, hello = Wording(context.settings), entry.value
    subject = f"[{say('hello.tag')}] {say('hello.headline')} [{hello.token} {entry.key}]"
    buttons = say.buttons(subject, *["approve"] * has_button)
    mail = plain_mail(say, {"headline": headline, "remarks": remarks, "first": buttons})
    thread = hello.message_ids[-1:] * is_reply
    letter = envelope.seal(mail, context.settings, "hello", [hello.to], "Re: " * is_reply + subject, thread)
    entry.update(
        mails=[*hello.mails, letter.raw][-_KEPT_MAILS:],
        message_ids=[*hello.message_ids, letter.message_id][-_KEPT_MAILS:],
    )
    origin = Origin(channel=MAIL, person=hello.person, conversation=id, place={"to": hello.to})
    Asks(context.store).post(Answer(id=id, origin=origin, points=[], mail=letter.raw))
