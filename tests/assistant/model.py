"""A server on loopback that speaks the Messages API and says what it is told to.

`model.will(task, ...)` queues an answer, and `model.will_send(...)` any response. Each is used once; the last one
stays. Answers are checked against the schema in the request, as the real API's would be.
"""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jsonschema

KEY = "test-key"


def mail(to=("Sofi", "Gama"), subject="Reunión", body="Nos vemos el jueves.", task="Mandar el correo", **more):
    fields = {"scope": "mail", "summary": "Correo de la reunión", "to": list(to), "subject": subject, "body": body}
    return {"task": task, "kind": "proposal", **fields, **more}


def deploy(payload=None, task="Deploy the site", **more):
    fields = {"scope": "deploy", "summary": task, "payload_json": json.dumps(payload or {"version": "1.4.2"})}
    return {"task": task, "kind": "proposal", **fields, **more}


def reply(text, task="Decir qué día es", kind="answer"):
    return {"task": task, "kind": kind, "reply": text}


def question(text, task="Avisarle al cliente"):
    return reply(text, task, "question")


def message(text, stop_reason="end_turn", **more):
    content = [{"type": "thinking", "thinking": "…", "signature": "s"}, {"type": "text", "text": text}]
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-5-5"}
    usage = {"input_tokens": 1, "output_tokens": 1}
    return {**head, "content": content, "stop_reason": stop_reason, "stop_sequence": None, "usage": usage, **more}


def error(kind, text):
    return {"type": "error", "error": {"type": kind, "message": text}}


class Model:
    def __init__(self):
        self.requests = []
        self._queue = []
        self._last = None
        self._gates = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for gate in self._gates:
            gate.set()
        self._server.shutdown()
        self._server.server_close()

    def will(self, *tasks, held=False):
        """With `held`, the answer waits until the event that this returns is set.

        A task may be a function of the message that the model is shown.
        """
        self._gates.append(gate := threading.Event())
        if not held:
            gate.set()

        def respond(request):
            gate.wait()
            schema = request["output_config"]["format"]["schema"]
            fields = schema["properties"]["tasks"]["items"]["properties"]
            empty = {name: {"array": [], "boolean": False}.get(field.get("type"), "") for name, field in fields.items()}
            shown = json.loads(request["messages"][0]["content"])
            answer = {"tasks": [empty | (task(shown) if callable(task) else task) for task in tasks]}
            jsonschema.validate(answer, schema)
            return 200, {}, message(json.dumps(answer))

        self._queue.append(respond)
        return gate

    def will_send(self, body, status=200, headers=None):
        self._queue.append(lambda request: (status, headers or {}, body))

    def will_stray(self, *tasks):
        """Answer without regard for the schema."""
        self.will_send(message(json.dumps({"tasks": tasks})))

    def saw(self, call=-1):
        """All of one request, as text."""
        return json.dumps(self.requests[call], ensure_ascii=False)

    def _respond(self, request):
        respond = self._last = self._queue.pop(0) if self._queue else self._last
        self.requests.append(request)
        return respond(request)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/messages":
            status, headers, body = 404, {}, error("not_found_error", "Not found")
        elif KEY not in (self.headers["X-Api-Key"], self.headers.get("Authorization", "").removeprefix("Bearer ")):
            status, headers, body = 401, {}, error("authentication_error", f"Invalid: {self.headers['Authorization']}")
        elif request["max_tokens"] == 1:  # `doctor` tries the key.
            status, headers, body = 200, {}, message("", "max_tokens")
        else:
            status, headers, body = self.server.model._respond(request)
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # The client may have given up.
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
