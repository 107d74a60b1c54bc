"""Choosing how to reach the configured account."""

from gateway.core.settings import Settings
from gateway.mail.advice import Advice
from gateway.mail.imap import Imap
from gateway.mail.passwords import Password
from gateway.mail.ports import Mailbox, Transport
from gateway.mail.smtp import Smtp

__all__ = ["Advice", "account_advice", "open_account"]


def open_account(settings: Settings) -> tuple[Mailbox, Transport]:
    """Nothing is contacted, and no secret is read, until one of the two is used."""
    mailbox = settings.mailbox
    password = Password(mailbox, mailbox.address, settings.folder)
    relay = Password(mailbox.relay, mailbox.address, settings.folder) if mailbox.relay else password
    return Imap(mailbox, password), Smtp(mailbox, relay)


def account_advice(settings: Settings) -> list[Advice]:
    """What is particular to the provider: consent, scopes, labels. It may contact the provider, and never raises."""
    return []
