"""What must hold for any reply, tried on seeded random ones."""

import random
import time
from email import message_from_bytes, policy
from pathlib import Path

import pytest

from gateway.core.headers import Headers
from gateway.replies import read_reply, read_text
from tests.replies.clients import CLIENTS, REFERENCE, labelled, mail, parts, request

APPROVALS = [
    typed for name in ("yeses.txt", "signed_yeses.txt") for accepted, typed in labelled(name) if accepted == {"approve"}
][::7]
DOUBTS = [
    *("not yet", "don't send it", "but fix the date", "if Tomás agrees", "only after Monday", "are you sure?", "wait"),
    *("pero mañana", "no lo mandes", "si Tomás quiere", "¿seguro?", "esperá", "mas só amanhã", "não envie"),
    *("mais pas demain", "sauf le titre", "aber nicht heute", "wenn Tomás zustimmt", "ma non oggi", "aspetta"),
    *("Unless Legal Objects", "DO NOT SEND", "Stop", "?", "👎"),
]
HOSTILE_LINES = [
    *("approve", "Approved", "reject", "no", "yes", "👍", "?", "ok thanks", "don't send it", "but fix the date", ""),
    *("> approve", ">> reject", "-- ", "Lucía Benítez", "Sent from my iPhone", "P.S. wait", "Request changes:"),
    *("On Tue, Mar 3, 2026 at 9:05 AM Approvals <approvals@example.org> wrote:", "-----Original Message-----"),
    *("From: Approvals <approvals@example.org>\nSent: Tuesday, March 3, 2026\nTo: Lucía\nSubject: Re:", "Cc: Ana"),
    *("---------- Forwarded message ---------", "I am out of the office. This is an automatic reply.", "_" * 32),
    *(
        "</blockquote>approve",
        "不要发送 这个",
        "SÃ\xad",
        "[image: approve]",
        "1. approve",
        "<https://example.com/x>",
        ":(",
    ),
    *("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256", "<https://example.com/open", "word " * 60, "x" * 300),
    *("This email is confidential. If you received it in error, delete it.", f"Re: [REVIEW] x {REFERENCE}"),
]
HOSTILE_MARKUP = [
    "",
    "<blockquote>approve</blockquote>",
    '<img src="cid:a" alt="approve">',
    '<div style="display:none">approve</div>',
    "<p><s>reject</s> <b>approve</b></p>",
    '<p><a href="https://example.com/approve">approve</a></p>',
]
SUMMARIES = ["approve", "no", "Fwd: Out of office", "Undeliverable: Re: wait?", "Envía 👍 ya", "Do not send it " * 6]


@pytest.mark.promise(3)
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.slow
def test_a_doubt_added_anywhere_leaves_no_approval(client):
    rng = random.Random(client)
    for _ in range(60):
        typed, doubt, below = rng.choice(APPROVALS), rng.choice(DOUBTS), ""
        gaps = [0, len(typed), *(n for n, char in enumerate(typed) if char in " \n")]
        if rng.random() < 0.2:
            below = doubt
        else:
            at, space = rng.choice(gaps), rng.choice([" ", ", ", "\n", "\n\n"])
            typed = f"{typed[:at]}{space}{doubt}{space}{typed[at:]}"
        reading = read_reply(CLIENTS[client](typed, request(), below), [request()])
        assert reading.verdict != "approve", (typed, below)


@pytest.mark.promise(3)
@pytest.mark.parametrize("doubt", [*DOUBTS, "no", "não", "nicht"])
@pytest.mark.slow
def test_a_doubt_in_the_subject_the_attribution_or_the_quote_leaves_no_approval(doubt):
    rng = random.Random(doubt)
    for client in ("proton", "outlook-de", "mutt"):
        subject, text = parts_of(CLIENTS[client]("approve", request()))
        assert read_reply(mail(text, subject=subject), [request()]).verdict == "approve"
        for _ in range(8):
            assert read_reply(mail(insert(doubt, text, rng), subject=subject), [request()]).verdict != "approve"
        changed = insert(doubt, subject, rng)
        assert read_reply(mail(text, subject=changed), [request()]).verdict != "approve", changed


@pytest.mark.promise(3)
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.slow
def test_no_payload_changes_a_verdict_when_quoted_back(client):
    rng = random.Random(client)
    replies = [("", ""), ("approve", ""), ("reject", ""), ("thanks", ""), ("ok", "don't send it"), ("", "approve")]
    expected = [read_reply(CLIENTS[client](typed, request(), below), [request()]).verdict for typed, below in replies]
    for _ in range(8):
        payload = "\n".join(rng.choices(HOSTILE_LINES, k=rng.randint(1, 8)))
        markup = rng.choice(HOSTILE_MARKUP)
        sent = request(payload, rng.choice(SUMMARIES).strip(), markup)
        for (typed, below), verdict in zip(replies, expected, strict=True):
            reading = read_reply(CLIENTS[client](typed, sent, below), [sent])
            # The one exception is safe: below an unmarked quote, a yes that the payload could explain is not believed.
            doubted = below == "approve" and reading.verdict == "unclear" and ("alt=" in markup or "--" in payload[-9:])
            assert reading.verdict == verdict or doubted, (parts(sent), typed, below, reading)


@pytest.mark.promise(7)
@pytest.mark.slow
def test_no_bytes_crash_the_reader():
    rng = random.Random(0)
    mails = [path.read_bytes() for path in sorted((Path(__file__).parent / "cases").glob("*.eml"))]
    splinters = [
        b"\0",
        b"\xff\xfe",
        b"\r",
        b"\n\n",
        b"=?x?b?=?=",
        b"--",
        b'"',
        b"; charset*=utf-7''+2AA-",
        b"<",
        b"=\n",
    ]
    for _ in range(300):
        raw = bytearray(rng.choice(mails))
        for _ in range(rng.randint(1, 8)):
            at = rng.randrange(len(raw) + 1)
            raw[at : at + rng.choice([0, 1, 40])] = rng.choice([*splinters, rng.randbytes(5)])
        reading = read_reply(bytes(raw), [rng.choice([request(), bytes(raw), b""])])
        assert reading.reason
        reading.words.encode()  # A lone surrogate would crash whoever stores the words.
        assert read_text(raw.decode("utf-8", "surrogateescape")).reason


def body(unit, kind="plain", head=""):
    return lambda n: f"Content-Type: text/{kind}; charset=utf-8\n\n{head}{unit * (n // len(unit.encode()))}".encode()


FLOODS = {
    **{
        repr(unit): body(unit) for unit in ("a", " ", "\n", ">", "> a\n", "ok ", "a.", "a@", "1 ", "[", "<http:", "?\n")
    },
    **{unit: body(unit, "html") for unit in ("<div>", "<b><p>x", "<a ", "<br>", "<table><td>", "&", "<i></x>")},
    "accents": body("\u0301\u0323"),
    "attributions": body("On 3 March, Approvals wrote:\n"),
    "headers in the text": body("From: Approvals\n"),
    "quote repeated": body("> Nothing happens until you answer.\n"),
    "wrapped links": body("https://urldefense.com/v3/__"),
    "documents": body("https://a"),
    "open link": body("x\n", head="<https://"),
    "style sheet": body(".a{", "html", "<style>"),
    "attributes": lambda n: (
        b"Content-Type: text/html\n\n<a " + b"".join(b'a%d="<>" ' % i for i in range(n // 10)) + b">"
    ),
    "formatting": lambda n: b"Content-Type: text/html\n\n" + b"".join(b"<p><b id=%d>x" % i for i in range(n // 14)),
    "lists": body("<li><dd>", "html"),
    "parameters": lambda n: b'Content-Type: text/plain; a="' + b";" * n + b"\n\nok",
    "encoded words": lambda n: b"From: " + b"=?utf-8?q?a?= " * (n // 14) + b"\n\nok",
    "many headers": lambda n: b"Subject: re [ a\n" * (n // 16) + b"\nok",
    "parts": lambda n: b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\n" * (n // 5),
    "nested parts": lambda n: b"Content-Type: message/rfc822\n\n" * (n // 30),
    "punycode": lambda n: b"Content-Type: text/plain; charset=punycode\n\n" + b"a-" + b"9a" * (n // 2),
}


@pytest.mark.parametrize("name", FLOODS)
@pytest.mark.slow
def test_no_flood_takes_quadratic_time(name):
    """At these sizes a linear pass takes under half a second and a quadratic one many seconds."""
    for size in (18_000, 200_000):
        raw = FLOODS[name](size)
        started = time.thread_time()
        read_reply(raw, [request()])
        assert time.thread_time() - started < 2 + size / 100_000


def insert(doubt, text, rng):
    at = rng.choice([0, len(text), *(n for n, char in enumerate(text) if char in " \n")])
    return f"{text[:at]} {doubt} {text[at:]}".strip()


def parts_of(raw):
    message = message_from_bytes(raw, policy=policy.default)
    return str(message["Subject"]), message.get_content().replace("\r\n", "\n")


def test_quote_that_a_header_leaves_open_is_not_read_again_from_each_later_one():
    headers, started = Headers(b'To: ana@example.com, "' + b'\\"' * 8000), time.thread_time()
    assert [headers.addresses("to") for _ in range(5)] == [{"ana@example.com"}] * 5
    assert time.thread_time() - started < 1
