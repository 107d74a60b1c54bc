"""The reader's two doors: a mail and a chat message.

SECURITY: the reply is untrusted, and so is much of what we sent, since an agent wrote it. Our text is subtracted
before any word is interpreted. Every rendering of the reply is read, and a yes must be a yes in all of them.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from email.message import Message
from itertools import takewhile
from operator import attrgetter

from gateway.core import eml
from gateway.core.additions import Addition, MailReading, Where
from gateway.core.headers import Headers
from gateway.core.verdict import Reading, Verdict
from gateway.replies import mime
from gateway.replies.attribution import Attributions
from gateway.replies.automatic import read_automatic, read_label
from gateway.replies.links import bare_key, inline_footnotes, without_descriptions
from gateway.replies.mail import legacy_charset, prepare, sender, view_lines
from gateway.replies.meaning import THANKS, is_harmless, read_words
from gateway.replies.memory import KnownAdditions
from gateway.replies.orders import with_orders
from gateway.replies.quote import Remainder, subtract
from gateway.replies.subject import Subject, read_subject
from gateway.replies.tally import Tally
from gateway.replies.text import Line, key, words
from gateway.replies.vocabulary import Kind, Vocabulary, load_vocabulary

_MAX_TEXT = 500_000  # Characters in one rendering, besides room for the quote.
_MAX_VIEWS = 4
_MAX_ASKED = 100  # Lines.
_MAX_CHAT = 20_000


def read_reply(
    raw: bytes, sent: Sequence[bytes], vocabulary: Vocabulary | None = None, known: Sequence[Addition] = ()
) -> MailReading:
    """Read a mail. It never raises.

    `sent` is every mail that the gateway sent for the run, the request first. `known` is what this person has
    confirmed that their mail system adds.
    """
    vocabulary = vocabulary or load_vocabulary()
    subject = Subject("", frozenset())
    try:
        headers = Headers(raw)
        ours = dict.fromkeys(subject for mail in sent for subject in prepare(mail).subjects)
        subject = read_subject(headers.text("subject"), ours, vocabulary)
        reading = _read_mail(raw, headers, subject, sent, vocabulary, known)
    except eml.OverLimit as limit:
        reading = MailReading(Verdict.UNCLEAR, str(limit))
    except Exception:  # The email package raises many kinds on malformed mail, and one bad mail must not stop polling.
        reading = MailReading(Verdict.UNCLEAR, "unreadable")
    return with_orders(reading, vocabulary, subject.added)


def read_text(text: str, vocabulary: Vocabulary | None = None, summary: str = "") -> Reading:
    """Read a chat message or a reaction emoji, in answer to a plan with this summary."""
    if len(text) > _MAX_CHAT:
        return Reading(Verdict.UNCLEAR, "too_long")
    vocabulary = vocabulary or load_vocabulary()
    return with_orders(read_words(text.strip(), vocabulary, job=words(summary)), vocabulary)


def _read_mail(
    raw: bytes,
    headers: Headers,
    subject: Subject,
    sent: Sequence[bytes],
    vocabulary: Vocabulary,
    known: Sequence[Addition],
) -> MailReading:
    try:
        message = eml.parse(raw)
    except eml.OverLimit:
        # A bounce that returns a huge mail is still a bounce, and must not be answered.
        if automatic := read_automatic(headers, Message(), subject, vocabulary):
            return MailReading(**vars(automatic))
        raise
    if automatic := read_automatic(headers, message, subject, vocabulary):
        return MailReading(**vars(automatic))

    contents = mime.contents(message)
    if len(contents.views) > _MAX_VIEWS:
        raise eml.OverLimit("too_many_parts")
    remainders = _remainders(headers, contents, sent, vocabulary) or [Remainder()]
    label = read_label(subject, vocabulary)
    writer, job = sender(headers.text("from")), words(prepare(sent[0]).subjects[0] if sent else "")

    def read(known: Sequence[Addition]) -> MailReading:
        memory = KnownAdditions(known, vocabulary)
        added = "" if label else subject.added
        reading = _reconcile([Tally(writer, vocabulary, memory, job).verdict_on(view, added) for view in remainders])
        if _is_forward(headers, subject, contents):
            return MailReading(Verdict.UNCLEAR, "forward", reading.words)
        reading = _with_attachments(reading, contents, memory)
        reason = "yes_known_signature" if reading.reason == "yes" and memory.used else reading.reason
        return MailReading(
            reading.verdict,
            reason,
            reading.words,
            unknown=tuple(memory.unknown),
            ignored=tuple(memory.used),
            signed=tuple(line for line in memory.unknown if line.text in memory.strays),
            card=tuple(memory.card)[:_MAX_ASKED],
        )

    reading = read(known)
    # A person can type such a label too, so it is believed only of a mail that holds no objection.
    if label and (is_harmless(reading) or reading.reason == "sounds_automatic"):
        return MailReading(**vars(label))
    return replace(reading, unknown=_worth_asking(reading, known, read))


def _worth_asking(
    reading: MailReading, known: Sequence[Addition], read: Callable[[Sequence[Addition]], MailReading]
) -> tuple[Addition, ...]:
    """All that the person would have to confirm, so that one answer settles it. Nothing, if that would not help."""
    asked: tuple[Addition, ...] = ()
    for _ in range(_MAX_VIEWS + 2):
        if reading.verdict is not Verdict.UNCLEAR or not (more := [a for a in reading.unknown if a not in asked]):
            break
        asked += tuple(dict.fromkeys(addition for addition in more if addition.text))
        if len(asked) > _MAX_ASKED:
            return ()
        reading = read([*known, *asked])
    helps = reading.verdict is Verdict.APPROVE or (reading.reason == "unknown_words" and not reading.unknown)
    return asked if helps else ()


def _is_forward(headers: Headers, subject: Subject, contents: mime.Contents) -> bool:
    if "x-forwarded-message-id" in headers or "resent-from" in headers:
        return True
    if Kind.REPLY_OR_FORWARD_PREFIX in subject.prefixes and len(headers.addresses("to") | headers.addresses("cc")) > 1:
        return True
    enclosed = any(part.get_content_type() == "message/rfc822" for part in contents.attachments)
    return enclosed or Kind.FORWARD_PREFIX in subject.prefixes


def _with_attachments(reading: Reading, contents: mime.Contents, memory: KnownAdditions) -> Reading:
    """Make a yes unclear if files came with it, since it may be for an attached version. Known logos are let pass."""
    if not (reading.verdict is Verdict.APPROVE or reading.reason in ("empty", *THANKS)):
        return reading
    pictures = [mime.fingerprint(part) for part in contents.attachments if part.get_content_maintype() == "image"]
    memory.unknown = [Addition(Where.ATTACHED, name) for name in pictures if not memory.knows(name, Where.ATTACHED)]
    if not memory.unknown and len(pictures) == len(contents.attachments):
        return reading
    return Reading(Verdict.UNCLEAR, "attachment" if contents.views else "unreadable", reading.words)


def _remainders(
    headers: Headers, contents: mime.Contents, sent: Sequence[bytes], vocabulary: Vocabulary
) -> list[Remainder]:
    limit = _MAX_TEXT + 8 * max(map(len, sent), default=0)
    alts: set[str] = set()
    views = [(view[0], _lines(view, limit, alts)) for view in contents.views]
    views = [(part, lines) for part, lines in views if any(line.text for line in lines)]
    kinds = [part.get_content_subtype() for part, _ in views]
    if kinds == ["plain", "html"] and _adds_nothing(views[0][1], views[1][1]):
        del views[0]
    # Outlook names the writer in the quote's "To" as its directory does, whatever we called them.
    own = vocabulary.without_warnings(sender(headers.text("from")).names)
    people = sender(headers.text("to")).names | own
    remainders = []
    for part, lines in views:
        mails = [prepare(mail, legacy_charset(part)) for mail in sent]
        if alts and part.get_content_subtype() == "plain":
            # Descriptions of our own pictures are left for the subtraction, which expects them.
            theirs = [alt for alt in alts if not any(key(alt) in mail.html.asides for mail in mails)]
            lines = without_descriptions(lines, theirs)
        attributions = Attributions(mails, people.union(*(mail.names for mail in mails)), vocabulary)
        remainders.append(subtract(inline_footnotes(lines, attributions.is_ours), attributions))
    return remainders


def _lines(view: list[Message], limit: int, alts: set[str]) -> list[Line]:
    if view[0].get_content_type() == mime.GMAIL_REACTION:
        return [Line(json.loads(eml.body(view[0])[:1000])["emoji"]), *view_lines(view[1:], limit)]
    return view_lines(view, limit, alts)


def _adds_nothing(text: list[Line], html: list[Line]) -> bool:
    """Whether the text says just what the HTML does. Yahoo and Samsung drop its line breaks, so it is best not read."""
    for key_of in (attrgetter("key"), bare_key):
        if "".join(map(key_of, text)) == "".join(map(key_of, html)):
            above = [takewhile(lambda line: not line.marked, lines) for lines in (text, html)]
            return len("".join(map(key_of, above[0]))) >= len("".join(map(key_of, above[1])))
    return False


def _reconcile(readings: list[Reading]) -> Reading:
    verdicts = {reading.verdict for reading in readings}
    last = readings[-1]  # RFC 2046 section 5.1.4: the last alternative is the one that the person saw.
    if forward := next((reading for reading in readings if reading.reason == "forward"), None):
        return forward
    # Only HTML can show that something in the quote is struck out.
    if last.reason in ("inline_edit", "hidden_text"):
        return last
    if len(verdicts) == 1:
        return next((reading for reading in reversed(readings) if reading.reason not in THANKS), last)
    decided = [reading for reading in readings if reading.verdict is not Verdict.UNCLEAR]
    if Verdict.APPROVE not in verdicts and len({reading.verdict for reading in decided}) == 1:
        return decided[-1]
    typed = "\n\n".join(dict.fromkeys(reading.words for reading in readings if reading.words))
    return replace(last, verdict=Verdict.UNCLEAR, reason="parts_disagree", words=typed)
