"""The `send_email` executor: the mail is rendered once, before the hash, and that very mail is sent."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from gateway.core import schedule, whole_mail
from gateway.core.approval import Outcome
from gateway.core.jsontext import Json
from gateway.core.plan import SEND_EMAIL, SENDMAIL, Action
from gateway.core.proposal import Files, Proposal
from gateway.core.settings import Settings
from gateway.core.settings.scope import Scope
from gateway.executors.ports import Executor, Job, Prepared
from gateway.executors.send_email.deliver import deliver
from gateway.executors.send_email.payload import BODIES, PAYLOAD_SCHEMA
from gateway.letters.lookalikes import already_served
from gateway.mail.ports import Transport
from gateway.store.runs import Store

__all__ = ["PAYLOAD_SCHEMA", "SendEmail"]


class SendEmail(Executor):
    """`action` is asked at every reply, so the renderers load only in `prepare`."""

    payload_schema = PAYLOAD_SCHEMA

    def __init__(self, settings: Callable[[], Settings], store: Store, transport: Transport) -> None:
        self._settings = settings
        self._store = store
        self._transport = transport

    def action(self, scope: Scope) -> Action:
        return Action(kind=SEND_EMAIL, sender=self._settings().mailbox.address)

    def has_place_for(self, scope: Scope, payload: Json, key: str) -> bool:
        is_second_body = key in BODIES and any(payload.get(body) is not None for body in BODIES)
        return key in PAYLOAD_SCHEMA["properties"] and not (is_second_body or _is_whole(payload))

    def prepare(self, scope: Scope, proposal: Proposal, files: Files) -> Prepared:
        from gateway.executors.send_email.compose import compose  # noqa: PLC0415 (library)
        from gateway.executors.send_email.whole import take_whole  # noqa: PLC0415 (library)

        if _is_whole(proposal.payload):
            mail, essence = take_whole(proposal, files, self._settings(), self._store)
        else:
            mail, essence = compose(proposal.payload, files, self._settings(), self._store), ""
        window = scope.duplicate_window - schedule.time_to_go(proposal.not_before, datetime.now(UTC))
        served = {} if proposal.allow_duplicate else already_served(self._store, mail, window)
        warning = (
            f"The duplicate lock will skip {', '.join(served)}: the same words already went there, in run "
            f"{max(served.values(), default='')}. To send them again on purpose, propose with allow_duplicate."
        )
        name, content = SENDMAIL if mail.whole else SEND_EMAIL, mail.model_dump(mode="json")
        is_stamped = bool(mail.whole and not any(one in mail.whole.added for one in ("Date:", "Message-ID:")))
        return Prepared(name, content, mail.recipients, warning if served else "", essence, is_stamped)

    def run(self, job: Job) -> Outcome:
        plan = job.approval.plan
        window = timedelta(seconds=plan.policy.duplicate_window or 0)
        if today := self._settings().scopes.get(plan.decision_scope):  # A config change can only narrow a run.
            window = max(window, today.duplicate_window)
        return deliver(job, self._store, self._transport, window)


def _is_whole(payload: Json) -> bool:
    return payload.get("message") == whole_mail.FILE
