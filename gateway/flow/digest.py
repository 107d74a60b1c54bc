"""What waits for whom, and keeping one mail about several runs as a notice of each.

Only one of the runs owes its sending, so the outbox sends it once, as it does any notice.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from gateway.core import events
from gateway.core.errors import Damaged, NotFound
from gateway.core.plan import Approver
from gateway.core.run import Run
from gateway.core.states import State
from gateway.flow.ports import Composed, Context
from gateway.store.folder import Change


def waiting(context: Context) -> list[tuple[Approver, list[Run]]]:
    """Each person with the runs that their yes would bring nearer, oldest first."""
    settings, now = context.settings, datetime.now(UTC)
    found: dict[str, tuple[Approver, list[Run]]] = {}
    for run in readable(context, (row.run_id for row in context.store.in_state(State.PENDING))):
        scope = settings.scopes.get(run.terms.decision_scope)
        if scope and run.state is State.PENDING and now < run.terms.expires_at and not run.is_stranded:
            listed = {email for person in settings.everyone_in(scope) for email in person.emails}
            for person in (person for person in run.missing if person.emails[0] in listed):
                found.setdefault(person.id, (person, []))[1].append(run)
    return list(found.values())


def readable(context: Context, run_ids: Iterable[str]) -> list[Run]:
    runs = []
    for run_id in run_ids:
        with suppress(Damaged, NotFound):
            runs.append(context.store.folder(run_id).read())
    return runs


def keep(change: Change, key: str, kind: str, mail: Composed, heads: dict[str, str], via: Sequence[str]) -> None:
    """`heads` has each run's log as the mail speaks of it. `via` are the channels by which this run sends it."""
    if key not in change.run.notices:
        file = change.store_message(kind, mail.raw)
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
            )
        )
