"""What the mails between a request and its receipt say: reminders, holds, and the answers to replies."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from gateway.core import agenda, events, reply_commands
from gateway.core.additions import Addition, additions_in, lines_code
from gateway.core.agenda import Due
from gateway.core.events import Delivered
from gateway.core.record import RESTORED
from gateway.core.result import partly_sent
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.core.verdict import YES_NOW
from gateway.letters import needs
from gateway.letters.background import Doubts
from gateway.letters.wording import Wording

_ANSWERS = ("approve", "changes", "reject")
_QUOTED_CHARS = 2000


@dataclass
class Text:
    headline: str
    paragraphs: list[str]
    buttons: tuple[str, ...] = ()
    facts: list[tuple[str, str]] = field(default_factory=list)
    tone: str = "plain"
    lines: list[Addition] = field(default_factory=list)  # The person's own, which the buttons are about.
    lists: dict[str, list[str]] = field(default_factory=dict)  # By title.
    news: str = ""  # The outcome in a word or two, for an inbox's list.


def note(say: Wording, run: Run, due: Due, doubts: Doubts) -> Text:
    text = _note(say, run, due)
    if due.kind in ("doubt", "on_hold"):
        text.facts = doubt_facts(say, doubts)
    if partly_sent(run):
        reached = ", ".join(to for sent in run.of_type(Delivered) for to in sent.recipients)
        text.paragraphs.insert(0, say("note.partly_sent", people=reached))
    if due.is_last:
        text.paragraphs.append(say("note.last"))
    return text


def doubt_facts(say: Wording, doubts: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    return [
        (say("fact.your_words") if say.is_reader(one) else say("fact.wrote", person=say.name(one)), said)
        for one, words in doubts
        if (said := one_line(words, _QUOTED_CHARS) or say("fact.no_words") * (not say.is_reader(one)))
    ]


def progress(say: Wording, run: Run, headline: str) -> Text:
    return Text(
        headline, [say("needs.stranded" if run.is_stranded else "needs.not_yet")], lists=needs.missing(say, run)
    )


def how_it_stands(say: Wording, run: Run) -> str:
    """What has become of a request. It says that nothing ran only where that is known, and holds for every version."""
    state = "other_started" if run.other_started else "closed" if _is_unsure(run) else run.state
    return say("note.late", state=say(f"state.{state}"))


def _is_unsure(run: Run) -> bool:
    """Whether a restore, or a late report, leaves in doubt what the run's state says."""
    return bool(agenda.contradiction(run) or (run.ending and run.ending.reason == RESTORED))


def _note(say: Wording, run: Run, due: Due) -> Text:
    headline, reply, policy = say(f"headline.{due.kind}"), due.reply, run.terms.policy
    expires = say("request.expires", when=say.moment(run.terms.expires_at))
    match due.kind:
        case "late":
            text = Text(headline, [how_it_stands(say, run)], () if _is_unsure(run) else reply_commands.offered(run))
            if run.successor and not run.other_started:
                text.paragraphs.append(say("note.holds_successor" if reply and reply.holds else "card.successor"))
            return text
        case "not_granted" if reply and (wished := reply_commands.made_by(run, reply)):
            refused = reply_commands.refusal(run, reply.file)
            is_settled = wished.wish in reply_commands.SETTLING and run.state is not State.UNKNOWN
            cause = "card.successor" if run.successor else f"not_granted.{wished.wish}"
            said = how_it_stands(say, run) if is_settled or run.other_started else say(cause)
            detail = say.logged(refused.detail) if refused and not is_settled else ""
            return Text(headline, [said], facts=[(say("fact.cause"), one_line(detail, 500))] if detail else [])
        case "late_result" if late := agenda.contradiction(run):
            said = say("note.late_result", settled=say(f"headline.{run.state}"), reported=say(f"headline.{late.state}"))
            facts = [(say("fact.detail"), one_line(late.detail, 500))] if say.logged(late.detail) else []
            return Text(headline, [said], facts=facts, tone="bad")
        case "hold":  # It runs from when this has left.
            start = max(datetime.now(UTC) + timedelta(seconds=policy.hold), run.terms.due_at)
            headline = say("headline.scheduled") if start == run.terms.not_before else headline
            return Text(headline, [say("note.hold", when=say.moment(start))], ("stop",))
        case "scheduled":
            return Text(headline, [say("note.scheduled", when=say.moment(run.terms.due_at))], ("stop",))
        case "unclaimed":
            return Text(headline, [say("note.unclaimed"), expires], ("stop",))
        case "goes_ahead":
            if reply and reply.reading == YES_NOW:
                return Text(headline, [say("note.cannot_hurry")], ("stop",))
            return Text(headline, [say("note.goes_ahead")], ("stop",))
        case "progress":
            (text := progress(say, run, headline)).paragraphs.append(expires)
            return text
        case "paused" if paused := run.latest(events.Paused):
            facts = [(say("fact.cause"), paused.reason)] if paused.reason else []
            return Text(headline, [say("note.paused", person=say.name(paused.by)), expires], ("stop",), facts)
        case "doubt" | "on_hold":
            return Text(headline, [say(f"note.{due.kind}"), expires], _ANSWERS, tone="bad")
        case "unauthenticated" if reply:
            facts = [(say("fact.cause"), one_line(reply.detail, 300))] if say.logged(reply.detail) else []
            held = [say("note.held_unproven")] * (reply in run.doubts)
            return Text(headline, [say("note.unauthenticated"), *held, expires], _ANSWERS, facts, "bad")
        case "other_address" if reply:
            return Text(headline, [say("note.other_address", sender=reply.sender), expires], _ANSWERS)
        case "not_counted" if reply:
            holds = reply in run.doubts
            if all(person.id != reply.person for person in run.asked):
                return Text(headline, [say("note.not_asked"), *[say("note.held")] * holds])
            return Text(headline, [say(f"cause.{reply.reason}"), *[say("note.held")] * holds, expires], _ANSWERS)
        case "help" | "withdrawn" if reply and reply.reading == "several_tokens":
            return Text(headline, [say("note.several_tokens"), expires], _ANSWERS)
        case "help" | "withdrawn" if reply and reply.reading == "unheard":  # The words are the gateway's own.
            return Text(say("headline.withdrawn"), [reply.words.strip("()"), expires], _ANSWERS)
        case "help" | "withdrawn" if reply and (noted := events.Additions.about(reply, run.events)) and noted.unknown:
            lines = additions_in(noted.unknown)
            paragraphs = [say("note.lines"), say("note.lines_typed", code=lines_code(lines)), expires]
            return Text(say("headline.lines"), paragraphs, ("signature", "meant", "reject"), lines=lines)
        case "help" | "withdrawn" if reply and reply.reading == "attachment":
            return Text(say("headline.attachment"), [say("note.attachment"), expires], _ANSWERS)
    return Text(headline, [say(f"note.{due.kind}"), expires], _ANSWERS)
