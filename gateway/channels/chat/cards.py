"""A request as a card in a chat. It can approve only if it shows whole all that decides the effect.

The one exception is a long mail body or a file, where the card says first that the whole is in the request mail.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gateway.core.asks import asker_of
from gateway.core.masking import file_for_readers, mask
from gateway.core.outgoing import Outgoing
from gateway.core.plan import Plan
from gateway.core.run import Run
from gateway.core.text import one_line, visible
from gateway.core.times import format_duration
from gateway.letters import Background, changes, findings, needs, payload, preview, request
from gateway.letters.wording import Wording
from gateway.store.folder import RunFolder

TEXT = 4096  # The most that any chat message holds.
_MOST_ITEMS = 50


@dataclass
class _List:
    label: str
    items: list[str]
    separator: str = "; "
    least: int = 0  # So many are kept until nothing else can give way.
    is_vital: bool = False  # A card that cuts it cannot approve.
    shown: int = _MOST_ITEMS

    def text(self, say: Wording) -> str:
        hidden = len(self.items[self.shown :])
        items = self.items[: self.shown] + ([say("card.more", count=hidden)] if hidden else [])
        if self.separator.startswith("\n") and items:
            return self.separator.join([f"{self.label}:", *items])
        return f"{self.label}: {self.separator.join(items)}" if items else ""


def is_futile(run: Run, background: Background) -> bool:
    """Whether the plan is a mail that the duplicate lock would keep from everyone, so that no yes is asked for."""
    return bool(background.blocked) and len(background.blocked) >= len(run.frozen.recipients)


def card(
    say: Wording, folder: RunFolder, run: Run, background: Background, room: int, joiner: str, *, has_buttons: bool
) -> tuple[str, bool]:
    """The card's text, and whether it can approve."""
    plan = folder.plan(run)
    files = {name: file_for_readers(content) for name, content in request.frozen_files(folder, run).items()}
    how = say("card.futile") if is_futile(run, background) else "" if has_buttons else say("card.how")
    above, below = _warnings(say, run, plan, files, background) + _content(say, plan), _terms(say, run, plan)
    text, unseen = body(plan), say("card.files_in_mail") if _files(plan) else ""

    def fitted(first: str, words: list[str], last: str, *, is_whole: bool) -> str:
        lists, title_chars = [replace(each) for each in above + below], 300
        for each in (each for each in lists if each.is_vital):
            if is_whole:
                each.shown = each.least = len(each.items)
            else:
                each.items = [one_line(item, 160) for item in each.items]
        while True:
            texts = [each.text(say) for each in lists]
            texts[len(above) : len(above)] = words
            lines = [first, *_opening(say, run, plan, title_chars), *texts, *_closing(say, plan), last]
            whole = "\n".join(filter(None, lines)).replace("\n", joiner)
            if length(shown := mask(whole, guess=False)) <= room:
                return "" if is_whole and shown != whole else shown
            spare = [each for each in lists if each.shown > (each.least if title_chars > 30 else 0)]
            longest = max(spare, key=lambda each: len(each.text(say)), default=None)
            if longest and (is_whole or title_chars <= 100 or len(longest.text(say)) > title_chars):
                longest.shown = max(0, min(longest.shown, len(longest.items)) - 1)
            elif is_whole:
                return ""
            else:
                assert title_chars > 10, "the card's own wording fits"
                title_chars = title_chars * 2 // 3

    whole = "" if text is None else fitted(unseen, text, how, is_whole=True)
    if not whole and plan.policy.action.is_mail:
        whole = fitted(say("card.body_in_mail"), [], how, is_whole=True)
    return whole or fitted(say("card.in_part"), [], "", is_whole=False), bool(whole)


def body(plan: Plan) -> list[str] | None:
    """The lines of a mail's body, marked so that none can pass for ours. None if plain text cannot show it."""
    if not plan.policy.action.is_mail:
        return []
    mail = Outgoing.model_validate(plan.prepared)
    is_text = mail.html is None or (not mail.whole and "<" not in str(plan.payload.get("markdown", "<")))
    if not is_text or len(mail.text) > TEXT:
        return None
    return [f"> {one_line(line)}".strip() for line in visible(mail.text).strip().splitlines()]


def values(say: Wording, plan: Plan) -> list[str]:
    """A line for each value that decides the plan's effect, besides a mail's body. Only a huge one is cut here."""
    if plan.policy.action.is_mail:
        return [f"{row.name}: {', '.join(row.lines)}" for row in _mail_rows(say, plan)]
    call = [f"{method} {plan.prepared['url']}"] if (method := plan.policy.action.method) else []
    fields = (f"{field.name} = {' ↵ '.join(field.lines)}" for field in payload.entries(say, plan))
    return [one_line(text, 2 * TEXT) for text in (*call, *fields)]


def length(text: str) -> int:
    """UTF-16 units, the cautious count of characters."""
    return len(text.encode("utf-16-le")) // 2


def _mail_rows(say: Wording, plan: Plan) -> list[payload.ShownField]:
    mail = Outgoing.model_validate(plan.prepared)
    rows = preview.rows(say, plan, mail)[0 if mail.whole else 1 :]  # Otherwise the sender is always the same.
    return [replace(row, lines=[one_line(line) for line in row.lines]) for row in rows]


def _files(plan: Plan) -> list[str]:
    if plan.policy.action.is_mail and (whole := Outgoing.model_validate(plan.prepared).whole):
        return list(whole.files)
    return [*(file.name for file in plan.files), *(name[5:] for name in plan.shown if name.startswith("file:"))]


def _opening(say: Wording, run: Run, plan: Plan, title_chars: int) -> list[str]:
    lead = "lead_revised" if plan.revises else "lead_renewed" if plan.renews else "lead"
    if say.is_reader(asker_of(run)) or (plan.revises and say.is_reader(run.frozen.asked["by"])):
        lead = "lead_own_revised" if plan.revises else "lead_own"
    proposer, summary = one_line(say.proposer(plan.proposer), 40), one_line(plan.summary, title_chars)
    return [say(f"card.{lead}", proposer=proposer, summary=summary), say("card.allow_duplicate") * plan.allow_duplicate]


def _warnings(say: Wording, run: Run, plan: Plan, files: dict[str, bytes], background: Background) -> list[_List]:
    """What to know before reading the plan: doubts, warnings, and how it differs from its earlier version."""
    found = request.warnings(say, run, plan, files, replace(background, doubts=[]))
    if alike := {address for other in background.lookalikes for address in other.people} - {*background.blocked}:
        found.insert(0, say("card.other_mail", count=len(alike)))
    if background.blocked:
        found.insert(0, say("card.blocked", count=len(background.blocked)))
    objected = [one_line(line, 200) for line in reversed(request.objections(say, background))]
    changed = list(_edits(request.what_changed(say, plan, files, background)))
    return [
        _List(say("card.objections"), objected, " ", least=2),
        _List(say("card.warnings"), [one_line(warning) for warning in found], " ", is_vital=True),
        _List(say("request.changes"), changed, "\n• ", least=1),
    ]


def _edits(found: list[changes.Side]) -> Iterator[str]:
    """Each change in a few words, such as "text: Thursday → Friday"."""

    def said(pieces: list[tuple[str, bool]]) -> str:
        changed = [text.strip() for text, is_changed in pieces if is_changed and text.strip()]
        is_one_piece = len(pieces) == 1 and not pieces[0][1]
        return one_line(pieces[0][0] if is_one_piece else " … ".join(changed), 70)

    sides: list[dict[str, changes.Side]] = []
    for change in found:
        if change.sign == "+" and sides and sides[-1].keys() == {"-"} and sides[-1]["-"].label == change.label:
            sides[-1]["+"] = change
        else:
            sides.append({change.sign: change})
    for pair in sides:
        old, new = (said(pair[sign].pieces) if sign in pair else "" for sign in "-+")
        edit = f"{old} → {new}" if old and new else f"+ {new}" if new else f"- {old}"
        yield f"{one_line(next(iter(pair.values())).label, 40)}: {edit}"


def _content(say: Wording, plan: Plan) -> list[_List]:
    lists = []
    for title, text in findings.texts(say, findings.previews(plan)):
        lines = "\n".join(filter(None, map(one_line, text.splitlines())))[: 2 * TEXT].splitlines()
        lists.append(_List(one_line(title), lines or [say("bound.nothing")], "\n> ", is_vital=True))
    if plan.policy.action.is_mail:
        return lists + [_List(row.name, row.lines, ", ", least=1, is_vital=True) for row in _mail_rows(say, plan)]
    return [
        *lists,
        _List(one_line(plan.decision_scope, 40), values(say, plan), "\n• ", is_vital=True),
        _List(say("request.files"), [one_line(name) for name in _files(plan)], ", "),
    ]


def _terms(say: Wording, run: Run, plan: Plan) -> list[_List]:
    return [
        _List(say("request.risks"), [one_line(risk, 160) for risk in plan.risks]),
        _List(say("request.will_run"), findings.notes(say, plan), " "),
        _List(say("needs.title"), [one_line(need, 300) for need in needs.needs(say, run.rule)], "\n• "),
    ]


def _closing(say: Wording, plan: Plan) -> list[str]:
    return [
        *needs.requester(say, plan, 40),
        request.scheduled_for(say, plan),
        say("request.hold", duration=format_duration(plan.policy.hold)) if plan.policy.hold else "",
        say("request.expires", when=say.moment(plan.expires_at)),
    ]
