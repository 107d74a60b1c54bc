"""Reading the chat to its end. A message is in its run before it leaves the spool, and none stops the rest."""

import json
import logging
from datetime import UTC, datetime, timedelta

from gateway.channels.chat import history, wording
from gateway.channels.chat.ledger import Ledger
from gateway.channels.chat.message import ChatMessage, origin_of
from gateway.channels.chat.ports import ChatProvider, Failure, Gap, Message
from gateway.channels.chat.spool import Spool
from gateway.channels.digests import occasions
from gateway.channels.inbound import Later, Target
from gateway.channels.route import route
from gateway.core import events, states
from gateway.core.audience import may_be_told
from gateway.core.errors import Damaged, NotFound
from gateway.core.jsontext import dump, sha256
from gateway.core.plan import Approver
from gateway.core.reply import Place
from gateway.core.run import Run
from gateway.core.verdict import Reading, Verdict
from gateway.flow.ports import Context, Inbox
from gateway.letters.wording import Wording
from gateway.store.index.runs_table import DAMAGED

log = logging.getLogger(__name__)

_KEPT_FOR_DAMAGED = timedelta(days=7)  # A gap. Its run may never be restored, and gaps would pile up.


class _Unheard(ChatMessage):
    """What one person may have written on one card during a gap."""

    def __init__(self, context: Context, provider: ChatProvider, gap: Gap, run: Run, person: Approver) -> None:
        raw = dump(json.loads(gap.raw) | {"for": person.id}) + b"\n"  # The same bytes would count once.
        message = Message(f"gap:{sha256(raw)[:16]}", provider.address(person) or "", gap.at, "other", "", None, raw)
        super().__init__(context, provider, message, all_logged=True)
        words = wording.unheard(Wording(context.settings), provider)
        self._target = self.as_reply(run, Reading(Verdict.UNCLEAR, history.UNHEARD, words), Place.UNHEARD)

    def target(self) -> Target:
        return self._target


class ChatReader:
    def __init__(self, context: Context, provider: ChatProvider, inbox: Inbox) -> None:
        self._context, self._store, self._provider, self._inbox = context, context.store, provider, inbox
        self._spool, self._ledger = Spool(context.store, provider), Ledger(context, provider)
        self.held: set[str] = set()  # Runs that a message may stop, once the id of their card is known.
        self._is_removed = not getattr(context.settings, provider.name)

    def read(self) -> None:
        spool, kept = self._spool, set()
        if self._is_removed:
            spool.close()
        else:
            spool.reopen()
        while batches := [batch for batch in spool.waiting() if batch.path not in kept]:  # More may come meanwhile.
            waiting = []
            for batch in batches:
                try:
                    waiting += [(event, batch) for event in spool.events(batch)]
                except (ValueError, TypeError):
                    batch.set_aside()
            all_logged = spool.sends_are_logged()
            if not self._provider.keeps_order:  # Within one second, the order of arrival is all that there is.
                waiting.sort(key=lambda pair: pair[0].at)
            for event, batch in waiting:
                try:
                    if isinstance(event, Message):
                        self._take_message(event, all_logged)
                    elif isinstance(event, Failure):
                        self._take_failure(event, all_logged)
                    else:
                        self._take_gap(event)
                except (Damaged, Later):  # A damaged run is to hear what it missed, once it is restored.
                    kept.add(batch.path)
                except NotFound:
                    pass  # The run was archived a moment ago.
            for batch in batches:
                if batch.path not in kept:
                    batch.remove()

    def _take_message(self, message: Message, all_logged: bool) -> None:
        inbound = ChatMessage(self._context, self._provider, message, all_logged=all_logged)
        try:
            route(self._inbox, inbound)
        except Later:
            self.held.update(inbound.may_be_about())
            raise
        if inbound.damage:
            raise inbound.damage

    def _take_gap(self, gap: Gap) -> None:
        channel, damage = self._provider.name, None
        for row in self._store.in_state(*states.UNCLAIMED, DAMAGED):
            try:
                run = self._store.folder(row.run_id).read()
            except Damaged as error:
                damage = error
                continue
            except NotFound:
                continue
            for person in (one for one in run.asked if history.may_have_lost_a_word(gap, run, one, channel)):
                route(self._inbox, _Unheard(self._context, self._provider, gap, run, person))
            for person in (one for one in run.asked if self._is_removed and history.card_of(run, one, channel)):
                if may_be_told(self._context.settings, run, person):
                    origin = origin_of(self._context, self._provider, person)
                    occasions.inform(self._context, origin, sha256(gap.raw), "chat_removed", chat=self._provider.title)
        if damage and datetime.now(UTC) < gap.until + _KEPT_FOR_DAMAGED:
            raise damage

    def _take_failure(self, failure: Failure, all_logged: bool) -> None:
        if not (found := self._ledger.sent_as(failure.id)):
            if not all_logged:
                raise Later("The id of a message of ours is not known yet.")
            return
        run_id, sent = found[0][0].id, found[0][1]
        with self._store.folder(run_id).edit() as change:
            if history.has_failed(change.run, sent):
                return
            person = next(person for person in change.run.asked if person.id == sent.person)
            change.record(
                events.ChatFailed(channel=sent.channel, message_id=failure.id, person=person.id, code=failure.code)
            )
            if not self._is_removed and self._provider.can_resend(failure, sent):
                self._ledger.owe(change, "card", person, failure.id)
                return
        log.warning("%s: %s could not deliver to %s (error %s).", run_id, self._provider.title, person.id, failure.code)
