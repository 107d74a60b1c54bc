"""Who must approve, and who still has to, in the reader's language."""

from collections.abc import Iterable, Iterator, Sequence

from gateway.core.asks import PROPOSER
from gateway.core.plan import Terms
from gateway.core.rule import Need, Rule
from gateway.core.run import Run
from gateway.core.text import one_line
from gateway.letters.wording import Wording


def requester(say: Wording, terms: Terms, chars: int = 120) -> list[str]:
    if not terms.requested_by:
        return []
    if say.is_reader(terms.requested_by):  # The assistant only passes on what they wrote. Another agent may be wrong.
        return [] if terms.proposer == PROPOSER else [say("needs.requested_by_reader")]
    return [say("needs.requested_by", person=one_line(terms.requested_by, chars))]


def needs(say: Wording, rule: Rule) -> Iterator[str]:
    """A short line for each thing that the rule needs. One yes from any reader goes without saying."""
    ((quorum,), *tables) = rule.tables
    within = (need for table in tables for need in table if {*need.people} <= {*quorum.people})
    if (quorum.count > 1 or not rule.is_plain) and all(need.count < quorum.count for need in within):
        yield _some_of(say, quorum.count, _able(rule, quorum.people) or quorum.on_escalation)
    for table in tables:
        first, *rest = (_places(say, rule, need) for need in table)
        yield from (first, *(say("needs.distinct", places=places) for places in rest))
    for away, others in rule.stand_ins.items():
        yield say("needs.stand_in", people=_listed(say, _able(rule, others)) or "—", away=say.name(away))
    for person in rule.barred:
        yield say("needs.barred_reader" if say.is_reader(person) else "needs.barred", person=say.name(person))


def missing(say: Wording, run: Run) -> dict[str, list[str]]:
    """Who must still approve, as lists under their titles."""
    if run.is_stranded:
        return {}
    lacking = [_some_of(say, places, people) if people else say("needs.further") for places, people in run.shortfalls]
    is_simple = run.rule.is_plain or all(shortfall.places == 1 for shortfall in run.shortfalls)
    whole = {} if is_simple else {say("needs.title"): list(needs(say, run.rule))}  # Not any two will do.
    return {say("needs.missing"): list(dict.fromkeys(lacking)), **whole}


def _some_of(say: Wording, count: int, people: Sequence[str]) -> str:
    return _listed(say, people) if count == len(people) else say("needs.some", count=count, people=_listed(say, people))


def _listed(say: Wording, people: Sequence[str]) -> str:
    return ", ".join(map(say.name, people))


def _able(rule: Rule, people: Iterable[str]) -> list[str]:
    return [person for person in people if person not in rule.barred]


def _places(say: Wording, rule: Rule, need: Need) -> str:
    people = _listed(say, _able(rule, need.people))
    return (
        people
        if need.people == (need.group,)
        else say("needs.group", count=need.count, group=need.group, people=people)
    )
