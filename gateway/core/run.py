"""A run is the fold of its log. Nothing else holds state."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TypeVar

from gateway.core import events, states
from gateway.core.errors import Damaged, WrongState
from gateway.core.events import Doubt, Event, Held, Judged, ReplyAccepted
from gateway.core.jsontext import sha256
from gateway.core.plan import FORMAT, Approver, Terms
from gateway.core.rule import Rule, Shortfall
from gateway.core.states import State
from gateway.core.times import at_the_latest
from gateway.core.verdict import Verdict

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
    shows: int  # The event up to which it shows the run's doubts.
    about: list[str]  # The runs that it tells of, if it is a notice of several.
    deferred: set[str] = field(default_factory=set)  # Channels that have failed at it so far.
    maybe_sent: int = 0  # How often a server went silent after it got the mail.
    is_outdated: bool = False  # It was given up because it holds what its reader may no longer read.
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
    doubts: list[Doubt] = field(default_factory=list)  # What may be a stop. It stands until its writer says yes.
    settled: set[str] = field(default_factory=set)  # The hashes of doubts that were given up, or overruled by a start.
    notices: dict[str, Notice] = field(default_factory=dict)
    ending: events.Ended | None = None
    events: list[Event] = field(default_factory=list)

    @classmethod
    def replay(cls, log: Sequence[Event]) -> "Run":
        if not log or not isinstance(frozen := log[0], events.Frozen):
            raise Damaged("events.jsonl does not start with the freeze")
        event: Event = frozen
        try:
            if frozen.terms["format"] > FORMAT:
                raise Damaged("it was written by a later version of the gateway; upgrade to open it")
            run = cls(frozen, _terms_in(frozen))
            for event in log:
                run.apply(event)
        except (WrongState, ValueError, KeyError, TypeError, AttributeError) as error:
            raise Damaged(f"events.jsonl line {event.seq} ({event.type}) is not possible there") from error
        return run

    def apply(self, event: Event) -> None:
        """Fold one event into the run. Event types that are not named here are kept, and change nothing."""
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
            case Held():
                self.doubts.append(event)
            case events.LetGo():
                self._settle([one for one in self.doubts if isinstance(one, Held) and one.message in event.messages])
            case events.Claimed():
                self.settled.update(map(self.message_of, self.doubts))
            case events.NoticeWritten():
                ids = [event.message_id] if event.message_id else []
                shows = event.shows or (event.seq if event.kind == "doubt" else 0)  # Format 2 did not note it.
                to, via, about = list(event.to), list(event.via), list(event.heads)
                self.notices[event.key] = Notice(
                    event.key, event.kind, event.seq, event.at, to, event.file, ids, via, shows, about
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
                self.notices[event.key].is_outdated |= event.outdated
        self.events.append(event)
        self.last[event.type] = event

    def _take_stance(self, reply: Judged) -> None:
        """Note a reply as its writer's latest word. A yes must pass every check, while a doubt need only hold."""
        if not reply.person or self.state not in states.UNCLAIMED:
            return
        if reply.verdict == Verdict.APPROVE:
            if isinstance(reply, ReplyAccepted) and not self._is_outdated(reply):
                self.stances[reply.person] = reply
                self._settle([doubt for doubt in self.doubts if doubt.person == reply.person])
        elif reply.takes_back:
            self.stances[reply.person] = reply
            self.doubts += [reply] if reply.is_objection else []

    def _is_outdated(self, yes: Judged) -> bool:
        """Whether the same sender's standing yes was written later than this yes, and knew as much."""
        standing = self.yeses.get(yes.person or "")
        if not standing or yes.saw is None or standing.sender != yes.sender or yes.saw > (standing.saw or 0):
            return False
        return not yes.when.follows(standing.when, read_after=True)

    def _settle(self, doubts: list[Doubt]) -> None:
        self.settled.update(map(self.message_of, doubts))
        self.doubts = [doubt for doubt in self.doubts if doubt not in doubts]

    def message_of(self, doubt: Doubt) -> str:
        """The hash by which every run of a line knows an objection."""
        return doubt.message if isinstance(doubt, Held) else self.files.get(doubt.file, doubt.hash)

    def last_yes(self, person: str) -> Judged | None:
        """The person's latest word in the run's thread, if that is a yes. A message elsewhere may have suspended it."""
        stance = self.stances.get(person)
        return stance if stance and stance.verdict == Verdict.APPROVE else None

    def unheeded(self, yes: Judged) -> list[Doubt]:
        """The standing doubts that no message which the writer of `yes` has answered had shown."""
        theirs = (one for one in self.replies if one.person == yes.person and one.is_genuine and one.seq <= yes.seq)
        seen = max((one.saw or 0 for one in theirs), default=0) if yes.saw is not None else self._sent_before(yes)
        return [doubt for doubt in self.doubts if doubt.seq > seen]

    def _sent_before(self, yes: Judged) -> int:
        """The last doubt notice sent before this yes. Logs of format 2 count that as seen, and must still verify."""
        _, given, written = yes.when
        given = min(at_the_latest(given), written + _CLOCKS_APART if written else given + _CLOCKS_APART)
        notices = (notice for key, notice in self.notices.items() if key.startswith(f"doubt:{yes.person}:"))
        sent = (one.seq for one in notices if one.seq < yes.seq and any(at < given for at in one.sent_at.values()))
        return max(sent, default=0)

    def person(self, writer: Approver) -> Approver | None:
        """The plan's entry for someone who is listed today, perhaps under another name or with further addresses."""
        return next((person for person in self.terms.policy.everyone if person.is_same(writer)), None)

    def has_asked(self, writer: Approver) -> bool:
        """Whether the writer was asked about this version, or an earlier one."""
        return any(person.is_same(writer) for person in (*self.asked, *self.terms.asked_before))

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
    def heard(self) -> set[str]:
        """The hashes of every message that is among its replies, or has held it."""
        return {held.message for held in self.of_type(Held)}.union(map(self.message_of, self.replies))

    @property
    def is_open(self) -> bool:
        return self.state in states.OPEN

    @property
    def is_held(self) -> bool:
        """Whether a doubt keeps the run from starting. Colleagues have overruled the doubts of an approved run."""
        return bool(self.doubts) and self.state in (State.FROZEN, State.PENDING)

    @property
    def token_fingerprint(self) -> str:
        return self.frozen.token_sha256

    @property
    def yeses(self) -> dict[str, Judged]:
        """The people whose latest word is a yes, here or anywhere."""
        doubters = {doubt.person for doubt in self.doubts}
        return {person: yes for person in self.stances if person not in doubters and (yes := self.last_yes(person))}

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
        """The frozen rule of whose yeses are enough. Today's config may ask for more."""
        return self.terms.policy.needs(escalated=self.is_escalated)

    @property
    def is_stranded(self) -> bool:
        """Whether the run is unclaimed, and its latest recount found that nobody could approve it."""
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
        """The people whose yes would bring the run nearer to approval."""
        wanted = {person for shortfall in self.shortfalls for person in shortfall.people}
        return [person for person in self.asked if person.id in wanted]

    @property
    def successor(self) -> str | None:
        """The run that renews or revises this one."""
        event = self.latest(events.Succeeded)
        return event.run_id if event else None

    @property
    def other_started(self) -> str | None:
        """The other version, or other run with this one's key, that may have taken effect, as last noted."""
        event = self.latest(events.OtherStarted)
        return event.run_id if event else None

    @property
    def message_ids(self) -> list[str]:
        """The Message-IDs of every notice about the run."""
        return [id for notice in self.notices.values() for id in notice.message_ids]
