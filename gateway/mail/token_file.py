"""Where OAuth consent is kept: one file, which only its owner can read."""

import json
from collections.abc import Iterator
from urllib.parse import quote

import platformdirs

from gateway.core.errors import ConfigError
from gateway.core.findings import Finding, warning
from gateway.core.jsontext import Json, dump
from gateway.core.settings import Settings
from gateway.store import durable

AUTHORIZE = "Run `gateway authorize`."


class TokenFile:
    def __init__(self, settings: Settings) -> None:
        mailbox = settings.mailbox
        self._address = mailbox.address
        self._owner = {"provider": mailbox.provider, "account": (mailbox.username or mailbox.address).lower()}
        self._runs = settings.runs
        # Not beside the config: that folder is often a repository, or an agent's working directory.
        default = platformdirs.user_config_path("gateway") / "tokens" / f"{quote(mailbox.address, '@+')}.json"
        self.path = mailbox.token_file or default

    def read(self) -> Json:
        """The stored consent. It is read at each use, so that a running service notices new consent."""
        self.check_place()
        try:
            content = dict(json.loads(self.path.read_bytes()))
        except FileNotFoundError:
            raise ConfigError(f"The gateway has no consent to use {self._address} yet. {AUTHORIZE}") from None
        except OSError as error:
            raise ConfigError(f"Cannot read {self.path}: {error.strerror}. Check mailbox.token_file.") from None
        except (ValueError, TypeError):
            raise self.damaged() from None
        if any(content.get(key) != value for key, value in self._owner.items()):
            raise ConfigError(f"{self.path} holds no consent for {self._address}. {AUTHORIZE}")
        return content

    def write(self, content: Json) -> None:
        self.check_place()
        try:
            durable.make_folder(self.path.parent)
            durable.replace(self.path, dump(content | self._owner, indent=2) + b"\n")
        except OSError as error:
            raise ConfigError(f"Cannot write {self.path}: {error.strerror}. Check mailbox.token_file.") from None

    def check_place(self) -> None:
        if self.path.resolve().is_relative_to(self._runs.resolve()):
            raise ConfigError(f"{self.path} is inside the runs folder, which gets copied. Move mailbox.token_file.")

    def damaged(self) -> ConfigError:
        return ConfigError(f"{self.path} is damaged, or is no token file. {AUTHORIZE}")

    def advice(self) -> Iterator[Finding]:
        if self.path.is_file() and self.path.stat().st_mode & 0o077:
            yield warning("token file", f"Others can read {self.path}.", f"Run `chmod 600 {self.path}`.")
