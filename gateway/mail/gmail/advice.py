"""What `doctor` says about a Gmail account."""

from collections.abc import Iterator
from contextlib import closing

from gateway.core.errors import GatewayError
from gateway.core.findings import Finding, failure_of, ok, warning
from gateway.core.settings import Settings
from gateway.core.settings.mailbox import MailboxSettings
from gateway.mail.gmail.api import Api
from gateway.mail.gmail.grant import MODIFY
from gateway.mail.imap_connection import Connection
from gateway.mail.imap_folders import special_folder
from gateway.mail.ports import Credentials

_MARKED = {"sent": "marked read when sent", "decided": "marked read once decided", "never": "left unread"}


def api_advice(settings: Settings) -> Iterator[Finding]:
    mailbox = settings.mailbox
    try:
        with closing(Api(settings)) as api:
            api.profile()
        grant = api.authorization.grant()
    except GatewayError as error:
        yield failure_of("consent", error)
        return
    yield ok("consent", f"Google allows {grant.scope_names} for {mailbox.address}.")
    yield from api.authorization.file.advice()
    if grant.allows(MODIFY) or not mailbox.files_mail:
        yield _labelling(mailbox)
    else:
        yield warning(
            "labels",
            "gmail.modify is not granted, so previews are neither labelled nor marked read. Everything else works.",
            "Run `gateway authorize` and tick every box. Labelling then starts by itself, and catches up.",
        )


def imap_advice(mailbox: MailboxSettings, credentials: Credentials) -> Iterator[Finding]:
    try:
        with closing(Connection(mailbox, credentials)) as connection, connection.use() as client:
            is_gmail = client.has_capability("X-GM-EXT-1")
            all_mail = special_folder(client.list_folders(), b"\\All")
    except GatewayError:
        return  # The check of the login says why.
    if not is_gmail:
        text = f"{mailbox.imap_server} lacks Gmail's extensions: no labels, and no replies from the same account."
        yield warning("labels", text, "Check mailbox.imap, or remove mailbox.provider.")
        return
    yield _labelling(mailbox)
    if all_mail is None:
        yield warning(
            "All Mail",
            "All Mail is hidden from IMAP, so a reply that is archived before the next poll is missed.",
            'In Gmail, under Settings, Labels, tick "Show in IMAP" for All Mail.',
        )


def _labelling(mailbox: MailboxSettings) -> Finding:
    filed = f"put under {mailbox.label!r}" if mailbox.label else "not labelled"
    return ok("labels", f"Previews are {filed}, and {_MARKED[mailbox.marks_read]}.")
