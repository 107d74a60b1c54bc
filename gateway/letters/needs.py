"""Who must approve, and who still has to, in the reader's language."""

from collections.abc import Iterator

from gateway.core.plan import Terms
from gateway.core.rule import Need, Rule
from gateway.core.run import Run
from gateway.core.text import one_line
from gateway.letters.wording import Wording


def requester(say: Wording, terms: Terms, chars: int = 120) -> list[str]:
    return [say("needs.requested_by", person=one_line(terms.requested_by, chars))] if terms.requested_by else []


def needs(say: Wording, rule: Rule) -> Iterator[str]:
    """A sentence for each thing that the rule needs. One yes from any reader goes without saying."""
    ((quorum,), *tables) = rule.tables
    if quorum.count > 1:
        yield say("request.quorum", count=quorum.count, people=_able(rule, quorum))
    elif not rule.is_plain:
        yield say("needs.one", people=_able(rule, quorum) or ", ".join(quorum.on_escalation))
    for table in tables:
        places = say("needs.and").join(_places(say, rule, need) for need in table)
        yield say("needs.table" if len(table) == 1 else "needs.distinct", places=places)
    for away, others in rule.stand_ins.items():
        yield say("needs.stand_in", people=", ".join(one for one in others if one not in rule.barred) or "—", away=away)
    for person in rule.barred:
        yield say("needs.barred", person=person)


def progress(say: Wording, run: Run) -> list[str]:
    if run.is_stranded:
        return [say("needs.stranded")]
    lacking = [
        say("needs.more", count=places, people=", ".join(people)) if people else say("needs.further")
        for places, people in run.shortfalls
    ]
    is_simple = run.rule.is_plain or all(shortfall.places == 1 for shortfall in run.shortfalls)
    whole = [] if is_simple else [" ".join([say("needs.whole"), *needs(say, run.rule)])]  # Not any two will do.
    return [" ".join([say("needs.not_yet"), *dict.fromkeys(lacking)]), *whole]


def _able(rule: Rule, need: Need) -> str:
    return ", ".join(person for person in need.people if person not in rule.barred)


def _places(say: Wording, rule: Rule, need: Need) -> str:
    people = _able(rule, need)
    return (
        people
        if need.people == (need.group,)
        else say("needs.group", count=need.count, group=need.group, people=people)
    )
