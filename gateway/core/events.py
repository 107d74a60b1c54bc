"""Every event of events.jsonl, with the fields of its `data`. A field with a default may be absent from the line.

This is the run folder's public format: add to it, and change nothing. Times inside `data` are RFC 3339 stamps.
`make docs` makes the manual's page from these docstrings and comments. Only a field that many events share needs none.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from types import new_class
from typing import Any, ClassVar, NotRequired, TypedDict, dataclass_transform

from gateway.core.jsontext import Json
from gateway.core.reply import When
from gateway.core.states import OPEN, State
from gateway.core.verdict import HARMLESS, Verdict

TYPES: dict[str, type["Event"]] = {}


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Event:
    """A line of a log. Data is written and read unchanged, so the fields and types of a later version are kept."""

    type: str
    data: Json
    # These are known once it is in a log.
    seq: int
    at: datetime
    prev: str
    more: bool  # Its change goes on in the next line.
    line: bytes  # As stored, without its newline.
    hash: str

    _fields: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, name: str = "") -> None:
        cls._fields |= set(cls.__annotations__)
        if name:
            cls.type, TYPES[name] = name, cls

    def __init__(self, /, **data: Any) -> None:
        is_plain = self._fields.issuperset(data)
        vars(self).update(data if is_plain else {name: data[name] for name in self._fields & data.keys()})
        vars(self)["data"] = data

    def __setattr__(self, name: str, value: object) -> None:
        raise TypeError(f"An event's {name} cannot be changed: all who read the same line share one event.")


# The plan and the folder


class Asked(TypedDict):
    by: str
    reason: NotRequired[str]


class Frozen(Event, name="frozen"):
    """The plan was proposed and frozen. It is always the first event."""

    terms: Json
    """`plan.json` without its token, `risks`, `payload`, `prepared`, `filled`, `labels`, `shown` and `unbound`."""
    token_sha256: str  # Of the reply token. The index finds the run by these digests.
    proposal_sha256: str  # Of everything that was proposed, and by whom.
    effect_sha256: str  # Of scope, payload and files alone.
    unfilled_sha256: str | None = None  # The same without the schema's defaults, if any were filled in.
    key_sha256: str | None  # Of the proposal's `key`, with its proposer and scope.
    recipients: Sequence[str]  # If the plan is a mail.
    asked: Asked  # `by` whom, and perhaps the `reason`.
    after_loose: int = 0  # The number of the last loose message that had been read. Only later ones can be about it.


class Stored(Event, name="stored"):
    """A file was written to the run folder."""

    path: str  # Within the folder.
    sha256: str  # Of its content.
    size: int  # In bytes.


class Succeeded(Event, name="succeeded"):
    """Another run follows this one."""

    run_id: str  # The new run.
    how: str  # `renewed` or `revised`.
    by: str
    reason: str = ""  # Why, in their words.


class Recounted(Event, name="recounted"):
    """The config has changed who can approve this run."""

    void: Sequence[str]  # Those of the plan's people whose yes no longer counts.
    stranded: bool  # The others are not enough.


class Paused(Event, name="paused"):
    """The run would have started, but for a pause."""

    since: str  # When the pause began.
    by: str
    reason: str  # Why, in their words.


class NotRenewed(Event, name="not_renewed"):
    """The gateway was to ask again by itself, and could not."""

    detail: str


# Telling people


class NoticeEvent(Event):
    key: str  # Names the notice. Each notice of a run has its own, and is written once.


class NoticeWritten(NoticeEvent, name="notice"):
    """A message to people, such as the request or the receipt, was written. It is sent next."""

    kind: str  # Which notice it is.
    to: Sequence[str]
    via: Sequence[str]  # The channels that must send it. Of the runs that share a mail, only one has any.
    message_id: str | None
    head: str  # The log's hash when it was worded.
    file: str | None
    shows: int = 0  # It shows the run's doubts as they stood at this event of the log.
    heads: Mapping[str, str] = {}  # That hash by run, if the same mail is a notice of several.


class Listed(Event, name="listed"):
    """A digest lists the run, so a reply to that may decide it."""

    digest: str  # The hash of `[token_sha256, items]`.
    person: str
    token_sha256: str  # Of the digest's own reply token.
    items: Sequence[Sequence[Any]]  # Each is a run id, a plan hash, and whether the plan was shown whole.
    occasion: str | None  # What it was sent for, in the run that sends it.


class ListClosed(Event, name="list_closed"):
    """An export holds the token of a digest that lists the run, so a reply to that can now only stop it."""

    digest: str  # As in `listed`.


class NoticeSent(NoticeEvent, name="notice_sent"):
    """A notice has left."""

    via: str  # The channel.
    to: Sequence[str] = ()
    refused: Mapping[str, str] = {}  # By recipient, the cause.
    retry: Sequence[str] = ()  # Those who were put off, and are still owed it.
    message_ids: Sequence[str] = ()  # If the provider replaced ours.
    unconfirmed: bool = False  # The server never confirmed it.


class NoticeDeferred(NoticeEvent, name="notice_deferred"):
    """A notice could not be sent yet, and will be tried again."""

    via: str  # The channel.
    detail: str
    maybe_sent: bool  # The server went silent, so it may have left.


class NoticeDropped(NoticeEvent, name="notice_dropped"):
    """A notice was given up."""

    via: str  # The channel.
    detail: str
    outdated: bool = False  # Its reader has left the config for some of it. An answer to a digest is worded again.


class Bounced(Event, name="bounced"):
    """A mail of the run was not delivered."""

    file: str
    detail: str  # Only addresses and status codes, since anyone can write a bounce.


class ChatEvent(Event):
    channel: str = "whatsapp"  # Which chat. Where it is absent, WhatsApp.
    person: str


class ChatSent(ChatEvent, name="chat_sent"):
    """A chat message has left."""

    key: str  # Of the notice that it carries.
    kind: str  # Which notice it is.
    form: str  # How the provider sent it, such as a template.
    message_id: str | None  # Null if the provider never confirmed it.
    file: str
    known_as: str | None = None  # The address under which they will answer, if the provider named another.
    in_part: bool = False  # The card or list cut a value of this plan, so no yes to it counts.


class ChatMarked(ChatEvent, name="chat_marked"):
    """A person's card was edited to show the run's progress."""

    status: str  # What it now shows.
    has_buttons: bool  # It can still be answered.


class ChatFailed(ChatEvent, name="chat_failed"):
    """The provider took a message, and reported later that it could not be delivered."""

    message_id: str
    code: int | None  # The provider's error.


# Hearing people


class SenderProof(TypedDict):
    passed: bool
    method: str
    detail: str


class ReplyDeferred(Event, name="reply_deferred"):
    """A reply is stored, and not judged yet. What the server said of it is kept here, since its bytes lack that."""

    file: str
    detail: str
    arrived_at: str  # By the provider's clock.
    labels: Sequence[str]  # The server's marks on it.
    cut_short: bool  # It was too large, and only its beginning is stored.


class Heard(Event):
    channel: str  # Mail, or which chat.
    arrived_at: str  # By the provider's clock.
    written_at: str | None  # By the sender's clock.

    @property
    def when(self) -> When:
        written = datetime.fromisoformat(self.written_at) if self.written_at else None
        return When(self.channel, datetime.fromisoformat(self.arrived_at), written)


class Judged(Heard):
    file: str
    message_id: str
    sender: str  # The address that it came from.
    person: str | None
    verified: bool  # It is an approver's own word on this run, and passed every check of that.
    genuine: bool | None = None  # It is authenticated, and from someone who was asked or has the token.
    holds: bool | None = None  # It may be a stop, and so holds the run's line.
    saw: int | None = None  # The message that it answers showed the run's doubts, up to this event.
    gesture: str | None = None  # `tap` or `reaction`, if it took no typing.
    loose: bool = False  # It may be about other things: the assistant answers it, or the list of what it held.
    in_time: bool  # It arrived before the request expired.
    verdict: str  # `approve`, `reject`, `changes`, `unclear` or `automatic`.
    reading: str  # The code for why it was read so.
    words: str  # What the person typed. Empty unless someone who was asked wrote it.
    tied_by: str  # What ties it to the run, such as `subject` or `in-reply-to`.
    digest: str | None = None  # The hash of the digest that it answers.
    signed: bool  # It bears a DKIM signature.
    signatures: Sequence[str] = ()  # The beginning of each DKIM signature.
    authentication: SenderProof  # Whether the sender check `passed`, by which `method`, and its `detail`.
    checks: Mapping[str, str]  # For each check, `pass` or a refusal's code.
    reason: str | None = None  # If it was refused, the code of the first check that failed.
    detail: str = ""

    @property
    def is_genuine(self) -> bool:
        return self.verified or bool(self.genuine)

    @property
    def is_objection(self) -> bool:
        """Whether the reply holds the run. Where the log has no `holds`, that follows from the reading."""
        if self.holds is not None:
            return self.holds
        return self.is_genuine and self.verdict != Verdict.APPROVE and self.reading not in HARMLESS

    @property
    def takes_back(self) -> bool:
        """Whether the reply ends its writer's own yes. Where the log has no `holds`, even thanks does."""
        if self.holds is None:
            return self.verdict != Verdict.APPROVE and (bool(self.genuine) or self.reason is None)
        return self.holds or (self.is_genuine and self.reading in ("reaction_removed", "other_reaction"))


class ReplyAccepted(Judged, name="reply_accepted"):
    """A reply passed every check."""

    person: str


class ReplyRefused(Judged, name="reply_refused"):
    """A reply failed a check. It approves nothing, though it may still hold the run back."""

    reason: str


class Held(Heard, name="reply_elsewhere"):
    """A message that was written elsewhere holds the run. Its words are not kept here."""

    person: str
    message: str  # The SHA-256 of that message.
    about: str | None = None  # The run of this line that it answered. Null for a loose message.


class LetGo(Event, name="let_go"):
    """The writer of loose messages has let the run go on. A yes that those had suspended stands again."""

    person: str
    messages: Sequence[str]  # As in `reply_elsewhere`.
    by_message: str  # The SHA-256 of the message that says so. It is kept with the loose ones.
    gesture: str | None = None  # `tap`, if it took no typing.


Doubt = Judged | Held


class Additions(Event, name="additions"):
    """Lines of a reply that its writer's mail system may have added. Each is a pair of its place (`subject`, `above`,
    `below`, `quote` or `attached`) and its text.
    """

    file: str
    unknown: Sequence[Sequence[str]]  # They are asked about these.
    ignored: Sequence[Sequence[str]]  # They had confirmed these, and the reply was read without them.

    @classmethod
    def about(cls, reply: Judged, log: Sequence[Event]) -> "Additions | None":
        return next((event for event in log if isinstance(event, cls) and event.file == reply.file), None)


class Chosen(Event, name="chosen"):
    """The numbers that a reply to a digest names."""

    file: str
    approve: Sequence[int]  # Those that it approves.
    reject: Sequence[int]  # Those that it rejects.


class Wished(Event, name="wished"):
    """A reply asks the gateway itself for something, such as "ask again". It has all the proof that a yes needs."""

    file: str
    person: str
    wish: str  # `renew`, `done`, `failed`, `duplicate`, `edit` or `now`.
    edits: Sequence[Sequence[str]] = ()  # For `edit`: pairs of the old words and the new.


class NotGranted(Event, name="not_granted"):
    """The gateway could not do what that reply asked."""

    file: str
    detail: str


class DkimKeys(Event, name="dkim_keys"):
    """The public keys for a reply's signatures were saved, so that `verify` needs no DNS."""

    file: str
    keys: Mapping[str, str]  # By DNS name.
    verified: bool = False  # The signature held when the keys were saved.


# Transitions: `states.NEXT` says which may follow which


class Mailed(Event, name="mailed"):
    """The request is known to be out."""

    proof: str | None = None  # A reply, if that is how we know.


class Approved(Event, name="approved"):
    """Enough people have said yes."""

    by: Sequence[str]
    stood_in: Mapping[str, Sequence[str]] = {}  # By stand-in, for whom their yes counted.


class Claimed(Event, name="claimed"):
    """Everything was checked again, and the action is about to start."""

    by: Sequence[str]  # Whose yeses it rests on.
    stood_in: Mapping[str, Sequence[str]] = {}  # As in `approved`.
    ticket_sha256: str  # Of the secret with which its worker reports the result.
    lease: str | None  # Until when a worker on another machine counts as alive.
    rules: int = 1  # From 2 on, a colleague's doubt holds a run, and a hold counts from its notice. Absent means 1.


class Explained(Event):
    """A transition that has a cause: an ending, or a step back."""

    by: str | None = None
    reason: str | None = None  # A code for the cause.
    detail: str = ""
    words: str | None = None  # What the person typed, if a reply caused it.
    result: Json | None = None  # What the executor reported.


class Withdrawn(Explained, name="withdrawn"):
    """The run no longer has enough yeses."""


class Released(Explained, name="released"):
    """The claim was handed back, since the script could not start, or the mail provably has not reached someone."""


class Ended(Explained):
    """The run has ended. The event is named after the state in which it leaves the run."""

    changed: Sequence[str] = ()  # The bound things that were no longer as the request had them.


ENDINGS: dict[str, type[Ended]] = {
    state: new_class(state.name.title(), (Ended,), {"name": state.value}) for state in State if state not in OPEN
}


class RolledBack(Event, name="rolled_back"):
    """The folder was put back from an earlier copy."""

    heads: Sequence[str]  # The events that the record has, and this log has lost.


class MayHaveRun(Ended, name="may_have_run"):
    """The record shows a claim in a part of the log that is lost. The run is `unknown`."""


class OtherStarted(Event, name="other_started"):
    """Another version of this run, or another run with its key, was found to have started. It may have taken effect."""

    run_id: str | None  # That run. Null if it has since turned out to have taken no effect.


class LateResult(Event, name="late_result"):
    """What the worker or the record says, after the run had been settled without it. The state stays as it is."""

    state: str  # How they say that it ended.
    detail: str
    result: Json  # What the executor reported.


# A plan that is a mail


class Reserved(Event, name="reserved"):
    """The planned mail is about to be sent. The duplicate lock counts it unless the send is known to have failed."""

    recipients: Sequence[str]  # Whom it is to reach.
    body: str  # The digest of its words.
    message_id: str
    date: str  # Its Date header.
    file: str


class Delivered(Event, name="delivered"):
    """The mail server took the planned mail."""

    recipients: Sequence[str]  # For whom.
    message_id: str


class Unsent(Event, name="unsent"):
    """The planned mail is known not to have left."""

    detail: str


class Filed(Event, name="filed"):
    """The planned mail was put in Sent."""

    detail: str = ""  # If that was given up, why.
