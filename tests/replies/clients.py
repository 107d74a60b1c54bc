"""A request, and replies to it in the layouts of real mail clients."""

import re
import textwrap
from base64 import b64encode, encodebytes
from email import message_from_bytes, policy
from functools import cache
from html import escape, unescape
from pathlib import Path
from urllib.parse import quote

REFERENCE = "[approve_t5w8c3n6p2x9k4m7 9f3a61c0d2be]"
GATEWAY = "Approvals <approvals@example.org>"
PERSON = "Lucía Benítez <lucia.benitez@nordwind.example>"
PAYLOAD = (
    "Our spring prices start on 3 March.\n\nThe Team plan is $12.50 a seat. See https://example.com/prices for more."
)


def mail(text=None, html=None, subject=f"Re: [REVIEW] Send the price list {REFERENCE}", charset="utf-8", **headers):
    """Written out directly, since the email package takes ten times longer to write a mail than we take to read it."""
    fields = {"From": PERSON, "To": GATEWAY, "Subject": subject, **headers}
    head = "".join(f"{name.replace('_', '-')}: {encoded(value)}\n" for name, value in fields.items())
    bodies = [
        f"Content-Type: text/{subtype}; charset={charset}\nContent-Transfer-Encoding: base64\n\n"
        + encodebytes(content.encode(charset, "replace")).decode()
        for subtype, content in (("plain", text), ("html", html))
        if content is not None
    ]
    if len(bodies) > 1:
        bodies = ["Content-Type: multipart/alternative; boundary=b\n\n--b\n{}--b\n{}--b--\n".format(*bodies)]
    return (head + bodies[0]).replace("\n", "\r\n").encode()


def encoded(value):
    name, bracket, address = value.partition(" <")
    return value if value.isascii() else f"=?utf-8?b?{b64encode(name.encode()).decode()}?={bracket}{address}"


@cache
def request(payload=PAYLOAD, summary="Send the price list", markup=""):
    subject = f"[REVIEW] {summary} {REFERENCE}"
    links = {
        label: f"mailto:approvals@example.org?subject={quote('Re: ' + subject)}&body={quote(body)}"
        for label, body in (("Approve", "approve"), ("Reject", "reject"), ("Request changes", "Request changes:\n"))
    }
    text = (
        f"{summary}\n\nNothing happens until you answer. Reply approve or reject, or say what to change.\n\n"
        "To: clients@example.com, press@example.com\nExpires: 4 March, 18:00\n"
        f"Risks:\n- Cannot be recalled\n\n{payload}\n"
    )
    buttons = " ".join(
        f'<a style="color:#fff;background:#165" href="{escape(link)}">{label}</a>' for label, link in links.items()
    )
    html = (
        f'<div style="display:none">Waiting for your decision</div><h1>{escape(summary)}</h1>'
        f"<p>Nothing happens until you <b>answer</b>.</p><p>{buttons}</p>"
        "<table><tr><td>To</td><td>clients@example.com, press@example.com</td></tr>"
        "<tr><td>Expires</td><td>4 March, 18:00</td></tr></table><ol><li>Cannot be recalled</li></ol>"
        f"{divs(payload)}{markup}"
    )
    return mail(text, html, subject, From=GATEWAY, To=PERSON)


def divs(text):
    return "".join(f"<div>{escape(line) or '<br>'}</div>" for line in text.split("\n"))


@cache
def parts(sent):
    message = message_from_bytes(sent, policy=policy.default)
    text, html = (message.get_body((kind,)).get_content().replace("\r\n", "\n") for kind in ("plain", "html"))
    return str(message["Subject"]), text, html


def to_text(html, link="{label}<{url}>", picture="[{}]"):
    """What clients make of HTML for their text part."""
    html = re.sub(r'<div style="display:none">.*?</div>', "", html)
    html = re.sub(
        r'<a [^>]*href="(.*?)"[^>]*>(.*?)</a>', lambda a: link.format(url=a[1], label=a[2]).replace("<", "&lt;"), html
    )
    html = re.sub(r'<img [^>]*alt="(.*?)">', lambda img: picture.format(img[1]), html)
    html = re.sub(r"</?b>", "*", html).replace("<li>", "  1. ").replace("</td>", "\t")
    return unescape(re.sub(r"<[^<>]*>", "", re.sub(r"</(div|p|h1|tr|li)>", "\n", html)))


def marked(text, width=72):
    rows = [textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False) for line in text.split("\n")]
    return "\n".join(f"> {row}".rstrip() for wrapped in rows for row in wrapped or [""])


def gmail(attribution):
    def reply(typed, sent, below=""):
        subject, _, html = parts(sent)
        quoted = marked(to_text(html, "{label}\n<{url}>\n", "[image: {}]"))
        return mail(
            f"{typed}\n\n{attribution}\n\n{quoted}\n\n{below}",
            f'{divs(typed)}<br><div class="gmail_quote"><div class="gmail_attr">{escape(attribution)}<br></div>'
            f'<blockquote class="gmail_quote">{html}</blockquote></div>{divs(below)}',
            f"Re: {subject}",
        )

    return reply


def outlook(labels, date, prefix="RE", rule="_" * 32, html_too=True, charset="utf-8"):
    def reply(typed, sent, below=""):
        subject, text, html = parts(sent)
        fields = list(zip(labels.split("|"), (GATEWAY, date, PERSON, subject), strict=True))
        block = "\n".join(textwrap.fill(f"{label}: {value}", 76) for label, value in fields)
        bold = "<br>".join(f"<b>{label}:</b> {escape(value)}" for label, value in fields)
        return mail(
            f"{typed}\n{rule}\n{block}\n\n{to_text(html) if html_too else text}\n{below}",
            f'{divs(typed)}<hr><div id="divRplyFwdMsg">{bold}</div><div>{html}</div>{divs(below)}'
            if html_too
            else None,
            f"{prefix}: {subject}",
            charset if typed.isascii() and below.isascii() else "utf-8",
        )

    return reply


def apple(attribution):
    def reply(typed, sent, below=""):
        subject, _, html = parts(sent)
        cite = '<blockquote type="cite">{}</blockquote>'.format
        body = escape(typed).replace("\n", "<br>") + cite(escape(attribution)) + cite("\ufeff" + html) + divs(below)
        return mail(None, body, f"Re: {subject}")

    return reply


def plain(attribution, bottom=False):
    def reply(typed, sent, below=""):
        subject, text, _ = parts(sent)
        quoted = f"{attribution}\n{marked(text, 60)}"
        return mail(
            f"{quoted}\n\n{typed}\n\n{below}" if bottom else f"{typed}\n\n{quoted}\n\n{below}", None, f"Re: {subject}"
        )

    return reply


def flattened(header):
    """Yahoo and Samsung: an unmarked quote, and a text part that has lost its line breaks."""

    def reply(typed, sent, below=""):
        subject, _, html = parts(sent)
        html = html.replace(' style="display:none"', "")
        html = f"{divs(typed)}<div>{divs(header.format(subject=subject))}{html}</div>{divs(below)}"
        return mail(unescape(re.sub(r"<[^<>]*>", "", html)), html, f"Re: {subject}")

    return reply


def button(typed, sent, below=""):
    return mail(f"{typed}\n\n{below}", None, f"Re: {parts(sent)[0]}")


CLIENTS = {
    "gmail-en": gmail(f"On Tue, Mar 3, 2026 at 9:05\u202fAM {GATEWAY} wrote:"),
    "gmail-es": gmail("El mar, 3 mar 2026 a la(s) 9:05 a.m., Approvals (approvals@example.org)\nescribió:"),
    "gmail-pt": gmail(f"{GATEWAY} escreveu (terça, 3/03/2026 à(s)\n09:05):"),
    "gmail-de": gmail(f"{GATEWAY} schrieb am Di., 3. März 2026,\n09:05:"),
    "gmail-it": gmail("Il giorno mar 3 mar 2026 alle ore 09:05 Approvals <\napprovals@example.org> ha scritto:"),
    "outlook-en": outlook("From|Sent|To|Subject", "Tuesday, March 3, 2026 9:05:11 AM", charset="windows-1252"),
    "outlook-mac": outlook("From|Date|To|Subject", "Tuesday, 3 March 2026 at 09:05", "Re", ""),
    "outlook-fr": outlook("De\xa0|Envoyé\xa0|À\xa0|Objet\xa0", "mardi 3 mars 2026 09:05"),
    "outlook-pt": outlook("De|Enviada em|Para|Assunto", "terça-feira, 3 de março de 2026 09:05", "RES"),
    "outlook-it": outlook(
        "Da|Inviato|A|Oggetto", "martedì 3 marzo 2026 09:05", "R", "-----Messaggio originale-----", False
    ),
    "outlook-de": outlook("Von|Gesendet|An|Betreff", "Dienstag, 3. März 2026 09:05", "AW", "", False),
    "apple-fr": apple(f"Le 3 mars 2026 à 09:05, {GATEWAY} a écrit :"),
    "apple-de": apple(f"Am 03.03.2026 um 09:05 schrieb {GATEWAY}:"),
    "thunderbird-pt": plain("Às 09:05 de 03/03/26, Approvals escreveu:"),
    "thunderbird-bottom": plain("Le 03/03/2026 à 09:05, Approvals a écrit :", bottom=True),
    "mutt": plain(f"* {GATEWAY} [2026-03-03 09:05]:", bottom=True),
    "proton": plain(f"------- Original Message -------\nOn Tuesday, March 3rd, 2026 at 09:05, {GATEWAY} wrote:\n"),
    "yahoo": flattened(f"En martes, 3 de marzo de 2026, 09:05:11 ART, {GATEWAY} escribió:"),
    "zoho": flattened(f"---- On Tue, 03 Mar 2026 09:05:11 -0300 {GATEWAY} wrote ---"),
    "samsung": flattened(
        f"-------- Original message --------\nFrom: {GATEWAY}\nDate: 3/3/26 09:05 (GMT-03:00)\nTo: {PERSON}\n"
        "Subject: {subject}"
    ),
    "button": button,
}


def labelled(name):
    """The (accepted verdicts, typed text) pairs of a set. In its file, ¶ is a line break."""
    accepted = None
    for line in (Path(__file__).parent / "sets" / name).read_text(encoding="utf-8").splitlines():
        if line.startswith("== "):
            accepted = frozenset(line[3:].split())
        elif line and not line.startswith("# "):
            yield accepted, line.replace("¶", "\n")
