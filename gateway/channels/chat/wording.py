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
from gateway.letters import Background, findings, needs, payload, preview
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
) -> tuple[str, bool]:
    """The card's text, and whether it has every warning, recipient and value whole. Only then can it approve."""
    plan = folder.plan(run)
    how = say("card.futile") if is_futile(run, background) else "" if has_buttons else say("card.how")
    found = warnings(say, run, plan, frozen_files(folder, run), replace(background, doubts=[]))
    objected = [one_line(line, 200) for line in reversed(objections(say, background.doubts))]

    def fitted(*, is_whole: bool) -> str:
        doubts = _List(say("card.objections"), objected, separator=" ", least=2)
        lists, title_chars = [doubts, *_lists(say, run, plan, found, background, is_whole=is_whole)], 300
        first, last = ("", how) if is_whole else (say("card.in_part"), "")
        while True:
            lines = [*_opening(say, plan, title_chars), *(each.line(say) for each in lists), *_closing(say, plan)]
            text = redact(joiner.join(filter(None, [first, *lines, last])))
            if _length(text) <= room:
                return text
            spare = [each for each in lists if each.shown > (each.least if title_chars > 30 else 0)]
            longest = max(spare, key=lambda each: len(each.line(say)), default=None)
            if longest and (is_whole or title_chars <= 100 or len(longest.line(say)) > title_chars):
                longest.shown = max(0, min(longest.shown, len(longest.items)) - 1)
            elif is_whole:
                return ""
            else:
                assert title_chars > 10, "the card's own wording fits"
                title_chars = title_chars * 2 // 3

    whole = fitted(is_whole=True)
    return whole or fitted(is_whole=False), bool(whole)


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


def numbered(say: Wording, store: Store, items: Sequence[Item], runs: Sequence[Run]) -> tuple[str, set[str]]:
    """A digest, and the runs that it shows whole. Each has an equal share of the room."""
    known, room, whole = {run.id: run for run in runs}, (_TEXT - 500) // len(items), set()
    lines = [say("digest.one" if len(items) == 1 else "digest.many", count=len(items))]
    for number, item in enumerate(items, 1):
        if run := known.get(item.run_id):
            (shown,), to = cards(say, store, [run]), ", ".join(run.frozen.recipients)
            title = f"{number}. “{one_line(shown.summary, room // 4)}”"
            facts = [*(f"⚠ {one}" for one in shown.warnings), scheduled_for(say, run.terms)]
            facts += [to and f"{say('preview.to')}: {to}", "; ".join(_values(say, store.folder(run.id).plan(run)))]
            if item.is_whole and _length(line := one_line(" ".join([title, *facts]))) <= room:
                whole.add(run.id)
            else:
                line, chars = " ".join([title, say("card.list_in_part"), *facts]), room
                while _length(line := one_line(line, chars)) > room:
                    chars -= 10
            lines.append(line)
    return redact("\n".join([*lines, say("card.list_how"), say("card.see_mail")])), whole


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


def _values(say: Wording, plan: Plan) -> list[str]:
    """What decides the effect, besides a mail's recipients, subject and body. Only what no chat could hold is cut."""
    if not plan.policy.action.is_mail:
        fields, between = payload.entries(say, plan), " "
    else:
        mail = Outgoing.model_validate(plan.prepared)
        fields, between = preview.rows(say, plan, mail) if mail.whole else [], ", "
    call = [f"{method} {plan.prepared['url']}"] if (method := plan.policy.action.method) else []
    return [one_line(text, 2 * _TEXT) for text in (*call, *(f"{f.name} = {between.join(f.lines)}" for f in fields))]


def _brief(text: str) -> list[str]:
    """A preview's lines. Only what no chat could hold is cut."""
    lines = "\n".join(filter(None, map(one_line, text.splitlines())))
    return lines[: 2 * _TEXT].splitlines()


def _lists(
    say: Wording, run: Run, plan: Plan, warnings: list[str], background: Background, *, is_whole: bool
) -> list[_List]:
    recipients, values = list(run.frozen.recipients), _values(say, plan)
    if alike := {address for other in background.lookalikes for address in other.people} - {*background.blocked}:
        warnings = [say("card.other_mail", count=len(alike)), *warnings]
    if background.blocked:
        warnings = [say("card.blocked", count=len(background.blocked)), *warnings]
    texts = findings.texts(say, findings.previews(plan))
    previews = [(one_line(title), _brief(text)) for title, text in texts]
    files = [*(file.name for file in plan.files), *(name[5:] for name in plan.shown if name.startswith("file:"))]

    def vital(each: _List) -> _List:
        return replace(each, shown=len(each.items), least=len(each.items)) if is_whole else each

    return [
        vital(_List(say("card.warnings"), [one_line(warning) for warning in warnings], separator=" ")),
        *(vital(_List(title, lines or [say("bound.nothing")], separator=" | ")) for title, lines in previews),
        vital(_List(say("card.recipients", count=len(recipients)), recipients, separator=", ", least=1)),
        _List(say("card.needs"), [one_line(need, 300) for need in needs.needs(say, run.rule)], separator=" "),
        vital(_List(one_line(plan.decision_scope, 40), values if is_whole else [one_line(one, 80) for one in values])),
        _List(say("request.risks"), [one_line(risk, 160) for risk in plan.risks]),
        _List(say("request.files"), [one_line(name) for name in files], separator=", "),
        _List(say("request.will_run"), findings.notes(say, plan), separator=" "),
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
