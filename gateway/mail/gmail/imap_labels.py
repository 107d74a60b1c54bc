"""Labelling through Gmail's IMAP extensions, which an app password is enough for."""

from collections.abc import Sequence

from imapclient import IMAPClient

from gateway.core.errors import ConfigError
from gateway.core.headers import Headers
from gateway.core.settings.mailbox import MailboxSettings
from gateway.mail.imap_connection import Connection
from gateway.mail.imap_folders import special_folder
from gateway.mail.imap_reading import body_of
from gateway.mail.ports import Credentials, Filing, search_for

EXTENSION = "X-GM-EXT-1"


class ImapLabeller:
    mails_a_minute = 300

    def __init__(self, settings: MailboxSettings, credentials: Credentials) -> None:
        self._connection = Connection(settings, credentials)  # Its own, so that reading never waits for it.

    def is_allowed(self) -> bool:
        return True

    def file(self, filings: Sequence[Filing], label: str) -> set[Filing]:
        try:
            with self._connection.use() as client:
                if not client.has_capability(EXTENSION):
                    raise ConfigError(
                        'The IMAP server has no Gmail labels. Set label = "" and mark_read = "never" in [mailbox].'
                    )
                client.select_folder(special_folder(client.list_folders(), b"\\All") or "INBOX")
                found = {filing: uids for filing in filings if (uids := _find(client, filing))}
                if label:  # Gmail creates it if need be.
                    client.add_gmail_labels([uid for uids in found.values() for uid in uids], [label], silent=True)
                read = [uid for filing in found if filing.mark_read for uid in found[filing]]
                client.add_flags(read, [b"\\Seen"], silent=True)
        finally:
            self._connection.close()
        return set(found)


def _find(client: IMAPClient, filing: Filing) -> list[int]:
    query = search_for(filing.message_id)
    uids = client.gmail_search(query) if query else []
    fetched = client.fetch(uids, ["BODY.PEEK[HEADER.FIELDS (MESSAGE-ID FROM)]"])
    return [uid for uid, item in fetched.items() if filing.matches(Headers(body_of(item)))]
