"""Where a mailbox password comes from, and how servers' certificates are checked."""

import os
import ssl
import subprocess
from functools import cache
from pathlib import Path

from gateway.core.errors import ConfigError
from gateway.core.settings.mailbox import Login, Server

KEYRING_SERVICE = "email-approval-gateway"


class Password:
    is_oauth = False

    def __init__(self, login: Login, address: str, folder: Path) -> None:
        self.username = login.username or address
        self._login = login
        self._folder = folder
        self._cached: str | None = None

    def secret(self) -> str:
        if self._cached is None:
            self._cached = self._fetch()
        return self._cached

    def refused(self) -> str:
        self._cached = None
        source = self._login.password_env or ("password_command" if self._login.password_command else "the keyring")
        return f"Check the password in {source}; Gmail, iCloud and Fastmail need an app password."

    def _fetch(self) -> str:
        if name := self._login.password_env:
            if not os.environ.get(name):
                raise ConfigError(f"The variable {name} is not set. Put the password of {self.username} in it.")
            return os.environ[name]
        if self._login.password_command:
            return self._from_command(self._login.password_command)
        return self._from_keyring()

    def _from_command(self, command: tuple[str, ...]) -> str:
        try:
            done = subprocess.run(command, cwd=self._folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = error.strerror if isinstance(error, OSError) else "it took over a minute"
            raise ConfigError(f"password_command {command[0]!r} did not run: {cause}. Try it by hand.") from None
        lines = done.stdout.decode(errors="replace").splitlines()
        if done.returncode or not lines or not lines[0]:
            raise ConfigError(f"password_command gave no password (exit {done.returncode}). Try it by hand.")
        return lines[0]

    def _from_keyring(self) -> str:
        import keyring

        try:
            password = keyring.get_password(KEYRING_SERVICE, self.username)
        except keyring.errors.KeyringError:
            password = None
        if not password:
            raise ConfigError(
                f"No password for {self.username} is in the system keyring. Set password_env or password_command "
                f"in [mailbox], or run `keyring set {KEYRING_SERVICE} {self.username}`."
            )
        return password


@cache
def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """smtplib checks no certificate unless it is handed a context."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ConfigError(f"Cannot use mailbox.ca_file {ca_file}: {error.strerror}. It must be a PEM file.") from None


def untrusted(server: object, error: ssl.SSLCertVerificationError) -> ConfigError:
    return ConfigError(
        f"The certificate of {server} is not trusted: {error.verify_message}. Check the host, or set mailbox.ca_file."
    )


def what_to_check(protocol: str, server: Server, error: Exception) -> str:
    """A port that expects the other kind of TLS answers with nonsense, or not at all."""
    if server.implicit_tls and getattr(error, "reason", "") == "WRONG_VERSION_NUMBER":
        return f"That port does not begin with TLS: write {protocol}:// in mailbox.{protocol}, for STARTTLS."
    silent = not server.implicit_tls and "timed out" in str(error)
    hint = f" If that port begins with TLS, write {protocol}s://." if silent else ""
    return f"Check mailbox.{protocol} and the network.{hint}"
