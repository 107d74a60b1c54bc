"""The reader's two doors: a mail and a chat message.

SECURITY: the reply is untrusted, and so is much of what we sent, since an agent wrote it. Our text is subtracted
before any word is interpreted. Every rendering of the reply is read, and a yes must be a yes in all of them.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from email.message import Message
from functools import cache, partial
from itertools import takewhile
from operator import attrgetter

from gateway.core import eml
from gateway.core.headers import Headers
from gateway.core.verdict import Reading, Verdict
from gateway.replies import mime
from gateway.replies.attribution import Attributions
from gateway.replies.automatic import read_automatic, read_label
from gateway.replies.habits import is_button_word
from gateway.replies.links import bare_key, inline_footnotes, without_descriptions
from gateway.replies.mail import Sent, legacy_charset, prepare, sender, view_lines
from gateway.replies.meaning import THANKS, is_harmless, read_words
from gateway.replies.quote import Remainder, subtract
from gateway.replies.signature import Signed
from gateway.replies.subject import Subject, read_subject
from gateway.replies.tally import Tally
from gateway.replies.text import Line, key
from gateway.replies.vocabulary import Kind, Vocabulary, load_vocabulary

_MAX_TEXT = 500_000  # Characters in one rendering, besides room for the quote.
_MAX_VIEWS = 4
_MAX_CHAT = 20_000


def read_reply(
    raw: bytes, sent: Sequence[bytes], vocabulary: Vocabulary | None = None, earlier: Sequence[bytes] = ()
) -> Reading:
    """Read a mail. It never raises.

    `sent` is every mail that the gateway sent for the run, the request first. `earlier` is this person's earlier
    replies on the run, from which the reader learns a signature that it could not recognise.
    """
    vocabulary = vocabulary or load_vocabulary()
    try:
        return _read_mail(raw, sent, vocabulary, earlier)
    except eml.OverLimit as limit:
        return Reading(Verdict.UNCLEAR, str(limit))
    except Exception:  # The email package raises many kinds on malformed mail, and one bad mail must not stop polling.
        return Reading(Verdict.UNCLEAR, "unreadable")


def read_text(text: str, vocabulary: Vocabulary | None = None) -> Reading:
    """Read a chat message or a reaction emoji."""
    if len(text) > _MAX_CHAT:
        return Reading(Verdict.UNCLEAR, "too_long")
    return read_words(text.strip(), vocabulary or load_vocabulary())


def _read_mail(raw: bytes, sent: Sequence[bytes], vocabulary: Vocabulary, earlier: Sequence[bytes]) -> Reading:
    headers = Headers(raw)
    ours = dict.fromkeys(subject for mail in sent for subject in prepare(mail).subjects)
    subject = read_subject(headers.text("subject"), ours, vocabulary)
    try:
        message = eml.parse(raw)
    except eml.OverLimit:
        # A bounce that returns a huge mail is still a bounce, and must not be answered.
        if automatic := read_automatic(headers, Message(), subject, vocabulary):
            return automatic
        raise
    if automatic := read_automatic(headers, message, subject, vocabulary):
        return automatic

    label = read_label(subject, vocabulary)
    reading = _read_body(headers, message, subject._replace(added="") if label else subject, sent, vocabulary, earlier)
    # A person can type such a label too, so it is believed only of a mail that holds no objection.
    return label if label and (is_harmless(reading) or reading.reason == "sounds_automatic") else reading


def _read_body(
    headers: Headers,
    message: Message,
    subject: Subject,
    sent: Sequence[bytes],
    vocabulary: Vocabulary,
    earlier: Sequence[bytes],
) -> Reading:
    contents = mime.contents(message)
    if len(contents.views) > _MAX_VIEWS:
        raise eml.OverLimit("too_many_parts")
    writer = sender(headers.text("from"))
    signatures = cache(partial(_signatures, earlier, sent, vocabulary))
    readings = [
        Tally(writer, vocabulary, signatures).settle(remainder, subject.added)
        for remainder in _remainders(headers, contents, sent, vocabulary)
    ]
    reading = _reconcile(readings) if readings else Tally(writer, vocabulary).settle(Remainder(), subject.added)

    attached = {part.get_content_type() for part in contents.attachments}
    forwarded = "X-Forwarded-Message-Id" in message or "Resent-From" in message or "message/rfc822" in attached
    if forwarded or Kind.FORWARD_PREFIX in subject.prefixes:
        return Reading(Verdict.UNCLEAR, "forward", reading.words)
    if attached and (reading.verdict is Verdict.APPROVE or reading.reason in ("empty", *THANKS)):
        if is_button_word(reading.words, vocabulary) and _are_logos(contents.attachments, earlier):
            return replace(reading, reason="yes_known_signature")
        # "OK" may mean the version that is attached.
        return Reading(Verdict.UNCLEAR, "attachment" if readings else "unreadable", reading.words)
    return reading


def _remainders(
    headers: Headers, contents: mime.Contents, sent: Sequence[bytes], vocabulary: Vocabulary
) -> list[Remainder]:
    limit = _MAX_TEXT + 8 * max(map(len, sent), default=0)
    alts: set[str] = set()
    views = [(view[0], _lines(view, limit, alts)) for view in contents.views]
    views = [(part, lines) for part, lines in views if any(line.text for line in lines)]
    if [part.get_content_subtype() for part, _ in views] == ["plain", "html"] and _adds_nothing(
        views[0][1], views[1][1]
    ):
        del views[0]
    # Outlook names the writer in the quote's "To" as its directory does, whatever we called them.
    own = vocabulary.without_warnings(sender(headers.text("from")).names)
    people = sender(headers.text("to")).names | own
    remainders = []
    for part, lines in views:
        mails = [prepare(mail, legacy_charset(part)) for mail in sent]
        if alts and part.get_content_subtype() == "plain":
            # Descriptions of our own pictures are left for the subtraction, which expects them.
            theirs = [alt for alt in alts if not any(key(alt) in mail.asides for mail in mails)]
            lines = without_descriptions(lines, theirs)
        lines = inline_footnotes(lines, partial(_is_ours, mails))
        names = people.union(*(mail.names for mail in mails))
        remainders.append(subtract(lines, Attributions(mails, names, vocabulary)))
    return remainders


def _is_ours(mails: Sequence[Sent], line: Line) -> bool:
    return any(line.key in stream for mail in mails for stream in mail.streams)


def _lines(view: list[Message], limit: int, alts: set[str]) -> list[Line]:
    if view[0].get_content_type() == mime.GMAIL_REACTION:
        return [Line(json.loads(eml.body(view[0])[:1000])["emoji"]), *view_lines(view[1:], limit)]
    return view_lines(view, limit, alts)


def _adds_nothing(text: list[Line], html: list[Line]) -> bool:
    """Whether the text says just what the HTML does. Yahoo and Samsung drop its line breaks, so it is best not read."""
    for key_of in (attrgetter("key"), bare_key):
        if "".join(map(key_of, text)) == "".join(map(key_of, html)):
            above_text, above_html = ("".join(map(key_of, takewhile(_is_unmarked, lines))) for lines in (text, html))
            return len(above_text) >= len(above_html)
    return False


def _is_unmarked(line: Line) -> bool:
    return not line.marked


def _reconcile(readings: list[Reading]) -> Reading:
    verdicts = {reading.verdict for reading in readings}
    last = readings[-1]  # RFC 2046 section 5.1.4: the last alternative is the one that the person saw.
    for reading in readings:
        if reading.reason == "forward":
            return reading
    # Only HTML can show that something in the quote is struck out.
    if last.reason in ("inline_edit", "hidden_text"):
        return last
    if len(verdicts) == 1:
        return next((reading for reading in reversed(readings) if reading.reason not in THANKS), last)
    decided = [reading for reading in readings if reading.verdict is not Verdict.UNCLEAR]
    if Verdict.APPROVE not in verdicts and len({reading.verdict for reading in decided}) == 1:
        return decided[-1]
    words = "\n\n".join(dict.fromkeys(reading.words for reading in readings if reading.words))
    return replace(last, verdict=Verdict.UNCLEAR, reason="parts_disagree", words=words)


def _readable(earlier: Sequence[bytes]) -> list[tuple[Headers, mime.Contents]]:
    """An earlier reply that cannot be read teaches nothing, and must not spoil this one."""
    found = []
    for raw in earlier[-5:]:
        with suppress(Exception):
            found.append((Headers(raw), mime.contents(eml.parse(raw))))
    return found


def _are_logos(attachments: Sequence[Message], earlier: Sequence[bytes]) -> bool:
    """Whether each is a picture that came with an earlier reply too, as a signature's does."""
    seen = [part.get_payload(decode=True) for _, contents in _readable(earlier) for part in contents.attachments]
    return all(part.get_content_maintype() == "image" and part.get_payload(decode=True) in seen for part in attachments)


def _signatures(earlier: Sequence[bytes], sent: Sequence[bytes], vocabulary: Vocabulary) -> list[Signed]:
    found = []
    for headers, contents in _readable(earlier):
        try:
            remainders = _remainders(headers, contents, sent, vocabulary)
        except Exception:
            continue
        for remainder in remainders:
            tally = Tally(sender(headers.text("from")), vocabulary)
            for block in remainder.blocks:
                tally.add(block)
            found.append(tally.own)
    return found
