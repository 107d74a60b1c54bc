"""How servers' certificates are checked, and what to say when TLS fails."""

import ssl
from functools import cache
from pathlib import Path

from gateway.core.errors import ConfigError
from gateway.core.settings.mailbox import Server


@cache
def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """A context that checks certificates. smtplib checks none unless it is handed a context."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ConfigError(f"Cannot use mailbox.ca_file {ca_file}: {error.strerror}. It must be a PEM file.") from None


def untrusted(server: object, error: ssl.SSLCertVerificationError) -> ConfigError:
    return ConfigError(
        f"The certificate of {server} is not trusted: {error.verify_message}. Check the host, or set mailbox.ca_file."
    )


def what_to_check(protocol: str, server: Server, error: Exception) -> str:
    """Advice after a failed connection. A port that expects the other kind of TLS answers with nonsense, or never."""
    if server.implicit_tls and getattr(error, "reason", "") == "WRONG_VERSION_NUMBER":
        return f"That port does not begin with TLS: write {protocol}:// in mailbox.{protocol}, for STARTTLS."
    silent = not server.implicit_tls and "timed out" in str(error)
    hint = f" If that port begins with TLS, write {protocol}s://." if silent else ""
    return f"Check mailbox.{protocol} and the network.{hint}"
