"""The one way in for every mail, chat message and request to the assistant. It holds first, and then decides.

SECURITY: a message needs to be traced to a run only in order to approve or end it. To hold, it is enough that its
writer is known: `core/stops.py` says what it then holds, and whatever it is traced to can only add to that.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from gateway.channels import hello
from gateway.channels.digests.occasions import MOST_A_DAY, allowance, answer_pending, inform
from gateway.channels.inbound import Inbound, Later, ToAssistant, ToDigest, ToGateway, ToHeld, ToHello, ToRuns
from gateway.channels.vocabulary import vocabulary_of
from gateway.core import agenda, stops
from gateway.core.asks import asker_of
from gateway.core.errors import Damaged, GatewayError, NotFound
from gateway.core.events import Event
from gateway.core.jsontext import sha256
from gateway.core.plan import Approver
from gateway.core.reply import Place, Reply, Said
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED, State
from gateway.core.verdict import Command, Objection, Reading, Stop, Verdict
from gateway.flow import holds
from gateway.flow.ports import Inbox
from gateway.replies.orders import names_any, names_the_act, says_go_ahead, says_more
from gateway.store.asks import Asks
from gateway.store.loose import LooseMessages

log = logging.getLogger(__name__)

_UNREAD = ("unreadable", "too_large", "too_long", "too_deep", "too_many_parts")
_HEARD = Reading(Verdict.UNCLEAR, "acknowledgement")  # Words that their own run has heard hold no other.
_STILL_WANTED = timedelta(days=1)  # An older "pending" is one that is read again, as after a restore.


def route(inbox: Inbox, message: Inbound) -> None:
    """Hold what a message may stop, and pass it on. Safe to repeat, as the channel must after Later or an outage."""
    router = _Router(inbox, message)
    try:
        router.route()
    except (GatewayError, OSError, Later):
        raise
    except Exception:  # A fault of ours. The message may be any stop.
        log.exception("A message that came by %s could not be read.", message.when.channel)
        message.set_aside()
        if writer := message.writer(proven=False):
            router.hold(writer, Place.LOOSE, Reading(Verdict.UNCLEAR, "unreadable", stop=Stop.SAID))


class _Router:
    def __init__(self, inbox: Inbox, message: Inbound) -> None:
        self._inbox, self._message, self._context = inbox, message, inbox.context
        self._store, self._sha256 = inbox.context.store, sha256(message.raw)

    def route(self) -> None:
        match target := self._message.target():
            case ToRuns(place=Place.UNHEARD):
                self._to_unheard(target.run_ids)
            case ToRuns():
                self._to_runs(target.run_ids, is_loose=target.place is Place.LOOSE)
            case ToDigest():
                self._to_digest(target)
            case ToHeld():
                self._to_held(target)
            case ToAssistant():
                self._to_assistant(target)
            case ToHello():
                self._to_hello(target)
            case ToGateway(answers_gone=True) if self._message.reading.verdict is Verdict.APPROVE:
                self._to_gone()
            case ToGateway():
                self._to_gateway(target, self._message.reading)

    def hold(
        self,
        writer: Approver,
        place: Place,
        reading: Reading,
        about: Sequence[str] = (),
        but: Collection[str] = (),
        *,
        id: str = "",
        is_answered: bool = False,
    ) -> list[str]:
        """Keep the message as a loose one, and hold what the table says. Returns those runs.

        One that `is_answered` by a run or by the assistant gets a further answer only if it holds something.
        """
        message, said = self._message, self._said(writer, place, reading, about)
        if stops.reach(said.place, said.objection) is stops.Reach.NOTHING:
            return []
        entry = holds.keep(self._context, id or message.id, said, message.origin(writer), reading.words, message.raw)
        if not entry.value.is_answered:
            LooseMessages(self._store).owe(entry.value.id, is_needed=not is_answered)
        held = holds.hold(self._context, entry, but=but)
        log.info("A loose message from %s holds %d run(s).", writer.id, len(held))
        return held

    def _said(self, writer: Approver, place: Place, reading: Reading, about: Sequence[str] = ()) -> Said:
        is_named = False
        if place is Place.OWN_MAILBOX and reading.objection is Objection.PLAIN:
            runs = holds.runs_of(self._context, writer)
            titles = [name.partition("@")[0] for run in runs for name in run.frozen.recipients]
            titles += [run.terms.summary for run in runs]
            is_named = names_any(reading.words, titles, vocabulary_of(self._context.settings))
        objection = stops.objection_at(place, reading, names_a_run=is_named)
        when = self._message.when._asdict()
        return Said(writer=writer, place=place, objection=objection, sha256=self._sha256, about=tuple(about), **when)

    def _to_gateway(self, target: ToGateway, reading: Reading) -> bool:
        """Treat the message as loose, and answer a "pending". Returns whether it was for us, from a known writer."""
        wants_list = target.asks_for_list or reading.command is Command.LIST
        is_for_us = wants_list or stops.reach(target.place, reading.objection) is not stops.Reach.NOTHING
        if not (is_for_us and (writer := self._message.writer())):
            return False
        self.hold(writer, target.place, reading, target.about, is_answered=wants_list)
        if wants_list:
            self._list(writer)
        return True

    def _to_gone(self) -> None:
        """Tell the writer of a yes that its run is gone. Those that are read again after a restore share one answer."""
        context, message = self._context, self._message
        if writer := message.writer():
            most = 1 if self._store.lost_anything_since(message.when.arrived_at) else MOST_A_DAY
            if allowance(context, f"gone {writer.id} {most}", message.id, most):
                inform(context, message.origin(writer), message.id, "gone")

    def _list(self, writer: Approver) -> None:
        if datetime.now(UTC) - self._message.when.arrived_at < _STILL_WANTED:
            answer_pending(self._context, writer, self._message.origin(writer), self._message.id)

    def _to_hello(self, target: ToHello) -> None:
        """A reply to a greeting is about no run. It is loose only if it is a stop, or could not be read to its end."""
        message, reading = self._message, self._message.reading
        is_loose = reading.objection is Objection.PLAIN or reading.command is Command.LIST or reading.reason in _UNREAD
        if is_loose and self._to_gateway(ToGateway(), reading):
            return
        if not (claimed := message.writer(proven=False)) or claimed.id != target.person:
            hello.refuse(self._context, target.person, message.id, "other_address", target.sender)
        elif not message.writer():
            hello.refuse(self._context, target.person, message.id, "unauthenticated", target.sender)
        elif target.is_aside:
            hello.refuse(self._context, target.person, message.id, "aside", target.sender)
        else:
            hello.hear(self._context, target.person, message.id, message.raw)

    def _to_digest(self, target: ToDigest) -> None:
        """Pass a reply to a digest to its runs. Words beyond the numbers are loose, and about every listed run."""
        reading = target.choices.otherwise
        is_beyond = Stop.EVERYTHING in reading.stop or not target.choices.named
        if not (is_beyond and self._to_gateway(ToGateway(about=target.run_ids), reading)):
            self._to_runs(target.run_ids)

    def _to_held(self, target: ToHeld) -> None:
        context, message, stop, choices = self._context, self._message, target.entry.value, target.choices
        reading, writer = choices.otherwise, message.writer()
        is_choice = bool(choices.named and stop.listed) and Stop.EVERYTHING not in reading.stop
        is_answer = is_choice or reading.verdict is Verdict.APPROVE or reading.command is Command.GO_ON
        if not (is_answer and writer and writer.is_same(stop.said.writer)):
            self._to_gateway(ToGateway(about=stop.listed), reading)
            return
        said = self._said(writer, Place.LOOSE, Reading(Verdict.APPROVE, "command"))
        more = {"is_answer": True, "listed": stop.listed}
        word = holds.keep(context, message.id, said, message.origin(writer), reading.words, message.raw, **more).value
        if word.is_answered:
            return
        LooseMessages(self._store).owe(word.id)
        approved, rejected = (
            {stop.listed[n - 1] for n in ns if n <= len(stop.listed)} for ns in (choices.approve, choices.reject)
        )
        holds.call_off(context, word, holds.with_new_versions(context, rejected, stop.listed))
        if not names_the_act(reading.words, vocabulary_of(context.settings)):
            approved = set()  # After "cancel", a bare "all" or "1 yes" may say which ones to cancel.
        goes_on = reading.command is Command.GO_ON or says_go_ahead(reading)
        if target.may_let_go and (approved or goes_on):
            only = None if goes_on or approved == set(stop.listed) else approved
            only = only and holds.with_new_versions(context, only, stop.listed)
            holds.let_go(context, holds.up_to(context, target.entry), word, target.gesture, only)

    def _to_assistant(self, target: ToAssistant) -> None:
        """Hand a request to the assistant. A plain stop holds at once; for a possible one, see `holds.is_clear`."""
        asks, reading = Asks(self._store), target.reading
        if asks.conversation_of(target.ask.id) or not (writer := self._message.writer()):
            return
        if reading.command is Command.LIST:
            self._list(writer)
            return
        said = self._said(writer, Place.ASSISTANT, reading)
        if said.objection is Objection.PLAIN or not target.may_ask:
            self.hold(writer, Place.ASSISTANT, reading, id=target.ask.id, is_answered=True)
        if target.may_ask:
            asks.hand_in(target.ask.model_copy(update={"said": said}))

    def _to_unheard(self, run_ids: Sequence[str]) -> None:
        for run in self._store.readable(run_ids):
            reply, evidence = self._message.reply_for(run)
            if (writer := run.terms.policy.person(reply.sender)) and stops.runs_to_hold(
                self._said(writer, Place.UNHEARD, reply.reading), [run], datetime.now(UTC)
            ):
                self._submit(run, reply, evidence)

    def _to_runs(self, run_ids: Sequence[str], *, is_loose: bool = False) -> None:
        message = self._message
        replies: list[tuple[Run, Reply, Sequence[Event]]] = []
        unjudged: dict[str, Exception] = {}
        loose = message.reading if is_loose else None
        for run_id in run_ids:
            run = None
            try:
                run = self._store.folder(run_id).read()
                if self._sha256 not in run.heard:
                    replies.append((run, *message.reply_for(run)))
            except (Damaged, NotFound, Later) as cause:
                unjudged[run_id] = cause
                loose = loose or (message.reading if self._is_loose(run, message.reading) else None)
        for run, reply, _ in replies:
            is_genuine = reply.authentication.passed and not reply.ours
            if is_genuine and reply.reading.command is Command.LIST and self._to_gateway(ToGateway(), reply.reading):
                return
            loose = (
                reply.reading
                if is_genuine and not reply.citation.digest and self._is_loose(run, reply.reading)
                else loose
            )
        if len(run_ids) == len(replies) == 1 and not is_loose and self._passes_on(*replies[0]):
            return
        held = self._hold_the_rest(loose, replies) if loose else []
        for run_id, trouble in unjudged.items():
            message.keep_for(run_id, trouble)
        for run, reply, evidence in replies:
            # Words that held other runs may be about those, so a run that is done with does not get them.
            if run.id not in held and not (held and run.state is State.DONE):
                self._submit(run, reply, evidence, is_loose=bool(held) and run.state not in UNCLAIMED)

    def _passes_on(self, run: Run, reply: Reply, evidence: Sequence[Event]) -> bool:
        """Give the assistant what its user writes under a draft, unless the run can do all that the words ask.

        The run hears the reply as ever, and is held or ended by it. Only the answer is left to the assistant.
        """
        is_genuine = reply.authentication.passed and not (reply.ours or reply.citation.digest)
        if not (is_genuine and asker_of(run) and says_more(reply.reading) and self._leaves_over(run, reply.reading)):
            return False
        request, writer = self._message.as_request(run, reply), self._message.writer()
        if not (request and writer and writer.id == asker_of(run)):
            return False
        request.ask.under = run.id
        self._to_assistant(replace(request, reading=_HEARD) if run.state in UNCLAIMED else request)
        if run.state is not State.DONE:
            self._submit(run, reply, evidence, is_loose=True)
        return True

    def _leaves_over(self, run: Run, reading: Reading) -> bool:
        """Whether a reply is left to the assistant. The run itself handles requests for changes, and late stops."""
        if run.state in UNCLAIMED:
            return reading.verdict is not Verdict.CHANGES
        may_be_redone = run.state in (State.REJECTED, State.CANCELLED, State.EXPIRED) and not agenda.goes_on(run)
        if reading.objection is Objection.PLAIN:
            return may_be_redone and Stop.OPENS in reading.stop and self._is_loose(run, reading)
        return (may_be_redone or run.state is State.DONE) and self._is_loose(run, reading)

    def _is_loose(self, run: Run | None, reading: Reading) -> bool:
        if run is None or reading.objection is Objection.NONE:
            return Stop.EVERYTHING in reading.stop
        return stops.is_loose_too(run, reading, [run] if run.state in UNCLAIMED else self._store.line_of(run))

    def _hold_the_rest(self, reading: Reading, replies: Sequence[tuple[Run, Reply, Sequence[Event]]]) -> list[str]:
        """Hold the runs that the message's words may stop, except those that it decides. Returns the held runs' ids."""
        if not (writer := self._message.writer()):
            return []
        deciding = [
            run.id for run, reply, _ in replies if reply.reading.verdict is not Verdict.UNCLEAR or reply.reading.command
        ]
        about = [run.id for run, _, _ in replies]
        return self.hold(writer, Place.LOOSE, reading, about, deciding, is_answered=bool(replies))

    def _submit(self, run: Run, reply: Reply, evidence: Sequence[Event], *, is_loose: bool = False) -> None:
        message = self._message
        try:
            run = self._inbox.submit(run.id, reply, message.raw, *evidence, suffix=message.suffix, is_loose=is_loose)
        except (Damaged, NotFound) as cause:
            message.keep_for(run.id, cause)
            return
        if run.replies and run.replies[-1].holds:
            holds.pass_on(self._context, self._store.line_of(run))
        message.judged(run, reply)
