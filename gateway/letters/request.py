"""The request, for a tired reader on a phone: the goal, what to watch for, what will go out, the buttons.

It is addressed to approvers only, so Reply All to a mail's preview reaches none of that mail's recipients.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from gateway.core import agenda, limits
from gateway.core.asks import asker_of
from gateway.core.errors import Damaged
from gateway.core.jsontext import Json, digest, sha256
from gateway.core.masking import MASK, file_for_readers
from gateway.core.outgoing import Outgoing
from gateway.core.plan import Plan, Terms
from gateway.core.proof import Proof
from gateway.core.reply import seen_code
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.states import UNCLAIMED, State
from gateway.core.text import one_line, visible
from gateway.core.times import format_duration
from gateway.letters import changes, envelope, findings, needs, payload, preview
from gateway.letters.background import Background, files_with_changes
from gateway.letters.envelope import Letter
from gateway.letters.exhibits import exhibits, text_of
from gateway.letters.wording import Wording
from gateway.store.folder import RunFolder

_SUBJECT_CHARS = 80
_QUOTED_CHARS = 2000
_INSPECTED_BYTES = 1 * limits.MB
_MAIL_FIELDS = ("to", "cc", "bcc", "subject", "text", "markdown", "html", "in_reply_to", "references")


def write_request(settings: Settings, folder: RunFolder, run: Run, to: list[str], background: Background) -> Letter:
    say, plan, files = Wording(settings, run, to), folder.plan(run), frozen_files(folder, run)
    mail = Outgoing.model_validate(plan.prepared) if plan.policy.action.is_mail else None
    subject = request_subject(say, mail.subject if mail else plan.summary, plan.tag)
    enclosed, originals = preview.enclosures(mail, files, largest := settings.mailbox.largest_mail)
    enclosed = {name: file_for_readers(content) for name, content in enclosed.items()}
    originals = {} if _masks_a_mail(plan, enclosed) else originals
    room = largest and largest * 2 // 3 - sum(map(len, originals.values()))  # Files grow in base64.
    attachments, shown = enclosed | originals, exhibits(enclosed, room)
    if findings.has_preview(plan) and not mail:  # It stands for such a file. A saved plan holds secrets in clear.
        for exhibit in (exhibit for exhibit in shown if exhibit.kind == "other"):
            exhibit.kind = "withheld"
            del attachments[exhibit.name]
    seen = seen_code(run.events[-1].hash) if run.doubts and run.state is not State.FROZEN else ""
    # An Approve that could send nothing is not offered.
    is_futile = mail and len(background.blocked) == len(mail.recipients)
    values = {
        "plan": plan,
        "lead": _lead(say, run, plan, background),
        "summary": one_line(plan.summary),
        "schedule": scheduled_for(say, plan),
        "findings": findings.blocks(say, plan, lambda name, content: _attach(attachments, name, content)),
        "risks": [one_line(risk) for risk in plan.risks],
        "warnings": warnings(say, run, plan, enclosed, background),
        "exhibits": [exhibit for exhibit in shown if not mail or exhibit.kind != "other"],
        "buttons": say.buttons(subject, "again" if is_futile else "approve", "changes", "reject", code=seen),
        "further_buttons": say.buttons(subject, "again_all") if background.blocked and not is_futile else [],
        "terms": [say("request.how_blocked" if is_futile else "request.how"), *terms(say, plan)],
        "needs": list(needs.needs(say, run.rule)),
        "is_short": bool(mail and preview.is_short(mail)),
        **_changes(say, what_changed(say, plan, files, background), attachments),
        **(preview.preview(say, plan, mail, background) if mail else action(say, plan, attachments)),
    }
    text, html = say.render("request.txt.j2", **values), say.render("request.html.j2", **values)
    message = envelope.Mail(text, html, attachments, [exhibit.picture for exhibit in shown if exhibit.picture])
    message.prove([Proof(run.id, plan.plan_hash)])
    earlier = envelope.request_id(background.parent[1]) if background.parent else []
    return envelope.seal(message, settings, run.id, to, subject, earlier + envelope.request_id(run))


def request_subject(say: Wording, title: str, tag: str) -> str:
    # Nothing that an agent wrote may pass for a token, even after a client has cut ours off.
    title = re.sub(r"(?i)(approve)_", r"\1-", envelope.header_text(title, _SUBJECT_CHARS))
    return f"[{say('request.tag')}] {title} {tag}".rstrip()


def scheduled_for(say: Wording, terms: Terms) -> str:
    return say("request.scheduled", when=say.moment(terms.not_before)) if terms.not_before else ""


def frozen_files(folder: RunFolder, run: Run) -> dict[str, bytes]:
    return {file.name: folder.stored(run, f"files/{file.name}") for file in run.terms.files}


def objections(say: Wording, background: Background) -> list[str]:
    """A sentence for each standing doubt, except the reader's own that this revision was made to answer."""
    parent = background.parent[1] if background.parent else None
    end, asker = parent and parent.ending, parent and asker_of(parent)
    met = (end.by, end.words) if end and end.type == State.CHANGES_REQUESTED else None
    return [
        say(
            f"warning.{'objected' if words else 'asked_to_wait'}{'_reader' * say.is_reader(person)}",
            person=say.name(person),
            words=one_line(words, _QUOTED_CHARS),
        )
        for person, words in background.doubts
        if not (say.is_reader(person) and (person == asker or (person, words) == met))
    ]


def warnings(say: Wording, run: Run, plan: Plan, files: dict[str, bytes], background: Background) -> list[str]:
    found = objections(say, background)
    found += [say("warning.unchanged")] if _changes_nothing(run, background) else []
    sent = files_with_changes(*background.parent) if background.parent and plan.revises else {}
    if left := [name for name, content in sent.items() if all(sha256(content) != one.sha256 for one in plan.files)]:
        found.append(say("warning.files_left", names=one_line(", ".join(left), _QUOTED_CHARS)))
    found += findings.warnings(say, run, plan, background)
    if plan.policy.action.is_mail:
        found += preview.warnings(say, Outgoing.model_validate(plan.prepared), background)
        found += [say("warning.masked")] if _masks_a_mail(plan, files) else []
    for twin in background.twins:
        key = "twin_open" if twin.state in UNCLAIMED else "twin_ran" if twin.state is State.DONE else "twin_maybe_ran"
        key, summary = (key, one_line(twin.quotable.summary, 100)) if twin.quotable else ("twin_elsewhere", "")
        found.append(say(f"warning.{key}", when=say.moment(twin.at), summary=summary))
    if payload.hides_any([plan.summary, *plan.risks, plan.payload, plan.requested_by, plan.shown]):
        found.append(say("warning.hidden"))
    hiding = (name for name, content in files.items() if payload.hides_any(_inspected(content)))
    return list(dict.fromkeys([*found, *(say("warning.hidden_in_file", name=name) for name in hiding)]))


def _masks_a_mail(plan: Plan, files: dict[str, bytes]) -> bool:
    return MASK in str(plan.prepared) or any(MASK.encode() in content for content in files.values())


def _lead(say: Wording, run: Run, plan: Plan, background: Background) -> str:
    if run.state is not State.FROZEN:
        return say("request.lead_escalated", proposer=say.proposer(plan.proposer))
    if plan.renews and background.parent and (reason := agenda.recalled_for(background.parent[1])):
        return say(f"request.lead_{reason}")
    if plan.renews and background.parent and (missed := background.parent[1].terms.not_before) and not plan.not_before:
        return say("request.lead_slept" if plan.renewed_by_gateway else "request.lead_missed", when=say.moment(missed))
    if plan.renews:
        return say("request.lead_read_late" if plan.renewed_by_gateway else "request.lead_renewed")
    if plan.revises and (by := run.frozen.asked["by"]) != plan.proposer:
        return say("request.lead_own_revised" if say.is_reader(by) else "request.lead_wished", person=say.name(by))
    is_revised = plan.revises and not _changes_nothing(run, background)
    if say.is_reader(asker_of(run)):
        return say("request.lead_own_revised" if is_revised else "request.lead_own")
    return say("request.lead_revised" if is_revised else "request.lead", proposer=say.proposer(plan.proposer))


def terms(say: Wording, plan: Plan, *, is_listed: bool = False) -> Iterator[str]:
    """When it would run, and for whom: a sentence each."""
    policy = plan.policy
    if not (plan.not_before or policy.hold):
        yield say("request.at_once")
    elif plan.not_before and not is_listed:  # In reply to a digest, a stop needs a number.
        yield say("request.until_then")
    yield say("request.expires", when=say.moment(plan.expires_at))
    yield from needs.requester(say, plan)
    if policy.hold:
        yield say("request.hold", duration=format_duration(policy.hold))


def action(say: Wording, plan: Plan, attachments: dict[str, bytes]) -> Json:
    """What a script, an API or a caller would be given. A payload that does not fit is added to `attachments`."""
    shown, is_whole = payload.inline_entries(say, plan)
    command = shlex.join(part.replace("{files}/", "") for part in plan.policy.action.command)
    if method := plan.policy.action.method:
        command = f"{method} {plan.prepared['url']}"
    notes = [say("request.unpinned")] if plan.prepared.get("unpinned") else []
    notes += findings.notes(say, plan)
    if not is_whole:
        name = _attach(attachments, "payload.json", payload.as_attachment(plan.payload))
        notes.append(say("request.payload_file", name=name))
    return {"mail": None, "command": command, "entries": shown, "notes": notes, "lookalikes": []}


def _attach(attachments: dict[str, bytes], name: str, content: bytes) -> str:
    """Add a file of ours under a name that none of the agent's has, and return that name."""
    while name.casefold() in map(str.casefold, attachments):
        name = f"gateway-{name}"
    attachments[name] = content
    return name


def _changes_nothing(run: Run, background: Background) -> bool:
    """Whether a revision would do the same as the run that it revises, whatever its summary now claims."""
    if not (run.terms.revises and background.parent):
        return False
    both = (background.parent[1], run)
    old, new = ((each.frozen.effect_sha256, each.terms.allow_duplicate, each.terms.not_before) for each in both)
    return old == new and both[0].terms.bound in (None, run.terms.bound)


def what_changed(say: Wording, plan: Plan, files: dict[str, bytes], background: Background) -> list[changes.Side]:
    """How a plan differs from its earlier version."""
    if background.is_parent_private:
        return []
    found = []
    if plan.revises and background.parent:
        folder, parent = background.parent
        with suppress(Damaged):  # The request shows the whole new plan in any case.
            old_files = frozen_files(folder, parent)
            before, after = _outline(say, folder.plan(parent), old_files, files), _outline(say, plan, files, old_files)
            found = changes.compare(before, after)
    return found + findings.differences(say, plan, background)


def _changes(say: Wording, found: list[changes.Side], attachments: dict[str, bytes]) -> Json:
    if payload.fits(lines := [line for change in found for line in change.lines]):
        return {"changes": found, "changes_file": None}
    name = _attach(attachments, say("request.changes_name"), visible("\n".join(lines)).encode() + b"\n")
    return {"changes": [], "changes_file": name}


def _outline(say: Wording, plan: Plan, files: dict[str, bytes], others: dict[str, bytes]) -> changes.Outline:
    """A plan as lines to compare with the plan that has the files `others`. What has no words stands as its hash."""
    lines = [(say("field.scope"), plan.decision_scope), (say("field.summary"), plan.summary)]
    lines += [(say("field.risk"), risk) for risk in plan.risks]
    lines += [(say("field.allow_duplicate"), say("value.yes"))] if plan.allow_duplicate else []
    lines += [(say("needs.requester"), plan.requested_by)] if plan.requested_by else []
    lines.append((say("field.when"), say.moment(plan.not_before) if plan.not_before else say("value.at_once")))
    unmarked = plan.model_copy(update={"filled": ()})  # Where a value came from is no change to it.
    entries = sorted(payload.entries(say, unmarked), key=lambda entry: entry.name)
    if plan.policy.action.is_mail:
        entries = [replace(e, name=say(f"field.{e.name}")) if e.name in _MAIL_FIELDS else e for e in entries]
    content = [(entry.name, line) for entry in entries for line in entry.lines]
    lines += content if len(content) <= changes.COMPARABLE_LINES else [("payload", digest(plan.payload)[:12])]
    for file in plan.files:
        if (mine := files[file.name]) != (theirs := others.get(file.name, b"")) or not mine:
            text = (_inspected(mine) or "").splitlines()
            is_telling = theirs and text and text != (_inspected(theirs) or "").splitlines()
            if is_telling and len(lines) + len(text) <= changes.COMPARABLE_LINES:
                lines += [(file.name, line) for line in text]
            else:
                lines.append((say("field.file"), f"{file.name} ({limits.in_words(file.size)}, {file.sha256[:6]})"))
    return lines


def _inspected(content: bytes) -> str | None:
    return text_of(file_for_readers(content)) if len(content) <= _INSPECTED_BYTES else None
