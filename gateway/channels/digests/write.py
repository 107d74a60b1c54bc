"""Writing digests, and the answers to replies to them.

Such a mail is kept once, and is a notice of each of its runs. Only one of them owes its sending.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from gateway.channels.digests import letter as letters
from gateway.core import agenda, events, listings, tokens
from gateway.core.audience import Audience, may_be_told, may_read
from gateway.core.errors import Damaged, GatewayError, NotFound
from gateway.core.headers import Headers, quoting
from gateway.core.jsontext import Json
from gateway.core.listings import Owed
from gateway.core.plan import Approver
from gateway.core.run import MAIL, Run
from gateway.core.states import State
from gateway.flow.ports import Composed, Context
from gateway.flow.review import review
from gateway.letters.envelope import header_text
from gateway.letters.wording import Wording
from gateway.store.folder import Change, RunFolder
from gateway.store.index.runs_table import Mark

LOCK = "digest"
_PATIENCE = timedelta(minutes=1)  # What takes longer gets a receipt of its own.


def waiting(context: Context) -> list[tuple[Approver, list[Run]]]:
    """Each person with the runs that their yes would bring nearer, oldest first."""
    settings, now = context.settings, datetime.now(UTC)
    found: dict[str, tuple[Approver, list[Run]]] = {}
    for run in context.store.readable(row.run_id for row in context.store.in_state(State.PENDING)):
        has_scope = run.terms.decision_scope in settings.scopes
        if has_scope and run.state is State.PENDING and now < run.terms.expires_at and not run.is_stranded:
            for person in (person for person in run.missing if may_be_told(settings, run, person)):
                found.setdefault(person.id, (person, []))[1].append(run)
    return list(found.values())


def write(
    context: Context, person: Approver, runs: Sequence[Run], occasion: str, remarks: Sequence[str] = ()
) -> str | None:
    """Store a digest, once for each occasion. Returns the run that owes its sending. Call it under LOCK."""
    store, say, occasion = context.store, Wording(context.settings, readers=[person.id]), f"{person.id} {occasion}"
    for run_id in store.find(Mark.DIGEST, occasion, limit=1):
        return run_id
    sound = [run for run in runs[: listings.MOST_ITEMS] if _still_waits(context, run.id)]
    if not (cards := letters.cards(say, store, sound)):
        return None
    token, items = tokens.new_token(), [list(card.item) for card in cards]
    listed: Json = {"person": person.id, "token_sha256": tokens.fingerprint(token), "items": items}
    digest_hash = listings.list_hash(tokens.fingerprint(token), items)
    more = [say("digest.more", count=further)] if (further := len(runs[listings.MOST_ITEMS :])) else []
    approved, later = letters.yet_to_start(context, person)
    letter = letters.write_digest(
        context.settings, person.emails[0], cards, token, digest_hash, [*more, *remarks], later
    )
    mail, heads = Composed(quoting(approved) + letter.raw, letter.message_id, person.emails[:1]), _heads(sound)
    due = agenda.Due(listings.key_of(digest_hash), "digest", (person,))
    via = [MAIL, *(chat.name for chat in context.channels[1:] if chat.carries(sound[-1], due))]
    for run in sound:  # The last one sends it, so it cannot leave before every run knows of it.
        sends = run is sound[-1]
        with store.folder(run.id).edit() as change:
            change.record(events.Listed(digest=digest_hash, **listed, occasion=occasion if sends else None))
            _keep(change, due.key, due.kind, mail, heads, via if sends else [], shows=run.events[-1].seq)
    return sound[-1].id


def counted(context: Context, person: Approver, runs: Sequence[Run], sender: str) -> list[str]:
    """The runs that the digest lists, or counts as further ones. A run that ended as it was checked is neither."""
    lists = reversed(context.store.folder(sender).read().of_type(events.Listed))
    listed = next(one for one in lists if one.person == person.id)
    return [item.run_id for item in listings.items_of(listed)] + [run.id for run in runs[listings.MOST_ITEMS :]]


def answer(context: Context, save_keys: Callable[[RunFolder, Run], object], run_id: str) -> None:
    """Write what this run's replies to digests are owed, as soon as the other runs that they are about have settled."""
    store = context.store
    with store.lock(LOCK):
        while owed := next(listings.owed(store.folder(run_id).read()), None):
            listed = [item.run_id for item in listings.items_of(owed.listed)]
            for run in context.store.readable(listed):  # So that the heads in the answer cover the keys.
                save_keys(store.folder(run.id), run)
            runs = sorted(context.store.readable(listed), key=lambda run: run.id != run_id)
            begun = next((run for run in runs if owed.key in run.notices), None)
            if not (written := _as_written(context, begun, owed.key) if begun else _compose(context, owed, runs)):
                return
            # This one sends it, so it comes first. The others note it too, since a later reply may quote it.
            for run in runs:
                with suppress(Damaged, NotFound), store.folder(run.id).edit() as change:
                    _keep(change, owed.key, owed.kind, *written, [MAIL] if not begun and run.id == run_id else [])


def _keep(
    change: Change, key: str, kind: str, mail: Composed, heads: dict[str, str], via: Sequence[str], shows: int = 0
) -> None:
    """Note a mail in one run. `heads` are the log heads that it names; `via` the channels by which this run sends."""
    if key not in change.run.notices:
        file = change.store_message(kind, mail.raw, Audience.PERSON)
        change.record(
            events.NoticeWritten(
                key=key,
                kind=kind,
                to=list(mail.to),
                via=list(via),
                message_id=mail.message_id,
                head=heads.get(change.run.id, change.run.events[0].hash),
                file=file,
                heads=heads,
                shows=shows,
            )
        )


def _still_waits(context: Context, run_id: str) -> bool:
    """Review a run, and say whether it is still pending. A run that cannot be checked is left off the list."""
    with suppress(GatewayError):
        return review(context, run_id).state is State.PENDING
    return False


def _as_written(context: Context, run: Run, key: str) -> tuple[Composed, dict[str, str]]:
    written = next(event for event in run.of_type(events.NoticeWritten) if event.key == key)
    raw = context.store.folder(run.id).content(written.file or "") or b""
    return Composed(raw, written.message_id or "", written.to), dict(written.heads)


def _compose(context: Context, owed: Owed, runs: list[Run]) -> tuple[Composed, dict[str, str]] | None:
    store, own, now = context.store, runs[0], datetime.now(UTC)
    sha = own.files[owed.reply.file]
    about = [(run, reply) for run in runs for reply in run.replies if run.files.get(reply.file) == sha]
    about.sort(key=lambda pair: listings.number_of(pair[0], owed.listed))
    chosen = next((event for event in own.of_type(events.Chosen) if event.file == owed.reply.file), None)
    expected = (len({*chosen.approve, *chosen.reject}) if chosen else 0) or len(runs)
    is_early = len(about) < expected or any(_is_under_way(run, now) for run, _ in about)
    if is_early and now - owed.reply.at < _PATIENCE:
        return None
    asked = {person.id: person for person in own.terms.policy.everyone}
    to = (reader := asked[owed.reply.person or owed.listed.person]).emails[0]
    about = [(run, reply) for run, reply in about if may_read(context.settings, run, owed.kind, reader)]
    sent = listings.mails_of(own, owed.listed)[0]
    subject = header_text(Headers(store.folder(own.id).content(sent.file or "") or b"").subject)
    ids = max((notice.message_ids for run in runs if (notice := run.notices.get(sent.key))), key=len)
    endings = [
        step for run, _ in about for step in store.steps_of(run.id) if run.ending and step.head == run.ending.hash
    ]
    letter = letters.write_answer(context.settings, store, owed, to, about, (subject, ids[-1]), store.last_entry())
    raw = store.record.header_for(endings) + letter.raw
    return Composed(raw, letter.message_id, [to]), _heads([run for run, _ in about])


def _is_under_way(run: Run, now: datetime) -> bool:
    starts = run.state is State.APPROVED and not {"paused", "released"} & run.last.keys()
    is_due = (starts or agenda.goes_on(run)) and (at := agenda.act_at(run)) is not None and at <= now
    return run.state is State.RUNNING or is_due


def _heads(runs: Sequence[Run]) -> dict[str, str]:
    return {run.id: run.events[-1].hash for run in runs}
