"""What the stand-ins share: a threaded TLS server, and JSON over it."""

import json
import socket
import socketserver
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from tests.bench import HOST

HANG_UP = object()


class TlsServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 50

    def __init__(self, tls, handler):
        super().__init__((HOST, 0), handler)
        self.port, self._tls = self.server_address[1], tls

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, address):
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            with self._tls.wrap_socket(request, server_side=True) as connection:
                super().finish_request(connection, address)
        except OSError:
            pass  # The client hung up, or did not trust the certificate.


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, list[str]]
    headers: object
    body: bytes

    def get(self, name, default=None):
        return self.query.get(name, [default])[0]

    @property
    def form(self):
        return {name: values[0] for name, values in parse_qs(self.body.decode()).items()}


class JsonServer(TlsServer):
    """`answer(request)` returns a status, a body and perhaps headers, or else HANG_UP."""

    def __init__(self, tls):
        super().__init__(tls, _Handler)
        self.url = f"https://{HOST}:{self.port}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(Request(self.command, url.path, parse_qs(url.query), self.headers, body))
        if answer is HANG_UP:
            self.close_connection = True
            return
        status, content, *more = answer
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **dict(*more)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
