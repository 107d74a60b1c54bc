"""What the chat says besides its cards: notes, numbered lists, and answers."""

from collections.abc import Sequence

from gateway.channels.chat.cards import TEXT, body, length, values
from gateway.channels.chat.history import UNHEARD
from gateway.channels.chat.ports import ChatProvider
from gateway.channels.digests.letter import cards
from gateway.core import acknowledgements, states
from gateway.core.agenda import Due
from gateway.core.asks import Answer
from gateway.core.listings import Item
from gateway.core.masking import mask
from gateway.core.plan import Approver
from gateway.core.run import Notice, Run
from gateway.core.text import one_line
from gateway.letters.background import Doubts
from gateway.letters.notice import in_brief
from gateway.letters.request import scheduled_for
from gateway.letters.wording import Wording
from gateway.store.runs import Store

_CHAT_ONLY = ("which", "prompt", "help", "withdrawn", "reminder")


def note(say: Wording, run: Run, notice: Notice, person: Approver, doubts: Doubts) -> str:
    """The text of any message but a card. A note is sent as a reply to the card, to show which request is meant."""
    kind, reply = notice.kind, acknowledgements.answered_by(run, notice.key)
    if kind == "which":
        return say("card.which")
    if kind in ("help", "withdrawn") and (stance := run.stances.get(person.id)) and stance.reading == UNHEARD:
        lines = [stance.words, say("card.mark_unheard")]
    elif kind in _CHAT_ONLY:
        lines = [say(f"card.{kind}")]
    else:
        lines = in_brief(say, run, Due(notice.key, kind, (person,), reply=reply), doubts)
    if reply and reply.reading == "not_text":
        lines = [say("card.not_text"), *([say("card.type_it")] if kind == "help" else lines)]
    lines.insert(0, f"“{one_line(run.terms.summary, 100)}”")
    whole = len(lines)
    while length(text := mask("\n".join(lines), guess=False)) > TEXT - 100:
        lines.pop()
    return text if len(lines) == whole else f"{text}\n{say('card.more', count=whole - len(lines))}"


def numbered(
    say: Wording, store: Store, items: Sequence[Item], runs: Sequence[Run], after: str
) -> tuple[str, set[str]]:
    """A digest, and the runs that it shows whole. Each has an equal share of the room."""
    known, room, whole = {run.id: run for run in runs}, (TEXT - 500 - length(after)) // len(items), set()
    blocks = [say("digest.one" if len(items) == 1 else "digest.many", count=len(items))]
    for number, item in enumerate(items, 1):
        if run := known.get(item.run_id):
            (shown,), plan = cards(say, store, [run]), store.folder(run.id).plan(run)
            title, words = f"{number}. “{one_line(shown.summary, room // 4)}”", body(plan)
            facts = [*(f"⚠ {one_line(one)}" for one in shown.warnings), scheduled_for(say, plan)]
            facts += [f"• {value}" for value in values(say, plan)]
            text = "\n".join(filter(None, [title, *facts, *(words or ())]))
            if item.is_whole and words is not None and length(text) <= room and mask(text, guess=False) == text:
                whole.add(run.id)
            else:
                text, chars = " ".join([title, say("card.list_in_part"), *facts]), room
                while length(text := one_line(text, chars)) > room:
                    chars -= 10
            blocks.append(text)
    return mask("\n\n".join([*blocks, say("card.list_how"), after]).rstrip(), guess=False), whole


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
    rest, parts = mask("\n\n".join(points), guess=False).strip(), []
    while rest:
        end = len(rest) if length(rest) <= TEXT else rest.rfind("\n", TEXT // 4, TEXT // 2) + 1 or TEXT // 2
        parts.append(rest[:end].strip())
        rest = rest[end:].strip()
    return parts
