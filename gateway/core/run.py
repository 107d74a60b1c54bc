"""A run is the fold of its log. Nothing else holds state."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TypeVar

from gateway.core import events, states
from gateway.core.errors import Damaged, WrongState
from gateway.core.events import Event, Judged, ReplyAccepted
from gateway.core.jsontext import sha256
from gateway.core.plan import LATEST_FORMAT, Approver, Terms
from gateway.core.rule import Rule, Shortfall
from gateway.core.states import State
from gateway.core.verdict import HARMLESS, Verdict

MAIL = "mail"  # The channel that every request goes out on first, and that always works.
_CLOCKS_APART = timedelta(minutes=5)
_E = TypeVar("_E", bound=Event)


@dataclass
class Notice:
    """Something that people are told, once."""

    key: str
    kind: str
    seq: int
    at: datetime
    to: list[str]  # Those who do not have the mail yet.
    file: str | None
    message_ids: list[str]  # Ours, then any that a provider gave it.
    unsent: list[str]  # Channels that still owe it.
    deferred: set[str] = field(default_factory=set)  # Channels that have failed at it so far.
    maybe_sent: int = 0  # How often a server went silent after it got the mail.
    sent_at: dict[str, datetime] = field(default_factory=dict)  # When each channel last got it to someone.


@lru_cache(maxsize=128)
def _terms_in(frozen: events.Frozen) -> Terms:
    return Terms.model_validate(frozen.terms)


@dataclass
class Run:
    frozen: events.Frozen
    terms: Terms
    state: State = State.FROZEN
    last: dict[str, Event] = field(default_factory=dict)  # The latest event of each type.
    files: dict[str, str] = field(default_factory=dict)  # Path in the folder → SHA-256.
    unjudged: dict[str, events.ReplyDeferred] = field(default_factory=dict)  # Replies that wait for DNS, by path.
    replies: list[Judged] = field(default_factory=list)  # Accepted and refused.
    stances: dict[str, Judged] = field(default_factory=dict)  # Each person's latest word.
    doubts: list[Judged] = field(default_factory=list)  # What may be a stop. It stands until its writer says yes.
    notices: dict[str, Notice] = field(default_factory=dict)
    ending: events.Ended | None = None
    events: list[Event] = field(default_factory=list)

    @classmethod
    def replay(cls, log: Sequence[Event]) -> "Run":
        if not log or not isinstance(frozen := log[0], events.Frozen):
            raise Damaged("events.jsonl does not start with the freeze")
        event: Event = frozen
        try:
            if frozen.terms["format"] > LATEST_FORMAT:
                raise Damaged("it was written by a later version of the gateway; upgrade to open it")
            run = cls(frozen, _terms_in(frozen))
            for event in log:
                run.apply(event)
        except (WrongState, ValueError, KeyError, TypeError, AttributeError) as error:
            raise Damaged(f"events.jsonl line {event.seq} ({event.type}) is not possible there") from error
        return run

    def apply(self, event: Event) -> None:
        """Types that are not named here are kept and change nothing."""
        if event.type in states.TRANSITIONS:
            self.state = states.after(self.state, event.type)
            self.ending = event if isinstance(event, events.Ended) else None
        match event:
            case events.Stored():
                self.files[event.path] = event.sha256
            case events.ReplyDeferred():
                self.unjudged[event.file] = event
            case Judged():
                self.unjudged.pop(event.file, None)
                self.replies.append(event)
                self._take_stance(event)
            case events.NoticeWritten():
                ids = [event.message_id] if event.message_id else []
                self.notices[event.key] = Notice(
                    event.key, event.kind, event.seq, event.at, list(event.to), event.file, ids, list(event.via)
                )
            case events.NoticeDeferred():
                self.notices[event.key].deferred.add(event.via)
                self.notices[event.key].maybe_sent += event.maybe_sent
            case events.NoticeSent():
                notice = self.notices[event.key]
                notice.message_ids += event.message_ids
                if event.to:
                    notice.sent_at[event.via] = event.at
                if event.retry:
                    notice.to = list(event.retry)
                else:
                    notice.unsent.remove(event.via)
            case events.NoticeDropped():
                self.notices[event.key].unsent.remove(event.via)
        self.events.append(event)
        self.last[event.type] = event

    def _take_stance(self, reply: Judged) -> None:
        """Stopping takes less proof than approving: a yes must pass every check, anything else need only be genuine."""
        is_yes = reply.verdict == Verdict.APPROVE
        stops = reply.genuine and not is_yes and self.state in states.UNCLAIMED
        if reply.person and (isinstance(reply, ReplyAccepted) or stops):
            self.stances[reply.person] = reply
            if is_yes:
                self.doubts = [doubt for doubt in self.doubts if doubt.person != reply.person]
            elif reply.reading not in HARMLESS:
                self.doubts.append(reply)

    def unheeded(self, yes: Judged) -> list[Judged]:
        """The standing doubts that the writer of `yes` had not been shown when they gave it."""
        # IMAP gives arrival to the second, rounded down. A phone's clock may be slow, but its outbox is slower.
        given = datetime.fromisoformat(yes.arrived_at) + timedelta(seconds=1)
        given = min(given, datetime.fromisoformat(yes.written_at) + _CLOCKS_APART) if yes.written_at else given
        shown = [
            notice.seq
            for notice in self.notices.values()
            if notice.key.startswith(f"doubt:{yes.person}:") and notice.seq < yes.seq
            if any(at < given for at in notice.sent_at.values())
        ]
        return [doubt for doubt in self.doubts if doubt.seq > max(shown, default=0)]

    def latest(self, kind: type[_E]) -> _E | None:
        event = self.last.get(kind.type)
        return event if isinstance(event, kind) else None

    def of_type(self, kind: type[_E]) -> list[_E]:
        return [event for event in self.events if isinstance(event, kind)]

    def reply_file(self, raw: bytes) -> str | None:
        """Where these bytes already are among the run's replies."""
        digest, files = sha256(raw), [*self.unjudged, *(reply.file for reply in self.replies)]
        return next((file for file in files if self.files[file] == digest), None)

    @property
    def id(self) -> str:
        return self.terms.run_id

    @property
    def is_open(self) -> bool:
        return self.state in states.OPEN

    @property
    def token_fingerprint(self) -> str:
        return self.frozen.token_sha256

    @property
    def yeses(self) -> dict[str, Judged]:
        """The people whose latest word is a yes."""
        return {person: reply for person, reply in self.stances.items() if reply.verdict == Verdict.APPROVE}

    @property
    def counted(self) -> dict[str, Judged]:
        """The yeses that count: nobody goes ahead unaware of a colleague's doubt."""
        return {person: yes for person, yes in self.yeses.items() if not self.unheeded(yes)}

    @property
    def asked(self) -> tuple[Approver, ...]:
        """The approvers, and after an escalation the further ones."""
        policy = self.terms.policy
        return policy.everyone if self.is_escalated else policy.approvers

    @property
    def is_escalated(self) -> bool:
        return "escalation" in self.notices

    @property
    def rule(self) -> Rule:
        """The frozen one. Today's config may ask for more."""
        return self.terms.policy.needs(escalated=self.is_escalated)

    @property
    def is_stranded(self) -> bool:
        """When it was last recounted, today's config left nobody who could approve it."""
        recounted = self.latest(events.Recounted)
        return bool(recounted and recounted.stranded and self.state in states.UNCLAIMED)

    @property
    def shortfalls(self) -> list[Shortfall]:
        """What a run that is not approved still lacks, as far as its log tells."""
        rule, recounted = self.rule, self.latest(events.Recounted)
        able = [one.id for one in self.asked if one.id not in (*rule.barred, *(recounted.void if recounted else ()))]
        counted = [person for person in self.counted if person in able]
        others = tuple(person for person in able if person not in counted)
        # If the frozen rule is met, today's is not, or was not at the last yes. Any further yes has them counted anew.
        return rule.shortfalls(counted, others) or [Shortfall(1, others or tuple(able))]

    @property
    def missing(self) -> list[Approver]:
        """Those whose yes would bring it nearer."""
        wanted = {person for shortfall in self.shortfalls for person in shortfall.people}
        return [person for person in self.asked if person.id in wanted]

    @property
    def successor(self) -> str | None:
        """The run that renews or revises this one."""
        event = self.latest(events.Succeeded)
        return event.run_id if event else None

    @property
    def message_ids(self) -> list[str]:
        """Of every notice about the run."""
        return [id for notice in self.notices.values() for id in notice.message_ids]
