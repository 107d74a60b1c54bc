"""A DKIM key, and a DNS server on loopback to publish it."""

import socketserver
import threading
from base64 import b64encode

import dkim
import dns.message
import dns.rcode
import dns.rrset
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from tests.bench.accounts import HOST


class DkimKey:
    def __init__(self, bits=1024):  # dkimpy signs in pure Python, several times slower with 2048 bits.
        key = rsa.generate_private_key(public_exponent=65537, key_size=bits)
        public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        self.record = f"v=DKIM1; k=rsa; p={b64encode(public).decode()}"

    def sign(self, raw, domain, selector="bench", **options):
        return dkim.sign(raw, selector.encode(), domain.encode(), self.pem, **options) + raw


class KeyServer(socketserver.UDPServer):
    """Answers from `records` and knows no other name."""

    def __init__(self, records):
        super().__init__((HOST, 0), socketserver.BaseRequestHandler)
        self.port = self.server_address[1]
        self._published = records
        self.reset()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reset(self):
        self.records, self.queries, self.outage = dict(self._published), [], None

    def finish_request(self, request, client_address):
        query = dns.message.from_wire(request[0])
        name, response = query.question[0].name, dns.message.make_response(query)
        self.queries.append(asked := name.to_text(omit_final_dot=True).lower())
        if self.outage == "silence":
            return
        if self.outage == "servfail":
            response.set_rcode(dns.rcode.SERVFAIL)
        elif record := self.records.get(asked):
            strings = " ".join(f'"{record[at : at + 255]}"' for at in range(0, len(record), 255))
            response.answer.append(dns.rrset.from_text(name, 300, "IN", "TXT", strings))
        else:
            response.set_rcode(dns.rcode.NXDOMAIN)
        self.socket.sendto(response.to_wire(), client_address)
