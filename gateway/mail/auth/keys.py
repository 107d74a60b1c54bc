"""DKIM keys from DNS."""

import socket
import time
from collections.abc import Callable
from functools import lru_cache

from gateway.core.settings.types import host_and_port

KeyLookup = Callable[[str], str | None]
"""A DNS name, in lower case and without the final dot, to its TXT record; None if there is none."""

_CACHE_SECONDS = 300


class DnsUnavailable(Exception):
    """DNS gave no answer either way. Try again later: this says nothing about the mail."""


def dns_lookup(server: str | None, *, timeout: float = 3.0) -> KeyLookup:
    """Ask `server` ("host:port", "[::1]:53" or just a host), or else the system's resolver."""
    address = host_and_port(server, f"dns_server {server!r} is not host:port", port=53) if server else None

    @lru_cache(maxsize=256)  # An outage raises, and so is never cached.
    def cached(name: str, _period: float) -> str | None:
        return _query(name, address, timeout)

    return lambda name: cached(name, time.monotonic() // _CACHE_SECONDS)


def _query(name: str, address: tuple[str, int] | None, timeout: float) -> str | None:
    import dns.resolver  # noqa: PLC0415 (dnspython)

    try:
        resolver = dns.resolver.Resolver(configure=address is None)
        if address:
            resolver.port = address[1]
            resolver.nameservers = [str(found[4][0]) for found in socket.getaddrinfo(*address, type=socket.SOCK_DGRAM)]
        resolver.use_edns(0, 0, 1232)  # A 2048-bit key with its CNAME overflows a plain 512-byte answer.
        answer = resolver.resolve(f"{name}.", "TXT", lifetime=timeout)
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        return None
    except (dns.exception.DNSException, OSError) as error:
        raise DnsUnavailable(f"DNS gave no answer for {name}; check the network or dns_server") from error
    # RFC 6376 section 3.6.2.2: a long key is split into strings, to be joined with nothing between.
    records = [b"".join(record.strings).decode(errors="replace") for record in answer]
    return next((record for record in records if "p=" in record), None)
