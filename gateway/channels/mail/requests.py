"""Mail to the assistant, and its answers."""

from collections.abc import Callable

from gateway.channels.vocabulary import vocabulary_of
from gateway.core import eml
from gateway.core.asks import WORDS_CHARS, Answer, Ask, Origin, ask_id, turn_of
from gateway.core.errors import Undeliverable
from gateway.core.events import Judged
from gateway.core.headers import OWN_MARK, Headers, message_ids
from gateway.core.jsontext import sha256
from gateway.core.plan import Approver
from gateway.core.reply import Reply
from gateway.core.run import MAIL, Run
from gateway.core.verdict import Reading, Verdict
from gateway.flow.ports import Context, PutOff
from gateway.letters.notice import write_answer
from gateway.mail import citation
from gateway.mail.ports import Delivery, Incoming
from gateway.replies import read_reply
from gateway.replies.asking import FreshMail, files_in, read_ask
from gateway.store.asks import Asks
from gateway.store.index.runs_table import Mark

_THREAD = 20  # Message-IDs in an answer's References.
_REQUOTED_CHARS = 5000  # Within a conversation, the quote is mostly what the assistant has already.


def writer(context: Context, headers: Headers) -> Approver | None:
    """The user from whom this would be a request, going by its headers."""
    settings, to = context.settings, headers.addresses("to")
    user = next((user for user in settings.assistant_users if headers.sender in user.emails), None)
    if not (user and settings.assistant.ask_address) or OWN_MARK in headers:
        return None
    if citation.subject_tag(headers.subject).token or context.store.find(Mark.EXECUTED, headers.message_id):
        return None
    # Gmail ignores Reply-To on a mail from one's own account.
    follows = not to.isdisjoint(settings.mailbox.addresses) and _conversation(context, user, headers)
    return user if settings.assistant.ask_address in to or follows else None


def request_in(context: Context, user: Approver, mail: Incoming, headers: Headers) -> tuple[Ask, Reading]:
    """The request that an authenticated mail makes, and how its words read."""
    vocabulary = vocabulary_of(context.settings)
    id = ask_id(MAIL, user.id, headers.message_id or sha256(mail.raw))
    known = _conversation(context, user, headers)
    ask = Ask(id=id, origin=origin_in(user, known or id, headers), at=mail.arrived_at)
    try:
        asked = FreshMail() if mail.cut_short else read_ask(mail.raw, vocabulary)
        ask.flaw = "too_large" if mail.cut_short else None
    except Exception as error:  # The email package raises many kinds.
        asked, ask.flaw = FreshMail(), "too_large" if isinstance(error, eml.OverLimit) else "unreadable"
    ask.text, ask.is_yes = asked.words, asked.reading.verdict is Verdict.APPROVE
    ask.forwarded, ask.files = asked.forwarded, asked.files
    ask.material = [asked.quoted[: _REQUOTED_CHARS if known else None]] if asked.quoted else []
    return ask, read_reply(mail.raw, [], vocabulary) if ask.flaw else asked.reading


def request_under(context: Context, user: Approver, run: Run, reply: Reply, raw: bytes) -> Ask:
    """The request that a reply to a draft's preview makes. It goes on with the conversation that led to the draft."""
    id, asks = ask_id(MAIL, user.id, sha256(raw)), Asks(context.store)
    known = (asks.conversation_of(turn_of(one.terms.key or "")) for one in (run, *context.store.line_of(run)))
    origin = _origin(user.id, next(filter(None, known), id), reply.sender, run.terms.summary, [reply.message_id])
    own, words = {file.sha256 for file in run.terms.files}, reply.reading.words
    if len(words) > WORDS_CHARS:
        return Ask(id=id, origin=origin, at=reply.arrived_at, flaw="too_large")
    files = {name: content for name, content in files_in(raw).items() if sha256(content) not in own}
    return Ask(id=id, origin=origin, at=reply.arrived_at, text=words, files=files)


def origin_in(person: Approver, conversation: str, headers: Headers) -> Origin:
    """Where to answer a person: in the thread of this mail of theirs."""
    thread = [*message_ids(headers.get("references"))[-_THREAD:], headers.message_id]
    return _origin(person.id, conversation, headers.sender, headers.subject, thread)


def origin_of(run: Run, reply: Judged) -> Origin | None:
    """Where to answer a reply's writer. The request is left out, so what they write back goes to the assistant."""
    if not (person := next((one for one in run.terms.policy.everyone if one.id == reply.person), None)):
        return None
    address, thread = (reply.sender, [reply.message_id]) if reply.channel == MAIL else (person.emails[0], [])
    return _origin(person.id, ask_id(MAIL, person.id, run.id), address, run.terms.summary, thread)


def send(context: Context, post: Callable[[bytes, list[str]], Delivery], answer: Answer) -> None:
    origin, asks = answer.origin, Asks(context.store)
    if not (raw := answer.mail):  # The assistant's own, to which a reply goes on with the conversation.
        raw = (letter := write_answer(context.settings, answer)).raw
        asks.link(ask_id(MAIL, origin.person, letter.message_id), origin.conversation)
    delivery = post(raw, [origin.place["to"]])
    for address, rebuff in delivery.refused.items():
        detail = f"The mail server refused it: {rebuff.text}"
        raise PutOff(detail, {address}) if rebuff.temporary else Undeliverable(detail)
    if delivery.message_id and not answer.mail:
        asks.link(ask_id(MAIL, origin.person, delivery.message_id), origin.conversation)


def _origin(person: str, conversation: str, address: str, subject: str, thread: list[str]) -> Origin:
    place = {"to": address, "subject": subject, "thread": list(filter(None, thread))}
    return Origin(channel=MAIL, person=person, conversation=conversation, place=place)


def _conversation(context: Context, user: Approver, headers: Headers) -> str | None:
    found = (Asks(context.store).conversation_of(ask_id(MAIL, user.id, id)) for _, id in headers.references)
    return next(filter(None, found), None)
