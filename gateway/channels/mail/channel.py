"""Mail as a `Channel`."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial

from gateway import letters
from gateway.channels.digests import held, occasions
from gateway.channels.mail import labels, record_copy, requests
from gateway.channels.mail.key_ring import KeyRing
from gateway.channels.mail.read import MailReader
from gateway.channels.mail.send import MailOutlet
from gateway.channels.providers import removed_providers
from gateway.core import agenda
from gateway.core.agenda import Due
from gateway.core.asks import Origin
from gateway.core.audience import address_today
from gateway.core.errors import GatewayError
from gateway.core.events import Judged
from gateway.core.headers import quoting
from gateway.core.notice_kinds import kind_of
from gateway.core.plan import Approver
from gateway.core.run import MAIL, Run
from gateway.flow.ports import Channel, Chore, Composed, Context, Inbox, Outlet
from gateway.letters.background import doubts_of, gather
from gateway.letters.receipt import only_repeats
from gateway.mail.ports import Mailbox, Transport
from gateway.store.folder import RunFolder

log = logging.getLogger(__name__)

_SEARCH_EVERY = 60.0  # Seconds.
_SEARCH_PACE = 6.0  # Seconds for each request that a search takes. Before a start there is always one.
_WITNESS_EVERY = 0.5
_DIGESTS_EVERY = 1.0
_HELD_EVERY = 0.5


class MailChannel(Channel):
    name = MAIL

    def __init__(self, context: Context, mailbox: Mailbox, transport: Transport) -> None:
        self._context, self._mailbox, self._transport = context, mailbox, transport
        self._keys = KeyRing(context)
        self._has_read = threading.Event()
        self._searched_at = -math.inf

    def carries(self, run: Run, due: Due) -> bool:
        return bool(self._readers(run, due) or self._archive(due))

    def compose(self, folder: RunFolder, run: Run, due: Due) -> Composed:
        settings, readers, archive = self._context.settings, self._readers(run, due), self._archive(due)
        to = [person.emails[0] for person in readers]  # The log names people as the plan does.
        shown = [address_today(settings, person, person.emails[0]) for person in readers]  # For Reply All.
        store, witnessed = self._context.store, b""
        known = gather(store, run) if kind_of(due.kind).shows_doubts else letters.Background()
        if due.kind == "receipt":
            witnessed = store.record.header_for(
                step for step in store.steps_of(run.id) if run.ending and step.head == run.ending.hash
            )
            known = letters.Background(last_entry=store.last_entry(), doubts=doubts_of(store, run))
        letter = letters.write(settings, folder, run, due, shown or archive, known, archive)
        raw = witnessed + quoting(known.quoted) + letter.raw
        return Composed(raw, letter.message_id, [*to, *(address for address in archive if address not in to)])

    def outlet(self) -> AbstractContextManager[Outlet]:
        return closing(MailOutlet(self._context, self._mailbox, self._transport, self._keys))

    def drain(self, inbox: Inbox, *, thorough: bool) -> GatewayError | None:
        reader = MailReader(self._context, inbox, self._mailbox, self._keys)
        if not thorough:
            reader.drain(everywhere=False)
        # Now and then too, so that a yes which a rule filed away gets its answer.
        is_time = time.monotonic() - self._searched_at > max(_SEARCH_EVERY, _SEARCH_PACE * self._mailbox.search_cost)
        if thorough or (is_time and self._context.store.first_unclaimed_at()):
            reader.drain(everywhere=True)
            self._searched_at = time.monotonic()
        self._has_read.set()
        self._read_removed_chats(inbox)
        return reader.trouble()

    def is_clear(self, inbox: Inbox, run: Run) -> bool:
        is_clear = MailReader(self._context, inbox, self._mailbox, self._keys).is_clear(run)
        return run.id not in self._read_removed_chats(inbox) and is_clear

    def witness(self, up_to: int) -> None:
        record_copy.deposit(self._context, self._mailbox, up_to)

    def refuses_notes(self) -> str | None:
        return record_copy.refusal(self._context, self._mailbox)

    def origin_of(self, run: Run, reply: Judged) -> Origin | None:
        return requests.origin_of(run, reply)

    @contextmanager
    def listen(self, wake: Callable[[], None]) -> Iterator[None]:
        stop = threading.Event()
        threading.Thread(target=self._idle, args=(wake, stop), name="idle", daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def chores(self) -> Sequence[Chore]:
        deposit = Chore("witness", partial(record_copy.keep_up, self._context, self._mailbox), _WITNESS_EVERY)
        daily = Chore("daily digest", partial(occasions.send_daily, self._context), _DIGESTS_EVERY)
        lists = Chore("loose messages", partial(held.answer_owed, self._context), _HELD_EVERY)  # For every channel.
        return [lists, deposit, daily, *labels.labelling_chores(self._context)]

    def _read_removed_chats(self, inbox: Inbox) -> set[str]:
        """Mail takes over what a chat leaves behind. Returns the runs that a message there may yet stop."""
        held: set[str] = set()
        for provider in removed_providers(self._context):
            from gateway.channels.chat.read import ChatReader  # noqa: PLC0415 (only sites with a chat need it)

            (reader := ChatReader(self._context, provider, inbox)).read()
            held |= reader.held
        return held

    def _readers(self, run: Run, due: Due) -> list[Approver]:
        if any(channel.answers_alone(run, due) for channel in self._context.channels):
            return []
        people = (person for person in due.to if not agenda.is_old_news(run, due, person.id))
        return [one for one in people if not (due.kind == "receipt" and only_repeats(run, one.id))]

    def _archive(self, due: Due) -> list[str]:
        return list(self._context.settings.audit_bcc) if due.kind == "receipt" else []

    def _idle(self, wake: Callable[[], None], stop: threading.Event) -> None:
        """Wake the service whenever the mailbox reports mail. If IDLE fails, the regular polls still come."""
        backoff = self._context.backoff
        self._has_read.wait()  # A wrong password is tried once, and not twice.
        while not stop.is_set():
            began = time.monotonic()
            try:
                self._mailbox.watch(wake, stop)
                return
            except Exception as error:
                log.debug("IDLE ended: %s", error)
            if time.monotonic() - began > 10:
                backoff.forget("idle")
            stop.wait(backoff.failed("idle"))
