"""Every mail after the request: the receipt, help, reminders and answers to late replies. All are in its thread."""

from gateway.core import agenda, events
from gateway.core.agenda import Due
from gateway.core.checks import Code
from gateway.core.headers import Headers
from gateway.core.result import decided_by
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.letters import envelope
from gateway.letters.envelope import Letter
from gateway.letters.notes import Text, note
from gateway.letters.request import request_subject
from gateway.letters.wording import Wording
from gateway.store.folder import RunFolder

_TONES = {State.DONE: "good", State.FAILED: "bad", State.UNKNOWN: "bad", State.TAMPERED: "bad"}
_MOST_FACTS = 60


def write_notice(settings: Settings, folder: RunFolder, run: Run, due: Due, to: list[str]) -> Letter:
    say = Wording(settings)
    request = run.notices.get("request")
    raw = folder.content(request.file) if request and request.file else None
    # From the mail rather than the plan: clients thread by subject, and the plan may be ruined.
    subject = envelope.header_text(Headers(raw).subject) if raw else request_subject(say, run.terms.summary, "")
    text = _receipt(say, run) if due.kind == "receipt" else note(say, run, due)
    values = {
        "text": text,
        "run": run,
        "summary": one_line(run.terms.summary),
        "buttons": say.buttons(subject, *text.buttons),
        "head": run.events[-1] if due.kind == "receipt" else None,
    }
    message = envelope.Mail(say.render("notice.txt.j2", **values), say.render("notice.html.j2", **values), {})
    return envelope.seal(message, settings, run, to, f"Re: {subject}", envelope.request_id(run))


def in_brief(say: Wording, run: Run, kind: str) -> list[str]:
    """A notice as plain lines, for a chat."""
    text = _receipt(say, run) if kind == "receipt" else note(say, run, Due(kind, kind, ()))
    return [text.headline, *text.paragraphs, *(f"{name}: {value}" for name, value in text.facts)]


def _receipt(say: Wording, run: Run) -> Text:
    assert run.ending is not None
    ending: events.Explained = run.ending
    story = run.state.value
    if agenda.read_too_late(run):
        story = "read_late_renewed" if run.successor else "read_late"
    elif run.state is State.EXPIRED and (released := run.latest(events.Released)):
        story, ending = "never_got_through", released
    text = Text(say(f"headline.{run.state}"), [say(f"receipt.{story}", run_id=run.id)])
    text.tone = _TONES.get(run.state, "plain")

    facts = [(say("fact.decided_by"), ", ".join(decided_by(run)))]
    if ending.words is None:
        facts.append((say("fact.settled_by"), ending.by or ""))
    if run.state is State.EXPIRED and run.yeses and len(run.counted) < run.terms.policy.quorum:
        facts.append((say("fact.missing"), ", ".join(person.id for person in run.missing)))
    if run.state is State.CHANGES_REQUESTED:
        facts.append((say("fact.words"), ending.words or ""))
    if ending.reason != Code.EXPIRED:
        facts.append((say("fact.detail"), ending.detail))
    facts += _result_facts(say, ending.result or {})
    facts.append((say("fact.when"), say.moment(run.ending.at)))
    text.facts = [(one_line(name, 80), one_line(value, 500)) for name, value in facts if value]
    return text


def _result_facts(say: Wording, result: dict[str, object]) -> list[tuple[str, str]]:
    """What an executor reported. The whole of it is in publish-result.json."""
    if isinstance(recipients := result.get("recipients"), dict):
        return [
            (address, say("recipient." + fate["status"], detail=fate.get("detail", "")))
            for address, fate in recipients.items()
        ]
    if isinstance(output := result.get("output"), dict):
        return [(key, str(value)) for key, value in output.items() if isinstance(value, str | int | float)][
            :_MOST_FACTS
        ]
    return [(say("fact.output"), str(result.get("stdout", "")).strip().rpartition("\n")[2])]
