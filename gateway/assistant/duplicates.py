"""Tasks that would do the same thing, whatever they are called, make one run."""

from gateway.assistant.memory import Known
from gateway.assistant.tasks import ADDRESSEES, Stage, Task, TaskDraft, TaskOutcome, Turn
from gateway.core import jsontext
from gateway.core.duplicates import body_digest, mailbox_of, shared_part, words_in
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.letters.wording import Wording

Found = tuple[str, TaskOutcome]  # What a task is, and what the model made of it.

_ENOUGH_WORDS = 10  # Shorter bodies are alike by their greetings alone.
_MOSTLY = 0.75  # More than a preview's warning takes, since this holds a draft back.


def fold(found: list[Found]) -> list[Found]:
    """Join the twins within one answer of the model, so that nobody gets one body twice.

    SECURITY: no draft ever gains a recipient, so people whom the drafts kept apart do not see each other.
    """
    for later, second in enumerate(found):
        for earlier, first in enumerate(found[:later]):
            if _are_twins(first, second):
                kept, *rest = _join(first, second)
                return fold([*found[:earlier], kept, *found[earlier + 1 : later], *rest, *found[later + 1 :]])
    return found


def question_lookalikes(settings: Settings, found: list[Found], confirmed: set[str]) -> list[Found]:
    """Code cannot tell a mail that was written twice from two on one matter, so the person is asked."""
    judged: list[Found] = []
    for text, outcome in found:
        alike = (each for each in judged if _look_alike(each, (text, outcome)) and _mark(each[1]) not in confirmed)
        if first := next(alike, None):
            outcome = _question(
                Wording(settings)("assistant.lookalike", task=one_line(first[0], 100)), outcome, first[1]
            )
        judged.append((text, outcome))
    return judged


def against_earlier(settings: Settings, found: Found, recent: list[Known], confirmed: set[str], doubted: str) -> Found:
    """Check a draft for twins in earlier turns. `doubted` is the conversation, if the turn opens by objecting."""
    text, outcome = found
    for known in reversed(recent):
        theirs, mine = known.task.outcome, outcome.draft
        if not (mine and theirs.draft and known.run) or known.run.id == outcome.replaces or _mark(theirs) in confirmed:
            continue
        is_same, is_alike = _overlap(mine, theirs.draft), _look_alike((known.task.text, theirs), found)
        if known.open_run:
            corrects = known.conversation == doubted and mine.scope == theirs.draft.scope and not outcome.continues
            phrase = "like_open" if is_same or is_alike or corrects else ""
        else:  # The very same mail is for the duplicate lock, which says so in the preview.
            phrase = "like_sent" if is_alike and not is_same else ""
        if phrase:
            asked = Wording(settings)(f"assistant.{phrase}", task=one_line(known.run.terms.summary, 100))
            return text, _question(asked, outcome, theirs).model_copy(update={"resembles": known.task.id})
    return found


def _question(asked: str, outcome: TaskOutcome, other: TaskOutcome) -> TaskOutcome:
    held = {"stage": Stage.QUESTION, "text": asked, "draft": None, "to_confirm": [_mark(other)]}
    return outcome.model_copy(update=held)


def _mark(outcome: TaskOutcome) -> str:
    """The hash of a draft's payload, by which a yes to "is this a duplicate?" is remembered."""
    return jsontext.digest(outcome.draft and outcome.draft.payload)


def one_for(turn: Turn, task: Task, found: list[Found]) -> tuple[TaskOutcome, list[str]]:
    """The outcome for a task that may not split, and the further tasks that the model made of it.

    What the turn's other tasks do is theirs. Their drafts may be frozen by now, so this one gives way.
    """
    others = [other for other in turn.tasks if other.id != task.id]
    own = [(text, outcome) for text, outcome in found if not any(_repeats(text, outcome, other) for other in others)]
    (_, outcome), *further = sorted(own or found, key=lambda each: each[0] != task.text)
    for other in others if not task.revises else ():  # An approver's change is made as it was asked.
        if outcome.draft and other.outcome.draft and _overlap(outcome.draft, other.outcome.draft):
            outcome.draft = _without(outcome.draft, other.outcome.draft)
            if outcome.draft is None:
                outcome = TaskOutcome(stage=Stage.MERGED, same_as=other.id)
    return outcome, [text for text, _ in further if own]


def _repeats(text: str, outcome: TaskOutcome, other: Task) -> bool:
    mine, theirs = outcome.draft, other.outcome.draft
    return text == other.text or bool(mine and theirs and _overlap(mine, theirs) and not _without(mine, theirs))


def _are_twins(first: Found, second: Found) -> bool:
    (first_text, one), (second_text, other) = first, second
    if one.continues != other.continues:
        return False
    if one.draft and other.draft:
        return _can_be_one(one.draft, other.draft)
    if one.sketch and other.sketch:  # Drafts that are held up, as by an unknown name.
        labels = dict.fromkeys(("summary", "risks", "reply"))
        return one.text == other.text and one.sketch | labels == other.sketch | labels
    return first_text == second_text and one == other


def _can_be_one(one: TaskDraft, other: TaskDraft) -> bool:
    if (one.not_before, one.written, one.quote) != (other.not_before, other.written, other.quote):
        return False
    # With other readers, a joined mail would bring somebody a file that was not meant for them.
    return _overlap(one, other) and (_readers(one) == _readers(other) or sorted(one.files) == sorted(other.files))


def _look_alike(first: Found, second: Found) -> bool:
    one, other = first[1].draft, second[1].draft
    if not (one and other and one.is_mail and other.is_mail) or _readers(one).isdisjoint(_readers(other)):
        return False
    mine, theirs = (set(words_in(_text(draft).removesuffix(draft.quote))) for draft in (one, other))
    share_words = len(mine & theirs) >= _ENOUGH_WORDS and shared_part(mine, theirs) >= _MOSTLY
    return share_words or _subject(one) == _subject(other) or first[0] == second[0]


def _overlap(one: TaskDraft, other: TaskDraft) -> bool:
    if one.is_mail and other.is_mail:
        return _body(one) == _body(other) and not _readers(one).isdisjoint(_readers(other))
    same_files = (sorted(one.files), one.written) == (sorted(other.files), other.written)
    return same_files and (one.scope, one.payload) == (other.scope, other.payload)


def _join(first: Found, second: Found) -> list[Found]:
    """Merge two duplicate drafts: the wider one, with both sets of risks and files, then the other's remainder."""
    one, other = first[1].draft, second[1].draft
    if not (one and other):
        return [first]
    if one.is_mail and _width(other) > _width(one):
        return _join(second, first)
    joined = {field: list(dict.fromkeys(getattr(one, field) + getattr(other, field))) for field in ("risks", "files")}
    drafts = (first, one.model_copy(update=joined)), (second, _without(other, one))
    return [(text, outcome.model_copy(update={"draft": draft})) for (text, outcome), draft in drafts if draft]


def _width(draft: TaskDraft) -> tuple[int, int]:
    return len(_readers(draft)), len(draft.payload.get("bcc", []))


def _without(draft: TaskDraft, other: TaskDraft) -> TaskDraft | None:
    """`draft` for only the recipients whom `other` does not reach. None if there are none, or it is no mail."""
    if not draft.is_mail or _readers(draft) <= _readers(other):
        return None
    to, cc, bcc = (_unreached(draft, field, other) for field in ADDRESSEES)
    addressed = {"to": to or cc, "cc": cc if to else [], "bcc": bcc}
    rest = {key: value for key, value in draft.payload.items() if key not in ADDRESSEES}
    return draft.model_copy(update={"payload": {key: value for key, value in addressed.items() if value} | rest})


def _unreached(draft: TaskDraft, field: str, other: TaskDraft) -> list[str]:
    return [address for address in draft.payload.get(field, []) if mailbox_of(address) not in _readers(other)]


def _readers(draft: TaskDraft) -> set[str]:
    fields = ADDRESSEES if draft.is_mail else ()
    return {mailbox_of(address) for field in fields for address in draft.payload.get(field, [])}


def _body(draft: TaskDraft) -> str:
    return body_digest(_text(draft) or f"{draft.payload['subject']} {sorted(draft.files)}")


def _text(draft: TaskDraft) -> str:
    return draft.payload.get("text") or draft.payload.get("markdown") or ""


def _subject(draft: TaskDraft) -> list[str]:
    return words_in(draft.payload["subject"])
