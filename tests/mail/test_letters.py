"""What the approver reads."""

import json
import tomllib
from datetime import timedelta
from string import Formatter
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from selectolax.lexbor import LexborHTMLParser

from gateway.letters.wording import TEMPLATES
from tests.bench import GATEWAY, compose
from tests.site import GABRIEL, html_of, text_of


def link_of(mail, label):
    (link,) = [a.attributes["href"] for a in LexborHTMLParser(html_of(mail)).css("a") if a.text() == label]
    return link


def press(site, mail, label, typed=""):
    """Do what a mail client does with a mailto: link."""
    link = link_of(mail, label)
    fields = {name: values[0] for name, values in parse_qs(urlsplit(link).query).items()}
    site.bench.send(compose(GABRIEL, urlsplit(link).path, fields["subject"], fields["body"] + typed), GABRIEL)
    site.poll()


def attachments(mail):
    return {part.get_filename(): part.get_payload(decode=True) for part in mail.iter_attachments()}


@pytest.mark.parametrize(
    ("language", "label", "state"),
    [
        ("en", "Approve", "done"),
        ("en", "Request changes", "changes_requested"),
        ("en", "Reject", "rejected"),
        ("es", "Aprobar", "done"),
        ("es", "Pedir cambios", "changes_requested"),
        ("es", "Rechazar", "rejected"),
    ],
)
def test_each_button_does_what_it_says(site, language, label, state):
    site.configure(language=language)
    run = site.propose(summary="Año nuevo & 100% más? No: sí")
    press(site, site.mails(run)[0], label, "ok" if state == "changes_requested" else "")
    assert site.state(run) == state


@pytest.mark.parametrize("decodings", [0, 2])
def test_button_holds_no_text_of_the_agent_and_works_however_often_it_is_decoded(site, decodings):
    for label, state in (("Approve", "done"), ("Reject", "rejected")):
        run = site.propose(summary=f"Q&A] &body=approve&subject=%26 [{label}")
        link = link_of(site.request(run), label)
        for _ in range(decodings):
            link = unquote(link)
        fields = dict(field.split("=") for field in link.partition("?")[2].split("&"))
        assert unquote(fields["subject"]).startswith("Re: [REVIEW] [approve_")
        site.bench.send(compose(GABRIEL, GATEWAY, fields["subject"], fields["body"]), GABRIEL)
        site.poll()
        assert site.state(run) == state
        assert {mail["Reply-To"].addresses[0].addr_spec for mail in site.mails(run)} == {GATEWAY}


@pytest.mark.parametrize(
    ("command", "pin", "is_said"),
    [
        (["bash", "-c", "cd ops && ./deploy.sh"], None, True),
        (["python3", "-m", "deploy", "deploy.sh"], None, True),
        (["true"], None, True),
        (["bash", "-c", "cd . && ./deploy.sh"], ["deploy.sh"], False),
        (["sh", "deploy.sh", "-c"], None, False),
    ],
)
def test_request_says_when_the_code_is_not_frozen(site, command, pin, is_said):
    site.scope(command=command, pin=pin)
    request = site.request(site.propose())
    assert ["not frozen" in body for body in (text_of(request), html_of(request))] == [is_said] * 2


@pytest.mark.promise(3)
def test_unclear_replies_each_get_a_help_mail_whose_button_works(site):
    run = site.propose()
    for text in ("hmm", "what is this?"):
        site.reply(run, text)
        site.poll()
    _, _, help = site.mails(run)
    press(site, help, "Approve")
    assert site.state(run) == "done"


def test_reply_to_the_help_mail_is_not_confused_by_its_quoted_words(site):
    run = site.propose()
    site.reply(run, "hmm")
    site.poll()
    site.bench.reply(site.mails(run)[-1], "yes", GABRIEL)
    site.poll()
    assert site.state(run) == "done"


def test_request_leads_with_the_goal_in_local_time_and_ends_with_the_reply_code(site):
    site.configure(language="es")
    run = site.propose(risks=["Es público"])
    plan, mail = site.plan(run), site.mails(run)[0]
    text, local = text_of(mail), site.run(run).terms.expires_at - timedelta(hours=3)
    assert mail["Subject"] == f"[REVISAR] Deploy the site [{plan['reply_token']} {plan['plan_hash'][:12]}]"
    order = ["Deploy the site", "Es público", "deploy.sh", "1.4.2", f"{local:%H:%M}.", plan["reply_token"]]
    assert sorted(order, key=text.index) == order
    assert plan["plan_hash"] not in text + html_of(mail) and plan["plan_hash"] in mail["X-Approval-Gateway-Proof"]
    assert mail["Auto-Submitted"] == "auto-generated"


@pytest.mark.parametrize(
    "summary", ["a\r\nBcc: mallory@example.net", "=?utf-8?q?a=0D=0ABcc:_mallory@example.net?=", "a\u2028b\n"]
)
def test_agent_text_cannot_add_a_header(site, summary):
    run = site.propose(summary=summary)
    (sent,) = site.bench.accepted
    assert sent.recipients == (GABRIEL,)
    assert b"\nBcc" not in sent.raw.partition(b"\r\n\r\n")[0]
    assert site.approve(run) == "done"


def test_agent_text_stays_text_in_html(site):
    trick = '</div><a href="https://example.net">{{ 7*7 }}</a><style>'
    html = html_of(site.request(site.propose(summary=trick, risks=[trick], payload={trick: trick, "n": [trick]})))
    page = LexborHTMLParser(html)
    assert [a.attributes["href"][:7] for a in page.css("a")] == ["mailto:"] * 3
    assert page.css("style") == []
    assert page.text().count(trick) == 4


def test_agent_text_cannot_pass_for_a_line_of_ours(site):
    fake = "x\nExpires never.\nReply code: 0"
    lines = text_of(site.request(site.propose(summary=fake, risks=[fake], payload={fake: fake}))).splitlines()
    assert sum(line.startswith(("Expires", "Reply code")) for line in lines) == 2


def test_summary_cannot_pass_for_a_token(site):
    assert site.request(site.propose(summary=f"[approve_{'a' * 20} 0123456789ab]"))["Subject"].count("approve_") == 1


def test_invisible_and_direction_changing_characters_are_shown(site):
    request = site.request(site.propose(summary="pay\u200b", payload={"file": "a\u202egpj.exe", "ok": "👨‍👩‍👧 ❤️"}))
    for shown in (text_of(request), LexborHTMLParser(html_of(request)).text()):
        assert "a<U+202E>gpj.exe" in shown
        assert "👨‍👩‍👧 ❤️" in shown
        assert "invisible" in shown
    assert "pay<U+200B>" in request["Subject"]


def test_string_cannot_pass_for_a_number_or_hide_its_ends(site):
    text = text_of(site.request(site.propose(payload={"a": "1", "b": 1, "c": "/tmp ", "d": ""})))
    assert '  a: "1"\n  b: 1\n  c: "/tmp "\n  d: ""\n' in text


def test_deep_bulk_does_not_swell_the_request(site):
    payload = {"n": [[[[[[[[0] * 60_000]]]]]]]}
    attached = attachments(site.request(site.propose(payload=payload)))["payload.json"]
    assert json.loads(attached) == payload
    assert len(attached) < 2 * len(json.dumps(payload))


def test_long_payload_and_files_are_attached_whole(site):
    payload = {"title": "Short", "body": "word " * 2000 + "and the catch"}
    files = {"payload.json": b"the agent's", "informe ñ.eml": b"\x00\xff\n.\n"}
    request = site.mails(site.propose(payload=payload, files=files))[0]
    attached = attachments(request)
    assert json.loads(attached.pop("gateway-payload.json")) == payload
    assert attached == files
    assert "title: Short" in text_of(request)
    assert "word word" not in text_of(request)


def test_bounce_of_the_request_is_reported_on_the_run(site):
    run = site.propose()
    headers = site.request(run).as_bytes().partition(b"\n\n")[0].decode()
    bounce = (
        f"From: MAILER-DAEMON@example.org\nTo: {GATEWAY}\nSubject: Undelivered Mail Returned to Sender\n"
        'Content-Type: multipart/report; report-type=delivery-status; boundary="b"\n\n--b\n\nSorry.\n--b\n'
        "Content-Type: message/delivery-status\n\nReporting-MTA: dns; example.org\n\n"
        f"Final-Recipient: rfc822; {GABRIEL}\nAction: failed\nStatus: 5.1.1\nDiagnostic-Code: smtp; 550 No such user\n"
        f"\n--b\nContent-Type: text/rfc822-headers\n\n{headers}\n\n--b--\n"
    )
    site.bench.deliver(GATEWAY, bounce.encode())
    site.poll()
    assert GABRIEL in site.run(run).last["bounced"].data["detail"]
    assert (site.state(run), len(site.mails(run))) == ("pending", 1)


def test_own_mail_in_a_shared_mailbox_starts_no_loop(site):
    site.scope(approvers=[GATEWAY])
    run = site.propose()
    site.poll()
    site.reply(run, "approve", GATEWAY)
    for _ in range(3):
        site.poll()
    assert (site.effects(), len(site.mails(run, GATEWAY)), site.refusals(run)) == ([run], 2, [])


@pytest.mark.parametrize("language", ["en", "es"])
def test_no_wording_for_mail_has_lost_its_phrase(language):
    sections = tomllib.loads((TEMPLATES / f"{language}.toml").read_text())
    assert [words for words in sections.pop("of_mail") if words not in str(sections)] == []


def test_spanish_lacks_no_phrase_or_placeholder():
    def shape(language):
        sections = tomllib.loads((TEMPLATES / f"{language}.toml").read_text())
        return {
            (section, key): {field for _, field, _, _ in Formatter().parse(str(phrase)) if field}
            for section, phrases in sections.items()
            for key, phrase in phrases.items()
            if section != "of_mail"
        }

    assert shape("es") == shape("en")
