"""The request: compact, for a tired reader on a phone. Goal, risks, what will run, the deadline; control ids last."""

import re
import shlex
from contextlib import suppress

from gateway.core import limits
from gateway.core.errors import Damaged
from gateway.core.jsontext import Json
from gateway.core.plan import Plan
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.states import UNCLAIMED, State
from gateway.core.text import one_line, visible
from gateway.core.times import format_duration
from gateway.letters import envelope, payload
from gateway.letters.background import Background
from gateway.letters.envelope import Letter
from gateway.letters.wording import Wording
from gateway.store.folder import RunFolder

_SUBJECT_CHARS = 80


def write_request(settings: Settings, folder: RunFolder, run: Run, to: list[str], background: Background) -> Letter:
    say, plan = Wording(settings), folder.plan(run)
    files = frozen_files(folder, run)
    subject = request_subject(say, plan.summary, plan.tag)
    attachments = dict(files)
    values = frame(say, run, plan, files, subject, background, attachments)

    shown, is_whole = payload.inline_fields(plan.payload)
    values |= {
        "action": shlex.join(plan.policy.action.command) or say("request.caller"),
        "unpinned": plan.prepared.get("unpinned", False),
        "fields": shown,
        "payload_file": None if is_whole else attach(attachments, "payload.json", payload.as_attachment(plan.payload)),
    }
    message = envelope.Mail(
        say.render("request.txt.j2", **values), say.render("request.html.j2", **values), attachments
    )
    return envelope.seal(message, settings, run, to, subject, thread_of(run, background))


def request_subject(say: Wording, title: str, tag: str) -> str:
    # Nothing that an agent wrote may pass for a token, even after a client has cut ours off.
    title = re.sub(r"(?i)(approve)_", r"\1-", envelope.header_text(title, _SUBJECT_CHARS))
    return f"[{say('request.tag')}] {title} {tag}".rstrip()


def frame(
    say: Wording,
    run: Run,
    plan: Plan,
    files: dict[str, bytes],
    subject: str,
    background: Background,
    attachments: dict[str, bytes],
) -> Json:
    """What every request says, whatever its executor. A long diff is added to `attachments`."""
    changes = _changes(plan, files, background)
    long_diff = visible("\n".join(changes)).encode() + b"\n" if not payload.fits(changes) else None
    return {
        "plan": plan,
        "summary": one_line(plan.summary),
        "risks": [one_line(risk) for risk in plan.risks],
        "lead": _lead(say, run, plan),
        "warnings": _warnings(say, plan, files, background),
        "changes": [] if long_diff else changes,
        "changes_file": long_diff and attach(attachments, "changes.txt", long_diff),
        "files": [f"{file.name} ({limits.in_words(file.size)})" for file in plan.files],
        "terms": _terms(say, plan),
        "buttons": say.buttons(subject, "approve", "changes", "reject"),
    }


def frozen_files(folder: RunFolder, run: Run) -> dict[str, bytes]:
    return {file.name: folder.stored(run, f"files/{file.name}") for file in run.terms.files}


def attach(attachments: dict[str, bytes], name: str, content: bytes) -> str:
    """Add a file of ours under a name that none of the agent's has, and return that name."""
    while name.casefold() in map(str.casefold, attachments):
        name = f"gateway-{name}"
    attachments[name] = content
    return name


def thread_of(run: Run, background: Background) -> list[str]:
    earlier = envelope.request_id(background.parent[1]) if background.parent else []
    return earlier + envelope.request_id(run)


def _lead(say: Wording, run: Run, plan: Plan) -> str:
    if run.state is not State.FROZEN:
        return say("request.lead_escalated", proposer=plan.proposer)
    if plan.renews:
        return say("request.lead_read_late" if plan.renewed_by_gateway else "request.lead_renewed")
    return say("request.lead_revised" if plan.revises else "request.lead", proposer=plan.proposer)


def _warnings(say: Wording, plan: Plan, files: dict[str, bytes], background: Background) -> list[str]:
    warnings = []
    for twin in background.twins:
        key = "twin_open" if twin.state in UNCLAIMED else "twin_ran" if twin.state is State.DONE else "twin_maybe_ran"
        at = twin.last["claimed"].at if "claimed" in twin.last else twin.terms.created_at
        warnings.append(say(f"warning.{key}", when=say.moment(at), run_id=twin.id))
    hiding = [name for name, content in files.items() if payload.hides_text(content)]
    if payload.hides_any([plan.summary, *plan.risks, plan.payload]):
        warnings.append(say("warning.hidden"))
    return warnings + [say("warning.hidden_in_file", name=name) for name in hiding]


def _changes(plan: Plan, files: dict[str, bytes], background: Background) -> list[str]:
    if plan.revises and background.parent:
        folder, parent = background.parent
        with suppress(Damaged):  # The request shows the whole new plan in any case.
            return payload.diff(folder.plan(parent), frozen_files(folder, parent), plan, files)
    return []


def _terms(say: Wording, plan: Plan) -> list[str]:
    policy = plan.policy
    terms = [say("request.expires", when=say.moment(plan.expires_at))]
    if policy.quorum > 1:
        terms.append(say("request.quorum", count=policy.quorum, people=", ".join(p.id for p in policy.approvers)))
    if policy.hold:
        terms.append(say("request.hold", duration=format_duration(policy.hold)))
    return terms
