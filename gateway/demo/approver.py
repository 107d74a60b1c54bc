"""The demo's mail client: it reads the approver's inbox over IMAP and replies over SMTP, quoting as clients do."""

import smtplib
import time
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import urlsplit

from imapclient import IMAPClient

from gateway.demo.servers import LocalMail


class MailClient:
    def __init__(self, mail: LocalMail, address: str) -> None:
        self._mail = mail
        self._address = address
        self._read = 0

    def next_mail(self, timeout: float = 10) -> EmailMessage:
        server, deadline = urlsplit(self._mail.imap_url), time.monotonic() + timeout
        with IMAPClient(server.hostname, server.port, ssl=False, timeout=10) as client:
            client.login(self._address, self._mail.password)
            while client.select_folder("INBOX")[b"EXISTS"] <= self._read:
                if time.monotonic() > deadline:
                    raise TimeoutError("no mail came")
                time.sleep(0.05)
            uid = sorted(client.search())[self._read]
            self._read += 1
            return message_from_bytes(client.fetch([uid], ["BODY[]"])[uid][b"BODY[]"], policy=policy.default)

    def reply(self, original: EmailMessage, words: str) -> None:
        body = original.get_body(("plain",))
        assert body is not None
        quote = "\n".join(f"> {line}" for line in body.get_content().splitlines())
        message = EmailMessage()
        message["From"], message["To"] = self._address, original["From"]
        message["Subject"] = f"Re: {original['Subject']}"
        message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain="example.com")
        message["In-Reply-To"] = original["Message-ID"]
        message.set_content(f"{words}\n\nOn {original['Date']}, {original['From']} wrote:\n{quote}\n")
        server = urlsplit(self._mail.smtp_url)
        with smtplib.SMTP(server.hostname or "", server.port or 0, "example.com", timeout=10) as client:
            client.login(self._address, self._mail.password)
            client.send_message(message)
