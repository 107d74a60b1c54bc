"""Whether the people in the config could meet a scope's rules."""

from collections.abc import Iterator
from datetime import UTC, datetime

from gateway.core import conditions
from gateway.core.findings import Finding, failure, ok, warning
from gateway.core.roster import Roster, is_away, roster_of
from gateway.core.rule import Table, spelt_out
from gateway.core.settings import Settings
from gateway.core.settings.scope import Scope
from gateway.flow.schemas import declared_schema, properties_of


def check_policy(settings: Settings, name: str, scope: Scope) -> Iterator[Finding]:
    now = datetime.now(UTC)
    always = roster_of(settings, scope, [], now)
    tables = always.rule.tables
    yield ok("scope", f"{name}: {scope.executor}, approved by {'; also '.join(map(spelt_out, tables))}.")
    yield from _check_tables(settings, scope, name, always, tables, now)
    for number, rule in enumerate(scope.rules, 1):
        place, roster = f"{name}, rule {number}", roster_of(settings, scope, [rule.require], now)
        added = tuple(table for table in roster.rule.tables if table not in tables)
        faults = list(_check_tables(settings, scope, place, roster, added, now))
        for field in conditions.undeclared(rule.when, declared_schema(scope)):
            faults.append(failure("policy", f"{place} tests {field}, which the schema lacks.", "Check its spelling."))
        optional = [field for field in rule.when.get("required", ()) if field not in rule.when.get("properties", {})]
        if optional and not properties_of(scope):
            detail = f"{place} applies only if payload.{optional[0]} is there, and nothing checks that name's spelling."
            faults.append(warning("policy", detail, "List the payload's fields in the scope's `schema`."))
        yield from faults or [ok("policy", f"{place} adds {spelt_out(added[0]) if added else 'nothing'}.")]


def _check_tables(
    settings: Settings, scope: Scope, place: str, roster: Roster, tables: tuple[Table, ...], now: datetime
) -> Iterator[Finding]:
    everyone = [person.id for person in roster.first]
    away = [person.id for person in roster.first if is_away(settings, person, now)]
    for table in tables:
        rule, needs = roster.rule.model_copy(update={"tables": (table,)}), f"{place} needs {spelt_out(table)}"
        if not rule.is_met(everyone):
            remedy = "Add people, or lower `require`. Until then such proposals are refused."
            yield failure("policy", f"{needs}, which nobody can meet.", remedy)
        elif not rule.is_met([one for one in everyone if one not in away]):
            detail = f"{needs}, which cannot be met while {' and '.join(away)} is away."
            yield warning("policy", detail, "Name a `stand_in` who is here, and is not needed in their own right.")
        elif not scope.self_approval:
            able = [person.id for person in roster.first + roster.further]
            vital = [one for one in everyone if rule.model_copy(update={"barred": (one,)}).escalated().unmet(able)]
            if vital:
                detail = f"{needs}, so what {' or '.join(vital)} asks for is refused: nobody else could approve it."
                yield warning("policy", detail, "Add people, unless they never ask for this.")
