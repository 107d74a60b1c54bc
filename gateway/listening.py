"""Opening a port, and its TLS, with errors that name the setting at fault."""

import socket
import ssl

from gateway.core.errors import ConfigError
from gateway.core.settings.http import Listener


def listen(host: str, port: int, setting: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {host}:{port}: {error.strerror}. Check {setting}.") from None


def server_tls(settings: Listener, section: str) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")  # Else OpenSSL would prompt for one.
    except OSError as error:
        cause = "they are not a matching pair of PEM files" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"Cannot use {section}.tls_cert and {section}.tls_key: {cause}. Check both files.") from None
    return context
