"""Where a mailbox password comes from."""

import os
import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import Self

from gateway.config import secret_in
from gateway.core import masking
from gateway.core.errors import ConfigError
from gateway.core.settings import Settings
from gateway.core.settings.mailbox import Login, MailboxSettings

KEYRING_SERVICE = "email-approval-gateway"


class Password:
    is_oauth = False

    def __init__(self, login: Login, address: str, folder: Path, withheld: Collection[str] = ()) -> None:
        """`withheld` are the variables that `password_command` is not to see."""
        self._entry = login.username or address  # In the keyring.
        self.username = login.login if isinstance(login, MailboxSettings) else self._entry
        self.source = login.password_env or ("password_command" if login.password_command else "the keyring")
        self._login = login
        self._folder, self._withheld = folder, withheld
        self._cached: str | None = None

    @classmethod
    def of(cls, login: Login, settings: Settings) -> Self:
        return cls(login, settings.mailbox.address, settings.folder, settings.secret_variables)

    def secret(self) -> str:
        if self._cached is None:
            self._cached = self._fetch()
            masking.learn({"password": self._cached})
        return self._cached

    def refused(self) -> str:
        self._cached = None
        return f"Check the password in {self.source}; Gmail, iCloud and Fastmail need an app password."

    def _fetch(self) -> str:
        if name := self._login.password_env:
            if not (password := secret_in(name)):
                raise ConfigError(f"The variable {name} is not set. Put the password of {self.username} in it.")
            return password
        if self._login.password_command:
            return self._from_command(self._login.password_command)
        return self._from_keyring()

    def _from_command(self, command: tuple[str, ...]) -> str:
        env = {name: value for name, value in os.environ.items() if name not in self._withheld}
        try:
            done = subprocess.run(
                command, cwd=self._folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = error.strerror if isinstance(error, OSError) else "it took over a minute"
            raise ConfigError(f"password_command {command[0]!r} did not run: {cause}. Try it by hand.") from None
        lines = done.stdout.decode(errors="replace").splitlines()
        if done.returncode or not lines or not lines[0]:
            raise ConfigError(f"password_command gave no password (exit {done.returncode}). Try it by hand.")
        return lines[0]

    def _from_keyring(self) -> str:
        import keyring  # noqa: PLC0415 (keyring)

        try:
            password = keyring.get_password(KEYRING_SERVICE, self._entry)
        except keyring.errors.KeyringError:
            password = None
        if not password:
            raise ConfigError(
                f"No password for {self.username} is in the system keyring. Set password_env or password_command "
                f"in [mailbox], or run `keyring set {KEYRING_SERVICE} {self._entry}`."
            )
        return password
