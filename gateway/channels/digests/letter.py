"""The wording of the lists: the digest, the one answer that a reply to it gets, and what a loose message has held."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from gateway.core import events, listings, schedule, states
from gateway.core.asks import Origin, asker_of
from gateway.core.audience import may_be_told
from gateway.core.checks import Code
from gateway.core.jsontext import Json
from gateway.core.listings import Item, Owed
from gateway.core.outgoing import Outgoing
from gateway.core.plan import SHORT_HASH, Approver
from gateway.core.proof import Proof
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.states import UNCLAIMED, State
from gateway.core.text import one_line
from gateway.core.verdict import Verdict
from gateway.flow.ports import Context
from gateway.letters import envelope, findings, needs, payload, preview, request
from gateway.letters.background import Background, gather
from gateway.letters.envelope import Letter
from gateway.letters.notes import Text, progress
from gateway.letters.notice import subject_of
from gateway.letters.receipt import receipt
from gateway.letters.wording import Button, Wording
from gateway.store.index.runs_table import Mark
from gateway.store.loose import Loose
from gateway.store.runs import Store

_SUBJECT_CHARS = 100
HELD = "held"  # Marks the answer to a loose message as ours.
_ROOM = 45_000  # For all contents together. Gmail clips a mail at about 100 kB of HTML.


@dataclass
class ShownItem:
    """One item, as a digest shows it."""

    item: Item
    summary: str
    notes: list[str]
    warnings: list[str]
    content: Json = field(default_factory=dict)  # As a request has it. Empty unless the item is whole.


def cards(say: Wording, store: Store, runs: Sequence[Run]) -> list[ShownItem]:
    """Each run as a digest shows it. Raises Damaged if a plan or a file was altered."""
    found, room = [], _ROOM
    for run in runs:
        found.append(card := _card(say.about(run), store, run, room, has_twin=_has_twin(store, run)))
        room -= len(str(card.content))
    return found


def _has_twin(store: Store, run: Run) -> bool:
    """Whether a yes to the run could act twice: another open run has its effect, and is approved or older."""
    twins = store.readable(store.marked(Mark.EFFECT, run.frozen.effect_sha256, run.id, states.OPEN, limit=-1))
    return any(
        twin.state in (State.APPROVED, State.RUNNING) or twin.terms.created_at < run.terms.created_at for twin in twins
    )


def _card(say: Wording, store: Store, run: Run, room: int, *, has_twin: bool) -> ShownItem:
    folder, background = store.folder(run.id), gather(store, run)
    plan = folder.plan(run)
    content, is_whole = _content(say, run, store, background)
    is_whole = is_whole and not findings.texts(say, plan.shown)
    is_whole = is_whole and not plan.files and not background.blocked and len(str(content)) <= room
    warnings = [say("preview.allow_duplicate")] if plan.allow_duplicate and content["mail"] else []
    warnings += [warning for warning, _ in content["lookalikes"]] + request.warnings(say, run, plan, {}, background)
    source = "" if say.is_reader(asker_of(run)) else say("digest.from", proposer=say.proposer(plan.proposer))
    notes = [*filter(None, [source, request.scheduled_for(say, plan)]), *request.terms(say, plan, is_listed=True)]
    notes += [f"{say('needs.title')}: {who}."] if (who := "; ".join(needs.needs(say, run.rule))) else []
    if has_twin or not is_whole:
        warnings.append(say("digest.twin" if is_whole else "digest.in_part", when=say.moment(run.last["mailed"].at)))
    is_whole = is_whole and not has_twin
    content["entries"] = [
        *content["entries"],
        *(payload.ShownField(say("request.risk"), [one_line(r)]) for r in plan.risks),
    ]
    item = Item(run.id, plan.plan_hash, is_whole)
    return ShownItem(item, one_line(plan.summary), notes, warnings, content if is_whole else {})


def _content(say: Wording, run: Run, store: Store, background: Background) -> tuple[Json, bool]:
    plan = store.folder(run.id).plan(run)
    if not plan.policy.action.is_mail:
        attached: dict[str, bytes] = {}
        return request.action(say, plan, attached), not attached
    mail = Outgoing.model_validate(plan.prepared)
    return preview.preview(say, plan, mail, background), preview.is_short(mail)


def yet_to_start(
    context: Context, person: Approver, most: int = listings.MOST_ITEMS, chars: int = 200, but: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    """The approved runs that the person was asked about, and a list of the soonest `most`, in lines of their own."""
    store, say = context.store, Wording(context.settings)
    rows = store.asked_of(person.emails, datetime.now(UTC))
    runs = store.readable(row.run_id for row in rows if row.state == State.APPROVED and row.run_id not in but)
    runs = sorted((run for run in runs if may_be_told(context.settings, run, person)), key=lambda run: run.terms.due_at)
    facts = (
        (f"• “{one_line(run.terms.summary, chars)}”", request.scheduled_for(say, run.terms)) for run in runs[:most]
    )
    lines = [". ".join(filter(None, pair)) for pair in facts]
    lines += [say("bound.more", count=further)] if (further := len(runs[most:])) else []
    return [run.id for run in runs[:most]], [say("digest.approved_already"), *lines] if lines else []


def write_digest(
    settings: Settings,
    to: str,
    shown: Sequence[ShownItem],
    token: str,
    digest_hash: str,
    remarks: Sequence[str],
    after: Sequence[str],
) -> Letter:
    say = Wording(settings)
    headline = say("digest.one" if len(shown) == 1 else "digest.many", count=len(shown))
    subject = f"[{say('digest.tag')}] {headline} [{token} {digest_hash[:SHORT_HASH]}]"
    is_whole = [card.item.is_whole for card in shown]
    values = {
        "headline": headline,
        "remarks": [*[say("digest.how_one" if len(shown) == 1 else "digest.how")] * any(is_whole), *remarks],
        "after": after,
        "cards": [(card, _buttons(say, subject, n, card.item.is_whole)) for n, card in enumerate(shown, 1)],
        "buttons": say.buttons(subject, "approve_all") if all(is_whole) and len(shown) > 1 else [],
    }
    (mail := plain_mail(say, values)).prove(Proof(card.item.run_id, card.item.plan_hash) for card in shown)
    return envelope.seal(mail, settings, listings.key_of(digest_hash), [to], subject, [])


def write_note(settings: Settings, origin: Origin, headline: str, remarks: Sequence[str]) -> Letter:
    """A short mail that belongs to no run, and has no buttons."""
    mail = plain_mail(Wording(settings), {"headline": headline, "remarks": remarks})
    return envelope.seal(mail, settings, "digest", [origin.place["to"]], headline, origin.place["thread"])


def write_held(
    settings: Settings,
    loose: Loose,
    headline: str,
    remarks: Sequence[str],
    shown: Sequence[ShownItem],
    *,
    can_go_on: bool,
) -> Letter:
    say, place = Wording(settings), loose.origin.place
    # With the assistant's answer in it, the mail is known by what its reader had asked.
    title = envelope.header_text(place["subject"], _SUBJECT_CHARS) if loose.assistants else ""
    subject = f"[{say('held.tag')}] {title or headline} [{loose.token} {loose.id}]"
    values = {
        "headline": headline,
        "remarks": [*remarks, *[say("held.how")] * can_go_on],
        "first": say.buttons(subject, "go_on") if can_go_on else [],
        "cards": [(card, []) for card in shown],
    }
    thread = [id for id in place["thread"] if "=?" not in id]
    return envelope.seal(plain_mail(say, values), settings, HELD, [place["to"]], subject, thread)


def plain_mail(say: Wording, values: Json) -> envelope.Mail:
    values = {"cards": [], "after": [], "first": [], "buttons": []} | values
    return envelope.Mail(say.render("digest.txt.j2", **values), say.render("digest.html.j2", **values), {})


def _buttons(say: Wording, subject: str, number: int, is_whole: bool) -> list[Button]:
    plain = say.buttons(subject, *["approve"] * is_whole, "reject")
    return [replace(one, label=f"{one.label} {number}", link=f"{one.link}%20{number}") for one in plain]


def write_answer(
    settings: Settings,
    store: Store,
    owed: Owed,
    to: str,
    about: Sequence[tuple[Run, events.Judged]],
    digest_mail: tuple[str, str],
    entry: events.Event | None,
) -> Letter:
    """The answer to a reply to a digest. `about` are the runs that it reached; `digest_mail` is a subject and an id."""
    say, (subject, message_id) = Wording(settings, readers=[to]), digest_mail
    if owed.kind == "digest_warning":
        note = "other_address" if owed.reply.person is None else "unauthenticated"
        opening, about = Text(say(f"headline.{note}"), [say(f"note.{note}", sender=owed.reply.sender)]), []
    elif owed.kind == "digest_help":
        cause = f"digest.{owed.reply.reading}"
        opening = Text(say("headline.help"), [say(cause if say.has(cause) else "digest.unclear"), say("digest.how")])
    else:
        opening = Text(say("digest.answered"), [])
    opening.paragraphs += [say("digest.last")] * owed.is_last
    values: Json = {
        "text": opening,
        "fates": [
            (listings.number_of(run, owed.listed), run, one_line(run.terms.summary), _fate(say.about(run), run, reply))
            for run, reply in about
        ],
        "ways_on": lambda run, fate: say.buttons(subject_of(say, store.folder(run.id), run), *fate.buttons),
    }
    texts = (say.render(f"digest_receipt.{kind}.j2", **values) for kind in ("txt", "html"))
    message, key = envelope.Mail(next(texts), next(texts), {}), listings.key_of(owed.listed.digest)
    message.prove(envelope.proof_of_ending(run, entry) for run, _ in about)
    marks = dict.fromkeys(fate.headline.split()[0] for *_, fate in values["fates"] if owed.kind == "digest_receipt")
    return envelope.seal(message, settings, key, [to], f"Re: {subject}", [message_id], " ".join(marks))


def _fate(say: Wording, run: Run, reply: events.Judged) -> Text:
    """Where the run stands now, and why the reply did not count there, if it did not."""
    if run.ending:
        text = receipt(say, run)
    elif run.state is State.RUNNING:
        text = Text(f"▶️ {say('digest.running')}", [say("digest.receipt_follows")])
    elif run.state is State.APPROVED:
        text = Text(f"🕘 {say('digest.approved')}", [_start(say, run)])
    else:
        headline = f"⏳ {say('digest.waits')}"
        text = progress(say, run, headline) if reply.person in run.yeses else Text(headline, [say("needs.not_yet")])
        text.paragraphs += [say("note.held")] * (reply in run.doubts)
    if reply.reason in (Code.EXPIRED, Code.ALREADY_DECIDED) and reply.verdict != Verdict.UNCLEAR:
        text.paragraphs.insert(0, say("digest.too_late"))
    elif reply.reason and run.state in UNCLAIMED and say.has(cause := f"cause.{reply.reason}"):
        text.paragraphs.insert(0, say(cause))
    text.paragraphs += [say("card.successor")] if run.successor and not run.other_started else []
    return text


def _start(say: Wording, run: Run) -> str:
    is_ahead = schedule.time_to_go(run.terms.not_before, datetime.now(UTC))
    when = request.scheduled_for(say, run.terms) if is_ahead else say("digest.not_started")
    return f"{when} {say('digest.to_stop')}"
