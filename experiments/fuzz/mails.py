"""Mail that programs write: a receiving server's findings, an agent's HTML, and a whole mail that is to be sent."""

from contextlib import suppress
from email import message_from_bytes
from email.message import EmailMessage
from pathlib import Path

from experiments.fuzz.target import Target, as_text, takes_linear_time
from gateway.core import whole_mail
from gateway.core.errors import ProposalError
from gateway.core.headers import Headers
from gateway.core.settings import Settings
from gateway.executors.send_email.whole import take_whole
from gateway.mail.auth.results import Results
from gateway.mail.auth.trust import Unproven
from gateway.store.runs import Store
from tests.send_email.test_html import BUTTON, stays_in_its_frame

OURS, THEIRS, HIDDEN = "approvals@example.org", "ana@example.com", "hidden@example.net"


def results(_: Path) -> Target:
    def check(data: bytes) -> None:
        text = as_text(data)
        with suppress(Unproven):
            assert len(Results.parse(text).clauses) <= text.count(";") + 1

    seed = b'mx.example.org; dkim=pass (a "b") header.d=example.com; spf=pass smtp.mailfrom="a"@b'
    return Target(check, [seed])


def sanitiser(_: Path) -> Target:
    def check(data: bytes) -> None:
        with suppress(ProposalError):
            assert stays_in_its_frame(as_text(data))

    table = b'<table bgcolor="#000"><tr><td><p><img src="https://a/b"><li><svg>'
    styled = b'<p style="color:rgb(1,2,3);background:#fff;font:bold 9px/1.2 a;margin:0 1em;opacity:.5;width:50%">a</p>'
    return Target(check, [BUTTON.encode(), table, styled])


def whole(folder: Path) -> Target:
    mailbox = {"address": OURS, "imap": "imap://127.0.0.1", "smtp": "smtp://127.0.0.1"}  # It never connects.
    settings = Settings.model_validate({"mailbox": mailbox}, context={"path": folder / "gateway.toml"})
    store = Store(folder / "runs")

    def take(data: bytes) -> None:
        raw = whole_mail.tidy(data)
        assert whole_mail.tidy(raw) == raw
        with suppress(ProposalError):
            whole_mail.parties(Headers(raw), "bcc")
        with suppress(ProposalError):
            proposal, files = whole_mail.proposal_of("mail", raw, [THEIRS, HIDDEN])
            mail, _ = take_whole(proposal, files, settings, store)
            assert mail.whole and mail.sender.address == OURS
            assert sorted(party.address for party in mail.to + mail.cc + mail.bcc) == [THEIRS, HIDDEN]
            sent = message_from_bytes(mail.whole.added.encode() + files[whole_mail.FILE])  # As another parser sees it.
            assert "bcc" not in sent and "resent-bcc" not in sent
            assert [len(sent.get_all(name, ())) for name in ("from", "date", "message-id")] == [1, 1, 1]
            assert not mail.html or stays_in_its_frame(mail.html)

    def check(data: bytes) -> None:
        take(data)
        takes_linear_time(take, data, one_in=500)

    head = f"From: Shop <{OURS}>\nTo: =?utf-8?q?An=C3=A1?= <{THEIRS}>\nBcc: {HIDDEN}\nSubject: Hi\n"
    rich = EmailMessage()
    rich.set_content("Olá", cte="quoted-printable")
    rich.add_alternative('<p style="color:red">Hi <img src="cid:a"><a href="https://example.com">x</a>', subtype="html")
    rich.add_attachment(b"\x89PNG", "image", "png", filename="año.png")
    rich.add_attachment(message_from_bytes(b"Subject: Inner\n\nHi\n", EmailMessage))
    for number, part in enumerate(part for part in rich.walk() if part.get_content_maintype() == "multipart"):
        part.set_boundary(f"b{number}")
    people = f'Cc: team: "B, C" <b@example.com> (c);\nReply-To: {OURS}\nReferences: <1@a>\nDate: 3 Mar 2026 09:05 Z\n'
    html = "Content-Type: text/html; charset*=utf-8''latin-1\nContent-Disposition: inline\n\n<b>Hi</b>"
    seeds = [f"{head}\nHi", f"{head}{people}\nHi", head + html, head + rich.as_string(), "Hi"]
    return Target(check, [seed.encode() for seed in seeds])
