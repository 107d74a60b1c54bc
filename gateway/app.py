"""Builds everything from the config: the one table of channels, and of executors.

Each part is imported when it is first used, so that a command loads only what it needs.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from gateway.config import Config, find_config, secret_in
from gateway.core import masking
from gateway.core.errors import ConfigError
from gateway.core.plan import ExecutorKind
from gateway.flow.ports import Backoff
from gateway.store.migration import migrate, sift_signatures
from gateway.store.runs import Store

if TYPE_CHECKING:
    from gateway.core.additions import Addition
    from gateway.core.settings import Settings
    from gateway.executors.ports import Executor
    from gateway.flow.ports import Channel
    from gateway.mail.ports import Mailbox, Transport
    from gateway.service.loop import Service


def _learn_secrets(settings: Settings) -> None:
    """Tell the masking step what the gateway holds: its own secrets, and those of every scope."""
    for name in settings.secret_names:
        with suppress(ConfigError):
            masking.learn({f"{name}_SECRET": secret_in(name).strip()})
    for name in {
        file for scope in settings.scopes.values() for file in (scope.env_file, scope.preview_env_file) if file
    }:
        from gateway.executors.script import read_env_file

        with suppress(ConfigError):
            read_env_file(settings.folder, name)  # It learns what it reads.


class App:
    """The flow's `Context`. Scopes and people follow the file as it changes; the mailbox and `runs` need a restart."""

    def __init__(self, config: Path | str | None = None, *, even_broken: bool = False, read_only: bool = False) -> None:
        """`even_broken` is for looking and stopping. `settings` still raises for as long as the file does not load.

        With `even_broken` or `read_only`, an older release's files stay as they are, so no queue may be read.
        """
        self.config_path = find_config(config)
        self._config = Config(self.config_path)
        self._learnt: tuple[Settings | None, float] = None, 0
        self.store = Store(self._config.runs_even_if_broken() if even_broken else self.settings.runs)
        self.backoff = Backoff()
        with suppress(ConfigError):
            _ = self.settings  # So that the secrets are known to a command that only looks.
        if not (even_broken or read_only):
            from gateway.mail.token_file import TokenFile

            migrate(self.store, TokenFile(self.settings).path if self.settings.mailbox.provider == "gmail" else None)
            sift_signatures(self.store, self._well_founded)

    def _well_founded(self, person: str, lines: list[Addition]) -> list[Addition]:
        from gateway.channels.mail.learning import well_founded

        return well_founded(self, person, lines)

    @property
    def settings(self) -> Settings:
        settings = self._config.current()
        if settings is not self._learnt[0] or time.monotonic() > self._learnt[1]:
            _learn_secrets(settings)
            self._learnt = settings, time.monotonic() + 1  # An `env_file` changes with no change to the config.
        return settings

    @property
    def channels(self) -> Sequence[Channel]:
        from gateway.channels.notify import NotifyCommand
        from gateway.channels.providers import chat_providers

        channels = [self._mail]
        if self.settings.notify_command:
            channels.append(NotifyCommand(self.settings))
        for provider in chat_providers(self):
            from gateway.channels.chat.channel import ChatChannel

            channels.append(ChatChannel(self, provider))
        return channels

    def executor(self, kind: ExecutorKind) -> Executor:
        match kind:
            case "script":
                from gateway.executors.script import Script

                return Script(lambda: self.settings, self.store.state)
            case "send_email":
                from gateway.executors.send_email import SendEmail

                return SendEmail(lambda: self.settings, self.store, self.transport)
            case "http":
                from gateway.executors.http import Http

                return Http(lambda: self.settings, self.store.state)
            case "caller":
                from gateway.executors.ports import Caller

                return Caller()

    def service(self) -> Service:
        from gateway.assistant.background import assistant_chores
        from gateway.channels.stalls import stall_chore
        from gateway.service.loop import Service

        return Service(self, [*assistant_chores(self), stall_chore(self)])

    @property
    def mailbox(self) -> Mailbox:
        return self._account[0]

    @property
    def transport(self) -> Transport:
        return self._account[1]

    @cached_property
    def _account(self) -> tuple[Mailbox, Transport]:
        from gateway.mail.account import open_account

        return open_account(self.settings)

    @cached_property
    def _mail(self) -> Channel:
        from gateway.channels.mail.channel import MailChannel

        return MailChannel(self, *self._account)

    def close(self) -> None:
        if "_account" in self.__dict__:
            self.mailbox.close()
        self.store.index.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
