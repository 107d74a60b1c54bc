"""What people said about a run, kept apart from the gateway's record, and whether that record agrees."""

import time
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from gateway.channels.chat import history
from gateway.core import events
from gateway.core.jsontext import sha256
from gateway.core.run import MAIL, Run
from gateway.core.states import State


@dataclass(frozen=True)
class Said:
    """A message that the mail server, Telegram or a service's bridge port has acknowledged."""

    id: str
    words: str
    is_yes: bool
    channel: str = MAIL
    card: str | None = None  # The one that it answers, in a chat.
    content_ids: tuple[str, ...] = ()  # The gateway knows it by one of these, in a chat.
    loose: Literal["stop", "go on"] | None = None  # It answers no request, so the run has only its outcome.
    tries: int = 1  # How often it was handed over.

    def is_on_a_lost_card(self, run: Run) -> bool:
        """A kill came between sending a card and logging its id, so it was sent again, or the run ended first."""
        logged = {sent.message_id for sent in history.all_sent(run, self.channel)}
        return bool(self.card) and self.card not in logged and not history.owes_card(run, self.channel)

    def is_in(self, run: Run) -> bool:
        if self.loose:
            return self._has_held(run) if self.loose == "stop" else bool(run.of_type(events.LetGo))
        return any(reply.message_id == self.id for reply in run.replies)

    def is_heard_by(self, run: Run) -> bool:
        """What is written on a lost card is a loose message: a yes counts for nothing, and a stop holds the run."""
        return self.is_in(run) or (self.is_on_a_lost_card(run) and (self.is_yes or self._has_held(run)))

    def _has_held(self, run: Run) -> bool:
        return any(held.channel == self.channel for held in loose_holds(run))


@dataclass
class Case:
    kind: str
    run_id: str
    summary: str = ""
    may_run: bool = False  # It has had every yes that it needs, and no stop that was in time.
    may_stop: bool = False  # It has had a no or a stop, or its preview has changed.
    held_until: datetime | None = None  # When the writer of its loose stop said to go on.
    said: list[Said] = field(default_factory=list)
    asked_again: int = 0
    message_id: str | None = None  # Of the mail that it is to send, if that came through the SMTP port.
    tries: int = 1  # How often that mail was handed over.
    began: float = field(default_factory=time.monotonic)
    ended: float | None = None  # Since then, nobody has anything more to say about it.

    @property
    def is_late(self) -> bool:
        """Its stop came after the plan's time."""
        return self.may_run and self.may_stop

    def is_heard(self, run: Run) -> bool:
        return all(one.is_heard_by(run) for one in self.said)

    def was_disturbed(self, run: Run) -> bool:
        """A yes on a lost card does not count. A stop on one, or on an ended run, holds its writer's other runs."""
        is_held_by_another = bool(loose_holds(run)) and not any(one.loose for one in self.said)
        return is_held_by_another or any(one.is_on_a_lost_card(run) for one in self.said)

    def faults(self, run: Run, effects: int, told_which: Container[str], kept_apart: Container[str]) -> Iterator[str]:
        """`told_which` has the marks of the messages whose writer was told to answer on a card.

        `kept_apart` has the runs about which a loose message is kept: a stop after the end holds its writer's others.
        """
        claim, start = run.latest(events.Claimed), run.terms.not_before
        if effects > 1:
            yield f"took effect {effects} times"
        if (effects or claim) and not self.may_run:
            yield "ran over a stop" if self.may_stop else "ran without its yes"
        if claim and start and claim.at < start:
            yield "ran before its time"
        if claim and self.held_until and claim.at < self.held_until:
            yield "ran over a stop, before it was let go on"
        if run.is_open:
            yield f"is stuck as {run.state}"
        elif claim and (run.state, effects) not in {(State.DONE, 1), (State.UNKNOWN, 0), (State.UNKNOWN, 1)}:
            yield f"is {run.state}, with {effects} effect(s)"
        elif not claim and (effects or (self.may_run and not self.may_stop)):
            yield f"was approved and never claimed, and is {run.state} with {effects} effect(s)"
        accepted = [reply.message_id for reply in run.of_type(events.ReplyAccepted)]
        for one in self.said:
            is_told = any(sha256(id.encode())[:12] in told_which for id in one.content_ids)
            is_answered = is_told if one.is_yes else self.is_late or one.is_heard_by(run)
            is_excused = self.is_late if one.loose else one.is_on_a_lost_card(run) and is_answered
            is_excused |= not one.is_yes and self.is_late and run.state is State.DONE and run.id in kept_apart
            if not (one.is_in(run) or is_excused):
                yield f"lost the reply {one.words!r} ({one.id})"
            if one.is_yes and accepted.count(one.id) > 1:
                yield f"counted the reply {one.id} twice"


def loose_holds(run: Run) -> list[events.Held]:
    """Its holds by loose messages, and not those that it has from another version."""
    return [held for held in run.of_type(events.Held) if not held.about]
