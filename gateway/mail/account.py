"""Choosing how to reach the configured account. A provider's libraries are loaded only for that provider."""

from typing import TYPE_CHECKING

from gateway.core.findings import Finding, warning
from gateway.core.settings import Settings
from gateway.mail.gmail.imap_labels import ImapLabeller
from gateway.mail.imap import Imap
from gateway.mail.passwords import Password
from gateway.mail.ports import Labeller, Mailbox, Transport
from gateway.mail.smtp import Smtp
from gateway.store.rest import Rest

if TYPE_CHECKING:
    from gateway.mail.gmail.api import Api


def open_account(settings: Settings) -> tuple[Mailbox, Transport]:
    """The account's mailbox and transport. Nothing is contacted, and no secret is read, until either is used."""
    mailbox = settings.mailbox
    if mailbox.uses_gmail_api:
        from gateway.mail.gmail.mailbox import GmailMailbox  # noqa: PLC0415 (requests)
        from gateway.mail.gmail.transport import GmailTransport  # noqa: PLC0415 (requests)

        api = _gmail_api(settings)
        return GmailMailbox(api), GmailTransport(api)
    rest = Rest(settings.runs / ".state" / "imap-retry-after.json")
    if mailbox.auth == "oauth":
        from gateway.mail.microsoft import MicrosoftLogin  # noqa: PLC0415 (msal)

        microsoft = MicrosoftLogin(settings)
        return Imap(mailbox, microsoft, rest), microsoft.transport()
    login = Password.of(mailbox, settings)
    return Imap(mailbox, login, rest), Smtp(mailbox, Password.of(mailbox.relay, settings) if mailbox.relay else login)


def open_labeller(settings: Settings) -> Labeller | None:
    """The account's labeller, or None: only Gmail has labels."""
    if settings.mailbox.uses_gmail_api:
        from gateway.mail.gmail.api_labels import ApiLabeller  # noqa: PLC0415 (requests)

        return ApiLabeller(_gmail_api(settings))
    if settings.mailbox.provider == "gmail":
        return ImapLabeller(settings.mailbox, Password.of(settings.mailbox, settings))
    return None


def account_advice(settings: Settings) -> list[Finding]:
    """What is particular to the provider: consent, scopes, labels. It may contact the provider, and never raises."""
    from gateway.mail.gmail.advice import api_advice, imap_advice  # noqa: PLC0415 (requests)

    mailbox = settings.mailbox
    if mailbox.uses_gmail_api:
        return list(api_advice(settings))
    if mailbox.provider == "gmail":
        return list(imap_advice(mailbox, Password.of(mailbox, settings)))
    if mailbox.auth == "oauth":
        from gateway.mail.microsoft import MicrosoftLogin  # noqa: PLC0415 (msal)

        return list(MicrosoftLogin(settings).advice())
    if mailbox.provider == "microsoft":
        remedy = 'Set auth = "oauth" and client_id in [mailbox], then run `gateway authorize`.'
        return [warning("login", "Microsoft has turned off passwords for IMAP.", remedy)]
    return []


def _gmail_api(settings: Settings) -> "Api":
    from gateway.mail.gmail.api import Api  # noqa: PLC0415 (requests)

    return Api(settings)
