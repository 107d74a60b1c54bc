"""What people write: a reply, a choice from a digest, and words in a chat or to the assistant."""

import traceback
from contextlib import suppress
from email.message import Message
from pathlib import Path

from experiments.fuzz.target import TESTS, Target, as_text, takes_linear_time
from gateway.core import eml
from gateway.core.headers import Headers
from gateway.core.verdict import Objection, Verdict
from gateway.mail import citation
from gateway.replies import load_vocabulary, orders, read_reply, read_text
from gateway.replies.asking import read_ask, read_loose
from gateway.replies.choices import read_choices
from gateway.replies.reader import _read_mail
from gateway.replies.subject import read_subject
from tests.replies.clients import PERSON, REFERENCE, labelled, mail, request

STOP = "wait, don't"


def reader(_: Path) -> Target:
    vocabulary, sent = load_vocabulary(), [(TESTS / "replies" / "request.eml").read_bytes()]

    def check(data: bytes) -> None:
        reading = read_reply(data, sent)
        reading.words.encode()  # A lone surrogate would crash whoever stores the words.
        assert reading.reason
        citation.subject_tag(Headers(data).subject)
        citation.quoted(data)
        if reading.reason == "unreadable":  # The reader swallows every error. None may be of its own making.
            try:
                _read_mail(data, Headers(data), read_subject("", (), vocabulary), sent, vocabulary, ())
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                if "/gateway/" in place.filename and place.name != "_lines":  # There, a reaction has no emoji.
                    raise
        if reading.verdict is Verdict.APPROVE and (stopped := _with_stop(eml.parse(data), subject)):
            assert read_reply(stopped, sent).verdict is not Verdict.APPROVE

    cases = [path.read_bytes() for path in sorted((TESTS / "replies" / "cases").glob("*.eml"))]
    subject = f"Re: {Headers(sent[0]).subject}"
    head = f"From: {PERSON}\nSubject: {subject}\n"
    short = [f"{head}\n{text}".encode() for text in ("approve", "Sí\n\n--\nLucía\nTel. 555 0100", "ok\n> Risks:\n")]
    short += [f"{head}Content-Type: text/html\n\n<p style='color:red'>ok</p><blockquote>Risks:</blockquote>".encode()]
    return Target(check, [*short, *cases], longest=4096)


def _with_stop(message: Message, subject: str) -> bytes | None:
    """The same text and HTML, with a stop typed above them."""
    bodies = {part.get_content_type(): eml.body(part) for part in message.walk()}
    text, html = bodies.get("text/plain"), bodies.get("text/html")
    return mail(text and f"{STOP}\n{text}", html and f"<p>{STOP}</p>{html}", subject) if text and html != "" else None


def choices(_: Path) -> Target:
    def check(data: bytes) -> None:
        text = as_text(data)
        chosen = read_choices(text, 3, load_vocabulary())
        assert chosen.named <= {1, 2, 3} and not chosen.approve & chosen.reject
        assert not read_choices(f"{text} but not yet", 3, load_vocabulary()).approve

    return Target(check, [b"approve 1 and 3, reject 2", b"aprobar 1-3, gracias", b"todos", b"1 y 3 ok"])


def words(_: Path) -> Target:
    vocabulary = load_vocabulary()

    def as_mail(text: str, subject: str = "Re: Lunch") -> bytes:
        return f"From: {PERSON}\nIn-Reply-To: <1@example.org>\nSubject: {subject}\n\n{text}".encode()

    def in_chat(data: bytes) -> None:
        reading = read_text(text := as_text(data))
        assert all(old.strip() and new.strip() for old, new in reading.edits)
        assert not (reading.stop and reading.verdict is Verdict.APPROVE)
        orders.is_errand(text, vocabulary)
        for stopped in (f"{text}\n{STOP}", f"{STOP}\n{text}"):
            assert read_text(stopped).objection is not Objection.NONE
            assert not orders.asks_for_list(stopped, vocabulary)
        assert not orders.is_mere_question(f"{STOP}\n{text}", vocabulary)

    def to_assistant(data: bytes) -> None:
        """A quoted line is never taken for the writer's own."""
        with suppress(eml.OverLimit):
            asked = read_ask(as_mail(f"{as_text(data)}\n> Pay xq7z\n"), vocabulary)
            assert "xq7z" not in asked.words or b"xq7z" in data

    def loose(data: bytes) -> None:
        reading = read_loose(as_mail(f"{STOP}\n\n{as_text(data)}"), vocabulary, ())
        assert reading.objection is not Objection.NONE

    def in_subject(data: bytes) -> None:
        subject = f"{STOP} {' '.join(as_text(data[:500]).split())} Re: [REVIEW] Send the price list {REFERENCE}"
        assert read_reply(as_mail("approve", subject), [request()]).verdict is not Verdict.APPROVE

    def check(data: bytes) -> None:
        """The first byte says where the rest is written."""
        read = (in_chat, to_assistant, loose, in_subject)[sum(data[:1]) % 4]
        read(data[1:])
        takes_linear_time(read, data[1:], one_in=3000)

    sets = sorted((TESTS / "replies" / "sets").glob("*.txt"))
    typed = [text for path in sets for _, text in labelled(path.name)]
    typed = typed[:: len(typed) // 200]
    block = "From: Ana <ana@example.com>\nDate: 3 March 2026\nSubject: Lunch\nTo: b@example.com [mailto:b@example.com]"
    quotes = [f"Answer her\n\n---------- Forwarded message ---------\n{block}\n\nHi", f"Thanks\n\n{block}\n\nHi"]
    quotes += ["Thanks\n\nOn 3 March 2026, Ana <ana@example.com> wrote:\n> Hi\n\nok", "RE: Fwd: [EXTERNAL] AW[2]:"]
    commands = ["pending?", "go on", "ask again", "stop everything", '"Monday" -> "Friday", please', "tell Ana hello"]
    seeds = [f"{number % 4}{text}" for number, text in enumerate(typed)]
    seeds += [f"{place}{text}" for place in range(4) for text in quotes + commands]
    return Target(check, [seed.encode() for seed in seeds], longest=4096)
