"""`init`, `doctor` and `service`."""

import sys
from dataclasses import asdict, fields
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, JsonOption, chosen_config, complain, say, say_json, seconds_in
from gateway.config import find_config, load_settings
from gateway.core.errors import GatewayError
from gateway.core.findings import Finding
from gateway.setup.service import Unit

Force = Annotated[bool, typer.Option("--force", help="Replace what is there.")]
_LABELS = {"ok": "ok", "warning": "warn", "failure": "FAIL"}


def init(
    address: Annotated[str | None, typer.Option(help="The mailbox that sends requests and reads replies.")] = None,
    approver: Annotated[list[str] | None, typer.Option(help="Who approves; repeatable. Default: the address.")] = None,
    name: Annotated[str | None, typer.Option(help="Your name, under which your mail goes out.")] = None,
    provider: Annotated[str | None, typer.Option(help="gmail, microsoft, fastmail, icloud or other.")] = None,
    imap: Annotated[str | None, typer.Option(help="A host, or a URL such as imaps://imap.example.org:993.")] = None,
    smtp: Annotated[str | None, typer.Option(help="A host, or a URL such as smtp://smtp.example.org:587.")] = None,
    language: Annotated[str | None, typer.Option(help="Of the mails: en or es.")] = None,
    password_store: Annotated[
        str | None, typer.Option(help="keyring or file, which read the password from standard input; or env.")
    ] = None,
    password_env: Annotated[str | None, typer.Option(help="The variable, for env. Default: GATEWAY_PASSWORD.")] = None,
    username: Annotated[str | None, typer.Option(help="The login, if it is not the address.")] = None,
    assistant: Annotated[
        bool, typer.Option("--assistant", help="Let the approvers ask the assistant by mail.")
    ] = False,
    ask_address: Annotated[str | None, typer.Option(help="Where they write. Default: ADDRESS+assistant.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Madrid. Sending later needs it.")] = None,
    contact: Annotated[list[str] | None, typer.Option(help='"Sofía Pérez <sofi@example.net>"; repeatable.')] = None,
    client_id: Annotated[str | None, typer.Option(help="Microsoft: the id of your app registration.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Microsoft: the directory of a single-tenant app.")] = None,
    colleagues: Annotated[
        bool | None, typer.Option(help="Microsoft: whether approvers are in the mailbox's own organisation.")
    ] = None,
    authserv_id: Annotated[str | None, typer.Option(help="Whose Authentication-Results to trust.")] = None,
    ca_file: Annotated[Path | None, typer.Option(help="A private authority's certificate, as PEM.")] = None,
    dns_server: Annotated[str | None, typer.Option(help="For DKIM keys. Default: the system's resolver.")] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Do not try the password.")] = False,
    config: Annotated[
        Path | None, typer.Option("--config", "-c", callback=chosen_config, help="Where to write. Default: here.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a gateway.toml and a sample proposal. It asks for what the flags leave out."""
    given = locals()  # The options, under the names that `Flags` has.
    from gateway.setup.init import init  # noqa: PLC0415 (imapclient)
    from gateway.setup.interview import Flags  # noqa: PLC0415 (imapclient)

    flags = Flags(**{field.name: given[field.name] for field in fields(Flags)})
    init(config, flags, say, force=force)


def doctor(
    round_trip: Annotated[
        bool, typer.Option("--round-trip", help="Also mail a harmless request, and explain how the reply is judged.")
    ] = False,
    to: Annotated[str | None, typer.Option(help="The approver for --round-trip. Default: the first one.")] = None,
    timeout: Annotated[str, typer.Option(help='How long to wait for the reply: seconds, or "90m".')] = "10m",
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the installation, and say how to mend it. Exits 1 on any failure. It runs no action."""
    from gateway.setup.doctor import RoundTrip, examine  # noqa: PLC0415 (imapclient, dkim)

    if to and not round_trip:
        raise GatewayError("--to goes with --round-trip. Without that, `doctor` sends no mail.")
    findings = []
    for finding in examine(config, RoundTrip(to, timedelta(seconds=seconds_in(timeout))) if round_trip else None):
        findings.append(finding)
        if not as_json:
            _print_finding(finding)
        elif (finding.check, finding.status) == ("request", "ok"):
            complain(finding.detail)  # Someone has to act on it before there is any JSON to print.
    failures, warnings = (sum(finding.status == status for finding in findings) for status in ("failure", "warning"))
    if as_json:
        say_json({"ok": not failures, "checks": [asdict(finding) for finding in findings]})
    else:
        say(f"\n{failures} failure(s), {warnings} warning(s).")
    raise typer.Exit(1 if failures else 0)


def service(
    launchd: Annotated[
        bool | None, typer.Option("--launchd/--systemd", help="Default: launchd on macOS, systemd elsewhere.")
    ] = None,
    system: Annotated[bool, typer.Option("--system", help="A unit of the system, run as --user.")] = False,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Whom a --system unit runs as.")] = None,
    name: Annotated[str, typer.Option(help="The unit's name.")] = "email-approval-gateway",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the unit here instead.")] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Print the unit, and write nothing.")] = False,
    config: ConfigOption = None,
    force: Force = False,
) -> None:
    """Write a systemd or launchd unit for `gateway serve`, and print the commands that start it."""
    if system != (user is not None):
        raise GatewayError("--system and --user NAME go together: a system unit needs a user to run as.")
    if only_print and output:
        raise GatewayError("--print writes nothing. Leave out either it or --output.")
    settings = load_settings(find_config(config))
    unit = Unit(settings, launchd=sys.platform == "darwin" if launchd is None else launchd, name=name, user=user)
    if only_print:
        typer.echo(unit.text, nl=False)
        if settings.secret_variables:
            complain("The unit needs its file of secrets, which is written only without --print.")
        return
    written = unit.write(output, force=force)
    for path in written.files:
        say(f"Wrote {path}")
    for warning in written.warnings:
        complain(warning)
    say("\n  ".join(["\nTo start it, and to follow its log:", *written.commands]))


def _print_finding(finding: Finding) -> None:
    start = f"{_LABELS[finding.status]:<5}{finding.check:<15} "
    say(start + f"{finding.detail}\n{finding.remedy}".rstrip().replace("\n", "\n" + " " * len(start)))
