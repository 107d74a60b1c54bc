"""From the config and one proposal to who is asked, and the rule that their yeses must meet. No agent has a say."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from gateway.core import conditions
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json
from gateway.core.plan import Approver
from gateway.core.rule import Need, Rule, Table, spelt_out
from gateway.core.settings import Settings
from gateway.core.settings.scope import Scope
from gateway.core.text import one_line
from gateway.core.validation import parse_address


@dataclass(frozen=True)
class Occasion:
    """What about a proposal bears on who must approve it."""

    payload: Json
    proposer: str
    requested_by: str | None
    at: datetime  # When it was made. A stand-in who was asked still counts once the absence is over.
    authors: tuple[str, ...] = ()  # Of the earlier versions in its line.


class Roster(NamedTuple):
    first: tuple[Approver, ...]
    further: tuple[Approver, ...]  # On escalation.
    rule: Rule


def roster(settings: Settings, scope: Scope, occasion: Occasion) -> Roster:
    """Who is asked about a proposal, and whose yeses it needs. A rule that cannot judge the payload applies."""
    applying = [
        rule.require
        for rule in scope.rules
        if any(conditions.blind_spots(rule.when, occasion.payload)) or conditions.fits(rule.when, occasion.payload)
    ]
    authors = () if scope.self_approval else (occasion.proposer, occasion.requested_by or "", *occasion.authors)
    return roster_of(settings, scope, applying, occasion.at, authors)


def roster_of(
    settings: Settings, scope: Scope, applying: list[dict[str, int]], at: datetime, authors: tuple[str, ...] = ()
) -> Roster:
    def ids(*entries: str) -> tuple[str, ...]:
        return tuple(person.id for person in settings.approvers(entries))

    def is_barred(person: Approver) -> bool:
        return any(_goes_by(settings, person, author) for author in authors)

    required = [table for table in (scope.require, *applying) if table]
    tables: list[Table] = [
        (Need(count=scope.quorum, people=ids(*scope.approvers), on_escalation=ids(*scope.escalate_to)),)
    ]
    tables += [tuple(Need(count=n, people=ids(group), group=group) for group, n in table.items()) for table in required]
    named = (*scope.approvers, *(group for table in required for group in table))
    stand_ins = {
        person.id: stand_in
        for person in settings.approvers(named + scope.escalate_to)
        if is_away(settings, person, at) and not is_barred(person) and (stand_in := settings.people[person.id].stand_in)
    }

    def asked(entries: tuple[str, ...]) -> tuple[Approver, ...]:
        return settings.approvers((*entries, *(stand_ins[one] for one in ids(*entries) if one in stand_ins)))

    first = asked(named)
    further = tuple(one for one in asked(scope.escalate_to) if one.id not in {person.id for person in first})
    rule = Rule(
        tables=tuple(dict.fromkeys(tables)),
        barred=tuple(person.id for person in first + further if is_barred(person)),
        stand_ins={away: tuple(one for one in ids(entry) if one != away) for away, entry in stand_ins.items()},
    )
    return Roster(first, further, rule)


def is_away(settings: Settings, person: Approver, at: datetime) -> bool:
    listed = settings.people.get(person.id)
    day = at.astimezone(ZoneInfo(settings.timezone) if settings.timezone else None).date()
    return bool(listed and listed.absence and listed.absence[0] <= day <= listed.absence[1])


def refuse_unjudgeable(settings: Settings, name: str, occasion: Occasion) -> None:
    """Raises ProposalError if the scope's rules cannot tell who must approve, or if nobody could."""
    scope = settings.scopes[name]
    for number, each in enumerate(scope.rules, 1):
        for problem in conditions.blind_spots(each.when, occasion.payload):
            raise ProposalError(
                f"Rule {number} of the scope {name} cannot tell who must approve: {one_line(problem, 200)}. "
                "Correct the payload, or that rule's `when`."
            )
    claimed = occasion.requested_by
    if claimed and not scope.self_approval and not _is_somebody(settings, claimed):
        raise ProposalError(
            f"requested_by is {one_line(claimed, 80)!r}, who is not in [people], and the scope {name} must know who "
            "may not approve. Give their mail address."
        )
    first, further, rule = roster(settings, scope, occasion)
    for table in rule.escalated().unmet([person.id for person in first + further]):
        cause = f", and {' and '.join(rule.barred)} cannot approve their own request" if rule.barred else ""
        if rule.barred and any(_goes_by(settings, one, occasion.proposer) for one in first + further):
            cause += f" (the proposer, {one_line(occasion.proposer, 80)}, counts as asking)"
        raise ProposalError(
            f"Nobody could approve this: the scope {name} needs {spelt_out(table)}{cause}. "
            "Ask whoever runs the gateway to list more people."
        )


def _is_somebody(settings: Settings, name: str) -> bool:
    listed = (Approver(id=id, emails=person.emails) for id, person in settings.people.items())
    return _address(name) is not None or any(_goes_by(settings, person, name) for person in listed)


def _goes_by(settings: Settings, person: Approver, name: str) -> bool:
    """Whether `name` may mean this person. Matching is generous, since a match only ever takes a yes away."""
    listed = settings.people.get(person.id)
    known = [person.id, *person.emails, *(listed.known_as if listed else ())]
    return bool(wanted := _folded(name)) and wanted in map(_folded, known)


def _folded(name: str) -> str:
    """A name for comparing: without a key's mark, an address's +tag, case, spaces or punctuation."""
    name = re.sub(r" \(key [0-9a-f]{8}\)$", "", name)
    if address := _address(name):
        return re.sub(r"\+[^@]*@", "@", address)
    return re.sub(r"[\W_]", "", name.casefold())


def _address(name: str) -> str | None:
    try:
        return parse_address(name)
    except ValueError:
        return None
