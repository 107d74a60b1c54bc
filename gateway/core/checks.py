"""Validation: ordered lists of small, named, pure checks. Every outcome is written to the run.

Trusted here: the run's log, today's policy and the clock. A reply and the plan's files are not.
"""

import hmac
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property

from gateway.core import limits, states, tokens
from gateway.core.binding import named
from gateway.core.events import Doubt, Held
from gateway.core.jsontext import Json, sha256
from gateway.core.masking import mask
from gateway.core.pause import Pause
from gateway.core.plan import SHORT_HASH, Approver, Policy, hashed_bytes
from gateway.core.reply import Reply
from gateway.core.run import Run
from gateway.core.times import NEVER, stamp
from gateway.core.verdict import Verdict


class Code(StrEnum):
    """Why something was refused. The values are part of the run folder's format."""

    AUTOMATIC = "automatic"
    OWN_MAIL = "own_mail"
    WRONG_TOKEN = "wrong_token"
    WRONG_HASH = "wrong_hash"
    NOT_NAMED = "not_named"
    NOT_SHOWN = "not_shown"
    LIST_CLOSED = "list_closed"
    NOT_ADDRESSED = "not_addressed"
    FILED_AWAY = "filed_away"
    NOT_APPROVER = "not_approver"
    SELF_APPROVAL = "self_approval"
    UNAUTHENTICATED = "unauthenticated"
    REPLAYED = "replayed"
    ALREADY_DECIDED = "already_decided"
    OVERTAKEN = "overtaken"
    SCOPE_REMOVED = "scope_removed"
    EXECUTOR_CHANGED = "executor_changed"
    EXPIRED = "expired"
    PLAN_CHANGED = "plan_changed"
    FILE_CHANGED = "file_changed"
    BOUND_CHANGED = "bound_changed"
    REFUSED_AT_START = "refused_at_start"


@dataclass(frozen=True)
class Refusal:
    code: Code
    detail: str
    changed: tuple[str, ...] = ()  # Bound things, by name.


@dataclass(frozen=True)
class Case:
    """A run and the world around it, each read once."""

    run: Run
    now: datetime
    current: Policy | None  # The scope's policy for this plan today; None if the scope is gone.
    contents: Mapping[str, bytes]  # plan.json, files/ and the standing approvals, as they are on disk.
    pause: Pause | None = None  # The latest, which may be over.
    look_began: datetime = NEVER  # When the look at the channels began that found the reply.
    is_overtaken: bool = False  # The reply is a yes, older than a loose message whose hold has already ended.

    @cached_property
    def document(self) -> Json:
        return dict(json.loads(self.contents["plan.json"]))

    @cached_property
    def hashed(self) -> bytes:
        return hashed_bytes(self.document)

    @property
    def deadline(self) -> datetime:
        terms = self.run.terms
        if self.current is None or self.current.expires_in >= terms.policy.expires_in:
            return terms.expires_at
        return min(terms.expires_at, terms.due_at + timedelta(seconds=self.current.expires_in))

    def asked(self, sender: str) -> Approver | None:
        return next((person for person in self.run.asked if person.answers_from(sender)), None)

    def author(self, reply: Reply) -> Approver | None:
        """Whose stop it would be: someone who was asked, by any address, or anyone in the config who has the token."""
        if person := self.asked(reply.sender):
            return person
        if reply.writer and (self.run.has_asked(reply.writer) or has_token(self.run, reply)):
            return self.run.person(reply.writer) or reply.writer
        return None

    def is_barred(self, sender: str) -> bool:
        policies = filter(None, (self.run.terms.policy, self.current))
        return any((person := policy.person(sender)) and person.id in policy.needs().barred for policy in policies)


def not_automatic(case: Case, reply: Reply) -> Refusal | None:
    # An out-of-office reply is authentic and quotes our token.
    if reply.reading.verdict is Verdict.AUTOMATIC:
        return Refusal(Code.AUTOMATIC, f"A machine wrote it ({reply.reading.reason}).")
    return None


def not_our_own(case: Case, reply: Reply) -> Refusal | None:
    return Refusal(Code.OWN_MAIL, "The gateway itself sent it.") if reply.ours else None


def token_matches(case: Case, reply: Reply) -> Refusal | None:
    if has_token(case.run, reply):
        return None
    flaw = "It has no reply token." if reply.citation.token is None else "Its reply token is not this run's."
    return Refusal(Code.WRONG_TOKEN, flaw)


def has_token(run: Run, reply: Reply) -> bool:
    """Whether the reply has the run's token, or names a message of ours that stands in for the token."""
    if (token := reply.citation.token) is None:
        return reply.citation.answers_us
    return hmac.compare_digest(tokens.fingerprint(token), run.token_fingerprint)


def hash_matches(case: Case, reply: Reply) -> Refusal | None:
    cited = reply.citation.plan_hash or ""
    if not case.run.terms.plan_hash.startswith(cited):
        return Refusal(Code.WRONG_HASH, "It names another plan hash than this run's.")
    if len(cited) < SHORT_HASH and not reply.citation.answers_us:
        return Refusal(Code.WRONG_HASH, "It does not name the plan hash.")
    if reply.reading.verdict is Verdict.APPROVE and reply.reading.reason == Code.NOT_NAMED:
        return Refusal(Code.NOT_NAMED, "It answers a list, and names no number.")
    if reply.reading.verdict is Verdict.APPROVE and reply.citation.in_part:
        return Refusal(Code.NOT_SHOWN, "It answers a list or a card that did not show this plan whole.")
    if reply.reading.verdict is Verdict.APPROVE and reply.citation.is_closed:
        return Refusal(Code.LIST_CLOSED, "It answers a list that was closed when some of its runs were exported.")
    return None


def addressed_to_gateway(case: Case, reply: Reply) -> Refusal | None:
    return None if reply.addressed else Refusal(Code.NOT_ADDRESSED, "It was written to someone else, as a forward is.")


def sender_is_approver(case: Case, reply: Reply) -> Refusal | None:
    # A config change only narrows: it can take away a person's yes, and never their stop.
    unlisted = case.current is not None and case.current.person(reply.sender) is None
    if case.asked(reply.sender) is None or (unlisted and reply.reading.verdict is Verdict.APPROVE):
        return Refusal(Code.NOT_APPROVER, f"{reply.sender or 'Its sender'} is not an approver of this run.")
    if reply.reading.verdict is Verdict.APPROVE and case.is_barred(reply.sender):
        return Refusal(Code.SELF_APPROVAL, f"{reply.sender} asked for this, and so cannot approve it.")
    return None


def sender_authenticated(case: Case, reply: Reply) -> Refusal | None:
    return None if reply.authentication.passed else Refusal(Code.UNAUTHENTICATED, reply.authentication.detail)


def not_replayed(case: Case, reply: Reply) -> Refusal | None:
    # A signed yes stays signed for ever. Sent again, it must not undo its own withdrawal.
    # An id proves less than a signature: some programs give the same one to new words, or to a second "wait".
    words, is_yes = kept_words(reply), reply.reading.verdict is Verdict.APPROVE
    for earlier in (event for event in case.run.replies if event.is_genuine and event.sender == reply.sender):
        same_id = reply.message_id and (reply.message_id, words) == (earlier.message_id, earlier.words)
        is_copy = same_id and (is_yes or reply.written_at == earlier.when.written_at)
        if (is_copy or set(reply.signatures) & set(earlier.signatures)) and reply.reading.verdict == earlier.verdict:
            return Refusal(Code.REPLAYED, "The same message was already read.")
    return None


def kept_words(reply: Reply) -> str:
    return mask(reply.reading.words)[: limits.WORDS_CHARS]


def in_a_usual_folder(case: Case, reply: Reply) -> Refusal | None:
    if reply.aside and reply.reading.verdict is Verdict.APPROVE:
        return Refusal(Code.FILED_AWAY, "It was in Trash or a personal folder, from where a reply can only stop.")
    return None


def still_undecided(case: Case, reply: Reply) -> Refusal | None:
    if case.run.state is states.State.EXPIRED:
        return Refusal(Code.EXPIRED, "The run had already expired.")
    if case.run.state not in states.UNCLAIMED:
        return Refusal(Code.ALREADY_DECIDED, f"The run was already {case.run.state}.")
    return None


def not_overtaken(case: Case, reply: Reply) -> Refusal | None:
    # Mail can arrive out of order. A yes that was written before "wait" is not the person's last word.
    person = case.asked(reply.sender)
    if reply.reading.verdict is not Verdict.APPROVE or person is None:
        return None
    run, refusal = case.run, Refusal(Code.OVERTAKEN, "The same person wrote again after it, and that was not a yes.")
    stops: list[Doubt] = [*(other for other in run.replies if other.takes_back), *run.of_type(Held)]
    for stop in stops:
        is_known = reply.citation.saw >= stop.seq  # It answers a mail that was written after the stop was read.
        is_later = reply.when.follows(stop.when, read_after=True, read_together=stop.at >= case.look_began)
        if stop.person == person.id and not (is_known or is_later):
            return refusal
    return refusal if case.is_overtaken else None


def scope_allowed(case: Case) -> Refusal | None:
    if case.current is None:
        return Refusal(Code.SCOPE_REMOVED, f"The scope {case.run.terms.decision_scope} is no longer in the config.")
    return None


def executor_unchanged(case: Case) -> Refusal | None:
    frozen = case.run.terms.policy.action
    if case.current is None or case.current.action == frozen:
        return None
    today = case.current.action
    edited = [path for path, digest in frozen.scripts.items() if today.scripts.get(path) != digest]
    if edited and today.command == frozen.command:
        changed = tuple(named("file", path) for path in edited)
        return Refusal(Code.EXECUTOR_CHANGED, f"The script {edited[0]} changed after the plan was frozen.", changed)
    return Refusal(Code.EXECUTOR_CHANGED, "The scope's executor changed after the plan was frozen.")


def not_expired(case: Case) -> Refusal | None:
    if case.now >= case.deadline:
        return Refusal(Code.EXPIRED, f"The request expired at {stamp(case.deadline)}.")
    return None


def plan_unchanged(case: Case) -> Refusal | None:
    run = case.run
    if not _as_stored(case, "plan.json") or sha256(case.hashed) != run.terms.plan_hash:
        return Refusal(Code.PLAN_CHANGED, "plan.json changed after it was frozen.")
    for file in case.document["files"]:
        path = f"files/{file['name']}"
        if path not in case.contents or sha256(case.contents[path]) != file["sha256"]:
            return Refusal(Code.FILE_CHANGED, f"{path} changed after it was frozen.")
    for yes in run.yeses.values():
        if not _as_stored(case, yes.file):
            return Refusal(Code.FILE_CHANGED, f"{yes.file} changed after it was stored.")
    return None


def _as_stored(case: Case, path: str) -> bool:
    return path in case.contents and sha256(case.contents[path]) == case.run.files.get(path)


ReplyCheck = Callable[[Case, Reply], Refusal | None]

# Is this an approver's own word on this run?
IDENTITY: tuple[ReplyCheck, ...] = (
    not_automatic,
    not_our_own,
    token_matches,
    hash_matches,
    addressed_to_gateway,
    sender_is_approver,
    sender_authenticated,
    not_replayed,
    in_a_usual_folder,
)
# Of those, all that a stop must pass. One that has the token holds the run even if it is not authenticated.
GENUINE: tuple[ReplyCheck, ...] = (not_automatic, not_our_own, sender_authenticated, not_replayed)
# Does it still matter?
TIMING: tuple[ReplyCheck, ...] = (still_undecided, not_overtaken)
# May the plan still run? Asked at every reply, and again at the claim.
STANDING: tuple[Callable[[Case], Refusal | None], ...] = (
    scope_allowed,
    executor_unchanged,
    not_expired,
    plan_unchanged,
)
