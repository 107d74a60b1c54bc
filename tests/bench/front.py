"""A front for the bench's IMAP server that now and then answers in its place, as Exchange does."""

import socket
import threading
from contextlib import suppress

from tests.bench.accounts import HOST


class LossyFront:
    """The next `lose` FETCH commands are answered with OK and no data, as is any that names the UID `withheld`."""

    def __init__(self, bench):
        self.lose, self.withheld = 0, None
        self._upstream = HOST, bench.imap_port
        self._listener = socket.create_server((HOST, 0))
        self.url = f"imap://{HOST}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._commands, args=(self._listener.accept()[0],), daemon=True).start()

    def _commands(self, client):
        with suppress(OSError), client, socket.create_connection(self._upstream) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._answers, args=(server, client), daemon=True).start()
            for line in client.makefile("rb"):
                uids = line.partition(b" FETCH ")[2].partition(b" ")[0]
                if uids and (self.lose or str(self.withheld).encode() in uids.split(b",")):
                    self.lose = max(0, self.lose - 1)
                    client.sendall(line.split()[0] + b" OK FETCH completed.\r\n")
                else:
                    server.sendall(line)
            server.shutdown(socket.SHUT_RDWR)

    def _answers(self, server, client):
        with suppress(OSError):
            for line in server.makefile("rb"):
                client.sendall(line.replace(b" STARTTLS", b""))
