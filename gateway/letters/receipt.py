"""What the mail at a run's end says, and who has no need of it."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from gateway.core import acknowledgements, agenda, events, reply_commands
from gateway.core.checks import Code
from gateway.core.jsontext import Json
from gateway.core.pause import PAUSED
from gateway.core.record import ALREADY_RAN, RESTORED
from gateway.core.result import deciders, partly_sent, stood_in
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.letters.findings import things
from gateway.letters.notes import Text, doubt_facts, how_it_stands
from gateway.letters.wording import MOST_NAMES, Wording

_TONES = {State.DONE: "good", State.FAILED: "bad", State.UNKNOWN: "bad", State.TAMPERED: "bad"}
_MARKS = {
    State.DONE: "✅",
    State.FAILED: "❌",
    State.UNKNOWN: "❓",
    State.TAMPERED: "❌",
    State.EXPIRED: "⌛",
    State.CHANGES_REQUESTED: "✏️",
}
_MOST_FACTS = 60
_JUST_NOW = timedelta(minutes=5)
_SERVERS_WORDS = re.compile(r"(?:^|: )([45]\d\d\b.*)")


def only_repeats(run: Run, person: str) -> bool:
    """Whether the receipt would tell the person nothing new: they plainly declined the run before it could start.

    That a stop came in time is news, and so is that free words were taken as a request for changes. A coding
    agent's call has no result to tell, so it gets a receipt only if a yes came to nothing.
    """
    if "session" in (run.terms.bound or ()):  # Only the hook binds one.
        return is_routine(run) or "approved" not in run.last
    if not (run.ending and run.ending.by == person and person in run.stances) or "approved" in run.last:
        return False
    wished = reply_commands.made_by(run, run.stances[person])
    is_known = reply_commands.is_granted(run, wished) if wished else run.stances[person].reading == "changes_button"
    return run.state is State.REJECTED or (run.state is State.CHANGES_REQUESTED and is_known)


def is_routine(run: Run) -> bool:
    """Whether the run's ending calls for nobody's attention."""
    if run.ending and run.ending.reason in (RESTORED, ALREADY_RAN, *agenda.ASKS_AGAIN):
        return False
    if run.ending and run.state is State.DONE and State.UNKNOWN not in run.last:
        return all(fate["status"] == "sent" for fate in _fates(run.ending.result or {}).values())
    return run.state in (State.REJECTED, State.CANCELLED) and "approved" not in run.last


def receipt(say: Wording, run: Run, doubts: Sequence[tuple[str, str]] = ()) -> Text:
    assert run.ending is not None
    ending: events.Explained = run.ending
    story, commands = run.state.value, {}
    if agenda.read_too_late(run):
        story = ("slept" if run.terms.not_before else "read_late") + ("_renewed" if run.successor else "")
        commands = {} if run.successor else {"to_renew": f"renew {run.id}"}
    elif agenda.never_claimed(run):
        story = "never_claimed"
    elif partly_sent(run):
        story = "partly_sent"
    elif agenda.what_changed(run):
        commands = {"to_renew": f"renew {run.id}"}
    elif ending.reason in (PAUSED, *agenda.ASKS_AGAIN):
        story = f"{ending.reason}_renewed" if run.successor else ending.reason
        commands = {} if run.successor else {"to_renew": f"renew {run.id}"}
    elif run.state is State.EXPIRED and (released := run.latest(events.Released)):
        story, ending = "never_got_through", released
    elif run.state is State.UNKNOWN:
        commands = {"if_done": f"resolve {run.id} done", "if_failed": f"resolve {run.id} failed"}
    if ending.reason in (RESTORED, ALREADY_RAN):
        story = f"{ending.reason}_{run.state}"
    result, mark = ending.result or partly_sent(run) or {}, _MARKS.get(run.state, "🚫")
    headline = f"{mark} {say(f'headline.{run.state}')}"
    text = Text(headline, [] if story == "done" else [say(f"receipt.{story}")], tone=_TONES.get(run.state, "plain"))
    text.news, fates = headline.partition(":")[0], _fates(result)
    reached = [to for to, fate in fates.items() if fate["status"] == "sent"] if story == "done" else []
    if reached:
        text.news = f"{mark} {say('headline.sent' if len(reached) == len(fates) else 'headline.partly_sent')}"
        text.headline = f"{mark} {say('headline.sent_to', people=say.names(reached))}"
    text.buttons = () if agenda.contradiction(run) else reply_commands.offered(run)
    for wished in (one for one in run.of_type(events.Wished) if one.wish in reply_commands.REVISING):
        if refused := reply_commands.refusal(run, wished.file):
            text.paragraphs += filter(None, [say(f"not_granted.{wished.wish}"), say.logged(refused.detail)])
        else:
            text.paragraphs = [say("receipt.revised")]
    if run.other_started and ending.reason != ALREADY_RAN:  # That reason's own story says as much.
        text.paragraphs, commands = [how_it_stands(say, run)], {}

    def others(people: Iterable[str | None]) -> str:
        return ", ".join(say.name(one) for one in people if one and one != "gateway" and not say.is_reader(one))

    is_joint = any(map(say.is_reader, deciders(run)))
    facts = [(say("fact.decided_with" if is_joint else "fact.decided_by"), others(deciders(run)))]
    for one, away in stood_in(run).items():
        facts += [] if say.is_reader(one) else [(say("needs.stood_in", person=say.name(one)), say.names(away))]
    for refused_yes in acknowledgements.unexplained(run):
        cause = key if say.has(key := f"void.{refused_yes.reason}") else "void.other"
        facts.append((say("fact.void", person=say.name(refused_yes.person or "")), say(cause)))
    if ending.words is None:
        facts.append((say("fact.settled_by"), others([ending.by])))
    if run.state is State.EXPIRED and run.yeses and not run.rule.is_met(run.counted):
        facts.append((say("fact.missing"), ", ".join(say.name(person.id) for person in run.missing)))
    if agenda.recalled_for(run):
        facts += doubt_facts(say, doubts)
        facts += [(say("fact.cause"), say.logged(event.detail)) for event in run.of_type(events.NotRenewed)]
    if run.state is State.CHANGES_REQUESTED:  # The writer too is shown what the agent was given.
        facts.append((say("fact.words"), ending.words or ""))
    elif run.state in (State.REJECTED, State.CANCELLED) and len((ending.words or "").split()) > 1:  # More than "no".
        facts += [] if say.is_reader(ending.by) else doubt_facts(say, [(ending.by or "", ending.words or "")])
    facts.append((say("fact.detail"), _why(say, ending, result)))
    facts += [] if reached and len(reached) == len(fates) <= MOST_NAMES else _result_facts(say, result)
    if not _fates(result):  # A later try was cut short, and left no result.
        facts += [(to, say("recipient.sent")) for sent in run.of_type(events.Delivered) for to in sent.recipients]
    facts += [(say(f"fact.{name}"), f"gateway {command}") for name, command in commands.items()]
    for yes in run.yeses.values():
        if noted := events.Additions.about(yes, run.events):
            key = "fact.your_signature" if say.is_reader(yes.person) else "fact.ignored"
            facts.append((say(key, person=say.name(yes.person or "")), " / ".join(line for _, line in noted.ignored)))
    if datetime.now(UTC) - run.ending.at > _JUST_NOW:
        facts.append((say("fact.when"), say.moment(run.ending.at)))
    text.facts = [(one_line(name, 80), one_line(value, 500)) for name, value in facts if value]
    return text


def _why(say: Wording, ending: events.Explained, result: Json) -> str:
    if ending.reason in ("withdrawn", "resolved") or not ending.detail:  # A person's own words.
        return "" if say.is_reader(ending.by) else ending.detail
    if isinstance(ending, events.Ended) and ending.changed:
        return say("bound.ended", things=things(say, ending.changed))
    if ending.reason in (Code.EXPIRED, RESTORED, PAUSED, *agenda.ASKS_AGAIN) or _fates(result):
        return ""
    if detail := say.logged(ending.detail):
        return detail
    if isinstance(code := result.get("exit_code"), int):
        return say("why.cut_short") if code <= 0 else f"{say('why.exit', code=code)} {_last_line(result, 'stderr')}"
    if isinstance(status := result.get("status"), int) and isinstance(body := result.get("body"), str):
        return f"{say('why.status', status=status)} {body}"
    key = f"why.{ending.reason}"
    return say(key if say.has(key) else "why.other")


def _result_facts(say: Wording, result: Json) -> list[tuple[str, str]]:
    """What an executor reported. The whole of it is in publish-result.json."""

    def fate_of(fate: Json) -> str:
        answer = _SERVERS_WORDS.search(detail := fate.get("detail", ""))
        detail = answer[1] if answer else say.logged(detail) or say("why.other")
        return say(f"recipient.{fate['status']}", detail=detail)

    if fates := _fates(result):
        return [(address, fate_of(fate)) for address, fate in fates.items()]
    if isinstance(output := result.get("output"), dict):
        plain = [(key, value) for key, value in output.items() if isinstance(value, str | int | float)]
        words = {True: say("value.yes"), False: say("value.no")}
        return [(key, words[value] if isinstance(value, bool) else str(value)) for key, value in plain[:_MOST_FACTS]]
    return [(say("fact.output"), _last_line(result, "stdout"))]


def _fates(result: Json) -> dict[str, Json]:
    return recipients if isinstance(recipients := result.get("recipients"), dict) else {}


def _last_line(result: Json, stream: str) -> str:
    return str(result.get(stream, "")).strip().rpartition("\n")[2]
