"""A run is the fold of its log. Nothing else holds state."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from gateway.core import states
from gateway.core.errors import Damaged, WrongState
from gateway.core.events import Event
from gateway.core.plan import FORMAT, Approver, Terms
from gateway.core.states import State


@dataclass
class Notice:
    """Something that people are told, once."""

    key: str
    kind: str
    at: datetime
    to: list[str]  # Those who do not have the mail yet.
    file: str | None
    message_ids: list[str]  # Ours, then any that a provider gave it.
    unsent: list[str]  # Channels that still owe it.
    deferred: set[str] = field(default_factory=set)  # Channels that have failed at it so far.
    maybe_sent: int = 0  # How often a server went silent after it got the mail.


@dataclass
class Run:
    terms: Terms
    state: State = State.FROZEN
    events: list[Event] = field(default_factory=list)
    last: dict[str, Event] = field(default_factory=dict)  # The latest event of each type.
    files: dict[str, str] = field(default_factory=dict)  # Path in the folder → SHA-256.
    unjudged: dict[str, Event] = field(default_factory=dict)  # Replies that are stored and wait for DNS, by path.
    replies: list[Event] = field(default_factory=list)  # Accepted and refused.
    stances: dict[str, Event] = field(default_factory=dict)  # Each person's latest accepted reply.
    notices: dict[str, Notice] = field(default_factory=dict)
    ending: Event | None = None

    @classmethod
    def replay(cls, events: Sequence[Event]) -> "Run":
        if not events or events[0].type != "frozen":
            raise Damaged("events.jsonl does not start with the freeze")
        event = events[0]
        try:
            if event.data["terms"]["format"] > FORMAT:
                raise Damaged("it was written by a later version of the gateway; upgrade to open it")
            run = cls(Terms.model_validate(event.data["terms"]))
            for event in events:
                run.apply(event)
        except (WrongState, ValueError, KeyError, TypeError) as error:
            raise Damaged(f"events.jsonl line {event.seq} ({event.type}) cannot stand there") from error
        return run

    def apply(self, event: Event) -> None:
        """Types that are not named here are kept and change nothing."""
        data = event.data
        if event.type in states.TRANSITIONS:
            self.state = states.after(self.state, event.type)
            self.ending = None if self.state in states.OPEN else event
        match event.type:
            case "stored":
                self.files[data["path"]] = data["sha256"]
            case "reply_deferred":
                self.unjudged[data["file"]] = event
            case "reply_accepted" | "reply_refused":
                self.unjudged.pop(data["file"], None)
                self.replies.append(event)
                if event.type == "reply_accepted":
                    self.stances[data["person"]] = event
            case "notice":
                ids = [data["message_id"]] if data["file"] else []
                self.notices[data["key"]] = Notice(
                    data["key"], data["kind"], event.at, list(data["to"]), data["file"], ids, list(data["via"])
                )
            case "notice_deferred":
                self.notices[data["key"]].deferred.add(data["via"])
                self.notices[data["key"]].maybe_sent += data["maybe_sent"]
            case "notice_sent" | "notice_dropped":
                notice = self.notices[data["key"]]
                notice.message_ids += data.get("message_ids", [])
                if data.get("retry"):
                    notice.to = list(data["retry"])
                else:
                    notice.unsent.remove(data["via"])
        self.events.append(event)
        self.last[event.type] = event

    @property
    def id(self) -> str:
        return self.terms.run_id

    @property
    def is_open(self) -> bool:
        return self.state in states.OPEN

    @property
    def token_fingerprint(self) -> str:
        return str(self.events[0].data["token_sha256"])

    @property
    def yeses(self) -> dict[str, Event]:
        """The people whose latest word is a yes."""
        return {person: event for person, event in self.stances.items() if event.data["verdict"] == "approve"}

    @property
    def asked(self) -> tuple[Approver, ...]:
        """The approvers, and after an escalation the further ones."""
        policy = self.terms.policy
        return policy.everyone if "escalation" in self.notices else policy.approvers

    @property
    def missing(self) -> list[Approver]:
        return [person for person in self.asked if person.id not in self.yeses]

    @property
    def successor(self) -> str | None:
        """The run that renews or revises this one."""
        event = self.last.get("succeeded")
        return event.data["run_id"] if event else None

    @property
    def message_ids(self) -> list[str]:
        """Of every notice about the run."""
        return [id for notice in self.notices.values() for id in notice.message_ids]

    def of_type(self, type: str) -> list[Event]:
        return [event for event in self.events if event.type == type]
