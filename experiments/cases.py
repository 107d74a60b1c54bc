"""What people said about a run, kept apart from the gateway's record, and whether that record agrees."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from gateway.channels.chat import history
from gateway.core import events
from gateway.core.jsontext import sha256
from gateway.core.run import Run
from gateway.core.states import State


@dataclass(frozen=True)
class Said:
    """A message that the mail server or Telegram has acknowledged."""

    id: str
    words: str
    is_yes: bool
    card: str | None = None  # The one that it answers, in a chat.

    def is_on_a_lost_card(self, run: Run) -> bool:
        """A kill came between sending a card and logging its id, so it was sent again, or the run ended first."""
        logged = {sent.message_id for sent in history.all_sent(run, "telegram")}
        return bool(self.card) and self.card not in logged and not history.owes_card(run, "telegram")

    def is_in(self, run: Run) -> bool:
        return any(reply.message_id == self.id for reply in run.replies)


@dataclass
class Case:
    kind: str
    run_id: str
    may_run: bool = False  # It has had every yes that it needs, and no stop that was in time.
    may_stop: bool = False  # It has had a no or a stop.
    said: list[Said] = field(default_factory=list)
    asked_again: int = 0

    @property
    def is_late(self) -> bool:
        """Its stop came after the plan's time."""
        return self.may_run and self.may_stop

    def is_heard(self, run: Run) -> bool:
        return all(one.is_in(run) or (one.is_yes and one.is_on_a_lost_card(run)) for one in self.said)

    def was_disturbed(self, run: Run) -> bool:
        """A yes on a lost card does not count, and a stop on one holds back all that its writer may have meant."""
        ours = {one.id for one in self.said}
        is_doubted = any(reply.message_id not in ours and reply.channel == "telegram" for reply in run.replies)
        return is_doubted or any(one.is_on_a_lost_card(run) for one in self.said)

    def faults(self, run: Run, effects: int, told_which: Collection[str]) -> Iterator[str]:
        """`told_which` has the marks of the messages whose writer was told to answer on a card."""
        claim, start = run.latest(events.Claimed), run.terms.not_before
        if effects > 1:
            yield f"took effect {effects} times"
        if (effects or claim) and not self.may_run:
            yield "ran over a stop" if self.may_stop else "ran without its yes"
        if claim and start and claim.at < start:
            yield "ran before its time"
        if run.is_open:
            yield f"is stuck as {run.state}"
        elif claim and (run.state, effects) not in {(State.DONE, 1), (State.UNKNOWN, 0), (State.UNKNOWN, 1)}:
            yield f"is {run.state}, with {effects} effect(s)"
        elif not claim and (effects or (self.may_run and not self.may_stop)):
            yield f"was approved and never claimed, and is {run.state} with {effects} effect(s)"
        accepted = [reply.message_id for reply in run.of_type(events.ReplyAccepted)]
        for one in self.said:
            is_answered = sha256(one.id.encode())[:12] in told_which if one.is_yes else self.is_late
            if not (one.is_in(run) or (one.is_on_a_lost_card(run) and is_answered)):
                yield f"lost the reply {one.words!r} ({one.id})"
            if one.is_yes and accepted.count(one.id) > 1:
                yield f"counted the reply {one.id} twice"
