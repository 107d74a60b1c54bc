"""A signature that the reader does not know costs one help mail, and never hides a condition."""

from email import message_from_bytes, policy

import pytest

from gateway.replies import read_reply
from tests.replies.clients import CLIENTS, divs, mail, request
from tests.site import GABRIEL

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
    "Sent from my trusty old toaster",
    "Nordwind: fair winds since 1921",
    "This message is confidential, and whosoever peruses it unbidden shall forfeit their biscuits if caught.",
]


def read(typed, *earlier, client="button"):
    replies = [CLIENTS["gmail-en"](text, request()) for text in earlier]
    return read_reply(CLIENTS[client](typed, request()), [request()], earlier=replies)


@pytest.mark.parametrize("signature", ODD_SIGNATURES)
def test_an_unknown_signature_does_not_lock_a_person_out(signature):
    first = f"Sounds good\n\n{signature}"
    assert read(first).verdict == "unclear"
    assert read(f"approve\n\n{signature}").verdict == "unclear"
    for client in ("button", "outlook-en"):
        reading = read(f"approve\n\n{signature}", first, client=client)
        assert (reading.verdict, reading.reason, reading.words) == ("approve", "yes_known_signature", "approve")
    assert read(f"rechazar\n\n{signature}", first).verdict == "reject"
    assert read(f"Pedir cambios:\nmás corto\n\n{signature}", first).verdict == "changes"


@pytest.mark.parametrize(
    "ending",
    [
        "only if Tomás agrees",
        "Tomás has the last word",
        "Tomás has the last word\n\nLucía",
        "see https://example.com/v2 instead",
        "Lucía\n\nonly if Tomás agrees",
        "Lucía\n\nTomás should get it before the others",
        "Lucía\n\nP.S. Tomás has the last word",
        "Lucía\nWho is on the list?",
        "Lucía\nHold for Tomás\n+1 617 555 0188",
        "Lucía\nTomás has to approve as well\n+1 617 555 0188",
        "Lucía Benítez\nDo not send it to the press",
        "Lucía Benítez\n\nBut change the date",
        "This message is confidential and for that reason you should wait with it.",
    ],
)
def test_a_condition_does_not_become_a_signature_by_being_repeated(ending):
    assert read(f"approve\n\n{ending}", f"ok\n\n{ending}").verdict != "approve"


@pytest.mark.parametrize(
    "typed", ["yes\n\n{}", "approve it later\n\n{}", "approve\nTomás too\n\n{}", "approve\n\n{}\nTomás too"]
)
def test_a_known_signature_excuses_nothing_but_itself_under_the_button_word(typed):
    assert read(typed.format(ODD_SIGNATURES[0]), f"ok\n\n{ODD_SIGNATURES[0]}").verdict != "approve"


def test_the_words_hold_neither_quote_nor_signature():
    typed = "Dale, pero sin el precio\n\nLucía Benítez\nGerente de Ventas\n\nEnviado desde mi iPhone"
    assert read(typed, client="gmail-es").words == "Dale, pero sin el precio"


@pytest.mark.parametrize(("sender", "typed"), [("Nora Ortiz", "ok\n\nNO"), ("Wait Stop", "ok, wait")])
def test_a_name_that_spells_an_objection_does_not_excuse_it(sender, typed):
    raw = f"From: {sender} <a@example.com>\n\n{typed}".encode()
    assert read_reply(raw, [request()]).verdict != "approve"


@pytest.mark.parametrize(("kind", "verdict"), [("image", "approve"), ("application", "unclear")])
def test_an_attached_logo_does_not_lock_a_person_out(kind, verdict):
    def reply(typed, content=b"logo"):
        message = message_from_bytes(mail(typed), policy=policy.default)
        message.add_attachment(content, kind, "png", filename="logo.png")
        return message.as_bytes()

    assert read_reply(reply("approve"), [request()]).reason == "attachment"
    assert read_reply(reply("approve"), [request()], earlier=[reply("ok")]).verdict == verdict
    assert read_reply(reply("approve", b"other"), [request()], earlier=[reply("ok")]).reason == "attachment"


@pytest.mark.parametrize("alt", ["Nordwind sails at dawn", "A blue ship\n\nDescription automatically generated"])
def test_the_description_of_a_logo_is_not_taken_for_a_remark(alt):
    typed = "ok\n\nLucía Benítez"
    text = f"{typed}\n[{alt}]"
    assert read_reply(mail(text, f'{divs(typed)}<img alt="{alt}">'), [request()]).verdict == "approve"
    assert read_reply(mail(text, divs(typed)), [request()]).verdict != "approve"


def test_a_yes_beside_a_pasted_screenshot_is_no_yes():
    assert read_reply(mail(html='ok<br><img src="cid:a" alt="image0.png">'), [request()]).verdict == "unclear"


def test_the_help_mails_button_works_under_the_signature_that_called_for_it(site):
    run, signature = site.propose(), "Gabriel\nMaking spreadsheets sing"
    site.reply(run, f"Sounds good\n\n{signature}")
    site.poll()
    assert site.state(run) == "pending"
    button = site.draft_reply(run, In_Reply_To=None, References=None)
    button.set_content(f"approve\n\n{signature}")
    site.bench.send(button, GABRIEL)
    site.poll()
    assert site.effects() == [run]
