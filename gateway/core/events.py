"""Every event of events.jsonl, with the fields of its `data`. A field with a default may be absent from the line.

This is the run folder's public format: add to it, and change nothing. Times inside `data` are RFC 3339 stamps.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from types import new_class
from typing import Any, ClassVar, NotRequired, TypedDict, dataclass_transform

from gateway.core.jsontext import Json
from gateway.core.states import OPEN, State

TYPES: dict[str, type["Event"]] = {}


@dataclass_transform(kw_only_default=True)
class Event:
    """It is written as it was given and read as it was written: fields and types of a later version are kept."""

    type: str
    # These are known once it is in a log.
    seq: int
    at: datetime
    line: bytes  # As stored, without its newline.
    hash: str

    _fields: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, name: str = "") -> None:
        cls._fields |= set(cls.__annotations__)
        if name:
            cls.type, TYPES[name] = name, cls

    def __init__(self, /, **data: Any) -> None:
        self.data: Json = data
        vars(self).update((name, data[name]) for name in self._fields & data.keys())


# The plan and the folder


class Asked(TypedDict):
    by: str
    reason: NotRequired[str]


class Frozen(Event, name="frozen"):
    """Always the first. The digests are what the index finds the run by."""

    terms: Json  # The plan without its content or token: see `plan.Terms`.
    token_sha256: str
    proposal_sha256: str  # Of everything that was proposed, and by whom.
    effect_sha256: str  # Of scope, payload and files alone.
    key_sha256: str | None
    recipients: Sequence[str]  # If the plan is a mail.
    asked: Asked


class Stored(Event, name="stored"):
    path: str
    sha256: str
    size: int


class Succeeded(Event, name="succeeded"):
    run_id: str
    how: str  # "renewed" or "revised".
    by: str
    reason: str = ""


class Recounted(Event, name="recounted"):
    """The config has changed who can approve this run."""

    void: Sequence[str]  # Those of the plan's people whose yes no longer counts.
    stranded: bool  # The others are not enough.


class Paused(Event, name="paused"):
    """It would have started, but for a pause."""

    since: str
    by: str
    reason: str


class NotRenewed(Event, name="not_renewed"):
    detail: str


# Telling people


class NoticeEvent(Event):
    key: str  # Each notice of a run has its own, and is written once.


class NoticeWritten(NoticeEvent, name="notice"):
    kind: str
    to: Sequence[str]
    via: Sequence[str]  # The channels that owe it.
    message_id: str | None
    head: str  # The log's hash when it was worded.
    file: str | None
    heads: Mapping[str, str] = {}  # By run, if the same mail is a notice of several.


class Listed(Event, name="listed"):
    """A digest lists the run, so a reply to that may decide it."""

    digest: str  # The hash of its token's and its items.
    person: str
    token_sha256: str
    items: Sequence[Sequence[Any]]  # See `digest.Item`.
    occasion: str | None  # What it was sent for, in the run that sends it.


class NoticeSent(NoticeEvent, name="notice_sent"):
    via: str
    to: Sequence[str] = ()
    refused: Mapping[str, str] = {}  # By recipient, the cause.
    retry: Sequence[str] = ()  # Those who were put off, and are still owed it.
    message_ids: Sequence[str] = ()  # If the provider replaced ours.
    unconfirmed: bool = False


class NoticeDeferred(NoticeEvent, name="notice_deferred"):
    via: str
    detail: str
    maybe_sent: bool


class NoticeDropped(NoticeEvent, name="notice_dropped"):
    via: str
    detail: str


class Bounced(Event, name="bounced"):
    file: str
    detail: str


class ChatEvent(Event):
    channel: str = "whatsapp"  # Version 0.1.0 knew no other.
    person: str


class ChatSent(ChatEvent, name="chat_sent"):
    key: str
    kind: str
    form: str
    message_id: str | None  # None if the provider never confirmed it.
    file: str
    known_as: str | None = None  # The address under which they will answer, if the provider named another.


class ChatMarked(ChatEvent, name="chat_marked"):
    """Their card was edited to show how it stands."""

    status: str
    has_buttons: bool


class ChatFailed(ChatEvent, name="chat_failed"):
    """The provider took a message, and reported later that it could not be delivered."""

    message_id: str
    code: int | None


# Hearing people


class Proof(TypedDict):
    passed: bool
    method: str
    detail: str


class ReplyDeferred(Event, name="reply_deferred"):
    """Stored, and not judged yet. It keeps what the server said of the mail, which is not in its bytes."""

    file: str
    detail: str
    arrived_at: str
    labels: Sequence[str]
    cut_short: bool


class Judged(Event):
    file: str
    channel: str
    message_id: str
    sender: str
    person: str | None
    verified: bool  # It is an approver's own word on this run, and passed every check of that.
    genuine: bool | None = None  # Someone who was asked wrote it. That is all the proof that a stop needs.
    arrived_at: str
    written_at: str | None
    in_time: bool
    verdict: str
    reading: str  # Why it was read so.
    words: str
    tied_by: str
    digest: str | None = None  # The one that it answers.
    signed: bool
    signatures: Sequence[str] = ()
    authentication: Proof
    checks: Mapping[str, str]  # By name: "pass", or a refusal's code.
    reason: str | None = None  # These two are a refusal's.
    detail: str = ""

    @property
    def is_genuine(self) -> bool:
        return self.verified or bool(self.genuine)


class ReplyAccepted(Judged, name="reply_accepted"):
    person: str


class ReplyRefused(Judged, name="reply_refused"):
    reason: str


class Additions(Event, name="additions"):
    """Lines of a reply that its writer's mail system may have added. Each is a pair: where it stood, and its text."""

    file: str
    unknown: Sequence[Sequence[str]]  # They are asked about these.
    ignored: Sequence[Sequence[str]]  # They had confirmed these, and the reply was read without them.

    @classmethod
    def about(cls, reply: Judged, log: Sequence[Event]) -> "Additions | None":
        return next((event for event in log if isinstance(event, cls) and event.file == reply.file), None)


class Chosen(Event, name="chosen"):
    """The numbers that a reply to a digest names."""

    file: str
    approve: Sequence[int]
    reject: Sequence[int]


class Wished(Event, name="wished"):
    """A reply asks the gateway itself for something, and has all the proof that a yes needs. See `wishes`."""

    file: str
    person: str
    wish: str
    edits: Sequence[Sequence[str]] = ()  # Each is the old words and the new.


class NotGranted(Event, name="not_granted"):
    file: str
    detail: str


class DkimKeys(Event, name="dkim_keys"):
    file: str
    keys: Mapping[str, str]  # By DNS name.
    verified: bool = False  # The signature held when the keys were saved.


# Transitions: `states.NEXT` says which may follow which


class Mailed(Event, name="mailed"):
    proof: str | None = None  # A reply, if that is how we know.


class Approved(Event, name="approved"):
    by: Sequence[str]
    stood_in: Mapping[str, Sequence[str]] = {}  # By stand-in, for whom their yes counted.


class Claimed(Event, name="claimed"):
    by: Sequence[str]
    stood_in: Mapping[str, Sequence[str]] = {}
    ticket_sha256: str
    lease: str | None  # Until when a worker on another machine counts as alive.
    rules: int = 1  # Since 2, a colleague's doubt holds a run, and a hold runs from its notice.


class Explained(Event):
    """A transition that has a cause: an ending, or a step back."""

    by: str | None = None
    reason: str | None = None
    detail: str = ""
    words: str | None = None  # Present if a person's reply caused it.
    result: Json | None = None  # The executor's.


class Withdrawn(Explained, name="withdrawn"): ...


class Released(Explained, name="released"): ...


class Ended(Explained):
    """Each kind is named after the state in which it leaves the run."""


ENDINGS: dict[str, type[Ended]] = {
    state: new_class(state.name.title(), (Ended,), {"name": state.value}) for state in State if state not in OPEN
}


class RolledBack(Event, name="rolled_back"):
    """The folder was put back from an earlier copy."""

    heads: Sequence[str]  # The events that the record has, and this log has lost.


class MayHaveRun(Ended, name="may_have_run"):
    """By the record, it was claimed in a part of the log that is lost. The run is `unknown`."""


class LateResult(Event, name="late_result"):
    """What the worker or the record says, after the run had been settled without it. The state stays as it is."""

    state: str
    detail: str
    result: Json


# A plan that is a mail


class Reserved(Event, name="reserved"):
    """Written before the send. The duplicate lock counts it unless the send is known to have failed."""

    recipients: Sequence[str]
    body: str  # Its digest.
    message_id: str
    date: str
    file: str


class Delivered(Event, name="delivered"):
    recipients: Sequence[str]
    message_id: str


class Unsent(Event, name="unsent"):
    detail: str


class Filed(Event, name="filed"):
    detail: str = ""  # Why it could not be put in Sent.
