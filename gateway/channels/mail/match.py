"""Which run a mail is about, if any. Mail that is about none is not fetched, stored, flagged or answered."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain

from gateway.channels.asking import needs_no_more, says_stop
from gateway.channels.mail.digest_reply import answered
from gateway.channels.mail.witness import lost_in
from gateway.channels.vocabulary import vocabulary_of
from gateway.core import digest, tokens
from gateway.core.errors import Damaged, NotFound
from gateway.core.headers import OWN_MARK, RECORD_MARK, Headers
from gateway.core.plan import SHORT_HASH
from gateway.core.reply import Citation
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.states import UNCLAIMED
from gateway.core.times import stamp
from gateway.core.verdict import Verdict
from gateway.flow.ports import Context
from gateway.mail import citation
from gateway.mail.ports import Incoming
from gateway.replies import read_reply
from gateway.store.rows import Mark
from gateway.store.runs import Store

_MOST_TOKENS = 20


def is_wanted(context: Context, headers: Headers) -> bool:
    """Whether to fetch the body, judging by the headers alone."""
    store, settings = context.store, context.settings
    if RECORD_MARK in headers and lost_in(context, headers):
        return True
    if OWN_MARK in headers and headers.sender in settings.mailbox.addresses:
        ours = (Mark.MESSAGE, Mark.EXECUTED)
        if any(store.find(kind, headers.message_id) for kind in ours):
            return False  # Our own mail, seen again: the approver shares the mailbox, or All Mail shows it.
    if citation.subject_tag(headers.subject).token or headers.is_report:
        return True
    if any(store.find(Mark.MESSAGE, id) for _, id in headers.references):
        return True
    if not is_for_us(settings, headers, "to", "cc"):
        return False
    listed = any(headers.sender in person.emails for person in settings.everyone_asked)
    return listed or bool(store.asked_of([headers.sender], datetime.now(UTC)))


def is_for_us(settings: Settings, headers: Headers, *fields: str) -> bool:
    ours = {*settings.mailbox.addresses, settings.assistant.ask_address}
    return any(not ours.isdisjoint(headers.addresses(field)) for field in fields)


def locate(context: Context, headers: Headers, mail: Incoming) -> list[str]:
    """Each run whose token is in the subject; or those that the best clue leads to, as a digest's does to several."""
    store = context.store
    marks = [tokens.fingerprint(token) for token in tokens.find(headers.subject)[-_MOST_TOKENS:]]
    named = {mark: store.with_token(mark, digest.MOST_ITEMS) for mark in marks}
    clues = _clues(headers, mail.raw)
    found = (named.get(value) or store.find(kind, value, limit=digest.MOST_ITEMS) for kind, value in clues)
    return list(dict.fromkeys(chain(*named.values(), next(filter(None, found), []))))


def may_stop(context: Context, headers: Headers, mail: Incoming) -> list[str]:
    """A fresh mail that opens with "stop" or "wait" is meant for whatever of its writer's is about to start."""
    if OWN_MARK in headers or not is_for_us(context.settings, headers, "to"):
        return []
    arrived = stamp(mail.arrived_at + timedelta(seconds=1))
    asked = context.store.asked_of([headers.sender], datetime.now(UTC))
    if not (waiting := [row.run_id for row in asked if row.state in UNCLAIMED and row.created_at < arrived]):
        return []
    vocabulary = vocabulary_of(context.settings)
    reading = read_reply(mail.raw, [], vocabulary)
    stops = says_stop(reading, vocabulary, headers.subject)
    if not stops or reading.verdict in (Verdict.APPROVE, Verdict.AUTOMATIC) or reading.reason == "forward":
        return []
    # Where nothing can start without a yes that they have yet to give, one answer is enough.
    return [run_id for run_id in waiting if _needs_no_more(context.store, run_id, headers.sender)] or waiting[-1:]


def _needs_no_more(store: Store, run_id: str, sender: str) -> bool:
    with suppress(Damaged, NotFound):
        run = store.folder(run_id).read()
        person = run.terms.policy.person(sender)
        return person is not None and needs_no_more(run, person.id)
    return True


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
    """What the subject says stands, right or wrong. The thread and the quote only fill in what was cut."""
    if through_digest := answered(run, headers):
        return through_digest[1]
    tag = citation.subject_tag(headers.subject)
    ours = run.message_ids
    thread = next((name for name, id in headers.references if id in ours), None)
    token, digits = tag.token, tag.plan_hash or ""
    if thread is None and (token is None or len(digits) < SHORT_HASH):
        quoted = citation.quoted(raw)
        token = token or next((t for t in quoted.tokens if tokens.fingerprint(t) == run.token_fingerprint), None)
        if run.terms.plan_hash in quoted.hashes and run.terms.plan_hash.startswith(digits):
            digits = run.terms.plan_hash
    return Citation("subject" if tag.token else thread or "body", token, digits or None, thread is not None)
