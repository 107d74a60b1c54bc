"""The request for a mail: the mail itself, under a short block that says where it would go and what to watch for."""

import re
from datetime import datetime
from itertools import groupby

from markupsafe import Markup

from gateway.core import duplicates
from gateway.core.outgoing import Outgoing
from gateway.core.plan import Plan
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.text import one_line, visible
from gateway.letters import envelope
from gateway.letters.background import Background
from gateway.letters.envelope import Letter
from gateway.letters.request import frame, frozen_files, request_subject, thread_of
from gateway.letters.wording import Wording
from gateway.store.folder import RunFolder

_MOST_OF_A_KIND = 5
_QUOTED_CHARS = 300


def write_preview(settings: Settings, folder: RunFolder, run: Run, to: list[str], background: Background) -> Letter:
    """It is addressed to approvers only, so Reply All reaches none of the mail's recipients."""
    say, plan = Wording(settings), folder.plan(run)
    mail, files = Outgoing.model_validate(plan.prepared), frozen_files(folder, run)
    subject = request_subject(say, mail.subject, plan.tag)
    attachments = dict(files)
    # The warning about a twin payload is left out: those about other mail say the same, and say to whom.
    values = frame(say, run, plan, files, subject, Background(parent=background.parent), attachments)

    warnings = [*_other_mail(say, plan, mail, background), *_findings(say, mail), *values["warnings"]]
    if mail.html and visible(mail.html) != mail.html:  # Entities spell what the payload does not show.
        warnings.append(say("warning.hidden"))
    values |= {
        "warnings": list(dict.fromkeys(warnings)),
        "headers": _headers(say, mail, values["files"]),
        "text": mail.text,
        "html": None if mail.html is None else _spelled_out(mail.html),
    }
    message = envelope.Mail(
        say.render("preview.txt.j2", **values), say.render("preview.html.j2", **values), attachments
    )
    return envelope.seal(message, settings, run, to, subject, thread_of(run, background))


def _headers(say: Wording, mail: Outgoing, files: list[str]) -> list[tuple[str, list[str]]]:
    thread = [mail.in_reply_to] if mail.in_reply_to else mail.references[-1:]
    rows = {"sender": [mail.sender], "to": mail.to, "cc": mail.cc, "bcc": mail.bcc}
    rows_in_order = [*rows.items(), ("subject", [mail.subject]), ("thread", thread), ("files", files)]
    return [(say(f"preview.{name}"), [str(item) for item in items]) for name, items in rows_in_order if items]


def _other_mail(say: Wording, plan: Plan, mail: Outgoing, background: Background) -> list[str]:
    """A reworded twin passes the duplicate lock, so only the approver can stop it."""
    people: dict[tuple[str, str, str, str], list[str]] = {}
    for address, other in background.other_mail.items():
        key, at = _relation(address, other, mail)
        if key == "same_sent" and plan.allow_duplicate:
            key = "same_sent_again"
        people.setdefault((key, other.id, one_line(other.terms.summary, 100), say.moment(at)), []).append(address)
    return [
        say(f"preview.{key}", people=", ".join(addresses), run_id=run_id, summary=summary, when=when)
        for (key, run_id, summary, when), addresses in people.items()
    ]


def _relation(address: str, other: Run, mail: Outgoing) -> tuple[str, datetime]:
    for recipient, body, at in duplicates.held(other):
        if duplicates.mailbox_of(recipient) == duplicates.mailbox_of(address):
            return "same_sent" if body == mail.body_sha256 else "other_sent", at
    return "other_open", other.terms.created_at


def _findings(say: Wording, mail: Outgoing) -> list[str]:
    lines = []
    for kind, group in groupby(mail.findings, key=lambda finding: finding.kind):
        findings = list(group)
        for finding in findings[:_MOST_OF_A_KIND]:
            text, target = one_line(finding.text, _QUOTED_CHARS), one_line(finding.target, _QUOTED_CHARS)
            lines.append(say(f"preview.{kind}", text=text, target=target))
        if len(findings) > _MOST_OF_A_KIND:
            lines.append(say("preview.more", count=len(findings) - _MOST_OF_A_KIND))
    return lines


def _spelled_out(html: str) -> Markup:
    """The sanitised HTML, with invisible characters shown by their codes, as in any request."""
    return Markup(re.sub(r"<(U\+[0-9A-F]+)>", r"&lt;\1&gt;", visible(html)))
