"""Who may read a text. Whatever stores a message, or words one run's text for another's readers, decides it here."""

from enum import Enum

from gateway.core.asks import asker_of
from gateway.core.notice_kinds import kind_of
from gateway.core.plan import Approver
from gateway.core.reply import Reply
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.states import UNCLAIMED

APART = "shared/"  # How the path of a message begins that is kept once, outside the runs that name it.


class Audience(Enum):
    RUN = "the run's agent, and those who are asked about it"  # A plan, its result, and words written about it.
    PERSON = "one person"  # A digest and its answers, and a message that may be about other things.


def of_reply(reply: Reply, *, is_loose: bool) -> Audience:
    """A reply is its writer's alone if it answers a digest, has held other runs, or was written to someone else."""
    is_private = is_loose or reply.citation.digest or reply.reading.reason == "forward"
    return Audience.PERSON if is_private else Audience.RUN


def of_unread(run: Run, *, answers_a_digest: bool) -> Audience:
    """The same for a reply that cannot be judged yet. Under a run that has ended it may turn out to be loose."""
    return Audience.PERSON if answers_a_digest or run.state not in UNCLAIMED else Audience.RUN


def may_be_told(settings: Settings, run: Run, person: Approver) -> bool:
    """Whether someone whom the plan lists is still in the config for its scope, or for any if that scope is gone."""
    scope = settings.scopes.get(run.terms.decision_scope)
    return any(map(person.is_same, settings.everyone_in(scope) if scope else settings.everyone_asked))


def may_read(settings: Settings, run: Run, kind: str, person: Approver) -> bool:
    """Whether a person may get a kind of notice about a run. Ask when it is written, and again when it leaves.

    Someone who wrote and has since left the config hears how that stands, but no result and nobody's words.
    """
    if may_be_told(settings, run, person):
        return True
    if kind_of(kind).shows_doubts or kind_of(kind).discloses:
        return False
    if kind == "receipt" or kind_of(kind).of_digest:
        return run.ending.by == person.id if run.ending else run.state in UNCLAIMED
    return any(reply.is_genuine and reply.person == person.id for reply in run.replies)


def address_today(settings: Settings, person: Approver, address: str) -> str:
    """Where to mail someone: at `address`, unless the config now gives them others in its place."""
    by_name = next((one for one in settings.everyone if one.id == person.id), None)
    today = by_name or settings.person_at(address) or next(filter(person.is_same, settings.everyone), person)
    return next((one for one in (address, *person.emails) if one in today.emails), today.emails[0])


def may_quote(run: Run, other: Run) -> bool:
    """Whether a mail about `run` may show text of `other`: each of its readers was asked about that too."""
    return all(was_shown(other, person) for person in run.terms.policy.everyone)


def may_carry_over(run: Run, version: Run) -> bool:
    """Whether a request may show the plan and the words of another version. Naming one opens no other scope's run."""
    return run.terms.decision_scope == version.terms.decision_scope or may_quote(run, version)


def was_shown(run: Run, person: Approver) -> bool:
    """Whether this very version is for someone's eyes. Those who were asked about an earlier one can only stop it."""
    return any(map(person.is_same, run.asked)) or asker_of(run) in (person.id, *person.emails)


def headers_file(path: str) -> str:
    """Where a run keeps the signed headers of a reply that is itself kept outside the runs."""
    return f"mail/{path.removeprefix(APART)[:16]}-headers.eml"
