"""`doctor --round-trip`: one harmless request through the real flow, and how the real reply was judged.

It shares the mailbox and the known signatures with the installation, and nothing else.
 Its runs folder is a temporary one, and its only scope
has no executor, so there is nothing that it could start. A service on the same mailbox finds no run for the reply,
and leaves it alone.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from gateway.app import App
from gateway.channels.mail.channel import MailChannel
from gateway.core import events
from gateway.core.additions import additions_in
from gateway.core.checks import Code
from gateway.core.errors import ConfigError, Unavailable
from gateway.core.findings import Finding, failure, ok
from gateway.core.plan import Approver, ExecutorKind
from gateway.core.proposal import Proposal
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.settings.scope import Scope
from gateway.core.text import one_line
from gateway.core.times import format_duration
from gateway.executors.ports import Caller, Executor
from gateway.flow.inbox import open_inbox
from gateway.flow.ports import Backoff, Context
from gateway.flow.propose import propose
from gateway.setup.check_mail import end_of
from gateway.setup.explain import explain_reply
from gateway.store.runs import Store
from gateway.store.signatures import Signatures

_SCOPE = "round_trip"
_SUMMARY = {
    "en": "Test of the approval gateway: approving it runs nothing",
    "es": "Prueba del gateway de aprobaciones: aprobarla no ejecuta nada",
}
_LOOK_EVERY = 2.0  # Seconds, at most.


class _Rehearsal:
    """A `Context` with the installation's mailbox, and none of its runs, executors or other channels."""

    def __init__(self, real: App, settings: Settings, store: Store) -> None:
        self.settings, self.store, self.backoff = settings, store, Backoff()
        self.channels = [MailChannel(self, real.mailbox, real.transport)]

    def executor(self, kind: ExecutorKind) -> Executor:
        return Caller()


def round_trip(real: App, to: str | None, timeout: timedelta) -> Iterator[Finding]:
    person, signatures = _approver(real.settings, to), Signatures(real.store)
    scope = Scope(
        approvers=person.emails[:1], executor="caller", expires_in=min(timeout, timedelta(days=7)) + timedelta(hours=1)
    )
    with tempfile.TemporaryDirectory(prefix="gateway-round-trip-") as folder:
        store = Store(Path(folder))
        settings = real.settings.model_copy(update={"runs": store.root, "scopes": {_SCOPE: scope}})
        with closing(store.index):
            store.write_note("cursor", end_of(real.mailbox))  # Older mail cannot be the reply.
            Signatures(store).add(person.id, signatures.of(person.id))
            yield from _ask(_Rehearsal(real, settings, store), person.emails[0], timeout, signatures)


def _approver(settings: Settings, name: str | None) -> Approver:
    listed = settings.everyone_asked
    if not listed:
        raise ConfigError("There is no approver to write to. Add a scope to the config.")
    try:
        (person,) = settings.approvers((name,)) if name else listed[:1]
    except ValueError as error:
        raise ConfigError(f"--to: {error}") from None
    if all(person.id != approver.id for approver in listed):
        raise ConfigError(f"{person.id} is no approver. Give --to one of: {', '.join(p.id for p in listed)}.")
    return person


def _ask(context: Context, address: str, timeout: timedelta, signatures: Signatures) -> Iterator[Finding]:
    summary = _SUMMARY[context.settings.language]
    proposal = Proposal(decision_scope=_SCOPE, summary=summary, payload={"action": "none"})
    proposed = propose(context, proposal, {}, "doctor")
    folder = context.store.folder(proposed.run.id)
    if proposed.warning:
        put_off = proposed.run.latest(events.NoticeDeferred)
        yield failure("request", put_off.detail if put_off else "The request was not sent.", "Try again.")
        return
    patience = format_duration(timeout.total_seconds())
    yield ok("request", f'Mailed to {address}. Reply "approve" from the usual mail app; waiting up to {patience}.')

    outage = _wait(context, proposed.run.id, timeout)
    run = folder.read()
    if reply := _answer(run):
        yield from _explain(context, run, reply, signatures)
    elif deferred := next(iter(run.unjudged.values()), None):
        yield failure("reply", f"A reply came, but could not be judged. {deferred.detail}")
    elif outage:
        yield failure("reply", str(outage))
    else:
        robots = " Only an automatic answer did." if run.replies else ""
        yield failure(
            "reply",
            f"No reply came within {patience}.{robots}",
            "Look for the request in Spam. If a filter moves replies out of the inbox, name that folder in "
            "mailbox.folders. --timeout waits longer.",
        )


def _explain(context: Context, run: Run, reply: events.Judged, signatures: Signatures) -> Iterator[Finding]:
    """Explain the reply, and learn its signature: one word was asked for, so the rest is the mail system's."""
    noted = events.Additions.about(reply, run.events)
    learns = noted and noted.unknown and not reply.reason and reply.reading != "unknown_words"
    for finding in explain_reply(context.settings, reply, context.store.folder(run.id).stored(run, reply.file)):
        if not (learns and finding.check == "verdict"):
            yield finding
    if learns and noted and reply.person:
        signatures.add(reply.person, lines := additions_in(noted.unknown))
        shown = one_line(" / ".join(line.text for line in lines), 2000)
        undo = f"If they were typed, run `gateway signatures {reply.person} --forget`."
        yield ok(
            "verdict", f'It reads as approve without these lines, which are ignored from now on: "{shown}". {undo}'
        )


def _wait(context: Context, run_id: str, timeout: timedelta) -> Unavailable | None:
    """Read until there is an answer or the time is up. Returns the outage, if the last look met one."""
    deadline = time.monotonic() + timeout.total_seconds()
    pause = min(_LOOK_EVERY, context.settings.mailbox.poll_every.total_seconds())
    while True:
        outage = None
        try:
            with open_inbox(context) as inbox:
                inbox.read()
                inbox.is_clear(context.store.folder(run_id).read())
        except Unavailable as error:
            outage = error
        left = deadline - time.monotonic()
        if left <= 0 or _answer(context.store.folder(run_id).read()):
            return outage
        time.sleep(min(pause, left))


def _answer(run: Run) -> events.Judged | None:
    """A person's reply, or a bounce. After an out-of-office reply, the person may still write."""
    for event in run.replies:
        if event.reading == "bounce" or event.reason not in (Code.AUTOMATIC, Code.OWN_MAIL):
            return event
    return None
