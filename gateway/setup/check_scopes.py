"""Whether what the config would run could start. Nothing is started."""

import os.path
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time
from pathlib import Path
from zoneinfo import ZoneInfo

from gateway.channels.vocabulary import can_mean_yes, vocabulary_of
from gateway.core import conditions
from gateway.core.errors import ConfigError, ProposalError
from gateway.core.findings import Finding, failure, ok, warning
from gateway.core.plan import CALLER
from gateway.core.roster import Roster, is_away, roster_of
from gateway.core.rule import Table, spelt_out
from gateway.core.settings import Settings
from gateway.core.settings.scope import Scope
from gateway.executors.command import locate, pins_its_code, program_path
from gateway.executors.http import Http
from gateway.executors.script import Script, read_env_file, require_startable
from gateway.flow.ports import Context
from gateway.flow.schemas import Schema


def check_scopes(settings: Settings) -> Iterator[Finding]:
    if not settings.scopes:
        yield warning("scope", "There is no scope, so nothing can be proposed.", "Add a [scopes.NAME] section.")
    for name, scope in settings.scopes.items():
        try:
            _check_executor(settings, scope)
        except ConfigError as error:
            yield failure("scope", f"{name}: {error}")
            continue
        yield from check_policy(settings, name, scope)
        if scope.command and not pins_its_code(scope.command, scope.pin, settings.folder):
            remedy = "Name the script in `command` itself, or list its files in `pin`."
            yield warning("scope", f"{name}: its code is not pinned, so it could change after a yes.", remedy)
        if scope.env_file:
            yield from check_private("scope", settings.folder / os.path.expanduser(scope.env_file))  # noqa: PTH111


def check_defaults(context: Context) -> Iterator[Finding]:
    """Warn of each default that is never filled in. In a `caller` scope none is meant to be."""
    for name, scope in context.settings.scopes.items():
        with suppress(ConfigError):  # `check_scopes` reports a schema that cannot be used.
            idle = Schema(scope).idle_defaults(context.executor(scope.executor)) if scope.executor != CALLER else ()
            for key, cause in idle:
                detail = f"{name}: the default for {key} is never filled in: {cause}."
                yield warning("scope", detail, "Correct it in the scope's `schema`, or take it out.")


def check_vocabulary(settings: Settings) -> Iterator[Finding]:
    vocabulary_of(settings)
    further = "".join(f", and {path.name}" for path in settings.vocabulary)
    yield ok("vocabulary", f"Replies are read with the built-in words{further}.")
    for name, scope in settings.scopes.items():
        for phrase in (phrase for phrase in scope.yes_phrases if not can_mean_yes(phrase)):
            detail = f"{name}: {phrase!r} in `yes_phrases` reads as a stop or as nothing, so it never approves."
            yield failure("vocabulary", detail, "Choose words that nobody would use to refuse.")


def check_notify_command(settings: Settings) -> Iterator[Finding]:
    if not settings.notify_command:
        return
    program = settings.notify_command[0]
    beside = locate(settings.folder, program)
    if found := shutil.which(program_path(settings.folder, program)):
        yield ok("notify", f"notify_command runs {found}.")
    elif beside.is_file():
        yield failure("notify", f"notify_command {beside} is not executable.", "Run `chmod +x` on it.")
    else:
        yield failure("notify", f"notify_command {program} is neither beside the config nor on PATH.", "Give its path.")


def check_private(check: str, path: Path) -> Iterator[Finding]:
    """Warn if a file of secrets is open to other users."""
    if path.is_file() and path.stat().st_mode & 0o077:
        yield warning(check, f"{path} holds secrets, and is open to other users.", "Run `chmod 600` on it.")


def _check_executor(settings: Settings, scope: Scope) -> None:
    if scope.executor == "script":
        Script(lambda: settings, settings.runs).check(scope)
    if scope.executor == "http":
        Http(lambda: settings, settings.runs).check(scope)
    if scope.check:
        require_startable(scope.check, settings.folder, "check")
    if scope.preview:
        variables = read_env_file(settings.folder, scope.preview_env_file)
        require_startable(scope.preview, settings.folder, "preview", variables.get("PATH"))
    with suppress(ProposalError):  # An empty payload need not fit. A schema that cannot be used is a ConfigError.
        Schema(scope).check({})


# Whether the people in the config could meet a scope's rules.


def check_policy(settings: Settings, name: str, scope: Scope) -> Iterator[Finding]:
    now, schema = datetime.now(UTC), Schema(scope)
    always = roster_of(settings, scope, [], now)
    tables = always.rule.tables
    yield ok("scope", f"{name}: {scope.executor}, approved by {'; also '.join(map(spelt_out, tables))}.")
    yield from _check_tables(settings, scope, name, always, tables, now)
    yield from _check_holidays(settings, scope, name, now)
    for number, rule in enumerate(scope.rules, 1):
        place, roster = f"{name}, rule {number}", roster_of(settings, scope, [rule.require], now)
        added = tuple(table for table in roster.rule.tables if table not in tables)
        faults = list(_check_tables(settings, scope, place, roster, added, now))
        for field in conditions.undeclared(rule.when, schema.declared):
            faults.append(failure("policy", f"{place} tests {field}, which the schema lacks.", "Check its spelling."))
        optional = [field for field in rule.when.get("required", ()) if field not in rule.when.get("properties", {})]
        if optional and not schema.properties:
            detail = f"{place} applies only if payload.{optional[0]} is there, and nothing checks that name's spelling."
            faults.append(warning("policy", detail, "List the payload's fields in the scope's `schema`."))
        yield from faults or [ok("policy", f"{place} adds {spelt_out(added[0]) if added else 'nothing'}.")]


def _check_holidays(settings: Settings, scope: Scope, name: str, now: datetime) -> Iterator[Finding]:
    """Warn of an absence, still to come, in which the scope's rules could not be met."""
    zone = ZoneInfo(settings.timezone) if settings.timezone else now.astimezone().tzinfo
    for day in sorted({person.away_from for person in settings.people.values() if person.away_from}):
        if (then := datetime.combine(day, time(12), zone)).date() > now.astimezone(zone).date():
            for required in ([], *([rule.require] for rule in scope.rules)):
                roster = roster_of(settings, scope, required, then)
                away = [person.id for person in roster.first if is_away(settings, person, then)]
                if away and not roster.rule.is_met([one.id for one in roster.first if one.id not in away]):
                    detail = f"{name}: from {day}, its rules cannot be met while {' and '.join(away)} is away."
                    yield warning("policy", detail, "Name a `stand_in` who will be here.")
                    break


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
