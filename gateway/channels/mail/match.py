"""Which mail to fetch, judging by its headers, and which runs a mail is about. Other mail is left alone."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain

from gateway.channels.digests.letter import HELD
from gateway.channels.digests.reply import answered
from gateway.channels.mail.record_copy import lost_in
from gateway.core import listings, tokens
from gateway.core.headers import OWN_MARK, RECORD_MARK, Headers
from gateway.core.plan import SHORT_HASH, Approver
from gateway.core.reply import SEEN_CODE, Citation, seen_code
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.flow.ports import Context
from gateway.letters.envelope import is_own_id
from gateway.mail import citation
from gateway.mail.ports import Incoming
from gateway.store.index.runs_table import Mark
from gateway.store.runs import Store

_MOST_TOKENS = 20


def is_wanted(context: Context, headers: Headers) -> bool:
    """Whether to fetch the body, judging by the headers alone."""
    store, settings = context.store, context.settings
    if RECORD_MARK in headers and lost_in(context, headers):
        return True
    if OWN_MARK in headers and headers.sender in settings.mailbox.addresses:
        ours = (Mark.MESSAGE, Mark.EXECUTED)
        if headers.get(OWN_MARK.lower()) == HELD or any(store.find(kind, headers.message_id) for kind in ours):
            return False  # Our own mail, seen again: the approver shares the mailbox, or All Mail shows it.
    if citation.subject_tag(headers.subject).token or headers.is_report:
        return True
    if any(store.find(Mark.MESSAGE, id) for _, id in headers.references):
        return True
    return is_for_us(settings, headers, "to", "cc") and person_at(context, headers.sender) is not None


def person_at(context: Context, address: str) -> Approver | None:
    """Someone who is asked or may ask the assistant, or who was asked about an open run before the config changed."""
    settings, store = context.settings, context.store
    today = settings.person_at(address)
    if today and any(map(today.is_same, (*settings.everyone_asked, *settings.assistant_users))):
        return today
    runs = store.readable(
        row.run_id for row in store.asked_of(today.emails if today else [address], datetime.now(UTC))[-1:]
    )
    frozen = (person for run in runs for person in (*run.asked, *run.terms.asked_before))
    return today if runs and today else next((person for person in frozen if person.answers_from(address)), None)


def is_for_us(settings: Settings, headers: Headers, *fields: str) -> bool:
    ours = {*settings.mailbox.addresses, settings.assistant.ask_address}
    return any(not ours.isdisjoint(headers.addresses(field)) for field in fields)


def locate(context: Context, headers: Headers, mail: Incoming) -> list[str]:
    """Each run whose token is in the subject; or those that the best clue leads to, as a digest's does to several."""
    store = context.store
    marks = [tokens.fingerprint(token) for token in tokens.find(headers.subject)[-_MOST_TOKENS:]]
    named = {mark: _with_token(store, mark) for mark in marks}
    clues = _clues(headers, mail.raw)
    found = (named.get(value) or store.find(kind, value, limit=listings.MOST_ITEMS) for kind, value in clues)
    return list(dict.fromkeys(chain(*named.values(), next(filter(None, found), []))))


def answers_lost_run(context: Context, headers: Headers) -> bool:
    """Whether a mail has the token of no run, and directly follows a mail of the gateway's that no run has any more."""
    store, address = context.store, context.settings.mailbox.address
    marks = [tokens.fingerprint(token) for token in tokens.find(headers.subject)[-_MOST_TOKENS:]]
    if not marks or any(_with_token(store, mark) for mark in marks):
        return False
    return any(is_own_id(id, address) and not store.find(Mark.MESSAGE, id) for _, id in headers.references[:1])


def _with_token(store: Store, fingerprint: str) -> list[str]:
    with store.index.lagging():  # A token never leaves its run, so a backlog need not wait for the index at each reply.
        found = store.find(Mark.TOKEN, fingerprint, limit=listings.MOST_ITEMS)
    return found or store.find(Mark.TOKEN, fingerprint, limit=listings.MOST_ITEMS)


def _clues(headers: Headers, raw: bytes) -> Iterator[tuple[Mark, str]]:
    """Best first. A reply with a wrong token is still found, so that its run can say why it was refused."""
    tag = citation.subject_tag(headers.subject)
    if tag.token:
        yield Mark.TOKEN, tokens.fingerprint(tag.token)
    for _, id in headers.references:
        yield Mark.MESSAGE, id
    if tag.plan_hash:
        yield Mark.HASH, tag.plan_hash[:SHORT_HASH]
    quoted = citation.quoted(raw)
    for token in quoted.tokens:
        yield Mark.TOKEN, tokens.fingerprint(token)
    for id in quoted.message_ids if headers.is_report else ():
        yield from ((Mark.MESSAGE, id), (Mark.EXECUTED, id))


def cite(run: Run, headers: Headers, raw: bytes) -> Citation:
    """What a mail says that it answers. The subject stands, right or wrong; thread and quote fill in what was cut."""
    if through_digest := answered(run, headers):
        return through_digest[1]
    tag = citation.subject_tag(headers.subject)
    ours = run.message_ids
    thread = next((name for name, id in headers.references if id in ours), None)
    token, digits = tag.token, tag.plan_hash or ""
    if thread is None and (token is None or len(digits) < SHORT_HASH):
        quoted = citation.quoted(raw)
        token = token or next((t for t in quoted.tokens if tokens.fingerprint(t) == run.token_fingerprint), None)
        if run.terms.plan_hash.startswith(digits):
            digits = max([digits, *filter(run.terms.plan_hash.startswith, quoted.hashes)], key=len)
    tied_by = "subject" if tag.token else thread or "body"
    return Citation(tied_by, token, digits or None, thread is not None, saw=_seen(run, headers))


def _seen(run: Run, headers: Headers) -> int:
    """The seq of the latest event up to which the mails that a reply answers showed the run's doubts, or 0."""
    ids, codes = {id for _, id in headers.references}, set(SEEN_CODE.findall(headers.subject))
    return max(
        (
            notice.shows
            for notice in run.notices.values()
            if notice.shows and notice.kind != "digest"
            if notice.kind == "request"
            or ids & {*notice.message_ids}
            or seen_code(run.events[notice.shows - 1].hash) in codes
        ),
        default=0,
    )
