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
    content_id: str = ""  # By which the gateway knows it, in a chat.

    def is_on_a_lost_card(self, run: Run) -> bool:
        """A kill came between sending a card and logging its id, so it was sent again, or the run ended first."""
        logged = {sent.message_id for sent in history.all_sent(run, "telegram")}
        return bool(self.card) and self.card not in logged and not history.owes_card(run, "telegram")

    def is_in(self, run: Run) -> bool:
        return any(reply.message_id == self.id for reply in run.replies)

    def is_heard_by(self, run: Run) -> bool:
        """What is written on a lost card is a loose message: a yes counts for nothing, and a stop holds the run."""
        if self.is_in(run):
            return True
        is_held = any(held.channel == "telegram" for held in run.of_type(events.Held))
        return self.is_on_a_lost_card(run) and (self.is_yes or is_held)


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
        return all(one.is_heard_by(run) for one in self.said)

    def was_disturbed(self, run: Run) -> bool:
        """A yes on a lost card does not count. A stop on one, or on an ended run, holds its writer's other runs."""
        return bool(run.of_type(events.Held)) or any(one.is_on_a_lost_card(run) for one in self.said)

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
            is_told = sha256(one.content_id.encode())[:12] in told_which
            is_answered = is_told if one.is_yes else self.is_late or one.is_heard_by(run)
            if not (one.is_in(run) or (one.is_on_a_lost_card(run) and is_answered)):
                yield f"lost the reply {one.words!r} ({one.id})"
            if one.is_yes and accepted.count(one.id) > 1:
                yield f"counted the reply {one.id} twice"
