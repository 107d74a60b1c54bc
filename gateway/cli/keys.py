"""`key`: the agents' keys to the HTTP API."""

from typing import Annotated

import typer

from gateway.app import App
from gateway.cli.common import ConfigOption, JsonOption, complain, say, say_json
from gateway.core.errors import ConfigError
from gateway.core.settings import Settings
from gateway.core.states import UNCLAIMED
from gateway.core.validation import no_such_scope
from gateway.store.api_keys import Key, Keys

Name = Annotated[str, typer.Argument(metavar="NAME", help="The agent's name, as request mails will give it.")]


commands = typer.Typer(help="Manage the keys with which agents use the HTTP API.", no_args_is_help=True)


@commands.command("add")
def add_key(
    name: Name,
    scope: Annotated[list[str] | None, typer.Option(help="A scope that it may propose in. Repeat for more.")] = None,
    requested_by: Annotated[str | None, typer.Option(help="The person on whose behalf it always asks.")] = None,
    metrics: Annotated[bool, typer.Option("--metrics", help="Let it read the counts of everyone's runs.")] = False,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Replace this agent's key. The old one only finishes its runs.")
    ] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a key and print it, this once."""
    with App(config) as app:
        known = list(app.settings.scopes)
        if not (scope or rotate or metrics):
            raise ConfigError(f"Say what the key is for with --scope. The scopes are: {', '.join(known) or 'none'}.")
        for unknown in (each for each in scope or () if each not in known):
            raise ConfigError(no_such_scope(unknown, known))
        person = None if requested_by is None else _one_person(app.settings, requested_by)
        key, secret = Keys(app.store).add(name, scope or (), rotate=rotate, requested_by=person, metrics=metrics)
        is_for_smtp = app.settings.smtp is not None and app.settings.smtp.scope in key.scopes
        is_served = is_for_smtp or app.settings.http is not None
    if as_json:
        say_json(_described(key) | {"key": secret})
    else:
        say(secret)
        how = "GATEWAY_API_KEY" if key.scopes else "its bearer token"
        how += f", or as the SMTP password of the login {key.name}" * is_for_smtp
        complain(f"Give this to {key.name} as {how}. It is not stored, and cannot be shown again.")
    if not is_served:
        complain("The API is off. Add an [http] section to the config, and restart `gateway serve`.")


@commands.command("list")
def list_keys(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """List the keys, without their secrets."""
    with App(config, read_only=True) as app:
        keys = Keys(app.store).all()
    if as_json:
        say_json([_described(key) for key in keys])
    elif not keys:
        say("There are no keys. Make one with `gateway key add`.")
    else:
        width = max(len(key.proposer) for key in keys)
        for key in keys:
            word = "revoked" if key.revoked_at else "rotated" if key.rotated_at else "added"
            standing = f"{word:<7} {(key.revoked_at or key.rotated_at or key.created_at)[:10]}"
            uses = ", ".join([*key.scopes, *["/metrics"] * key.metrics])
            behalf = f"  for {key.requested_by}" if key.requested_by else ""
            say(f"{key.proposer:<{width}}  {standing}  {uses}{behalf}")


@commands.command("revoke")
def revoke_key(name: Name, config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """End a key at once, and those that it replaced. Runs that it has proposed stay open."""
    with App(config) as app:
        key = Keys(app.store).revoke(name)
        still_open = [row.run_id for row in app.store.in_state(*UNCLAIMED) if row.proposer == key.proposer]
    if as_json:
        say_json(_described(key) | {"open_runs": still_open})
        return
    say(f"The key of {key.name} is revoked.")
    if still_open:
        say(f"Its open runs can still be approved, unless you `gateway cancel` them: {' '.join(still_open)}")


def _one_person(settings: Settings, entry: str) -> str:
    try:
        people = settings.approvers((entry,))
    except ValueError as error:
        raise ConfigError(f"--requested-by: {error}") from None
    if len(people) != 1:
        raise ConfigError(f"--requested-by: {entry!r} is a group. Name one person.")
    return people[0].id


def _described(key: Key) -> dict[str, object]:
    fields = ("name", "proposer", "scopes", "requested_by", "metrics", "created_at", "rotated_at", "revoked_at")
    return {field: getattr(key, field) for field in fields}
