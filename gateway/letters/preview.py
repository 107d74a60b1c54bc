"""What a request adds for a plan that is a mail: where it would go, what to watch for, and the mail itself."""

import re
from collections.abc import Iterator
from html import escape, unescape
from itertools import groupby

from gateway.core import limits, whole_mail
from gateway.core.jsontext import Json
from gateway.core.outgoing import Outgoing
from gateway.core.plan import Plan, Terms
from gateway.core.text import one_line
from gateway.letters import changes, payload
from gateway.letters.background import Background
from gateway.letters.exhibits import spelled_out
from gateway.letters.lookalikes import MOST_SHOWN, Lookalike
from gateway.letters.payload import ShownField
from gateway.letters.wording import Wording

_MOST_OF_A_KIND = 5
_QUOTED_CHARS = 300
_SHORT_HTML = 8000  # Characters.
_ORIGINAL_BYTES = 2 * limits.MB  # Beside its own attachments, a larger one could make the request too large to send.
_ATTRIBUTE = re.compile(r' ([a-z]+)="([^"]*)"')  # As the sanitiser writes every attribute.
_TAG = re.compile(rf"<([a-z0-9]+)((?:{_ATTRIBUTE.pattern})*)>")


def preview(say: Wording, plan: Plan, mail: Outgoing, background: Background) -> Json:
    return {
        "mail": {"text": mail.text, "html": None if mail.html is None else spelled_out(_unloaded(mail.html))},
        "entries": rows(say, plan, mail),
        "lookalikes": [_lookalike(say, plan, mail, other) for other in background.lookalikes[:MOST_SHOWN]],
    }


def _unloaded(html: str) -> str:
    """Sanitised HTML with each image's address in place of the image.

    SECURITY: a mail app fetches an image when the request is opened, before any yes. Its address can carry any words.
    """

    def written_out(tag: re.Match[str]) -> str:
        given = {name: unescape(value) for name, value in _ATTRIBUTE.findall(tag[2])}
        if tag[1] != "img" or "src" not in given:
            return tag[0]
        return escape(f"[🖼 {one_line(given.get('alt', ''), 100)} ({one_line(given['src'], _QUOTED_CHARS)})]")

    return _TAG.sub(written_out, html)


def is_short(mail: Outgoing) -> bool:
    """Whether the mail can stand above its buttons, or in a list, without burying what follows it."""
    return payload.fits(mail.text.splitlines()) and len(mail.html or "") <= _SHORT_HTML


def rows(say: Wording, plan: Plan, mail: Outgoing) -> list[ShownField]:
    """All of a mail but its body."""
    whole = mail.whole
    people = {"sender": [mail.sender], "reply_to": whole.reply_to if whole else ()}
    people |= {"to": mail.to, "cc": mail.cc, "bcc": mail.bcc}
    texts = {"subject": [mail.subject], "thread": [say("preview.in_thread")] if mail.references else []}
    texts["headers"] = list(whole.headers) if whole else []
    texts["files"] = list(whole.files) if whole else [f"{f.name} ({limits.in_words(f.size)})" for f in plan.files]
    shown = {name: list(map(str, parties)) for name, parties in people.items()} | texts
    return [ShownField(say(f"preview.{name}"), items) for name, items in shown.items() if items]


def enclosures(
    mail: Outgoing | None, files: dict[str, bytes], largest: int | None
) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The files that a request shows, and those that it only attaches. Of a whole message, its parts and itself.

    `largest` is the most that the mailbox can send, if it has such a limit.
    """
    if not (mail and mail.whole):
        return files, {}
    parts = whole_mail.contents(raw := mail.whole.added.encode() + files[whole_mail.FILE])
    text = {one.text: (parts.text or "").encode() for one in mail.findings if one.kind == "text_differs"}
    fits = len(raw) <= (largest // 4 if largest else _ORIGINAL_BYTES)
    return text | parts.files, {whole_mail.FILE: raw} if fits else {}


def warnings(say: Wording, mail: Outgoing, background: Background) -> Iterator[str]:
    if (further := len(background.lookalikes) - MOST_SHOWN) > 0:
        yield say("preview.more", count=further)
    for kind, group in groupby(mail.findings, key=lambda finding: finding.kind):
        findings = list(group)
        for finding in findings[:_MOST_OF_A_KIND]:
            text, target = one_line(finding.text, _QUOTED_CHARS), one_line(finding.target, _QUOTED_CHARS)
            yield say(f"preview.{kind}", text=text, target=target)
        if len(findings) > _MOST_OF_A_KIND:
            yield say("preview.more", count=len(findings) - _MOST_OF_A_KIND)
    if payload.hides_any([mail.html, mail.text]):  # The payload spells out no entity, and has no whole mail's text.
        yield say("warning.hidden")


def _lookalike(say: Wording, plan: Plan, mail: Outgoing, other: Lookalike) -> tuple[str, list[changes.Side]]:
    """The warning, and how this mail differs from the other, if its readers may know that."""
    differences = changes.compare(_outline(say, *other.quotable), _outline(say, plan, mail)) if other.quotable else []
    if other.quotable and not differences and other.quotable[1].html != mail.html:
        differences = [changes.Side("+", say("field.html"), [(say("preview.other_look"), False)])]
    key = ("same" if other.is_same else "alike") + ("_sent" if other.sent_at else "_open")
    when = say.moment(other.sent_at) if other.sent_at else ""
    words = "preview.these_words" if differences or not other.quotable else "preview.this_mail"
    sentences = [say(f"preview.{key}", what=say(words), people=", ".join(other.people), when=when)]
    if other.is_same and other.sent_at:
        sentences.append(say("preview.sent_again" if plan.allow_duplicate else "preview.skipped"))
    if other.quotable and not payload.fits([line for change in differences for line in change.lines]):
        return " ".join([*sentences, say("preview.differs_much", subject=other.quotable[1].subject)]), []
    return " ".join([*sentences, say("preview.differs")] if differences else sentences), differences


def _outline(say: Wording, terms: Terms, mail: Outgoing) -> changes.Outline:
    files = (f"{file.name} ({limits.in_words(file.size)}, {file.sha256[:6]})" for file in terms.files)
    return [
        (say("field.subject"), mail.subject),
        *((say("field.text"), line) for line in mail.text.splitlines()[: changes.COMPARABLE_LINES] if line.strip()),
        *((say("field.file"), file) for file in files),
    ]
