"""One connection for a batch of notices."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

from gateway.core.errors import ConfigError, GatewayError, Unavailable
from gateway.mail.ports import Delivery, Session, Transport


class Post:
    """It connects when first needed. If that fails, it fails the rest of the batch without trying again."""

    def __init__(self, transport: Transport, *, failure: GatewayError | None = None) -> None:
        self.failure = failure
        self.put_off: Unavailable | None = None  # The server answered, and would not take a mail yet.
        self.has_connected = False
        self._transport = transport
        self._stack = ExitStack()
        self._session: Session | None = None

    def connect(self) -> Session:
        if self.failure:
            raise type(self.failure)(str(self.failure))
        if self._session is None:
            try:
                self._session = self._stack.enter_context(self._transport.open())
            except (Unavailable, ConfigError) as error:
                self.failure = error
                raise
            self.has_connected = True
        return self._session

    def send(self, raw: bytes, recipients: Sequence[str]) -> Delivery:
        session = self.connect()
        try:
            return session.send(raw, recipients)
        except GatewayError as error:
            if isinstance(error, Unavailable):
                self.put_off = error
            self.__exit__()  # The connection may be gone; the next mail gets a new one.
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._session = None
        self._stack.close()
