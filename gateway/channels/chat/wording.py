"""What the chat says. A card is a short form of the request mail, and says so wherever it leaves something out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.channels.chat.history import UNHEARD
from gateway.channels.chat.ports import ChatProvider
from gateway.channels.digests.letter import cards
from gateway.core import reply_commands, states
from gateway.core.asks import Answer
from gateway.core.listings import Item
from gateway.core.outgoing import Outgoing
from gateway.core.plan import Approver, Plan
from gateway.core.run import Run
from gateway.core.text import one_line
from gateway.core.times import format_duration
from gateway.core.tokens import redact
from gateway.letters import Background, needs, payload, preview
from gateway.letters.background import Doubts
from gateway.letters.notice import in_brief
from gateway.letters.request import frozen_files, objections, scheduled_for, warnings
from gateway.letters.wording import Wording
from gateway.store.folder import RunFolder
from gateway.store.runs import Store

_TEXT = 4096
_MOST_ITEMS = 50
_CHAT_ONLY = ("which", "prompt", "help", "withdrawn", "reminder")


@dataclass
class _List:
    label: str
    items: list[str]
    shown: int = _MOST_ITEMS
    separator: str = "; "
    least: int = 0  # So many are kept until nothing else can give way.

    def line(self, say: Wording) -> str:
        hidden = len(self.items[self.shown :])
        more = [say("card.more", count=hidden)] if hidden else []
        return f"{self.label}: {self.separator.join(self.items[: self.shown] + more)}" if self.items else ""


def is_futile(run: Run, background: Background) -> bool:
    """Whether the plan is a mail that the duplicate lock would keep from everyone, so that no yes is asked for."""
    return bool(background.blocked) and len(background.blocked) >= len(run.frozen.recipients)


def card(
    say: Wording, folder: RunFolder, run: Run, background: Background, room: int, joiner: str, *, has_buttons: bool
) -> str:
    plan = folder.plan(run)
    how = say("card.futile") if is_futile(run, background) else "" if has_buttons else say("card.how")
    found = warnings(say, run, plan, frozen_files(folder, run), replace(background, doubts=[]))
    objected = [one_line(line, 200) for line in reversed(objections(say, background.doubts))]
    lists = [
        _List(say("card.objections"), objected, separator=" ", least=2),
        *_lists(say, run, plan, found, background),
    ]
    title_chars = 300
    while True:
        lines = [*_opening(say, plan, title_chars), *(each.line(say) for each in lists), *_closing(say, plan), how]
        text = redact(joiner.join(filter(None, lines)))
        if _length(text) <= room:
            return text
        spare = [each for each in lists if each.shown > (each.least if title_chars > 30 else 0)]
        longest = max(spare, key=lambda each: len(each.line(say)), default=None)
        if longest and (title_chars <= 100 or len(longest.line(say)) > title_chars):
            longest.shown = max(0, min(longest.shown, len(longest.items)) - 1)
        else:
            assert title_chars > 10, "the card's own wording fits"
            title_chars = title_chars * 2 // 3


def note(say: Wording, run: Run, kind: str, person: Approver, doubts: Doubts) -> str:
    """The text of any message but a card. A note is sent as a reply to the card, to show which request is meant."""
    if kind == "which":
        return say("card.which")
    if kind == "late":
        lines = [say("headline.late"), say("note.late", state=say(f"state.{run.state}"))]
        lines += [say("card.successor")] if run.successor else []
    elif kind in ("help", "withdrawn") and (stance := run.stances.get(person.id)) and stance.reading == UNHEARD:
        lines = [stance.words, say("card.mark_unheard")]
    else:
        lines = [say(f"card.{kind}")] if kind in _CHAT_ONLY else in_brief(say, run, kind, doubts)
    if kind == "receipt" and (ways := reply_commands.offered(run)):
        lines.insert(2, say(f"typed.{ways[0]}"))
    lines.insert(0, f"“{one_line(run.terms.summary, 100)}”")
    whole = len(lines)
    while _length(text := redact("\n".join(lines))) > _TEXT - 100:
        lines.pop()
    return text if len(lines) == whole else f"{text}\n{say('card.more', count=whole - len(lines))}"


def numbered(say: Wording, store: Store, items: Sequence[Item], runs: Sequence[Run]) -> str:
    """A digest. Each item has an equal share of the room, and what bears on the answer comes first in it."""
    known, room = {run.id: run for run in runs}, (_TEXT - 500) // len(items)
    lines = [say("digest.one" if len(items) == 1 else "digest.many", count=len(items))]
    for number, item in enumerate(items, 1):
        if run := known.get(item.run_id):
            (shown,), to = cards(say, store, [run]), ", ".join(run.frozen.recipients)
            facts = ["" if item.is_whole else say("card.list_in_part"), *(f"⚠ {one}" for one in shown.warnings)]
            facts += [scheduled_for(say, run.terms), to and f"{say('preview.to')}: {to}"]
            line = " ".join(filter(None, [f"{number}. “{one_line(shown.summary, room // 4)}”", *facts]))
            chars = room
            while _length(one_line(line, chars)) > room:
                chars -= 10
            lines.append(one_line(line, chars))
    return redact("\n".join([*lines, say("card.list_how"), say("card.see_mail")]))


def mark(say: Wording, run: Run, status: str) -> str:
    """The line under a card that says how it stands."""
    if run.state in states.UNCLAIMED:
        return say(f"card.mark_{status}")
    return say("card.mark_running") if run.is_open else f"■ {say(f'headline.{status}')}"


def unheard(say: Wording, provider: ChatProvider) -> str:
    """The text that stands in for a person's words when the chat could not be heard."""
    return say("card.unheard", chat=provider.title)


def answer(answer: Answer) -> list[str]:
    """The assistant's answer, split into as many messages as it takes."""
    points = ("\n".join(filter(None, (point.about, point.text, point.hint))) for point in answer.points)
    rest, parts = redact("\n\n".join(points)).strip(), []
    while rest:
        end = len(rest) if _length(rest) <= _TEXT else rest.rfind("\n", _TEXT // 4, _TEXT // 2) + 1 or _TEXT // 2
        parts.append(rest[:end].strip())
        rest = rest[end:].strip()
    return parts


def _opening(say: Wording, plan: Plan, title_chars: int) -> list[str]:
    lead = "card.lead_revised" if plan.revises else "card.lead_renewed" if plan.renews else "card.lead"
    lines = [say(lead, proposer=one_line(say.proposer(plan.proposer), 40), summary=one_line(plan.summary, title_chars))]
    if plan.allow_duplicate:
        lines.append(say("card.allow_duplicate"))
    if plan.policy.action.is_mail:
        lines.append(say("card.subject", subject=one_line(str(plan.payload.get("subject", "")), title_chars)))
    return lines


def _lists(say: Wording, run: Run, plan: Plan, warnings: list[str], background: Background) -> list[_List]:
    recipients = list(run.frozen.recipients)
    if alike := {address for other in background.lookalikes for address in other.people} - {*background.blocked}:
        warnings = [say("card.other_mail", count=len(alike)), *warnings]
    if background.blocked:
        warnings = [say("card.blocked", count=len(background.blocked)), *warnings]
    fields = payload.entries(say, plan) if not plan.policy.action.is_mail else []
    whole = Outgoing.model_validate(plan.prepared) if plan.prepared.get("whole") else None
    values = [one_line(f"{field.name} = {' '.join(field.lines)[:200]}", 80) for field in fields]
    if method := plan.policy.action.method:
        values.insert(0, f"{method} {plan.prepared['url']}")
    if whole:
        values = [f"{row.name} = {', '.join(row.lines)}" for row in preview.rows(say, plan, whole)]
    return [
        _List(say("card.warnings"), [one_line(warning) for warning in warnings], separator=" "),
        _List(say("card.recipients", count=len(recipients)), recipients, separator=", ", least=1),
        _List(say("card.needs"), [one_line(need, 300) for need in needs.needs(say, run.rule)], separator=" "),
        _List(one_line(plan.decision_scope, 40), values),
        _List(say("request.risks"), [one_line(risk, 160) for risk in plan.risks]),
        _List(say("request.files"), [one_line(file.name) for file in plan.files], separator=", "),
    ]


def _closing(say: Wording, plan: Plan) -> list[str]:
    return [
        *needs.requester(say, plan, 40),
        scheduled_for(say, plan),
        say("request.hold", duration=format_duration(plan.policy.hold)) if plan.policy.hold else "",
        say("request.expires", when=say.moment(plan.expires_at)),
        say("card.see_mail"),
    ]


def _length(text: str) -> int:
    """UTF-16 units, the cautious count of characters."""
    return len(text.encode("utf-16-le")) // 2
