"""IMAP and SMTP over an `Account`, with XOAUTH2 and, if asked, Gmail's extensions and their quirks."""

import asyncio
import base64
import imaplib
import re
import shlex
import socketserver
from contextlib import contextmanager

from aiosmtpd.smtp import SMTP, AuthResult
from imapclient import imap_utf7

from gateway.demo.servers import BackgroundLoop
from gateway.mail.ports import RECORD_FOLDER
from tests.bench import HOST
from tests.providers.standins.https import TlsServer

_SYSTEM = {"INBOX": "Inbox", "SENT": "Sent", "DRAFT": "Draft"}
_CHALLENGE = base64.b64encode(b'{"status":"401","schemes":"bearer"}')


def _bearer_is_valid(encoded, account, tokens):
    return base64.b64decode(encoded).decode() in {f"user={account.address}\1auth=Bearer {t}\1\1" for t in tokens}


class Imap(TlsServer):
    """With `tokens`, it takes XOAUTH2 only and has no Gmail extensions."""

    def __init__(self, tls, account, tokens=None):
        super().__init__(tls, _ImapSession)
        self.account, self.tokens = account, tokens
        self.hides_all_mail = False
        self.wants_id = False
        self.refusal = None  # The answer to every command after the login.
        self.names = None  # Of Sent and Junk, which then bear no mark.
        self.commands = []

    @property
    def folders(self):
        """Name to attribute, and the label that the folder stands for. Gmail translates the names."""
        if self.names:
            return {"INBOX": ("", "INBOX"), self.names[0]: ("", "SENT"), self.names[1]: ("", "SPAM")}
        found = {"INBOX": ("", "INBOX"), "[Gmail]/Enviados": ("\\Sent", "SENT"), "[Gmail]/Basura": ("\\Junk", "SPAM")}
        found |= {name: ("", id) for id, name in self.account.user_labels.items() if name == RECORD_FOLDER}
        return found if self.hides_all_mail or self.tokens is not None else found | {"[Gmail]/Todos": ("\\All", None)}


class _ImapSession(socketserver.StreamRequestHandler):
    def handle(self):
        self.account, self.logged_in = self.server.account, False
        self.say("* OK ready")
        while line := self.rfile.readline().decode().strip():
            tag, name, rest = [*line.replace(" UID ", " ", line.split()[1] == "UID").split(" ", 2), ""][:3]
            self.server.commands.append(name := name.lower())
            assert self.logged_in or name in ("capability", "login", "authenticate")
            if self.server.wants_id and name in ("select", "examine") and "id" not in self.server.commands:
                self.say(f"{tag} NO Unsafe Login")
                continue
            if self.server.refusal and self.logged_in and name != "capability":
                self.say(f"{tag} {self.server.refusal}")
                continue
            with self.account.guard:
                self.say(f"{tag} {getattr(self, '_' + name)(rest) or 'OK done'}")

    def say(self, text):
        self.wfile.write((text.encode() if isinstance(text, str) else text) + b"\r\n")

    def _capability(self, _):
        self.say("* CAPABILITY IMAP4rev1 ID AUTH=XOAUTH2" + " X-GM-EXT-1" * (self.server.tokens is None))

    def _login(self, rest):
        own = [self.account.address, self.account.password]
        self.logged_in = self.server.tokens is None and shlex.split(rest) == own
        return None if self.logged_in else "NO [AUTHENTICATIONFAILED] Invalid credentials (Failure)"

    def _authenticate(self, _):
        self.say("+ ")
        self.logged_in = _bearer_is_valid(self.rfile.readline(), self.account, self.server.tokens)
        return None if self.logged_in else "NO AUTHENTICATE failed."

    def _id(self, _):
        self.say("* ID NIL")

    def _noop(self, _):
        pass

    def _create(self, rest):
        if self.server.tokens is not None or self.server.names:
            return "NO [NOPERM] This account makes no folders"
        self.account.create_label(shlex.split(rest)[0])
        return None

    def _append(self, rest):
        name, *_, size = shlex.split(rest)
        self.say("+ go ahead")
        self.account.add(self.rfile.read(int(size.strip("{}"))), self.server.folders[name][1])
        self.rfile.readline()

    def _list(self, _):
        for name, (attribute, _) in self.server.folders.items():
            self.say(f'* LIST ({attribute}) "/" "{name}"')

    def _in(self, label):
        return [m for m in self.account.messages if (label in m.labels if label else not m.labels & {"SPAM", "TRASH"})]

    def _next_uid(self, label):
        return 1 + max((message.uid for message in self._in(label)), default=0)

    def _status(self, rest):
        name = shlex.split(rest)[0]
        self.say(f'* STATUS "{name}" (UIDVALIDITY 11 UIDNEXT {self._next_uid(self.server.folders[name][1])})')

    def _select(self, rest, writable=True):
        self.label, self.writable = self.server.folders[shlex.split(rest)[0]][1], writable
        self.say(f"* FLAGS (\\Seen)\r\n* {len(self._in(self.label))} EXISTS\r\n* OK [UIDVALIDITY 11] ok")
        self.say(f"* OK [UIDNEXT {self._next_uid(self.label)}] ok")
        return f"OK [READ-{'WRITE' if writable else 'ONLY'}] done"

    def _examine(self, rest):
        return self._select(rest, writable=False)

    def _search(self, rest):
        *_, key, value = shlex.split(rest)
        found = self._in(self.label)
        if key == "UID":
            found = [message for message in found if message.uid >= int(value.partition(":")[0])] or found[-1:]
        elif key != "SINCE":
            assert key == "Message-ID" or (key == "X-GM-RAW" and value.startswith("rfc822msgid:"))
            found = [
                message for message in self.account.with_id(value.removeprefix("rfc822msgid:")) if message in found
            ]
        self.say(" ".join(["* SEARCH", *(str(message.uid) for message in found)]))

    def _chosen(self, uids):
        return [(number, m) for number, m in enumerate(self._in(self.label), 1) if str(m.uid) in uids.split(",")]

    def _fetch(self, rest):
        uids, items = rest.split(" ", 1)
        section = re.search(r"BODY\.PEEK\[(.*?)\]", items)[1]
        for number, message in self._chosen(uids):
            data = message.raw.partition(b"\r\n\r\n")[0] + b"\r\n\r\n" if section else message.raw
            self.account.bodies_fetched += [] if section else [message]
            # The selected folder's own label is left out, and a draft has a label but no flag.
            labels = [rf'"\\{_SYSTEM[label]}"' for label in message.labels & _SYSTEM.keys() - {self.label}]
            names = self.account.user_labels
            labels += [f'"{imap_utf7.encode(names[id]).decode()}"' for id in message.labels & names.keys()]
            flags = "" if "UNREAD" in message.labels else "\\Seen"
            facts = f"UID {message.uid} FLAGS ({flags}) RFC822.SIZE {len(message.raw)}"
            facts += f" INTERNALDATE {imaplib.Time2Internaldate(message.arrived)}"
            facts += f" X-GM-LABELS ({' '.join(labels)})" * ("X-GM-LABELS" in items)
            self.say(f"* {number} FETCH ({facts} BODY[{section}] {{{len(data)}}}\r\n".encode() + data + b")")

    def _store(self, rest):
        if not self.writable:
            return "NO STORE attempt on READ-ONLY folder (Failure)"
        uids, item, values = rest.split(" ", 2)
        for _, message in self._chosen(uids):
            if item == "+X-GM-LABELS.SILENT":
                name = imap_utf7.decode(shlex.split(values[1:-1])[0].encode())
                self.account.relabel(message, add=[self.account.label_id(name) or self.account.create_label(name)])
            else:
                assert (item, values) == ("+FLAGS.SILENT", "(\\Seen)")
                self.account.relabel(message, remove=["UNREAD"])
        return None


class _Submission:
    def __init__(self, account, tokens):
        self._account, self._tokens = account, tokens

    def log_in(self, _server, _session, _envelope, _mechanism, login):
        valid = self._tokens is None and tuple(login) == (
            self._account.address.encode(),
            self._account.password.encode(),
        )
        return AuthResult(success=valid, handled=False)

    async def auth_XOAUTH2(self, server, arguments):
        valid = _bearer_is_valid(arguments[1], self._account, self._tokens or ())
        if not valid:
            await server.challenge_auth(_CHALLENGE, encode_to_b64=False)
        return AuthResult(success=valid, handled=False)

    async def handle_DATA(self, _server, _session, envelope):
        if self._account.smtp_refusal:
            return self._account.smtp_refusal
        self._account.submit(envelope.original_content, envelope.rcpt_tos, "from client by smtp.gmail.com with ESMTPSA")
        return "250 OK"


class _Smtp(SMTP):
    line_length_limit = 12288  # RFC 4954 section 4.


@contextmanager
def smtp(tls, account, tokens=None, **options):
    """Yields its port. It demands STARTTLS and a login."""
    handler = _Submission(account, tokens)

    def session():
        server = _Smtp(
            handler, hostname="smtp", tls_context=tls, authenticator=handler.log_in, auth_required=True, **options
        )
        server.command_size_limits["AUTH"] = _Smtp.line_length_limit
        return server

    async def listen():
        return await asyncio.get_running_loop().create_server(session, HOST, 0)

    async def close():
        listener.close()

    with BackgroundLoop() as loop:
        listener = loop.run(listen())
        try:
            yield listener.sockets[0].getsockname()[1]
        finally:
            loop.run(close())
