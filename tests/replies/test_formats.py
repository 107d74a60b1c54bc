"""Encodings, attachments, limits, and mail that no person wrote."""

import pytest

from gateway.replies import read_reply, read_text
from tests.replies.clients import mail, parts, request

SUBJECT = parts(request())[0]


def read(raw):
    reading = read_reply(raw if isinstance(raw, bytes) else raw.encode(), [request()])
    return reading.verdict, reading.reason


def multipart(kind, *children, head=""):
    body = "".join(f"--b\n{child}\n" for child in children)
    return f"{head}Content-Type: multipart/{kind}; boundary=b\n\n{body}--b--\n"


def report(action):
    fields = (
        "Reporting-MTA: dns; mx.example.org\n\nFinal-Recipient: rfc822; lucia@nordwind.example\n"
        f"Action: {action}\nStatus: 5.1.1\nDiagnostic-Code: smtp; 550 No such\n user\n"
    )
    return multipart("report", "\napprove", f"Content-Type: message/delivery-status\n\n{fields}")


@pytest.mark.parametrize(
    ("label", "data"),
    [
        ("utf-8", "Sí, envíalo".encode("latin-1")),
        ("iso-8859-1", "Sí, envíalo".encode()),
        ("no-such-charset", "Sí, envíalo".encode()),
        ("utf-8", "Sí, envíalo".encode().decode("cp1252").encode()),
        ("utf-16", "Sí, envíalo".encode("utf-16")),
        ("macintosh", "Sí, envíalo".encode("mac-roman")),
    ],
)
def test_a_wrong_or_old_charset_does_not_lose_a_yes(label, data):
    assert read(f"Content-Type: text/plain; charset={label}\n\n".encode() + data) == ("approve", "yes")


def test_flowed_text_broken_inside_a_word_is_joined():
    head = "Content-Type: text/plain; format=flowed; DelSp=Yes\n\n"
    assert read(f"{head}appr \nove")[0] == "approve"
    assert read(f"{head}dis \napprove")[0] == "reject"


def test_pgp_armour_is_not_taken_for_words_and_hides_none():
    signed = (
        "\n-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\napprove\n-----BEGIN PGP SIGNATURE-----\n\n"
        f"{'iQEz' * 16}\nAb3d\n=x9Qk\n-----END PGP SIGNATURE-----\n"
    )
    assert read(signed)[0] == "approve"
    assert read(f"{signed}not yet")[0] == "unclear"


def test_text_after_a_picture_is_read_too():
    picture = "Content-Type: image/png\nContent-ID: <a>\n\nx"
    assert read(multipart("mixed", "\nok", picture))[0] == "approve"
    assert read(multipart("mixed", "\nok", picture, "\nbut use this picture"))[0] == "changes"


@pytest.mark.promise(3)
def test_a_yes_with_an_attachment_may_be_for_the_attachment():
    attachment = "Content-Type: text/plain\nContent-Disposition: attachment; filename=v2.txt\n\napprove"
    assert read(multipart("mixed", "\nok", attachment)) == ("unclear", "attachment")


@pytest.mark.promise(3)
@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ("Content-Type: message/rfc822\n\n" * 20 + "\napprove", "too_deep"),
        ("Content-Type: text/html\n\n" + "<div>" * 500 + "approve", "too_deep"),
        (multipart("mixed", *["\napprove"] * 200), "too_many_parts"),
        ("\napprove" + " " * 600_000, "too_large"),
        ("\n" + "approve\n" * 500, "too_long"),
        ("Content-Type: text/vnd.google.email-reaction+json\n\n{", "unreadable"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mail_beyond_the_limits_is_unclear(raw, reason):
    assert read(raw) == ("unclear", reason)


def test_a_flood_of_short_lines_is_refused_before_the_parser_stores_them():
    baggage = "Content-Type: application/pgp-signature\n\n" + "x\n" * 200_000
    assert read(multipart("mixed", "\napprove", baggage)) == ("unclear", "too_large")


def test_a_payload_beyond_the_limits_does_not_break_the_buttons():
    assert read_reply(mail("approve"), [request(markup="<div>" * 500)]).verdict == "approve"


def test_a_bounce_says_who_was_not_reached_and_why():
    reading = read_reply(report("failed").encode(), [request()])
    assert (reading.reason, reading.words) == ("bounce", "lucia@nordwind.example: 550 No such user")
    prose = mail("Sorry.\n\n<lucia@nordwind.example>:\n552 Mailbox full", From="MAILER-DAEMON@example.org")
    assert read_reply(prose, [request()]).words == "<lucia@nordwind.example>:\n552 Mailbox full"


def test_a_delay_or_a_delivery_is_no_bounce():
    assert read(report("delayed")) == ("automatic", "delivery_delay")
    assert read(report("delivered")) == ("automatic", "delivery_receipt")
    warning = mail("We will keep trying.", subject=f"Warning: {SUBJECT}", From="mailer-daemon@example.org")
    assert read(warning) == ("automatic", "delivery_delay")


def test_a_bounce_beyond_the_limits_is_not_answered():
    raw = multipart("mixed", *["\nx"] * 200, head="From: MAILER-DAEMON@example.org\n")
    assert read(raw) == ("automatic", "bounce")


@pytest.mark.promise(3)
@pytest.mark.parametrize(
    "headers",
    [
        {"Auto_Submitted": "auto-replied; owner=x"},
        {"Precedence": "bulk"},
        {"Return_Path": "<>"},
        {"X_Autoreply": "yes"},
        {"subject": f"Automatische Antwort: {SUBJECT}"},
        {"subject": f"Lu : {SUBJECT}"},
    ],
)
def test_a_robot_that_says_yes_approves_nothing(headers):
    assert read(mail("approve", **headers))[0] == "automatic"


@pytest.mark.parametrize(
    ("text", "headers"),
    [
        ("Stop. I am out of the office until Monday.", {}),
        ("Wait, this reads like an automated message.", {}),
        ("Sofi is on holiday, so it should go next week.", {}),
        ("approve", {"subject": f"Re: {SUBJECT} out of office"}),
        ("Not this one", {"subject": f"Failure: {SUBJECT}"}),
        ("Wait", {"subject": f"Automatic reply: {SUBJECT}"}),
        ("No", {"subject": f"Read: {SUBJECT}"}),
    ],
)
def test_no_words_make_a_person_a_robot(text, headers):
    verdict, reason = read(mail(text, **headers))
    assert verdict not in ("automatic", "approve")
    assert reason not in ("only_courtesy", "acknowledgement")


@pytest.mark.parametrize("precedence", ["list", "bulk"])
def test_a_group_or_an_office_does_not_make_a_person_a_robot(precedence):
    group = {"List_Id": "<approvals.example.org>", "Precedence": precedence}
    assert (
        read(mail("approve", **group))[0] == read(mail("approve", From="postmaster@nordwind.example"))[0] == "approve"
    )
    assert read(mail("approve", **group, Auto_Submitted="auto-replied"))[0] == "automatic"


@pytest.mark.parametrize("thanks", ["Thanks", "Got it"])
def test_no_doubt_passes_for_mere_thanks(thanks):
    attachment = "Content-Type: application/pdf\n\nx"
    for raw in (
        mail(f"{thanks}\n\nLucía\n\nTomás has the last word"),
        mail(f"{thanks}\n\n> Tomás is against it"),
        mail("Hold on", thanks),
        multipart("mixed", f"\n{thanks}", attachment),
    ):
        assert read(raw)[1] not in ("only_courtesy", "acknowledgement"), raw


@pytest.mark.parametrize(
    ("text", "verdict", "reason"),
    [
        ("👍🏾", "approve", "yes"),
        ("Dale, mandalo", "approve", "yes"),
        ("👎", "reject", "no"),
        ("stop", "reject", "no"),
        ("cancel", "reject", "no"),
        ("wait", "unclear", "deferral"),
        ("pará", "unclear", "deferral"),
        ("Dale, pero es para Ana", "changes", "condition"),
        ("esperá", "unclear", "deferral"),
        ("gracias", "unclear", "only_courtesy"),
        ("❤️", "unclear", "only_courtesy"),
        ("Confirmo, recibido", "unclear", "acknowledgement"),
        ("mandalo si todo bien", "changes", "condition"),
        ("enviar si aprobado", "changes", "condition"),
        ("aprobado si procede", "changes", "condition"),
        ("listo", "approve", "yes"),
        ("publicá", "approve", "yes"),
        ("Pública", "unclear", "unknown_words"),
        ("no hace falta", "reject", "no"),
        ("no hace falta cambiar nada", "unclear", "negation"),
        ("envié", "unclear", "unknown_words"),
        ("a\u0336p\u0336prove", "unclear", "unknown_words"),
        ("> approve", "unclear", "unknown_words"),
        ("", "unclear", "empty"),
        pytest.param("ok " * 10_000, "unclear", "too_long", id="flood"),
    ],
)
def test_a_chat_message_is_not_misread(text, verdict, reason):
    reading = read_text(text)
    assert (reading.verdict, reading.reason) == (verdict, reason)


@pytest.mark.parametrize(
    ("text", "summary", "verdict"),
    [
        ("Yes, delete them", "Prune old branches", "unclear"),
        ("Yes, delete the stale branches", "Delete 14 stale branches", "unclear"),
        ("Delete them", "Delete 14 stale branches", "unclear"),
        ("Sí, borralas", "Limpiar ramas viejas", "unclear"),
        ("Ok, update the record", "Update the DNS record", "unclear"),
        ("Yes, but delete only the merged ones", "Delete 14 stale branches", "changes"),
        ("Yes, delete the last paragraph", "Publish the post", "changes"),
    ],
)
def test_a_yes_in_the_words_of_the_job_does_not_end_the_run(text, summary, verdict):
    sent = request(summary=summary)
    assert read_reply(mail(text, subject=f"Re: {parts(sent)[0]}"), [sent]).verdict == verdict
    assert read_text(text, summary=summary).verdict == verdict
