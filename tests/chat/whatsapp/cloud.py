"""A stand-in for Meta's Cloud API on loopback, with the phones behind it.

    with Cloud() as cloud:
        gabriel = cloud.connect(site, monkeypatch)    # sets [whatsapp], the secrets and people.gabriel
        with site.serving():                          # or site.spawn("serve"): the webhook is part of the service
            run = site.propose()
            gabriel.react(gabriel.card(run))          # 👍; or .press(card, "approve"), or .say("sí", quoting=card)
            eventually(lambda: site.state(run) == "done")
            gabriel.wait_for("Done")

For a test that calls `site.poll()` itself, `with cloud.webhook(site):` serves the webhook alone.

A `Phone` has `cards`, `texts` and `received` (each a `Sent`, with `id`, `text`, `buttons` and the `request` as posted).
`press`, `react` and `say` deliver a signed webhook and return the message; with `send=False` they only return it, for
`cloud.deliver(*messages)` to batch, reorder or repeat. `cloud.phone(number)` is any other phone.

Meta's rules that it keeps: the token, the size limits, no line break in a template parameter, and the 24-hour window,
which is open unless `phone.window` is "refuse" (131047 at once) or "fail" (200, then 131047 in `cloud.late`).
`cloud.faults[number]` lists what the next sends meet: an error code, 500, or "silence" (taken, and no answer).
"""

import hmac
import itertools
import json
import re
import socket
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.site import GABRIEL, eventually

PHONE_NUMBER_ID, BUSINESS = "106540352242922", "15555550100"
TOKEN, APP_SECRET, VERIFY_TOKEN = "test-access-token", "test-app-secret", "test-verify-token"
GABRIEL_PHONE, ANA_PHONE = "+15555550142", "+15555550143"
TEMPLATE = "approval_request"

_serial = itertools.count(1)


def _new_id():
    return f"wamid.HBgL{next(_serial):012}AA=="


@dataclass
class Sent:
    id: str
    request: dict

    @property
    def form(self):
        return self.request["type"]

    @property
    def text(self):
        content = self.request[self.form]
        if self.form == "template":
            return content["components"][0]["parameters"][0]["text"]
        return content["body"] if self.form == "text" else content["body"]["text"]

    @property
    def buttons(self):
        """Their ids."""
        if self.form == "template":
            return [part["parameters"][0]["payload"] for part in self.request["template"]["components"][1:]]
        action = self.request[self.form].get("action", {"buttons": []})
        return [button["reply"]["id"] for button in action["buttons"]]


class Phone:
    def __init__(self, cloud, wa_id):
        self.cloud, self.wa_id = cloud, wa_id
        self.window = "open"
        self.received = []

    @property
    def cards(self):
        return [sent for sent in self.received if sent.form != "text"]

    @property
    def texts(self):
        return [sent.text for sent in self.received if sent.form == "text"]

    def card(self, run_id):
        """The run's card, once it has come."""
        return eventually(lambda: [card for card in self.cards if run_id in card.buttons[0]])[-1]

    def wait_for(self, words):
        return eventually(lambda: [sent for sent in self.received if words in sent.text])[-1]

    def press(self, card, action="approve", **options):
        id = next(id for id in card.buttons if id.startswith(action))
        context = {"context": {"from": BUSINESS, "id": card.id}}
        if card.form == "template":
            return self.write("button", {"payload": id, "text": action}, context, **options)
        reply = {"type": "button_reply", "button_reply": {"id": id, "title": action}}
        return self.write("interactive", reply, context, **options)

    def react(self, sent, emoji="👍", **options):
        """None takes the reaction back."""
        return self.write("reaction", {"message_id": sent.id} | ({"emoji": emoji} if emoji else {}), **options)

    def say(self, text, quoting=None, **options):
        context = {"context": {"from": BUSINESS, "id": quoting.id}} if quoting else {}
        return self.write("text", {"body": text}, context, **options)

    def write(self, type, content, extra=None, *, at=None, send=True):
        message = {"from": self.wa_id, "id": _new_id(), "timestamp": str(int(at or time.time())), "type": type}
        message |= {type: content, **(extra or {})}
        if send:
            self.cloud.deliver(message).raise_for_status()
        return message


class Cloud:
    name, addresses = "whatsapp", (GABRIEL_PHONE, ANA_PHONE, "+15555550199")

    def __init__(self):
        self.phones = {}  # By the address that reaches them.
        self.requests = []  # Every send, refused or not.
        self.faults = defaultdict(list)
        self.subscribed_apps = []
        self.late = []  # Failed statuses, for `deliver`.
        self.before_answering = lambda sent: None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.cloud = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v26.0"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.listen = f"127.0.0.1:{free.getsockname()[1]}"
        self.client = httpx.Client(base_url=f"http://{self.listen}", trust_env=False, timeout=30, verify=False)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.stop()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def connect(self, site, monkeypatch, **settings):
        """Point the site here, give Gabriel a phone, and return it. Keywords go into [whatsapp]."""
        for name, value in {"TOKEN": TOKEN, "APP_SECRET": APP_SECRET, "VERIFY_TOKEN": VERIFY_TOKEN}.items():
            monkeypatch.setenv(f"WHATSAPP_{name}", value)
        site.configure(
            whatsapp={"phone_number_id": PHONE_NUMBER_ID, "api_url": self.url, "listen": self.listen, **settings},
            people={"gabriel": {"emails": [GABRIEL], "whatsapp": GABRIEL_PHONE}},
        )
        return self.phone(GABRIEL_PHONE)

    @contextmanager
    def outage(self):
        self.faults[GABRIEL_PHONE] = [500] * 100
        yield
        self.faults.clear()

    @contextmanager
    def hanging(self):
        """Messages are delivered, and confirmed only when the block ends."""
        released = threading.Event()
        self.before_answering = lambda sent: released.wait()
        try:
            yield
        finally:
            released.set()

    def webhook(self, site):
        return site.app.channels[-1].listen(lambda: None)

    def phone(self, number, wa_id=None):
        """The phone that a send to `number` reaches. `wa_id` is how it signs its own messages, if that differs."""
        digits = number.removeprefix("+")
        return self.phones.setdefault(digits, Phone(self, wa_id or digits))

    def payload(self, *events, phone_number_id=PHONE_NUMBER_ID):
        """One entry for each message or status."""
        entries = []
        for event in events:
            wa_id = event.get("from") or event.get("recipient_id")
            value = {
                "messaging_product": "whatsapp",
                "metadata": {"display_phone_number": BUSINESS, "phone_number_id": phone_number_id},
                "contacts": [{"profile": {"name": "Someone"}, "wa_id": wa_id, "user_id": f"US.{wa_id}"}],
                "statuses" if "status" in event else "messages": [event],
            }
            entries.append({"id": "102290129340398", "changes": [{"field": "messages", "value": value}]})
        return json.dumps({"object": "whatsapp_business_account", "entry": entries}).encode()

    def deliver(self, *events, **options):
        return self.post(self.payload(*events, **options))

    def post(self, body, secret=APP_SECRET):
        headers = {"X-Hub-Signature-256": signature(body, secret)} if secret else {}
        return self.client.post("/whatsapp", content=body, headers={"Content-Type": "application/json", **headers})

    def _take(self, request):
        """The message, or the code of the error that it meets."""
        self.requests.append(request)
        sent, phone = Sent(_new_id(), request), self.phones.get(request["to"])
        faults = self.faults[f"+{request['to']}"]
        fault = faults.pop(0) if faults else None
        if isinstance(fault, int):
            return fault
        if phone is None:
            return 131030
        if code := _broken_limit(sent):
            return code
        if phone.window == "open" or sent.form == "template":
            phone.received.append(sent)
        elif phone.window == "refuse":
            return 131047
        else:
            error = {"code": 131047, "title": "Re-engagement message", "message": "Re-engagement message"}
            status = {"id": sent.id, "status": "failed", "timestamp": str(int(time.time())), "errors": [error]}
            self.late.append(status | {"recipient_id": phone.wa_id})
        self.before_answering(sent)
        return None if fault == "silence" else sent


def signature(body, secret=APP_SECRET):
    return "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()


def _broken_limit(sent):
    if sent.form == "template":
        if sent.request["template"]["name"] != TEMPLATE:
            return 132001
        if re.search(r"[\n\t]| {5}", sent.text):
            return 132018
    if sent.form == "interactive":
        titles = [button["reply"]["title"] for button in sent.request["interactive"]["action"]["buttons"]]
        if len(set(titles)) != len(titles) or len(titles) > 3 or max(map(len, titles)) > 20:
            return 131009
    most = {"text": 4096, "interactive": 1024, "template": 1024 - 100}[sent.form]
    too_long = len(sent.text.encode("utf-16-le")) // 2 > most or any(len(id) > 128 for id in sent.buttons)
    return 131009 if too_long else None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, data=self.server.cloud.subscribed_apps)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            outcome = 190
        else:
            outcome = self.server.cloud._take(request) if self.path == f"/v26.0/{PHONE_NUMBER_ID}/messages" else 100
        if isinstance(outcome, Sent):
            contact = {"input": request["to"], "wa_id": self.server.cloud.phones[request["to"]].wa_id}
            self._answer(200, messaging_product="whatsapp", contacts=[contact], messages=[{"id": outcome.id}])
        elif outcome:
            error = {"message": f"(#{outcome}) Request failed", "type": "OAuthException", "code": outcome}
            self._answer({190: 401, 500: 500}.get(outcome, 400), error=error)

    def _answer(self, status, **document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        with suppress(OSError):  # The client may have been killed.
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
