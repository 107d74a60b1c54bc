"""`gateway sendmail`: stands in for the sendmail program, and proposes the mail in place of sending it."""

import os
import re
import sys
from contextlib import closing
from email.utils import formataddr
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, complain, say
from gateway.client.backend import Backend
from gateway.client.connect import connect
from gateway.client.errors import BadKey, OutOfScope
from gateway.client.intake import with_environment
from gateway.core import limits, whole_mail
from gateway.core.errors import ConfigError, GatewayError, ProposalError, RateLimited
from gateway.core.headers import Headers
from gateway.core.plan import SEND_EMAIL
from gateway.core.text import one_line
from gateway.core.validation import parse_address, parse_addresses

_STATUS = {  # From sysexits.h, by which sendmail's callers tell whether to try again.
    BadKey: 77,
    OutOfScope: 77,
    RateLimited: 75,
    ProposalError: 65,
    ConfigError: 78,
    Exception: 75,
}
_MBOX_LINE = re.compile(rb"\AFrom [^\s:].*\n")
_IGNORED = "Taken, and ignored."


def sendmail(
    recipients: Annotated[list[str] | None, typer.Argument(metavar="ADDRESS", help="The recipients.")] = None,
    from_headers: Annotated[bool, typer.Option("-t", help="Also send it to its To, Cc and Bcc.")] = False,
    sender: Annotated[str, typer.Option("-f", "-r", metavar="ADDRESS", help="The From, if it has none.")] = "",
    name: Annotated[str, typer.Option("-F", metavar="NAME", help="The name that goes with -f.")] = "",
    mode: Annotated[str, typer.Option("-b", metavar="MODE", help="Only -bm.")] = "m",
    flags: Annotated[bool, typer.Option("-i", "-v", "-m", "-n", "-G", "-U", help=_IGNORED)] = False,
    options: Annotated[
        list[str] | None, typer.Option("-o", "-O", "-A", "-B", "-L", "-N", "-R", "-V", metavar="VALUE", help=_IGNORED)
    ] = None,
    scope: Annotated[str | None, typer.Option(help="Default: smtp.scope, or the only send_email scope.")] = None,
    not_before: Annotated[str | None, typer.Option(help='When to send it, such as "2027-01-05T09:00".')] = None,
    config: ConfigOption = None,
) -> None:
    """Propose the mail on standard input, as it stands. Exits with 0 once it is frozen, 75 if you should try again."""
    if mode != "m":
        complain("Only -bm is supported: the mail on standard input. For SMTP, add [smtp] to the config.")
        raise typer.Exit(os.EX_USAGE)
    try:
        raw, everyone = _message(recipients or [], sender, name, from_headers=from_headers)
        with closing(connect(config)) as gateway:
            proposal, files = whole_mail.proposal_of(
                scope or _scope(gateway, config), raw, everyone, not_before=not_before
            )
            status = gateway.propose(with_environment(proposal), files)
        say(whole_mail.standing(status))
    except (GatewayError, OSError) as error:
        complain(str(error))
        raise typer.Exit(next(code for kind, code in _STATUS.items() if isinstance(error, kind))) from None
    if status["warning"]:
        complain(status["warning"])


def _message(recipients: list[str], sender: str, name: str, *, from_headers: bool) -> tuple[bytes, list[str]]:
    """The message and its envelope's recipients. It is read to its end: a line with only a dot cuts nothing off."""
    if len(raw := sys.stdin.buffer.read(limits.FILES_BYTES + 1)) > limits.FILES_BYTES:
        raise ProposalError(f"The mail is too large: the limit is {limits.in_words(limits.FILES_BYTES)}.")
    if not raw.strip():
        raise ProposalError("Standard input is empty. Give it the mail.")
    headers = Headers(raw := whole_mail.tidy(_MBOX_LINE.sub(b"", raw)))
    try:
        everyone = [address for given in recipients for address in parse_addresses(given)]
        if "@" in sender and "from" not in headers:
            raw = f"From: {formataddr((one_line(name), parse_address(sender)))}\r\n".encode() + raw
    except ValueError as error:
        raise ProposalError(f"The mail was refused: {error}.") from None
    for key in ("to", "cc", "bcc") if from_headers else ():
        everyone += [party.address for party in whole_mail.parties(headers, key)]
    if not everyone:
        raise ProposalError("The mail has no recipient. Give addresses, or -t to take them from its headers.")
    return raw, everyone


def _scope(gateway: Backend, config: Path | None) -> str:
    if gateway.proposer:  # The gateway is on this machine.
        from gateway.config import find_config, load_settings  # noqa: PLC0415 (not in the slim distribution)

        if smtp := load_settings(find_config(config)).smtp:
            return smtp.scope
    scopes = [scope for scope in gateway.scopes() if scope["executor"] == SEND_EMAIL]
    if len(scopes) != 1:
        raise ConfigError('Name a scope with executor = "send_email", in --scope or in the config\'s smtp.scope.')
    return str(scopes[0]["name"])
