"""Choosing how to reach the configured account."""

from gateway.core.settings import Settings
from gateway.mail.imap import Imap
from gateway.mail.passwords import Password
from gateway.mail.ports import Mailbox, Transport
from gateway.mail.smtp import Smtp


def open_account(settings: Settings) -> tuple[Mailbox, Transport]:
    """Nothing is contacted, and no secret is read, until one of the two is used."""
    mailbox = settings.mailbox
    password = Password(mailbox, mailbox.address, settings.folder)
    relay = Password(mailbox.relay, mailbox.address, settings.folder) if mailbox.relay else password
    return Imap(mailbox, password), Smtp(mailbox, relay)
