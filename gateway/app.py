"""Builds everything from the config. Each part is made, and its libraries are loaded, only when it is first used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from gateway.config import Config, find_config
from gateway.core.errors import ConfigError
from gateway.core.plan import ExecutorKind
from gateway.core.settings import Settings
from gateway.flow.backoff import Patience
from gateway.store.runs import Store

if TYPE_CHECKING:
    from gateway.executors.ports import Executor
    from gateway.flow.ports import Channel
    from gateway.mail.ports import Mailbox, Transport
    from gateway.service.loop import Service


class App:
    """The flow's `Context`. Scopes and people follow the file as it changes; the mailbox and `runs` need a restart."""

    def __init__(self, config: Path | str | None = None) -> None:
        self._config = Config(find_config(config))
        self.store = Store(self.settings.runs)
        self.patience = Patience()

    @property
    def settings(self) -> Settings:
        return self._config.current()

    @property
    def mailbox(self) -> "Mailbox":
        return self._account[0]

    @property
    def transport(self) -> "Transport":
        return self._account[1]

    @cached_property
    def _account(self) -> "tuple[Mailbox, Transport]":
        from gateway.mail.account import open_account

        return open_account(self.settings)

    @cached_property
    def key_lookup(self) -> Callable[[str], str | None]:
        from gateway.mail.auth import dns_lookup

        try:
            return dns_lookup(self.settings.mailbox.dns_server)
        except ValueError as error:
            raise ConfigError(str(error)) from None

    @property
    def channels(self) -> "Sequence[Channel]":
        channels: list[Channel] = []
        if self.settings.notify_command:
            from gateway.channels.notify import NotifyCommand

            channels.append(NotifyCommand(self.settings))
        if self.settings.whatsapp:
            from gateway.channels.chat.channel import Card
            from gateway.letters.background import gather

            channels.append(Card(self.settings, self.store, self.patience, partial(gather, self)))
        return channels

    @property
    def sources(self) -> Sequence[Callable[[], None]]:
        if not self.settings.whatsapp:
            return []
        from gateway.channels.chat.read import read_chat

        return [partial(read_chat, self)]

    def executor(self, kind: ExecutorKind) -> "Executor":
        if kind == "script":
            from gateway.executors.script import Script

            return Script(lambda: self.settings, self.store.state / "work")
        if kind == "send_email":
            from gateway.executors.send_email import SendEmail

            return SendEmail(lambda: self.settings, self.store, self.transport)
        from gateway.executors.caller import Caller

        return Caller()

    def service(self) -> "Service":
        from gateway.assistant.chores import assistant_chores
        from gateway.channels.mail.labels import labelling_chores
        from gateway.service.loop import Service

        return Service(self, [*assistant_chores(self), *labelling_chores(self)])

    @contextmanager
    def listening(self, service: "Service") -> Iterator[None]:
        """The ports that `serve` opens, if the config asks for any."""
        with ExitStack() as ports:
            if self.settings.http:
                from gateway.doors.http.api import serve_api

                ports.enter_context(serve_api(self))
            if self.settings.whatsapp:
                from gateway.channels.whatsapp.webhook import serve_webhook

                ports.enter_context(serve_webhook(self, service.wake))
            yield

    def close(self) -> None:
        if "_account" in self.__dict__:
            self.mailbox.close()
        self.store.index.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
