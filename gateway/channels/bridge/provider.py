"""A bridge as a chat provider. It has no buttons: a card is answered by a reaction, or by quoting it."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from typing import TYPE_CHECKING, cast

from gateway.channels.bridge import inbound, pulse
from gateway.channels.chat.ports import Card, ChatProvider, Keep, Posted, Unreachable
from gateway.channels.programs import run_program
from gateway.config import secret_in
from gateway.core.errors import ConfigError, Unavailable
from gateway.core.findings import Finding, failure, ok, warning
from gateway.core.jsontext import dump
from gateway.core.settings.chats import BridgeSettings
from gateway.core.settings.http import HttpSettings
from gateway.core.settings.types import is_loopback
from gateway.core.text import one_line
from gateway.core.verdict import Authentication
from gateway.executors.command import program_path
from gateway.executors.process import NotStarted
from gateway.flow.ports import Context
from gateway.store.api_keys import Keys

if TYPE_CHECKING:
    from starlette.routing import Route

_CARD = 2000  # Characters. Most chats take at least that in one message.
_TIMEOUT = 20
_GUESSABLE = 16  # Characters.


class Bridge(ChatProvider):
    name, title, spool = "bridge", "The bridge", "bridge"
    proof = Authentication(True, "bridge_secret", "The bridge handed it in under its secret.")
    has_buttons = False
    parse, gap = staticmethod(inbound.parse), staticmethod(inbound.gap)

    def __init__(self, context: Context) -> None:
        self._store, self._settings = context.store, context.settings
        self._own = cast(BridgeSettings, self._settings.bridge)

    @staticmethod
    def spellings(address: str) -> list[str]:
        digits = address.removeprefix("bridge:").removeprefix("+")
        return [f"bridge:{digits}", f"bridge:+{digits}"] if digits.isdecimal() else [address]

    def send_card(self, to: str, card: Card) -> Posted:
        return self.send_text(to, card.text(_CARD, "\n"), None)

    def send_text(self, to: str, text: str, quoting: str | None) -> Posted:
        raw = dump({"to": to.removeprefix("bridge:"), "text": text, "quoting": quoting})
        try:
            exit = run_program(self._settings, self._own.send_command, raw + b"\n", _TIMEOUT)
        except NotStarted as error:
            raise Unreachable(f"send_command {self._own.send_command[0]} did not start: {error}.") from None
        if exit.code > 0 and not exit.timed_out:
            raise Unavailable(f"send_command exited with {exit.code}. {one_line(exit.stderr[-200:])}".strip())
        return Posted(raw, "text", None if exit.code or exit.timed_out else inbound.printed_id(exit.stdout))

    @property
    def shares_the_api_port(self) -> bool:
        api = self._settings.http
        return api is not None and self._own.listen in (None, api.listen)

    def route(self, keep: Keep, wake: Callable[[], None]) -> "Route":
        from gateway.channels.bridge.endpoint import route  # noqa: PLC0415 (starlette)

        return route(self._secret(), self._store, keep, wake)

    def receive(self, keep: Keep, wake: Callable[[], None]) -> AbstractContextManager[None]:
        from gateway.channels.bridge.endpoint import serve_alone  # noqa: PLC0415 (starlette)

        route = self.route(keep, wake)  # On either port, this fails without the secret.
        return nullcontext() if self.shares_the_api_port else serve_alone(route, *self._endpoint)

    def catch_up(self, keep: Keep, *, past: datetime | None = None) -> None:
        if self._store.first_unclaimed_at():
            pulse.await_beat(self._store, past.timestamp() if past else 0)

    def diagnose(self) -> Iterator[Finding]:
        name, program, (host, port) = self.name, self._own.send_command[0], self._endpoint
        if found := shutil.which(program_path(self._settings.folder, program)):
            yield ok(name, f"send_command is {found}, and was not tried. Answers go to {host}:{port}/v1/bridge.")
        else:
            yield failure(name, f"send_command {program} cannot be run.", "Check its path, and `chmod +x` it.")
        if not any(person.bridge for person in self._settings.everyone_asked):
            yield warning(name, "No approver has an address, so no card is sent.", "Set `bridge` in [people.NAME].")
        if not (self.shares_the_api_port or is_loopback(host)):
            detail = f"{host}:{port} is open to other machines, and the secret would cross the network in clear text."
            yield warning(name, detail, "Listen on 127.0.0.1, or behind a proxy that adds TLS.")
        if len(self._secret()) < _GUESSABLE:
            yield warning(name, f"{self._own.secret_env} is short, and it can approve.", "Use `openssl rand -hex 32`.")

    @property
    def _endpoint(self) -> tuple[str, int]:
        return self._own.listen or (self._settings.http or HttpSettings()).listen

    def _secret(self) -> str:
        variable = self._own.secret_env
        if not (secret := secret_in(variable).strip()):
            raise ConfigError(f"{variable} is not set. Put a random secret in it, or remove [bridge] from the config.")
        if (key := Keys(self._store).known(secret)) and not key.revoked_at:
            raise ConfigError(f"{variable} holds an agent's API key, which must not approve. Give it another secret.")
        return secret
