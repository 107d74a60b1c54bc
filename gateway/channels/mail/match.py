"""Which run a mail is about, if any. Mail that is about none is not fetched, stored, flagged or answered."""

from collections.abc import Iterator

from gateway.core import tokens
from gateway.core.headers import OWN_MARK, Headers
from gateway.core.plan import SHORT_HASH
from gateway.core.reply import Citation
from gateway.core.run import Run
from gateway.flow.ports import Context
from gateway.mail import citation
from gateway.store.rows import Mark
from gateway.store.runs import Store


def is_wanted(context: Context, headers: Headers) -> bool:
    """Whether to fetch the body, judging by the headers alone."""
    store, settings = context.store, context.settings
    own = settings.mailbox.address
    if OWN_MARK in headers and headers.sender == own:
        ours = (Mark.MESSAGE, Mark.EXECUTED)
        if any(store.find(kind, headers.message_id) for kind in ours):
            return False  # Our own mail, seen again: the approver shares the mailbox, or All Mail shows it.
    if citation.subject_tag(headers.subject).token or headers.is_report:
        return True
    if any(store.find(Mark.MESSAGE, id) for _, id in headers.references):
        return True
    people = (settings.approvers(scope.approvers + scope.escalate_to) for scope in settings.scopes.values())
    to_us = own in headers.addresses("to") | headers.addresses("cc")
    return to_us and any(headers.sender in person.emails for group in people for person in group)


def locate(store: Store, headers: Headers, raw: bytes) -> str | None:
    return next((run_id for kind, value in _clues(headers, raw) for run_id in store.find(kind, value, limit=1)), None)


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
