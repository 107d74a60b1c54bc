"""Posting notices and answers, on one connection for a batch."""

from collections.abc import Set
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

from gateway.channels.digests import write as digests
from gateway.channels.mail import requests
from gateway.channels.mail.key_ring import KeyRing
from gateway.core import agenda, events, listings
from gateway.core.asks import Answer
from gateway.core.errors import ConfigError, GatewayError, Unavailable, Undeliverable
from gateway.core.run import MAIL, Notice, Run
from gateway.flow.ports import Context, Outlet, PutOff
from gateway.mail.ports import Delivery, Mailbox, Session, Transport
from gateway.store.folder import RunFolder

_GIVE_UP_FILING = timedelta(days=1)


class MailOutlet(Outlet):
    def __init__(self, context: Context, mailbox: Mailbox, transport: Transport, keys: KeyRing) -> None:
        self._context, self._store = context, context.store
        self._mailbox, self._transport, self._keys = mailbox, transport, keys
        self._stack = ExitStack()
        self._session: Session | None = None

    def connect(self) -> Session:
        if self.failure:
            raise type(self.failure)(str(self.failure))
        if self._session is None:
            try:
                self._session = self._stack.enter_context(self._transport.open())
            except (Unavailable, ConfigError) as error:
                self.failure = error
                raise
            self.has_connected = True
        return self._session

    def recipients(self, run: Run, notice: Notice) -> Set[str]:
        return set(notice.to)

    def deliver(self, folder: RunFolder, run: Run, notice: Notice, waiting: Set[str]) -> events.NoticeSent:
        assert notice.file is not None
        try:
            delivery = self._send(folder.stored(run, notice.file), [one for one in notice.to if one not in waiting])
        except ConfigError as error:  # The notice waits for the operator to mend the login.
            raise Unavailable(str(error)) from None
        refused = {address: rebuff.text for address, rebuff in delivery.refused.items()}
        put_off = {address for address, rebuff in delivery.refused.items() if rebuff.temporary}
        retry = [address for address in notice.to if address in put_off or address in waiting]
        if not delivery.accepted:
            causes = "; ".join(f"{address} ({text})" for address, text in refused.items())
            detail = f"The mail server refused {causes}."
            raise PutOff(detail, put_off) if retry else Undeliverable(detail)
        renamed = [delivery.message_id] if delivery.message_id else []
        return events.NoticeSent(
            key=notice.key, via=MAIL, to=delivery.accepted, refused=refused, retry=retry, message_ids=renamed
        )

    def answer(self, answer: Answer) -> None:
        requests.send(self._context, self._send, answer)

    def tend(self, folder: RunFolder, run: Run) -> str | None:
        unsaved, unfiled = self._keys.save(folder, run), self._file_sent(folder) if agenda.unfiled(run) else None
        if any(listings.owed(run)):
            digests.answer(self._context, self._keys.save, run.id)
        return unsaved or unfiled

    def close(self) -> None:
        self._session = None
        self._stack.close()

    def _send(self, raw: bytes, recipients: list[str]) -> Delivery:
        session = self.connect()
        try:
            return session.send(raw, recipients)
        except GatewayError as error:
            if isinstance(error, Unavailable):
                self.put_off = error
            self.close()  # The connection may be gone; the next mail gets a new one.
            raise

    def _file_sent(self, folder: RunFolder) -> str | None:
        """Put a plan that was a mail in the Sent folder."""
        with self._store.lock("filing"):
            run, filed = folder.read(), events.Filed()
            if not (agenda.unfiled(run) and (sent := run.latest(events.Reserved))):
                return None
            try:
                self._mailbox.file_sent(folder.stored(run, sent.file), sent.message_id)
            except GatewayError as error:
                if datetime.now(UTC) - run.last["delivered"].at < _GIVE_UP_FILING:
                    return f"Cannot file the mail under Sent yet: {error}"
                filed = events.Filed(detail=str(error))
            with folder.edit() as change:
                change.record(filed)
        return None
