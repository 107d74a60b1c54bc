"""What the stand-ins for chats share. Each has the interface of `tests.chat.whatsapp.cloud.Cloud` and its `Phone`."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.site import eventually


def free_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


class Screen:
    """What a phone has been sent. `received` is a list of messages, each with `id`, `text` and `is_card`."""

    @property
    def cards(self):
        return [sent for sent in self.received if sent.is_card]

    @property
    def texts(self):
        return [sent.text for sent in self.received if not sent.is_card]

    def wait_for(self, words):
        return eventually(lambda: [sent for sent in self.received if words in sent.text])[-1]


class JsonServer:
    """`respond(path, headers, document)` gives a status and a document."""

    def __enter__(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(size := int(self.headers.get("Content-Length", 0)))
                if len(body) < size:  # The client was killed.
                    return
                status, document = owner.respond(self.path, self.headers, json.loads(body or "{}"))
                with suppress(OSError):  # The client may have been killed.
                    self.send_response(status)
                    self.end_headers()
                    self.wfile.write(json.dumps(document).encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
