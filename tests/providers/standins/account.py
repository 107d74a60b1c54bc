"""One hosted mailbox, as Gmail models it: each message is kept once, under labels, and every change is history."""

import itertools
import re
import threading
import time
from dataclasses import dataclass
from email import message_from_bytes
from email.header import decode_header, make_header
from functools import cached_property

from tests.bench import PASSWORD
from tests.bench.messages import on_the_wire, parse


@dataclass
class Message:
    uid: int
    raw: bytes
    labels: set[str]
    thread: str
    arrived: float

    @property
    def id(self):
        return f"{0x19A0000 + self.uid:x}"

    @cached_property
    def headers(self):
        """Decoded, as the API gives them."""
        head = message_from_bytes(self.raw.partition(b"\r\n\r\n")[0].replace(b"\r\n ", b" "))
        return [(name, str(make_header(decode_header(value)))) for name, value in head.items()]

    def __getitem__(self, header):
        return next((value for name, value in self.headers if name.lower() == header.lower()), None)


class Account:
    def __init__(self, address):
        self.address, self.password = address, PASSWORD
        self.replaces_ids = False
        self.smtp_refusal = None  # The answer to every mail.
        self.messages = []
        self.user_labels = {}  # Id to name.
        self.history = []
        self.history_id = 1000
        self.deliveries = []  # Recipient and bytes.
        self.bodies_fetched = []
        self.guard = threading.RLock()
        self._uids = itertools.count(1)

    def add(self, mail, *labels, thread=None, arrived=None):
        with self.guard:
            uid = next(self._uids)
            message = Message(uid, on_the_wire(mail), set(labels), thread or f"t{uid}", arrived or time.time())
            self.messages.append(message)
            self._note("messagesAdded", message)
            return message

    def relabel(self, message, add=(), remove=()):
        with self.guard:
            message.labels = (message.labels | set(add)) - set(remove)
            self._note("labelsAdded" if add else "labelsRemoved", message, labelIds=list(add or remove))

    def receive(self, mail, *labels, genuine=True, arrived=None):
        """Mail from outside, stamped by Gmail's border."""
        raw = on_the_wire(mail)
        domain, result = parse(raw)["From"].addresses[0].domain, "pass" if genuine else "none"
        stamp = (
            "Received: from mail.outside.example by mx.google.com with ESMTPS id x1\r\n"
            f"Authentication-Results: mx.google.com; dkim={result} header.i=@{domain};\r\n"
            f" dmarc={result} header.from={domain}\r\n"
        )
        return self.add(stamp.encode() + raw, *labels or ("INBOX", "UNREAD"), arrived=arrived)

    def submit(self, raw, recipients, hop, thread=None):
        """Mail that the account sends. To itself, it is one message under both labels, with no signature or stamp."""
        if not re.search(rb"(?mi)^From: .*" + re.escape(self.address.encode()), raw):  # It is not under "Send mail as".
            raw = f"From: {self.address}\r\n".encode() + without(raw, "From")
        if self.replaces_ids:
            raw = f"Message-ID: <{len(self.messages)}@prod.outlook.com>\r\n".encode() + without(raw, "Message-ID")
        raw = f"Received: {hop}\r\n".encode() + raw
        self.deliveries += [(recipient.lower(), without(raw, "Bcc")) for recipient in recipients]
        to_itself = ("INBOX", "UNREAD") if self.address in recipients else ()
        return self.add(raw, "SENT", *to_itself, thread=thread)

    def delivered_to(self, recipient):
        return [parse(raw) for to, raw in self.deliveries if to == recipient]

    def with_id(self, message_id):
        return [m for m in self.messages if str(m["Message-ID"]).strip("<>") == message_id.strip("<>")]

    def label_id(self, name):
        return next((id for id, known in self.user_labels.items() if known.lower() == name.lower()), None)

    def create_label(self, name):
        self.user_labels[id := f"Label_{len(self.user_labels) + 1}"] = name
        return id

    def under(self, name="Approvals"):
        return [message for message in self.messages if self.label_id(name) in message.labels]

    def _note(self, kind, message, **more):
        self.history_id += 7  # Ids rise with gaps.
        entry = {"message": {"id": message.id, "threadId": message.thread, "labelIds": sorted(message.labels)}, **more}
        self.history.append({"id": str(self.history_id), kind: [entry]})


def without(raw, header):
    head, gap, body = raw.partition(b"\r\n\r\n")
    fields = re.split(rb"\r\n(?![ \t])", head)
    return b"\r\n".join(f for f in fields if not f.lower().startswith(header.lower().encode() + b":")) + gap + body
