"""Fronts for the bench's IMAP server, which make it far away, less able, or unreliable."""

import queue
import socket
import threading
import time
from contextlib import suppress

from tests.bench.accounts import HOST


class Front:
    """A proxy in clear text. Its attributes may be changed while it runs.

    `answer(line)` may return what to say after the command's tag, in the server's place. `rewrite(line)` changes a line
    of the server's. A connection is cut after `cut_after` commands, and a round trip takes `delay` seconds longer.
    """

    def __init__(self, bench, *, delay=0.0, without=()):
        self.delay, self.cut_after = delay, None
        self.commands, self.connections, self.round_trips = [], 0, 0
        self._hidden = [b" STARTTLS", *(f" {name}".encode() for name in without)]
        self._upstream = HOST, bench.imap_port
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"imap://{HOST}:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def answer(self, line):
        return None

    def rewrite(self, line):
        return line

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._commands, args=(self._listener.accept()[0],), daemon=True).start()

    def _commands(self, client):
        self.connections += 1
        with suppress(OSError), client, socket.create_connection(self._upstream) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            to_client, to_server, count = self._wire(client), self._wire(server), 0
            threading.Thread(target=self._answers, args=(server, to_client), daemon=True).start()
            for lines in _lines(client):
                self.round_trips += 1
                passed = b""
                for line in lines:
                    if line[:4].isupper() and line[4:].partition(b" ")[0].isdigit():  # One of imaplib's tags.
                        self.commands.append(line)
                        count += 1
                    if self.cut_after and count > self.cut_after:
                        break
                    if said := self.answer(line):
                        to_client(line.split()[0] + b" " + said + b"\r\n")
                    else:
                        passed += line
                to_server(passed)
                if self.cut_after and count > self.cut_after:
                    to_server(b"cut LOGOUT\r\n")
                    while client.recv(65536):
                        pass
            to_server(None)
            server.shutdown(socket.SHUT_RDWR)

    def _answers(self, server, to_client):
        with suppress(OSError):
            for lines in _lines(server):
                to_client(b"".join(self.rewrite(self._without_hidden(line)) for line in lines))
        to_client(None)

    def _without_hidden(self, line):
        for name in self._hidden if b"CAPABILITY" in line else ():
            line = line.replace(name, b"")
        return line

    def _wire(self, end):
        """A function that sends bytes half a delay later, without holding up those behind them. None hangs up."""
        waiting = queue.SimpleQueue()

        def carry():
            with suppress(OSError):
                for due, data in iter(waiting.get, None):
                    time.sleep(max(0, due - time.monotonic()))
                    end.sendall(data)
                end.shutdown(socket.SHUT_RDWR)

        threading.Thread(target=carry, daemon=True).start()
        return lambda data: waiting.put(None if data is None else (time.monotonic() + self.delay / 2, data))


class LossyFront(Front):
    """The next `lose` FETCH commands are answered with OK and no data, as is any that names the UID `withheld`."""

    lose, withheld = 0, None

    def answer(self, line):
        uids = line.partition(b" FETCH ")[2].partition(b" ")[0]
        if uids and (self.lose or str(self.withheld).encode() in uids.split(b",")):
            self.lose = max(0, self.lose - 1)
            return b"OK FETCH completed."
        return None


def _lines(end):
    """The whole lines of each piece that arrives."""
    rest = b""
    while piece := end.recv(1 << 20):
        *lines, rest = (rest + piece).split(b"\n")
        if lines:
            yield [line + b"\n" for line in lines]
