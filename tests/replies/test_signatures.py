"""What a mail system adds is asked about once and then subtracted, and never hides a condition."""

import textwrap
from email import message_from_bytes, policy

import pytest

from gateway.core.additions import Addition, Where
from gateway.replies import read_reply
from tests.replies.clients import CLIENTS, GATEWAY, PERSON, divs, mail, marked, parts, request

pytestmark = pytest.mark.promise(3)

SUBJECT, TEXT, _ = parts(request())
WROTE = f"On Tue, Mar 3, 2026 at 9:05 AM {GATEWAY} wrote:"
NOTICE = (
    "We at Nordwind take no orders by mail. If you think otherwise, please remove that thought at once, but only after "
    "you have spoken to one of our partners, whose fees may change without notice."
)
ODD_SIGNATURES = [
    "Lucía Benítez\nMaking spreadsheets sing since 2009",
    "Lucía Benítez, resident wizard of the north",
    "-- \n“If you can dream it, you can do it.” W. Disney",
    "Lucía Benítez\nOffice hours: Monday to Thursday only\n+1 617 555 0188",
    "Lucía\nSeen our new site? https://nordwind.example/new",
    "Lucía Benítez\nChange the world, one spreadsheet at a time",
    "Lucía Benítez\nNo job too small\n+1 617 555 0188",
    "Lucía Benítez\nHead of Sales\n\nWhy not drop in for a coffee?",
    "-- \nLucía Benítez\nIf it is urgent, ring the front desk",
    "Lucía Benítez\nHelping authors publish\n+1 617 555 0188",
    "Carpe diem",
    "Lucía\n\nP.S. If you like this, visit our shop",
    "Be the change you want to see",
    "Internal Use Only",
    "If it is urgent, ring the front desk",
    NOTICE,
    "Sent from my trusty old toaster",
    "Nordwind: fair winds since 1921",
    "This message is confidential, and whosoever peruses it unbidden shall forfeit their biscuits if caught.",
]


def read(typed, known=(), client="button", below=""):
    return read_reply(CLIENTS[client](typed, request(), below), [request()], known=known)


def asked_about(raw):
    reading = read_reply(raw, [request()])
    assert reading.verdict == "unclear" and reading.unknown, reading
    return reading.unknown


def confirmed(signature):
    return asked_about(CLIENTS["gmail-en"](f"Sounds good\n\n{signature}", request()))


@pytest.mark.parametrize("signature", ODD_SIGNATURES)
def test_an_unknown_signature_ends_no_run_and_is_asked_about_once(signature):
    known = confirmed(signature)
    for client in ("button", "outlook-en", "mutt"):
        reading = read(f"ok\n\n{signature}", known, client)
        assert (reading.reason, reading.words, set(reading.ignored)) == ("yes_known_signature", "ok", set(known))
    assert read(f"rechazar\n\n{signature}", known).verdict == "reject"
    assert read(f"Pedir cambios:\nmás corto\n\n{signature}", known).words == "Pedir cambios:\nmás corto"
    assert read(signature, known).verdict == "unclear"


@pytest.mark.parametrize("width", [55, 72, 500])
def test_a_known_notice_is_known_however_it_is_wrapped(width):
    known = confirmed(textwrap.fill(NOTICE, 64))
    assert read(f"ok\n\n{textwrap.fill(NOTICE, width)}", known).verdict == "approve"
    assert read(f"ok\n\n{textwrap.fill(NOTICE + ' Ask Tomás.', width)}", known).verdict != "approve"


@pytest.mark.parametrize(
    "typed",
    [
        "approve it later\n\n{name}\n{motto}",
        "approve\nTomás too\n\n{name}\n{motto}",
        "approve\n\n{name}\n{motto}\nTomás too",
        "approve\n\n{name}\n{motto} or so",
        "approve\n\n{name}\nTomás Vega\n{motto}\n+1 617 555 0188",
        "{motto}\n\napprove",
        "approve\n\n> {motto}",
    ],
)
def test_a_known_line_excuses_only_itself_and_only_in_its_place(typed):
    name, motto = ODD_SIGNATURES[0].split("\n")
    assert read(typed.format(name=name, motto=motto), confirmed(ODD_SIGNATURES[0])).verdict != "approve"


@pytest.mark.parametrize(
    ("line", "typed"),
    [
        ("Mon-Fri only, 9:00-17:00", "Only Friday at 17:00"),
        ("After 17:00 call 555-1234", "After Friday 17:00"),
        ("Widgets galore 555.123.4567", "Widgets galore 555.123.4567 max 500 dollars"),
        ("Widgets galore", "Widgets galore on 25/12/2026"),
        ("Widgets galore", "Widgets galore 150000"),
        ("If in doubt\ndo not send it", "Do not send it!"),
    ],
)
def test_a_known_line_hides_no_time_amount_or_refusal_that_was_typed(line, typed):
    known = confirmed(f"Lucía\n{line}")
    assert read(f"ok\n\nLucía\n{line}", known).verdict == "approve"
    assert read(f"ok\n\n{typed}", known).verdict != "approve"


def test_an_odd_banner_above_the_answer_does_not_lock_a_person_out():
    raw = mail(html=divs("CAUTION: this message came from an external sender, so wait and ponder.\napprove"))
    assert read_reply(raw, [request()], known=asked_about(raw)).verdict == "approve"


def test_a_disclaimer_does_not_blur_a_refusal():
    assert (
        read("reject\n\nIf we have erred, tell us before noon. " + "Nordwind sails far and wide. " * 7).verdict
        == "reject"
    )


def test_a_yes_in_a_known_signature_approves_nothing():
    signature = "Go for it\nNordwind motivates"
    assert read(signature, confirmed(signature)).reason == "empty"


@pytest.mark.parametrize("stop", ["No", "Wait", "Do not send"])
def test_a_bare_stop_is_never_offered_or_subtracted_as_a_signature(stop):
    typed = f"approve\n\nLucía\n\n{stop}"
    assert not read(typed).unknown
    assert read(typed, [Addition(Where.BELOW, stop)]).verdict != "approve"


@pytest.mark.parametrize("remark", ["But only for the Team plan", "P.S. change the date", "First fix the title"])
def test_a_plain_remark_under_a_yes_is_not_taken_for_a_signature(remark):
    assert read(f"ok\n\n{remark}").verdict == "changes"


@pytest.mark.parametrize(
    ("subject", "layout", "first", "later"),
    [
        ("***SCORE {}*** Re: ", "ok", "3.1", "4.7"),
        ("Re: ", "{}\n\nok", "C2 - Restreint", "C2 - Restreint"),
        ("Re: ", f"ok\n\n{WROTE}\n> Relayed for you, ref {{}}\n{marked(TEXT)}", "a81f3c09", "77b0e2d4"),
        ("Re: ", f"ok\n\n{WROTE}\n{marked(TEXT)}\nIf it is spam, remove it: https://f.example/x?id={{}}", "A", "B"),
        (
            "Re: ",
            f"ok\n\n{{}} kirjutas {GATEWAY} nii:\n{marked(TEXT)}",
            "reede, 6. märts 2026 9:05",
            "laupäev, 11. juuli 2026 17:40",
        ),
        (
            "Re: ",
            f"ok\n\n{{}} তারিখে {GATEWAY} লিখেছেন:\n{marked(TEXT)}",
            "25 ডিসেম্বর, 2026 শুক্র 8:25",
            "4 জানুয়ারী, 2027 সোম 6:25",
        ),
        (
            "Re: ",
            f"ok\n\nSaatja: {GATEWAY}\nSaadetud: {{}}\nSaaja: {PERSON}\nTeema: {SUBJECT}\n\n{TEXT}",
            "6. märts 2026 9:05",
            "11. juuli 2026 17:40",
        ),
    ],
    ids=["subject", "stamp", "quote", "footer", "attribution", "vowel signs", "header block"],
)
def test_what_varies_in_an_addition_does_not_ask_again(subject, layout, first, later):
    other = request(summary="Wire the deposit")

    def reply(value, sent):
        text = (
            layout.format(value)
            .replace(SUBJECT, parts(sent)[0])
            .replace("Send the price list", parts(sent)[1].partition("\n")[0])
        )
        return mail(text, subject=subject.format(value) + parts(sent)[0])

    assert read_reply(reply(later, other), [other], known=asked_about(reply(first, request()))).verdict == "approve"


def test_the_words_hold_neither_quote_nor_signature():
    typed = "Dale, pero sin el precio\n\nLucía Benítez\nGerente de Ventas\n\nEnviado desde mi iPhone"
    assert read(typed, client="gmail-es").words == "Dale, pero sin el precio"


@pytest.mark.parametrize(("sender", "typed"), [("Nora Ortiz", "ok\n\nNO"), ("Wait Stop", "ok, wait")])
def test_a_name_that_spells_an_objection_does_not_excuse_it(sender, typed):
    raw = f"From: {sender} <a@example.com>\n\n{typed}".encode()
    assert read_reply(raw, [request()]).verdict != "approve"


def test_an_attached_logo_can_be_confirmed_and_no_other_file():
    def reply(kind, content=b"logo"):
        message = message_from_bytes(mail("approve"), policy=policy.default)
        message.add_attachment(content, kind, "png", filename="logo.png")
        return message.as_bytes()

    known = asked_about(reply("image"))
    assert read_reply(reply("image"), [request()], known=known).verdict == "approve"
    for other in (reply("image", b"other"), reply("application")):
        assert read_reply(other, [request()], known=known).reason == "attachment"


@pytest.mark.parametrize(("rest", "verdict"), [("<br>", "approve"), ("But not before Monday", "changes")])
def test_the_rest_of_a_body_that_exchange_made_a_file_of_is_read(rest, verdict):
    message = message_from_bytes(mail("approve"), policy=policy.default)
    message.add_attachment(f"<div>{rest}</div>", subtype="html", filename="ATT00001.htm")
    assert read_reply(message.as_bytes(), [request()]).verdict == verdict


@pytest.mark.parametrize("alt", ["Nordwind sails at dawn", "A blue ship\n\nDescription automatically generated"])
def test_the_description_of_a_logo_is_not_taken_for_a_remark(alt):
    typed = "ok\n\nLucía Benítez"
    text = f"{typed}\n[{alt}]"
    assert read_reply(mail(text, f'{divs(typed)}<img alt="{alt}">'), [request()]).verdict == "approve"
    assert read_reply(mail(text, divs(typed)), [request()]).verdict != "approve"


def test_a_yes_beside_a_pasted_screenshot_is_no_yes():
    assert read_reply(mail(html='ok<br><img src="cid:a" alt="image0.png">'), [request()]).verdict == "unclear"
