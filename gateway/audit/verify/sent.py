"""A mail that `send_email` sent, against the mail in the plan.

One that the gateway composed is compared by content. Building it again would not do: the bytes differ from one
version of Python to the next.
"""

import json
from collections.abc import Iterator
from email import message_from_bytes, policy

from gateway.audit.verify.folder import Evidence
from gateway.audit.verify.report import Report
from gateway.core import events, whole_mail
from gateway.core.jsontext import sha256
from gateway.core.outgoing import Outgoing
from gateway.core.run import Run
from gateway.store.folder import PLAN


def sent_mail_is_the_plan(evidence: Evidence, report: Report) -> None:
    run = evidence.run
    if "reserved" not in run.last or PLAN not in evidence.contents:
        return
    planned = Outgoing.model_validate(json.loads(evidence.contents[PLAN])["prepared"])
    sends: list[events.Reserved | events.Delivered] = [*run.of_type(events.Reserved), *run.of_type(events.Delivered)]
    for event in sends:
        if others := sorted(set(event.recipients) - set(planned.recipients)):
            report.problems.append(f"events.jsonl line {event.seq} sends to {others[0]}, who is not in the plan.")
    for file in dict.fromkeys(event.file for event in run.of_type(events.Reserved)):
        if file not in run.files:
            report.problems.append(f"{file} is named in the log, but was never stored.")
        elif file in evidence.contents and planned.whole:
            raw, added = evidence.contents[file], planned.whole.added.encode()
            if raw.startswith(added) and sha256(raw[len(added) :]) == run.files.get(f"files/{whole_mail.FILE}"):
                report.proved.append(f"{file} is the plan's message, byte for byte.")
            else:
                report.problems.append(f"{file} is not the message in the plan.")
        elif file in evidence.contents:
            if wrong := ", ".join(_differences(run, planned, evidence.contents[file])):
                report.problems.append(f"{file} is not the mail in the plan: it differs in {wrong}.")
            else:
                report.proved.append(f"{file} has the plan's subject, body and attachments.")


def _differences(run: Run, planned: Outgoing, raw: bytes) -> Iterator[str]:
    mail = message_from_bytes(raw, policy=policy.default)

    def body(subtype: str) -> str:
        part = mail.get_body((subtype,))
        return "" if part is None else _unspaced(part.get_content())

    if _unspaced(mail.get("Subject", "")) != _unspaced(planned.subject):
        yield "subject"
    if body("plain") != _unspaced(planned.text):
        yield "text"
    if body("html").partition("<body>")[2].rpartition("</body>")[0] != _unspaced(planned.html or ""):
        yield "HTML"
    attached = [part.get_payload(decode=True) for part in mail.iter_attachments()]
    if [sha256(data) for data in attached if isinstance(data, bytes)] != [file.sha256 for file in run.terms.files]:
        yield "attachments"


def _unspaced(text: str) -> str:
    """The text without white space, since encoding changes line ends and folding moves spaces."""
    return "".join(text.split())
